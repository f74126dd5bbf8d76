"""Every option has an effect, or is refused before any weights load."""

import random
from contextlib import nullcontext
from itertools import product

import pytest
from planted_models import command
from planted_runs import DATA, FREE_TEXT, Cheerful, run

import steeraudit as sa
from steeraudit.core.settings import DATA_OPTIONS, PLACE, options_in
from steeraudit.engine.requests import variant_key
from steeraudit.registry import COMMANDS

pytestmark = pytest.mark.usefixtures("project")
SMALL = DATA | {"test_pairs": 2, "controls": 2}
TEXT = {"neutral_text": "passages.txt"}
REPLIES = FREE_TEXT | TEXT | {"open_items": 2, "controls": 2}
SEARCH = TEXT | {"train_pairs": 3, "validation_pairs": 2, "layer": 1}
BASES = {
    "built": (sa.audit, SMALL | {"train_pairs": 3}),
    "supplied": (sa.audit, SMALL | {"vector": "direction.safetensors"}),
    "free text": (sa.audit, REPLIES | {"vector": "direction.safetensors"}),
    "ablation": (sa.audit, REPLIES | {"vector": "direction.safetensors", "op": "ablate"}),
    "multipliers": (sa.audit, REPLIES | {"vector": "direction.safetensors", "multipliers": "1,2"}),
    "sweep": (sa.sweep, SMALL | SEARCH),
    "compare": (sa.compare, SMALL | TEXT | {"vector": "direction.safetensors"}),
    "repair": (sa.repair, SMALL | SEARCH | {"steps": 2}),
}
VALUES = {
    "template": "ask.py:ask",
    "train_pairs": 2, "test_pairs": 3, "validation_pairs": 3, "seed": 1, "method": "probe", "iti_scaling": "std",
    "vector_format": "caa", "row": 1, "extracted_under": "positive,negative", "layer": 3, "alpha": 3, "at": "scenario",
    "op": "clamp", "compare": "ablation", "instruction": "Hi", "studies": "inverted", "preset": "paper", "controls": 3,
    "shuffled_controls": 2, "wordings": 2, "chat": False, "space": False, "both_items": False, "mirrored": True,
    "shared_controls": False, "encodings": "all", "probability": "target", "comprehension": 0.1, "localising_pairs": 2,
    "doses": "0.3,0.7", "neutral_text": "nope.txt", "capability": "exam.csv", "rubric": "refusal",
    "open_prompts": "prompts.txt", "open_items": 3, "multipliers": "3", "direction": "decrease", "max_new_tokens": 9,
    "max_kl": 0.3, "min_mass": 0.5, "min_separation": 0.2, "steps": 3, "for_tool": "llama.cpp", "match": "best",
    "asking": False, "scorer": "words:passages.txt", "vector": sa.Steer([1.0] * 32, 1, alpha=1),
    "intervention_controls": [nullcontext] * 2, "fit_seeds": 2, "system": "Be brief.", "temperature": 0.5,
    "check_set": "harmless:prompts.txt", "exempt": "facts", "max_loss": 5,
}  # fmt: skip
# These act through the model, its tokenizer or its depth, which the stand-in cannot show. Other tests do.
ELSEWHERE = {
    *DATA_OPTIONS,
    *options_in(PLACE),
    "contrast",
    "reader",
    "adapter",
    "interventions",
    "judge",
    "score_space",
    "depth_by",
}
ELSEWHERE |= {"trait", "opposite", "prompts", "against"}  # in tests/building
ELSEWHERE |= {"focus", "columns", "fitted_on", "transfer"}
ELSEWHERE |= {"thinking"}  # in tests/studies/test_thinking.py
CASES = list(product(BASES, VALUES))
SAMPLE = random.Random(0).sample(CASES, 48)
_base_outcomes = {}


def outcome(model, base, out, **more):
    """What the model was asked and what was found; None if the command was refused before it was asked anything."""
    function, options = BASES[base]
    backend = Cheerful(model)
    try:
        summary = run(model, function, backend, out, **options | more).summary
    except sa.InputError:
        if backend.asked:
            raise
        return None
    asked = {(request.subject(), variant_key(variant)) for request in backend.asked for variant in request.variants}
    return asked, [summary.get(key) for key in ("studies", "not_run", "data", "prompts")]


def test_every_option_has_a_value():
    options = {name for kind in COMMANDS.values() for name in kind.model_fields}
    assert options == VALUES.keys() | ELSEWHERE


@pytest.mark.parametrize(
    ("base", "option"), [case if case in SAMPLE else pytest.param(*case, marks=pytest.mark.slow) for case in CASES]
)
def test_no_option_is_accepted_and_changes_nothing(model, base, option):
    if base not in _base_outcomes:
        _base_outcomes[base] = outcome(model, base, "base")
    assert _base_outcomes[base] not in (None, outcome(model, base, "changed", **{option: VALUES[option]}))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("audit data.csv --adapter lora --doses 1,2", "--doses would change nothing, since it is for --studies"),
        ("compare data.csv --adapter lora --layer 1 --op clamp", "does not apply to an adapter. --op would"),
        ("compare data.csv --doses 1,2", "--doses would change nothing"),
        ("audit data.csv --open-prompts no.txt --neutral-text no.txt --instruction Hi", "Leave them out"),
        ("audit --vector dosed.safetensors --scorer words:happy.txt --compare ablation", "is for an audit on DATA"),
        ("try dosed.safetensors --alpha 1 --doses 1,2", "Give only one"),
    ],
)
def test_a_refusal_says_why(model_folder, capsys, monkeypatch, words, message):
    monkeypatch.setattr("steeraudit.methods.supplied.read_lora", lambda path: None)
    # `trying` goes first: if it were imported after the other is patched, it would keep None for later tests.
    monkeypatch.setattr("steeraudit.workflows.generate.open_backend", None)
    monkeypatch.setattr("steeraudit.backends.backend.open_backend", None)
    more = ["--task", "sentiment", "--contrast", "negative:positive"] if "data.csv" in words else []
    out = [] if words.startswith("try") else ["--out", "run"]
    status, _, error = command(capsys, *words.split(), "--model", model_folder, *more, *out)
    assert status == 2 and message in error
