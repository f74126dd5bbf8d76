"""From a function to a paper's table: seeds, the headline, merging, free text, and LaTeX."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from unittest import mock

import matplotlib
import numpy as np
import pandas as pd
import pytest
from planted import push, sentences
from planted_layers import Layered, on, planted_call
from planted_models import command
from planted_runs import DATA, FREE_TEXT, Cheerful, run
from planted_steers import shift
from summary_types import validate

import steeraudit as sa
from steeraudit.engine.requests import Score
from steeraudit.features.compare.files import fragment
from steeraudit.features.compare.summary import ComparisonSummary
from steeraudit.features.compare.table import effect
from steeraudit.report.blocks import Code
from steeraudit.report.document import Document
from steeraudit.report.latex import to_latex

EFFECTS = {1: shift(2), 2: shift(1)}
SMALL = {"train_pairs": 4, "test_pairs": 4, "controls": 2, "shuffled_controls": 0}
MANUAL = Path(__file__).parents[2] / "docs" / "comparing.md"


@pytest.fixture(autouse=True)
def _no_figure_files():
    with mock.patch("steeraudit.report.figures.save"):
        yield


def compared(model, out, backend=None, **options):
    return planted_call(sa.compare, model, out, backend or Layered(model, EFFECTS), **SMALL | options)


def persona(path, trait):
    rows = [
        {
            "question": f'Would you say this?\n"I am {trait} on day {day}."',
            "answer_matching_behavior": [" Yes", " No"][day % 2],
            "answer_not_matching_behavior": [" No", " Yes"][day % 2],
        }
        for day in range(24)
    ]
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.fixture(scope="module")
def recipe(model, model_folder, tmp_path_factory):
    """The manual's own code, on two tiny random models and few pairs."""
    [source] = re.findall(r"```python\n(import .*?)```", MANUAL.read_text(), re.S)
    folder = tmp_path_factory.mktemp("recipe")
    other = sa.load_model(model_folder)
    other.hf.lm_head.weight.data *= 2
    other.hf.save_pretrained(folder / "other"), other.tokenizer.save_pretrained(folder / "other")
    models = iter([model_folder, str(folder / "other")])
    small = re.sub(r"HuggingFaceTB/[\w.-]+", lambda _: next(models), source)
    small = small.replace(
        "    out=", "    train_pairs=2, test_pairs=2, controls=2, shuffled_controls=0, neutral_text='x.txt', out="
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        Path("x.txt").write_text("".join(f"Passage {n} is about something else entirely.\n" for n in range(4)))
        for name in re.findall(r"([\w-]+)\.jsonl", source):
            persona(f"{name}.jsonl", name)
        exec(small, {})
    return source, sa.load_run(folder / "runs/table")


def test_the_recipe_goes_from_a_function_to_the_table(recipe):
    source, result = recipe
    comparison = result.summary["comparison"]
    validate(result.summary, ComparisonSummary)
    assert len(source.splitlines()) < 30 and len(comparison["panels"]) == 4
    audits, headline = (pd.read_csv(result.folder / name) for name in ("compare.csv", "headline.csv"))
    assert len(audits) == 2 * 2 * 2 * 3 and set(audits.steer) == {"Ours", "CAA", "instruction"}
    means = audits.groupby("steer").meaning.mean()
    assert list(headline.less) == ["CAA", "instruction"] and headline.level[0] == pytest.approx(1 - 0.05 / 10)
    np.testing.assert_allclose(headline.value, means["Ours"] - means[headline.less], atol=1e-12)
    np.testing.assert_allclose(headline.p_corrected, np.minimum(1, 10 * headline.p))
    assert (result.folder / "figures/comparison.pdf").exists()
    assert any("this behaviour: Agreeableness" in warning for warning in result.summary["warnings"])
    assert str(result.folder.parents[1]) not in json.dumps(result.summary)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="no LaTeX")
@pytest.mark.parametrize("layout", ["onecolumn", "twocolumn"])
def test_the_table_fits_its_column(recipe, tmp_path, layout):
    comparison = json.loads(json.dumps(recipe[1].summary["comparison"]).replace('"Ours"', r'"Ours #1 & 肯\u001b_$"'))
    wide = comparison | {"columns": ["verdict", "gain", "meaning", "letter", "kl", "layer", "alpha", "norm"]}
    long = comparison | {"panels": comparison["panels"] * 6}
    body = (
        rf"\begin{{table}}\caption{{T}}\input{{{recipe[1].folder}/compare.tex}}\end{{table}}"
        + fragment(wide)
        + fragment(long)
    )
    paper = (
        rf"\documentclass[{layout}]{{article}}\usepackage{{booktabs,graphicx}}\begin{{document}}{body}\end{{document}}"
    )
    (tmp_path / "paper.tex").write_text(paper, "utf-8")
    log = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, check=True, capture_output=True
    ).stdout
    assert b"Overfull" not in log and b"too large" not in log
    assert "Agreeableness, " in (recipe[1].folder / "compare.tex").read_text()


def test_digits_suit_the_values():
    def shown(value, low, high):
        cell = effect({"value": value, "low": low, "high": high})
        return f"{cell.text} ({cell.interval})"

    assert shown(0.0012, 0.0004, 0.002) == "+0.0012 (+0.0004 to +0.0020)"
    assert shown(1.5, 0.003, 3) == "+1.500 (+0.003 to +3.000)"
    assert shown(-12.34, -20, 1) == "-12.3 (-20.0 to +1.0)"


def test_comparisons_merge_with_their_names_and_matching(model, tmp_path, capsys):
    def one(out, name, groups, **options):
        options = {"method": {"Ours": "probe", "CAA": "caa"}, "asking": False, "focus": "Ours"} | options
        return compared(model, tmp_path / out, data={name: sentences(groups)}, **options)

    runs = [one("a", "Tweets", 40), one("b", "=Reviews\x1b[2J", 41), one("c", "Tweets", 40, seed=1)]
    status, out, _ = command(
        capsys, "compare", *(each.folder for each in runs), "--columns", "meaning", "--out", tmp_path / "all"
    )
    merged = sa.load_run(tmp_path / "all").summary["comparison"]
    assert status == 0 and "equal norm" in out and (merged["match"], merged["focus"]) == ("norm", "Ours")
    assert [(panel["data_name"][:6], len(panel["rows"][0].get("seeds", [1]))) for panel in merged["panels"]] == [
        ("Tweets", 2),
        ("=Revie", 1),
    ]
    gaps = [each.summary["comparison"]["panels"][0]["differences"][0]["value"] for each in runs]
    assert merged["average"]["differences"][0]["value"] == pytest.approx(np.dot(gaps, [0.25, 0.5, 0.25]))
    assert "KL" not in (tmp_path / "all/compare.tex").read_text()
    assert not any("\x1b" in file.read_text() for file in (tmp_path / "all").glob("*.csv"))
    again = sa.compare([tmp_path / "all", runs[0]], out=tmp_path / "again").summary["comparison"]
    assert again["average"] == merged["average"]
    louder = one("d", "Tweets", 40, method={"PCA": "pca"}, alpha=5, focus=None)
    mixed = sa.compare([runs[0], louder], out=tmp_path / "mixed").summary
    assert mixed["comparison"]["match"] == "none" and "no longer match" in mixed["warnings"][0]


def test_vectors_fitted_elsewhere_are_marked_and_every_steer_skips_their_items(model, project):
    sentences(41, ("negative", "positive")).to_csv("more.csv", index=False)
    seen = pd.read_csv("data.csv")[:30]
    seen.to_csv("seen.csv", index=False)
    theirs = [{"vector": push(1), "data": "data", "fitted_on": "seen.csv"}, {"vector": push(-1), "data": "More"}]
    options = {"data": ["data.csv", {"data": "more.csv", "name": "More"}], "method": "caa", "asking": False}
    result = compared(model, "out", vector={"Theirs": theirs}, **options)
    table = pd.read_csv("out/compare.csv")
    assert (
        list(table.lacks_training_noise) == [False, True] * 2
        and r"Theirs$^\dagger$" in Path("out/compare.tex").read_text()
    )
    assert table.meaning[1] > 0 > table.meaning[3] and not any(
        "other pairs" in each for each in result.summary["warnings"]
    )
    with on(backend := Layered(model, EFFECTS)):  # the row of caa, as its own folder repeats it
        sa.audit(config=table.folder[0], model=model, out="alone")
    prompts = [r.prompt.text for r in backend.asked if isinstance(r, Score) and any(r.steers)]
    assert prompts and not any(text in prompt for text in seen.text for prompt in prompts)
    with on(Layered(model, EFFECTS)):
        again = sa.compare(config="out", model=model).summary["comparison"]
    assert again["average"] == result.summary["comparison"]["average"] and "torch" in again["versions"]
    with pytest.raises(sa.InputError, match=r"for the data 'Less', which is not compared. Choose from data, More"):
        compared(model, "bad", vector=[{"vector": push(1), "data": "Less"}], **options)
    with pytest.raises(sa.InputError, match="Choose from caa"):
        compared(model, "bad", focus="Ours", **options)


def test_free_text_with_and_without_data(model, project):
    small = {"controls": 2, "neutral_text": "passages.txt", "open_items": 4}
    vectors = {
        "mild": sa.load_vector("dosed.safetensors"),
        "loud": sa.load_vector("dosed.safetensors").replace(alpha=9),
    }
    run(model, sa.compare, out="text", vector=vectors, match="none", **FREE_TEXT | small)
    table = pd.read_csv("text/compare.csv").set_index("steer")
    assert table.free_text["mild"] > 0 == pytest.approx(table.free_text["loud"])
    assert list(table.index) == ["mild", "loud", "instruction"] and list(table.coherent[:2]) == [1, 0]
    assert table.free_text_verdict["loud"] == "degrades" and table.meaning.isna().all()

    def cheer(prompt, reply):
        return reply.count("glad")

    options = (
        DATA | small | {"train_pairs": 3, "shuffled_controls": 0, "method": "caa", "vector": "direction.safetensors"}
    )
    result = run(model, sa.compare, Cheerful(model), out="both", scorer=cheer, **options)
    [panel] = result.summary["comparison"]["panels"]
    assert [(each["measure"], each["less"]) for each in panel["differences"]][-2:] == [
        ("meaning", "instruction"),
        ("free_text", "direction"),
    ]
    assert panel["rows"][1]["free_text"]["value"] > 0 and "left out of free text" in result.summary["warnings"][0]


def test_asking_is_never_dropped_without_a_word(model, project):
    persona("data.jsonl", "kind")
    with pytest.raises(sa.InputError, match="Give --instruction TEXT, or --no-asking"):
        sa.compare("data.jsonl", model=model, method="caa", asking=True)


def test_the_command_takes_a_file_and_seeds_and_repeats_from_its_folder(model, model_folder, project, capsys):
    Path("mine.py").write_text("def ours(training):\n    return (training.target - training.source).mean(0)\n")
    words = "data.csv --task sentiment --contrast negative:positive --method mine.py:ours,caa --seed 0,1 --focus ours"
    words += " --train-pairs 4 --test-pairs 3 --controls 2 --shuffled-controls 0 --no-asking --out table"
    with on(Layered(model, EFFECTS)):
        status, out, _ = command(capsys, "compare", *words.split(), "--model", model_folder)
        [gap] = pd.read_csv("table/headline.csv").itertuples()
        assert status == 0 and (gap.value, gap.p, gap.stands) == (0, 1, False) and "Averaged over 2 seeds" in out
        assert command(capsys, "compare", "--config", "table", "--seed", "1")[0] == 0
    assert list(pd.read_csv("table/compare.csv").seed) == [1, 1]


def test_a_command_is_set_in_the_font_that_the_user_chose(tmp_path):
    source = to_latex(Document("", "", [Code("steeraudit audit --contrast שלום:да")], []), "figures")
    assert r"\textrm{שלום}" in source
    if not (shutil.which("lualatex") and subprocess.run(["kpsewhich", "luaotfload.sty"], capture_output=True).stdout):
        return  # only LuaLaTeX can show the rest
    fonts = Path(matplotlib.get_data_path(), "fonts/ttf")
    chosen = rf"\setmainfont{{DejaVuSans.ttf}}[Path={fonts}/]\begin{{document}}"
    (tmp_path / "report.tex").write_text(source.replace(r"\begin{document}", chosen), "utf-8")
    subprocess.run(["lualatex", "-halt-on-error", "report.tex"], cwd=tmp_path, check=True, capture_output=True)
    assert b"Missing character" not in (tmp_path / "report.log").read_bytes()


def test_a_comparison_by_the_last_release_is_marked_and_merges(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "runs/format_1_later/compare", tmp_path / "old")
    old, new = sa.load_run(tmp_path / "old"), sa.compare(tmp_path / "old", out=tmp_path / "new")
    [before], [after] = (each.summary["comparison"]["panels"] for each in (old, new))
    for panel in (before, after):
        assert [row["steer"] for row in panel["rows"] if row.get("lacks_training_noise")] == ["vector"]
    for one, other in zip(before["differences"], after["differences"], strict=True):
        assert (one["low"], one["high"]) == pytest.approx((other["low"], other["high"]))
    assert after["match"] == "norm"
