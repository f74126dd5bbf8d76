"""The command that a run records gives that run's settings again, whatever the option."""

import shlex
import sys
from pathlib import Path
from unittest import mock

import pytest
from typer.testing import CliRunner

from steeraudit.cli import app
from steeraudit.core.settings import Settings
from steeraudit.workflows.summarising import command_for, describe_settings

VALUES = {
    "task": "my task.yaml", "text": "a b", "label": "2", "group": "", "question": "Isn't it -1?", "against_rest": "x",
    "contrast": ["a:b", "a, c:d"], "train_pairs": 256, "test_pairs": 128, "validation_pairs": 0, "seed": 3,
    "method": "caa", "iti_scaling": "std", "vector": "my vector.pt", "vector_format": "caa", "extracted_under": "b,a",
    "layer": "3-5,9", "alpha": -0.1234567, "at": "all", "op": "clamp", "compare": "instruction,ablation",
    "instruction": "--Lean", "studies": "dose,depth", "preset": "paper", "controls": 7, "shuffled_controls": 0,
    "wordings": 2, "chat": False, "space": True, "both_items": False, "encodings": "all", "doses": "-1,0.5",
    "neutral_text": "plain.txt", "judge": ["one", "two@http://127.0.0.1:1/v1"], "rubric": "refusal",
    "capability": "exam.csv",
    "open_prompts": "open.txt", "open_items": 4, "multipliers": "-3,3", "direction": "decrease", "max_new_tokens": 9,
    "adapter": "my lora", "scorer": ["words:a, b.txt", "likelihood"],
    "score_space": True, "mirrored": True, "shared_controls": False, "depth_by": "index", "probability": "target",
    "comprehension": 0.5, "localising_pairs": 9,
    "device": "cpu", "dtype": "bfloat16", "revision": "abc", "workers": 2, "gpus_per_worker": 2, "ray": "auto",
    "trait": "says it's -1, always", "opposite": "calm", "prompts": "a b.txt", "against": "c.txt",
    "system": "Don't -x, ever.", "temperature": 0.7, "check_set": ["facts:a, b.csv", "improper:c.txt"],
    "exempt": "facts,improper", "max_loss": 5, "thinking": True,
    "transfer": True, "reader": "three@http://127.0.0.1:1/v1", "template": "my prompt.py:ask",
    "row": 3, "fit_seeds": 3, "fitted_on": ["a, b.csv", "c.csv"], "require": ["moves_score", "selective"],
}  # fmt: skip
PLAN = mock.Mock(is_lettered=True, **{"dataset.source": "my data.csv"})
NEEDS = {"extracted_under": {"vector": "v.pt"}}
NOT_IN_A_COMMAND = {"interventions", "intervention_controls", "dry_run"}


def rerun(settings):
    words = shlex.split(str(command_for(PLAN, "model", Path("out"), settings)))
    with mock.patch.object(sys.modules["steeraudit.cli.running"], "run_and_show") as audit:
        CliRunner().invoke(app, words[1:], catch_exceptions=False)
    given = audit.call_args.args[1]
    del given["config"]
    assert [given.pop(name) for name in ("data", "model", "out")] == ["my data.csv", "model", Path("out")]
    return Settings.from_options(given)


def test_every_option_has_a_case():
    assert VALUES.keys() | NOT_IN_A_COMMAND == Settings.model_fields.keys()


@pytest.mark.parametrize("preset", [None, "paper"])
def test_each_option_survives(preset):
    for name, value in VALUES.items():
        if preset and name == "template":  # the preset has its own prompts
            continue
        settings = Settings.from_options({"preset": preset, name: value} | NEEDS.get(name, {}))
        assert describe_settings(rerun(settings)) == describe_settings(settings), name
