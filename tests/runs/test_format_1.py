"""Files as the first release wrote them. If these fail, users' files no longer open."""

import json
import shutil
from pathlib import Path

import pytest
from planted import Planted, sentences
from planted_models import command
from runs.format_1.make import audit
from runs.stores import asked_keys, stored_keys
from typer.testing import CliRunner

import steeraudit as sa
from steeraudit.cli import app
from steeraudit.data import load_dataset
from steeraudit.runs.tables import read_effects
from steeraudit.vectors.formats import load_vector


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "format_1"))


def test_run_folder_opens_and_is_reported():
    run = sa.load_run("run")
    assert (run.summary["format"], run.summary["verdict"]) == (3, "identifier")
    assert run.summary["studies"]["remap"]["identifier"]["unadjusted"]["value"] == pytest.approx(4)
    assert read_effects(Path("run/effects/remap.parquet"))["meaning",].values == pytest.approx([1] * 4)
    assert len(run.scores.query("study == 'remap'")) == 4 * 2 * 14 * 2  # pairs, mappings, steers, candidates
    result = CliRunner().invoke(app, ["report", "run", "--out", "report.html"], catch_exceptions=False)
    assert result.exit_code == 0 and "moods" in Path("report.html").read_text("utf-8")


def test_run_folder_resumes_from_its_store(model):
    before = sa.load_run("run").summary
    after = audit(model).summary
    assert after["work"]["reused"] > 0
    for effect in ("gain", "meaning", "identifier"):
        old, new = (summary["studies"]["remap"][effect]["value"] for summary in (before, after))
        assert new == pytest.approx(old, abs=1e-6)


@pytest.mark.usefixtures("trusting")
def test_rerunning_asks_the_model_for_nothing_that_the_store_holds(model, monkeypatch):
    stored = stored_keys("run")
    before = sa.load_run("run").scores
    # A row that was computed again under a new key would show in the scores, since this model gives others.
    changed = Planted(model, noise=1.0, skill=1.0)
    monkeypatch.setattr("planted.Planted", lambda _: changed)
    after = audit(model).scores
    asked = asked_keys(changed)
    assert stored and not asked & stored
    same_row = ["study", "pair", "item", "encoding", "wording", "steer", "candidate"]
    both = before.merge(after, on=same_row, suffixes=("_before", "_after"))
    assert len(both) == len(before) // 2  # a rerun takes today's defaults, and these rows are in both
    assert both.score_after.tolist() == both.score_before.tolist()


def test_a_verdict_on_source_items_alone_does_not_pass_until_it_is_rerun(model, capsys):
    stored = json.loads(Path("run/summary.json").read_text())
    passing = stored | {"claims": stored["claims"] | {"follows_meaning": "supported"}}
    Path("run/summary.json").write_text(json.dumps(passing))
    status, out, _ = command(capsys, "gate", "run", "--require", "follows_meaning,moves_score")
    assert status == 3 and "PASS  moves_score" in out and "works backwards" in out
    command(capsys, "report", "run")
    assert "adds only what is missing" in Path("run/report.html").read_text("utf-8")
    assert json.loads(Path("run/summary.json").read_text()) == passing
    assert "boundary_shift" in audit(model).summary["studies"]["remap"]
    assert json.loads(Path("run/earlier/1/summary.json").read_text()) == passing


def test_vector_file_opens():
    vector = load_vector("vector.safetensors")
    assert (vector.layers, vector.alpha, vector.at) == ((2,), 2, "answer")
    assert vector.vectors[2].tolist() == [0.5, 2, *[0] * 30]
    assert vector.provenance.contrast == vector.provenance.extracted_under == ("negative", "positive")


def test_task_file_opens():
    dataset = load_dataset(sentences(2, ("positive", "negative")), task="task.yaml")
    assert [(label.name, label.description) for label in dataset.task.labels] == [
        ("negative", "unhappy"),
        ("positive", "happy"),
    ]
    assert "Note: Case 1 is <positive>." in {item.text for item in dataset.items}
