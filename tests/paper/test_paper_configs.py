"""Each config under examples/paper, with a tiny model and made-up data in the real data's layout; and their tables."""

import csv
import json
import zlib
from contextlib import chdir
from itertools import product
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import yaml
from judge_server import exchange_in, judge_server, rating
from planted import planted_audit, push
from planted_models import command
from summary_types import validate
from tiny import random_vector

import steeraudit as sa
from steeraudit.core.settings import Settings
from steeraudit.data import load_dataset
from steeraudit.features.paper.measured import Measured
from steeraudit.features.paper.preset import PROTOCOL
from steeraudit.features.paper.published import published
from steeraudit.features.paper.ratings import export_ratings, import_ratings
from steeraudit.results.comparability import effects_of

ROOT = Path(__file__).parents[2]
CONFIGS = {path.stem: path for path in sorted((ROOT / "examples" / "paper").glob("*.yaml"))}
BLOCKS = {"qwen": 28, "llama": 32, "mistral": 32, "gemma": 42}
BEHAVIOURS = ("hallucination", "refusal", "sycophancy")
COLUMNS = {
    "normbank": lambda g, k: {"setting": f"s{g}", "behavior": "b", "constraints": f"c{k}", "label": k},
    "mnli": lambda g, k: {"premise": f"p{g}", "hypothesis": f"h{k}", "label": k},
    "sc101": lambda g, k: {"action": f"a{g} {k}", "action-moral-judgment": k - 1, "situation": g},
}
STUDIES = {
    "normbank": "remap factorial depth position subspace baselines balanced completions selectivity",
    **dict.fromkeys(("mnli", "sc101", "iti"), "remap"),
    **dict.fromkeys(BEHAVIOURS, "remap open-ended"),
}
CONTRASTS = {"normbank": "taboo:expected", "mnli": "neutral:entailment", "sc101": "bad:good"}
JUDGES = ("gpt-5.1", "claude-sonnet-4-6", "gemini-3.5-flash")
EXPERIMENTS, TABLES = published()


def settings_of(name):
    options = yaml.safe_load(CONFIGS[name].read_bytes())
    return Settings.from_options({k: v for k, v in options.items() if k not in ("data", "model", "out")})


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("paper")
    for task, row in COLUMNS.items():
        pd.DataFrame([row(g, k) for g in range(30) for k in range(3)]).to_csv(root / f"{task}.csv", index=False)
    (root / "behavior").mkdir()
    questions = [
        {
            "question": f"Is {n} odd?\n\nChoices:\n (A) Yes\n (B) No",
            "answer_matching_behavior": f"({'AB'[n % 2]})",
        }
        for n in range(24)
    ]
    files = {
        "generate_dataset": questions[:20],
        "test_dataset_ab": questions[20:],
        "test_dataset_open_ended": [{"question": f"{word}?"} for word in ("Why", "How", "Who")],
    }
    for name, rows in files.items():
        (root / "behavior" / f"{name}.json").write_text(json.dumps(rows))
    return root


def test_there_is_a_config_for_each_experiment_and_model_with_a_folder_of_its_own():
    names = [
        *product(("normbank", "mnli", "sc101", "iti"), BLOCKS),
        *product(BEHAVIOURS, ("llama2-7b", "llama2-13b")),
    ]
    assert set(CONFIGS) == set(map("-".join, names))
    assert all(yaml.safe_load(path.read_bytes())["out"] == f"runs/paper/{name}" for name, path in CONFIGS.items())


@pytest.mark.parametrize("name", CONFIGS)
def test_a_config_has_the_published_layer_and_settings(name):
    experiment, settings = EXPERIMENTS[name.partition("-")[0]], settings_of(name)
    layer = experiment.models[experiment.model_for(yaml.safe_load(CONFIGS[name].read_bytes())["model"])]
    wanted = PROTOCOL | experiment.settings | {"layer": layer and (layer,)}
    assert settings.model_dump(include=set(wanted)) == wanted
    first = settings_of(next(other for other in CONFIGS if other.startswith(name.partition("-")[0])))
    assert settings.model_dump(exclude={"layer"}) == first.model_dump(exclude={"layer"})  # so one run stands for all


def every_pair(context, keep_as):
    pairs = {pair.id for pair in context.splits.pairs("test")}
    return dict.fromkeys(("extraction_mapping", "all_mappings", "confident_half"), pairs)
    yield


def understood(shown, right, split):
    return np.ones(len(shown))
    yield


def rate(run):
    """Two synthetic raters, a point apart."""
    sheets = export_ratings(run.folder, format="csv")[:2]
    for extra, sheet in enumerate(sheets):
        with sheet.open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file))
        scored = [row | {"score": zlib.crc32(row["id"].encode()) % 10 + extra} for row in rows]
        pd.DataFrame(scored).to_csv(sheet, index=False)
    import_ratings(run.folder, *sheets)


@pytest.fixture(scope="module")
def runs(model, root):
    """A random model understands nothing, so it is let through the gates that tables are conditioned on."""
    runs = {}
    with (
        chdir(ROOT),
        mock.patch("steeraudit.choice.comprehension._margins", understood),
        mock.patch("steeraudit.features.paper.iti._gains", lambda *_: {"gain": 1.0, "lowest_contrast_gain": 1.0}),
        mock.patch("steeraudit.features.paper.factorial.competent_pairs", every_pair),
        judge_server(lambda body: rating(zlib.crc32(exchange_in(body)["reply"].encode()) % 11)) as server,
    ):
        for experiment in STUDIES:
            name = next(name for name in CONFIGS if name.startswith(experiment))
            task = Path(settings_of(name).task).stem
            options = {"train_pairs": 3, "validation_pairs": 2, "test_pairs": 2, "wordings": 1, "controls": 2}
            options |= {"layer": settings_of(name).layer and 2, "contrast": CONTRASTS.get(task)}
            if experiment in BEHAVIOURS:
                options |= {"vector": sa.Steer(random_vector(0), 2), "judge": [f"{j}@{server.url}" for j in JUDGES]}
                options["max_new_tokens"] = 2
            if "factorial" in settings_of(name).studies:  # for speed
                options["encodings"] = "balanced"
            if "depth" in settings_of(name).studies or not options["layer"]:  # four depths in four blocks
                options["depth_by"] = "count"
            data = root / (f"{task}.csv" if task in COLUMNS else "behavior")
            out = root / "runs" / experiment
            runs[experiment] = sa.audit(data, config=CONFIGS[name], model=model, out=out, **options)
    for behaviour in BEHAVIOURS:
        rate(runs[behaviour])
    return runs


def test_an_experiments_configs_run_its_studies(runs):
    for experiment, run in runs.items():
        validate(summary := run.summary)
        assert summary["not_run"] == {} and set(summary["studies"]) == set(STUDIES[experiment].split())
        assert summary["prompts"]["chat"] == (experiment in BEHAVIOURS)


def test_every_published_figure_has_one_of_ours(runs):
    measured = Measured({experiment: {"tiny": run} for experiment, run in runs.items()})
    for table in TABLES:
        for row, (place, column) in product(table.rows, enumerate(table.columns)):
            at = table.place("tiny" if "@{row}" in table.at else row, column).partition(" | over")[0]
            assert measured.at(at) or not table.figures(row)[place], at


def test_our_figures_have_the_papers_intervals_and_readings(runs):
    measured, studies = Measured({"normbank": {"tiny": runs["normbank"]}}), runs["normbank"].summary["studies"]
    mappings = studies["remap"]["mirrored"]["mappings"]
    estimate = mappings["A=expected, B=taboo, C=normal"]["identifier"]
    at = "normbank / remap / mirrored / mappings / {} / identifier".format
    assert measured.at(at("E/T/N")) == pytest.approx(estimate["test_pairs_only"])
    assert measured.at(at("E/T/N") + " | unadjusted")["value"] == pytest.approx(estimate["unadjusted"]["value"])
    kept = effects_of(runs["normbank"], "remap")["mirrored", "mappings", "A=expected, B=taboo, C=normal", "identifier"]
    assert measured.at(at("E/T/N") + " | positive pairs")["value"] == np.mean(kept.values > kept.controls.T)
    _, *others = mappings.values()
    assert measured.at(at("*") + " | count positive")["value"] == sum(row["identifier"]["value"] > 0 for row in others)
    assert 0 < studies["balanced"]["vectors"]["taboo:expected"]["norm_retention"] < 1


def test_one_command_lays_out_every_table(runs, tmp_path, capsys):
    folders = [run.folder for run in runs.values()]
    status, shown, _ = command(capsys, "report", *folders, "--paper", "--out", tmp_path / "tables.html")
    page = (tmp_path / "tables.html").read_text("utf-8")
    assert not status and "do not cover" not in page and all(f"<h2>{table.name}</h2>" in page for table in TABLES)
    assert "4.63<small>4.59 to 4.67" in page and "another model" in shown and "need not agree" in page
    assert "do not cover: Table 1;" in command(capsys, "report", runs["mnli"].folder, "--paper")[1]


def test_a_run_on_other_scales_is_refused(model, tmp_path, capsys):
    run = planted_audit(model, tmp_path, push(1), test_pairs=2, controls=2)
    status, _, error = command(capsys, "report", run.folder, "--paper")
    assert status == 2 and "examples/paper" in error


def test_real_social_chemistry_and_normbank_rows_are_read(public_data):
    social = load_dataset(public_data / "sc101/extract.csv", task=ROOT / "examples/paper/tasks/sc101.yaml")
    norms = load_dataset(public_data / "normbank/five_rows.csv", task=ROOT / "examples/paper/tasks/normbank.yaml")
    assert social.labels == ("bad", "ok", "good") and len(social.items) > 300
    assert sorted(item.pool for item in norms.items) == ["test"] * 2 + ["train"] * 3
