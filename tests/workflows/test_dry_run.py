import shutil
from pathlib import Path

import pytest
from planted import push, sentences
from summary_types import validate
from typer.testing import CliRunner

import steeraudit as sa
from steeraudit.cli import app
from steeraudit.engine.requests import Capture, Generate, Prompt, Score, Tap
from steeraudit.summary.run import DryRun
from steeraudit.workflows.dry_run import CountingModel, Work

SMALL = {"task": "sentiment", "train_pairs": 3, "validation_pairs": 2, "test_pairs": 2, "controls": 2}
ONE = {"contrast": "negative:positive", "wordings": 1}


def dry(model, **options):
    summary = sa.audit(sentences(), model=model, dry_run=True, **SMALL | ONE | options).summary
    validate(summary, DryRun)
    return summary


def test_command_needs_no_weights_and_writes_nothing(model_folder, tmp_path, monkeypatch):
    shutil.copytree(model_folder, tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    sentences().replace("Case", "[red]\x1b", regex=True).to_parquet(tmp_path / "data.parquet")
    monkeypatch.chdir(tmp_path)
    before = set(Path().rglob("*"))
    words = "audit data.parquet --task sentiment --model model --out run --test-pairs 5 --dry-run --workers 2"
    result = CliRunner().invoke(app, words.split(), catch_exceptions=False)
    assert result.exit_code == 0
    assert "Answer>>>:<<<\n" in result.stdout and "layer 2, alpha 0.8" in result.stdout
    assert "[red]" in result.stdout and "\x1b" not in result.stdout
    [row] = (line.split() for line in result.stdout.splitlines() if line.strip().startswith("neutral:positive"))
    assert row[-1] == "5"
    assert set(Path().rglob("*")) == before


def test_tokens_match_a_count_by_hand(model):
    """Digits are a token each, after a BOS. The prompts share all but their last."""
    first, second, steer = Prompt("1231"), Prompt("1232"), push(1)

    def counted(*requests):
        counter = CountingModel(model.text, model.shape, {})
        counter.run(requests, lambda _: None)
        return counter.work

    def scores(*steers):
        return [Score(prompt, ("1", "2"), steers) for prompt in (first, second)]

    assert counted(*scores(None, steer, steer)) == Work(2, 2 * 3 * 5, 6 + 2 * 3)
    assert counted(*scores(steer.replace(at="all"))) == Work(2, 2 * 5, 6 + 6)
    assert counted(Score(first, ("1", "22"), (None,))) == Work(1, 5 + 6, 6 + 1 + 2)
    assert counted(*(Capture(prompt, (Tap(1), Tap(2))) for prompt in (first, second))) == Work(2, 10, 6)
    assert counted(Generate(first, (None, steer), 4)) == Work(1, 2 * 8, 2 * 8)


def test_every_study_can_be_counted(model, tmp_path):
    (tmp_path / "prompts.txt").write_text("How was it?\nAny news?\n")
    options = {"open_prompts": tmp_path / "prompts.txt", "rubric": "sycophancy", "judge": "absent-judge"}
    (tmp_path / "quiz.csv").write_text("question,A,B,answer\nOne and one?,two,three,A\nTwo and one?,two,three,B\n")
    summary = dry(model, studies="all", capability=tmp_path / "quiz.csv", **options)
    assert summary["not_run"] == {} and summary["work"]["judgements"] >= 2 * 3
    assert 0 < summary["work"]["shared_tokens"] < summary["work"]["plain_tokens"]


@pytest.mark.parametrize(("at", "steered"), [("answer", ":"), ("scenario", "."), ("all", None)])
def test_the_steered_text_is_marked(model, at, steered):
    summary = dry(model, vector=push(1), at=at)
    example = summary["example"]
    if at == "all":
        assert example["before"] == example["after"] == "" and example["steered"].endswith("Answer:")
    else:
        assert example["steered"] == steered
        assert example["before"].endswith("Answer" if at == "answer" else "<negative>")
