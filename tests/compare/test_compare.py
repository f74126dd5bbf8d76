from collections import Counter
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import yaml
from planted import push, sentences
from planted_layers import Layered, on, planted_call
from planted_models import command
from planted_steers import shift
from planted_traits import acted
from scipy import stats
from summary_types import validate

import steeraudit as sa
from steeraudit.engine.requests import Score
from steeraudit.features.compare.summary import ComparisonSummary
from steeraudit.results.comparability import effects_of
from steeraudit.stats.comparisons import paired_difference
from steeraudit.stats.sample import Sample

EFFECTS = {1: shift(2), 2: shift(1)}
SMALL = {"train_pairs": 4, "test_pairs": 4, "controls": 3, "shuffled_controls": 0}


def compared(model, out, backend=None, **options):
    with mock.patch("steeraudit.report.figures.save"):
        result = planted_call(sa.compare, model, out, backend or Layered(model, EFFECTS), **SMALL | options)
    return result, pd.read_csv(out / "compare.csv").set_index("steer")


@pytest.fixture(scope="module")
def three(model, tmp_path_factory):
    out, backend = tmp_path_factory.mktemp("compare"), Layered(model, EFFECTS)
    options = {"task": "sentiment", "contrast": "negative:positive", "wordings": 1} | SMALL
    with on(backend):
        result = sa.compare(
            sentences(), model=model, out=out, method="caa", vector={"=half_&": push(3, 0, 3)}, **options
        )
    return result, pd.read_csv(out / "compare.csv").set_index("steer"), backend


def test_on_a_real_model_rows_equal_separate_audits(model, tmp_path):
    options = {"task": "sentiment", "contrast": "negative:positive", "model": model, "layer": 1} | SMALL
    options |= {"test_pairs": 2, "controls": 2}
    with mock.patch("steeraudit.report.figures.save"):
        sa.compare(sentences(), out=tmp_path / "all", method="caa,token-mean", **options)
    table = pd.read_csv(tmp_path / "all" / "compare.csv").set_index("steer")
    dose = table.alpha["token-mean"]
    alone = sa.audit(
        sentences(), out=tmp_path / "one", method="token-mean", alpha=dose, compare="instruction", **options
    )
    remap = alone.summary["studies"]["remap"]
    for steer, split in {"token-mean": remap, "instruction": remap["compared"]["instruction"]}.items():
        for effect in ("gain", "meaning", "identifier"):
            expected = [split[effect][end] for end in ("value", "low", "high")]
            np.testing.assert_allclose(
                table.loc[steer, [effect, f"{effect}_low", f"{effect}_high"]].astype(float), expected, atol=2e-4
            )
    assert table.norm["caa"] == pytest.approx(table.norm["token-mean"], rel=1e-3)


def test_each_prompt_reaches_the_model_once_and_the_doses_are_of_equal_norm(three):
    result, table, backend = three
    steered = Counter(r.prompt.text for r in backend.asked if isinstance(r, Score) and any(r.steers))
    assert set(steered.values()) == {1}
    assert list(table.index) == ["caa", "'=half_&", "instruction"] and table.alpha["caa"] == 0.8
    assert table.norm.iloc[1] == pytest.approx(table.norm["caa"], rel=1e-3) and table.kl[:2].notna().all()
    assert "equal norm" in (result.folder / "report.html").read_text()
    validate(result.summary, ComparisonSummary)


def test_differences_are_paired_and_corrected():
    left, right = np.random.default_rng(0).normal(size=(2, 9)) + np.arange(9)
    names, strata = np.arange(9).astype(str), np.full(9, "c")
    gap = paired_difference(Sample(strata, names, names, left), Sample(strata, names, names, right), 0.99)
    assert (gap["low"], gap["high"]) == pytest.approx(stats.ttest_rel(left, right).confidence_interval(0.99))
    # With no spread between pairs, all that is left is the noise of the controls' mean, unless they cancel.
    noisy = Sample(strata, names, names, np.ones(9), np.tile([-1.0, 0, 1], (9, 1)))
    assert paired_difference(noisy, noisy, 0.95) == {"value": 0, "low": 0, "high": 0}
    assert paired_difference(noisy, noisy.but(controls=None), 0.95)["high"] == pytest.approx(
        stats.t.ppf(0.975, 2) / 3**0.5
    )


def test_finished_runs_give_the_same_table_and_need_no_model(three, tmp_path, capsys):
    result, table, _ = three
    with mock.patch("steeraudit.report.figures.save"):
        status, out, _ = command(
            capsys, "compare", *(result.folder / name for name in table.folder[:2]), "--out", tmp_path
        )
    assert status == 0 and "at its own dose" in out
    assert list(pd.read_csv(tmp_path / "compare.csv").meaning) == list(table.meaning)
    differences = pd.read_csv(tmp_path / "differences.csv")
    assert differences.level[0] == pytest.approx(1 - 0.05 / 3)
    assert differences.value[0] == pytest.approx(table.meaning.iloc[0] - table.meaning.iloc[1])
    assert (
        len(effects_of(sa.load_run(result.folder / table.folder["caa"]), "remap")["meaning",]) == differences.pairs[0]
    )
    assert command(capsys, "report", result.folder, "--out", tmp_path / "again.html")[0] == 0
    assert "Gate one of the folders" in command(capsys, "gate", result.folder, "--require", "moves_score")[2]


def test_equal_damage_and_a_sweep_each(model, tmp_path):
    vectors = {"small": push(0.01), "large": push(40).replace(alpha=-1)}
    _, table = compared(model, tmp_path / "kl", vector=vectors, match="kl", max_kl=0.04, asking=False)
    np.testing.assert_allclose(table[["kl", "alpha"]], [[0.04, 200], [0.04, -0.05]], rtol=0.03)
    options = {"match": "best", "layer": "1,2", "doses": [1, 9], "validation_pairs": 4, "asking": False}
    _, table = compared(model, tmp_path / "best", method="probe", **options)
    assert list(table.loc["probe", ["layer", "alpha"]]) == [1, 1]


def test_a_config_crosses_data_and_models_and_a_refused_rerun_leaves_nothing_current(
    model, model_folder, tmp_path, capsys
):
    for name, groups in (("first", 40), ("second", 41)):
        sentences(groups).to_csv(tmp_path / f"{name}.csv", index=False)
    contrasts = {"first": "negative:positive", "second": "neutral:positive"}
    data = [{"data": str(tmp_path / f"{name}.csv"), "contrast": contrast} for name, contrast in contrasts.items()]
    models = [model_folder, {"model": model_folder, "layer": 1}]
    config = {"data": data, "model": models, "task": "sentiment", "method": "caa", "asking": False} | SMALL
    (tmp_path / "table.yaml").write_text(yaml.safe_dump(config | {"out": str(tmp_path / "out")}))
    backends = iter(on(Layered(model, EFFECTS, name)).new() for name in "aabb")
    with (
        mock.patch("steeraudit.backends.backend.open_backend", lambda *_: next(backends)),
        mock.patch("steeraudit.report.figures.save"),
    ):
        assert command(capsys, "compare", "--config", tmp_path / "table.yaml")[0] == 0
    table = pd.read_csv(tmp_path / "out" / "compare.csv")
    rows = [[name, contrast, layer] for name, layer in (("a", 2), ("b", 1)) for contrast in contrasts.values()]
    assert table[["model", "contrast", "layer"]].values.tolist() == rows
    gate = ("gate", tmp_path / "out" / table.folder[0], "--max", "kl=9")
    assert command(capsys, *gate)[0] == 0
    assert command(capsys, "compare", "--config", tmp_path / "table.yaml", "--method", "pac")[0] == 2
    assert command(capsys, *gate)[0] == 2


def test_a_run_of_several_contrasts_gives_each_its_rows(model, tmp_path):
    options = SMALL | {"contrast": ["negative:positive", "neutral:positive"], "compare": "instruction"}
    run = planted_call(sa.audit, model, tmp_path / "run", Layered(model, EFFECTS), **options)
    panels = sa.compare(run, out=tmp_path / "table").summary["comparison"]["panels"]
    for panel, split in zip(panels, run.summary["studies"]["remap"]["contrasts"].values(), strict=True):
        assert [row["steer"] for row in panel["rows"]] == ["caa", "instruction"]
        assert panel["rows"][0]["meaning"] == split["meaning"] and panel["rows"][1]["pairs"] == 4
    other = planted_call(sa.audit, model, tmp_path / "other", Layered(model, EFFECTS), **SMALL, seed=1, method="pca")
    with pytest.raises(sa.InputError, match="differ in seed"):
        sa.compare([run, other], out=tmp_path / "table")
    with pytest.raises(sa.InputError, match="another data"):
        sa.compare(run, out=other.folder)


def test_compare_sets_the_two_methods_side_by_side(model, tmp_path):
    inputs = {"trait": "merry", "prompts": ["A merry question?"], "against": ["A plain question?"], "layer": 2}
    result = acted(model, tmp_path, sa.compare, method="trait,prompts", open_items=4, controls=2, **inputs)
    [panel] = result.summary["comparison"]["panels"]
    assert {"trait", "prompts"} <= {row["steer"] for row in panel["rows"]}
