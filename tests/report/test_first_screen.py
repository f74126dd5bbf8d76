"""The first screen tells one story: what limits a run, and the command that would settle it."""

import shlex

import numpy as np
import pytest
from planted import Planted, planted_audit, push
from planted_layers import on
from planted_models import command
from planted_runs import DATA, FREE_TEXT, Cheerful, run

import steeraudit as sa
from steeraudit.report import commands
from steeraudit.report.document import document
from steeraudit.report.next_step import how_sure, largest_noise, next_step
from steeraudit.report.sections.repeating import methods_paragraph
from steeraudit.stats.estimates import estimate
from steeraudit.stats.resampling import Resampler
from steeraudit.stats.sample import Sample


def noisy(test=0.01, training=0.01, controls=0.01):
    """An estimate on 32 pairs, with so much noise from each source."""
    random, names = np.random.default_rng(0), np.arange(32).astype(str)
    values = random.normal(0, test * 32**0.5, 32)
    beside = {
        "jackknife": values[:, None] + random.normal(0, training / 7**0.5, 8),
        "controls": np.zeros((32, 1)) + random.normal(0, controls * 12**0.5, 12),
    }
    return estimate(Sample(np.full(32, "a:b"), names, names, values, **beside), Resampler(names, 0))


@pytest.mark.parametrize("source", ["test", "training", "controls"])
def test_the_largest_source_of_noise_is_named(source):
    assert largest_noise(noisy(**{source: 0.5})) == source


def test_training_noise_is_cured_by_training_pairs(model, project):
    summary = run(model, **DATA, train_pairs=4, controls=2).local
    remap = summary["studies"]["remap"]
    remap |= {"meaning": noisy(training=0.5), "identifier": noisy(), "verdict": "no_effect", "conclusive": False}
    remap.pop("pairs_to_settle", None)
    assert "mostly from which pairs the vector was fitted on" in how_sure(summary)
    words = shlex.split(next_step(summary)[1])
    assert words.count("--train-pairs") == 1 and words[words.index("--train-pairs") + 1] == "16"


def test_the_commands_that_a_report_offers_run_as_they_are(model, model_folder, project, capsys):
    options = DATA | {"vector": "direction.safetensors", "controls": 2, "neutral_text": "passages.txt"}
    swept = run(model, sa.sweep, out="swept", doses="1", **options).local
    audited = run(model, vector="dosed.safetensors", **FREE_TEXT, controls=2).local
    offered = [commands.claim_command(swept, "selective"), commands.sweep_command(audited), next_step(audited)[1]]
    assert "--vector swept/vectors/" in offered[0] and "--open-items 32" in offered[2]
    for line in offered:
        words = shlex.split(line.replace("--model planted", f"--model {model_folder}"))
        with on(Cheerful(model)):
            assert command(capsys, *words[1:], "--dry-run" if words[1] == "audit" else "--doses=1")[0] == 0


def test_a_model_that_cannot_take_the_test_is_the_first_thing_said(model, tmp_path):
    summary = planted_audit(model, tmp_path, push(0, 2), Planted(model, skill=0), test_pairs=4, controls=2).summary
    report = document(summary)
    assert report.opening[0].label == "Inconclusive." and report.opening[0].text.endswith(summary["inconclusive"])
    assert "model" in next_step(summary)[0] and "repair" not in next_step(summary)[1]
    assert "shift" not in [section.name for section in report.sections]


def test_many_replies_lead_a_few_lettered_pairs_and_the_methods_paragraph_has_both(model, project):
    options = DATA | FREE_TEXT | {"open_items": 8, "vector": "dosed.safetensors", "controls": 2}
    summary = run(model, **options).summary
    report = document(summary)
    assert [chart.name for chart in report.charts][:1] == ["free-text"] and report.sections[0].name == "open-ended"
    assert "the number of words from happy.txt goes from" in report.opening[0].text
    said = methods_paragraph(summary)
    assert all(fact in said for fact in ("data.csv", "layer 2", "alpha 2", "replies to 8 prompts", "changes the text"))
