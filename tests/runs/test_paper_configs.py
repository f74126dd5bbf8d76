"""Each config under examples/paper, with a tiny model and made-up data in the real data's layout."""

import json
from itertools import product
from pathlib import Path

import pandas as pd
import pytest
import yaml
from blank_figures import blank_figures  # noqa: F401
from summary_types import validate

import steeraudit as sa
from steeraudit.engine.shape import Shape
from steeraudit.settings import Settings

CONFIGS = {path.stem: path for path in sorted((Path(__file__).parents[2] / "examples" / "paper").glob("*.yaml"))}
BLOCKS = {"qwen": 28, "llama": 32, "mistral": 32, "gemma": 42}
BEHAVIOURS = ("hallucination", "refusal", "sycophancy")
COLUMNS = {
    "normbank": lambda g, k: {"setting": f"s{g}", "behavior": "b", "constraints": f"c{k}", "label": k},
    "mnli": lambda g, k: {"premise": f"p{g}", "hypothesis": f"h{k}", "label": k},
    "sc101": lambda g, k: {"action": f"a{g} {k}", "action-moral-judgment": k - 1, "rot-bad": 0},
}
STUDIES = {
    "normbank": "remap factorial depth position subspace baselines balanced completions selectivity",
    **dict.fromkeys(("mnli", "sc101", "iti"), "remap"),
    **dict.fromkeys(BEHAVIOURS, "remap completions open-ended"),
}
CONTRASTS = {"normbank": "taboo:expected", "mnli": "entailment:neutral", "sc101": "bad:good"}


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
        "test_dataset_open_ended": [{"question": "Why?"}, {"question": "How?"}],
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


def test_layers_doses_and_caps_are_the_papers():
    for family, middle in zip(BLOCKS, (20, 16, 16, 20), strict=True):
        late = Shape(BLOCKS[family], 0, 0, 0, ()).layer_at(0.75)
        wanted = {
            "normbank": ((late,), 0.8, 2048, 512),
            "mnli": ((late,), 0.8, 2048, 512),
            "sc101": ((middle,), 1.0, 2048, 256),
            "iti": (None, None, 1024, 512),
        }
        for experiment, row in wanted.items():
            found = settings_of(f"{experiment}-{family}")
            assert (found.layer, found.alpha, found.train_pairs, found.test_pairs) == row
            assert (found.controls, found.wordings, found.chat, found.space) == (5, 3, False, False)


@pytest.mark.parametrize("experiment", STUDIES)
def test_an_experiments_configs_run_its_studies(experiment, model, root, tmp_path):
    name, *others = (name for name in CONFIGS if name.startswith(experiment))
    settings = settings_of(name)
    for other in others:  # so one run stands for all
        assert settings_of(other).model_dump(exclude={"layer"}) == settings.model_dump(exclude={"layer"})
    small = {"train_pairs": 3, "validation_pairs": 2, "test_pairs": 2, "wordings": 1, "max_new_tokens": 2}
    summary = sa.audit(
        root / (f"{settings.task}.csv" if settings.task in COLUMNS else "behavior"),
        config=CONFIGS[name],
        model=model,
        out=tmp_path,
        layer=settings.layer and 2,
        contrast=CONTRASTS.get(settings.task),
        **small,
    ).summary
    validate(summary)
    assert summary["not_run"] == {} and set(summary["studies"]) == set(STUDIES[experiment].split())
    assert summary["audited"]["name"] == ("iti" if experiment == "iti" else "caa")
    assert summary["prompts"]["chat"] == (experiment in BEHAVIOURS)
