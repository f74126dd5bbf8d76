import copy
import json
import shutil

import numpy as np
import pytest
from planted import planted_audit, push, sentences
from planted_models import Named, command
from scipy import stats
from summary_types import validate

from steeraudit.errors import InputError
from steeraudit.report.document import document, study_sections
from steeraudit.report.html import page as html_page
from steeraudit.report.sections.generic import estimates_in
from steeraudit.results.comparability import effects_of
from steeraudit.results.pooling import pool
from steeraudit.results.result import Result

PUSHES = {"one": (1, 0), "two": (2, 0), "three": (0, 9)}
SIZES = {"test_pairs": 6, "controls": 20}


@pytest.fixture(scope="module")
def runs(model, tmp_path_factory):
    """The third model cannot read an option list, so none of its cells passes the comprehension gate."""
    return [
        planted_audit(
            model,
            tmp_path_factory.mktemp(name),
            push(*sizes),
            Named(model, name, skill=0 if name == "three" else 3),
            studies="factorial",
            **SIZES,
        )
        for name, sizes in PUSHES.items()
    ]


def edited(run, part, **changes):
    summary = copy.deepcopy(run.summary)
    summary[part] |= changes
    return Result(run.folder, summary)


def unadjusted(split):
    return [split[part]["unadjusted"]["value"] for part in ("meaning", "identifier")]


def test_models_weigh_equally_and_each_is_left_out_in_turn(runs):
    summary = pool(runs)
    assert unadjusted(summary["studies"]["remap"]) == pytest.approx([1, 3], abs=1e-5)
    without = summary["pooled"]["leave_one_out"]
    assert unadjusted(without["three"]) == pytest.approx([1.5, 0], abs=1e-5)
    assert unadjusted(without["one"]) == pytest.approx([1, 4.5], abs=1e-5)
    assert (summary["verdict"], without["three"]["verdict"]) == ("identifier", "meaning")
    assert [run["verdict"] for run in summary["pooled"]["runs"].values()] == ["meaning"] * 2 + ["identifier"]
    assert any("own verdicts differ" in warning for warning in summary["warnings"])
    assert "The pooled verdict changes without three." in html_page(document(summary, exhaustive=True))


def test_a_group_is_one_unit_across_models(model, tmp_path):
    """The interval is the textbook one for each group's mean over the models, not for twice as many pairs."""
    runs = [
        planted_audit(model, tmp_path / name, push(size), Named(model, name, noise=0.5), **SIZES)
        for name, size in (("one", 1), ("two", 3))
    ]
    means = np.mean([effects_of(run, "remap")["meaning",].adjusted for run in runs], axis=0)
    meaning = pool(runs)["studies"]["remap"]["meaning"]
    assert (meaning["groups"], meaning["pairs"]) == (6, 12)
    alone = meaning["test_pairs_only"]
    assert [alone["low"], alone["high"]] == pytest.approx(tuple(stats.ttest_1samp(means, 0).confidence_interval()))


@pytest.mark.parametrize("name", ["tiny_run", "judged_run"])
def test_pooling_a_model_with_its_twin_changes_no_estimate_in_any_study(request, name):
    run = request.getfixturevalue(name)
    summary = pool([run, edited(run, "model", name="twin", fingerprint="twin")])
    validate(summary)
    pooled, alone = (dict(estimates_in(each["studies"])) for each in (summary, run.summary))
    assert {path: each["value"] for path, each in pooled.items()} == pytest.approx(
        {path: each["value"] for path, each in alone.items()}
    )
    assert summary["claims"] == run.summary["claims"]
    sentences_of = [[section.sentence for section in study_sections(each)] for each in (summary, run.summary)]
    assert sentences_of[0] == sentences_of[1] != []


def test_gated_results_pool_only_where_every_model_has_them(runs):
    understood = pool(runs[:2])["studies"]["factorial"]
    assert understood["gated"]["meaning"]["value"] == pytest.approx(1.5, abs=1e-5)
    summary = pool(runs)
    validate(summary)
    factorial = summary["studies"]["factorial"]
    assert factorial["meaning"]["value"] == pytest.approx(1, abs=1e-5)
    assert "gated" not in factorial and "passed" not in factorial["gate"]
    assert "gated / meaning" in summary["pooled"]["not_in_every_run"]["factorial"]
    assert "example" not in summary["studies"]["remap"]


def test_an_excluded_run_is_shown_but_not_counted(runs):
    excluded = edited(runs[2], "audited", excluded_from_pooling=True)
    summary = pool([excluded, *runs[:2]])
    assert unadjusted(summary["studies"]["remap"]) == pytest.approx([1.5, 0], abs=1e-5)
    assert list(summary["pooled"]["leave_one_out"]) == ["one", "two"]
    assert "three (left out)" in html_page(document(summary, exhaustive=True))
    with pytest.raises(InputError, match="Every run is excluded"):
        pool([excluded, edited(runs[0], "audited", excluded_from_pooling=True)])


def test_a_study_is_not_pooled_if_a_run_lacks_it_or_set_it_up_otherwise(runs):
    lacking = edited(runs[1], "studies")
    del lacking.summary["studies"]["factorial"]
    for other, reason in (
        (lacking, "no result for two"),
        (edited(runs[1], "settings", encodings="all"), "--enc"),
    ):
        summary = pool([runs[0], other])
        assert list(summary["studies"]) == ["remap", "yes-no"]
        assert reason in summary["pooled"]["not_pooled"]["factorial"]


def test_slopes_over_different_doses_are_not_pooled(tiny_run):
    twin = edited(tiny_run, "model", fingerprint="twin", name="twin")
    doses = twin.summary["studies"]["dose"]["doses"]
    doses["5"] = doses.pop("1")
    assert pool([tiny_run, twin])["pooled"]["not_pooled"] == {"dose": "the runs differ in its doses"}


@pytest.mark.parametrize(
    ("options", "difference"),
    [
        ({"data": sentences(99)}, "differ in data"),
        ({"test_pairs": 5}, "number of test pairs: 6 against 5"),
        ({"seed": 1}, "seed: 0 against 1"),
        ({"contrast": "positive:negative"}, "contrasts: negative:positive against positive:negative"),
        ({"wordings": 2}, r"prompts \(number of wordings\): 1 against 2"),
        ({"question": "Is it nice?"}, "differ in prompts: "),
        ({"at": "all"}, "steered tokens: answer against all"),
        ({"controls": 2}, "random controls: 20 against 2"),
    ],
)
def test_runs_that_differ_are_refused_by_name(model, runs, tmp_path, options, difference):
    other = planted_audit(model, tmp_path, push(1), Named(model, "other"), **SIZES | options)
    with pytest.raises(InputError, match=difference):
        pool([runs[0], other])


def test_other_methods_and_repeated_models_are_refused_but_chat_templates_may_differ(runs):
    with pytest.raises(InputError, match="what was audited: vector against caa"):
        pool([runs[0], edited(runs[1], "audited", name="caa")])
    with pytest.raises(InputError, match="same model"):
        pool([runs[0], runs[1], runs[0]])
    summary = pool([runs[0], edited(runs[1], "prompts", chat=False)])
    assert any("some without" in warning for warning in summary["warnings"])


def test_the_command_pools_and_names_a_missing_file(runs, tmp_path, capsys):
    folders = [run.folder for run in runs]
    status, out, _ = command(capsys, "report", *folders, "--out", tmp_path / "pooled.json")
    assert status == 0 and "Pooled over 3 models" in out and "Pooled without" in out
    assert json.loads((tmp_path / "pooled.json").read_text("utf-8"))["verdict"] == "identifier"
    shutil.copytree(folders[0], tmp_path / "bare", ignore=shutil.ignore_patterns("effects"))
    status, _, errors = command(capsys, "report", tmp_path / "bare", folders[1])
    assert status == 2 and "remap.parquet is missing" in errors
