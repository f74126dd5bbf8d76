"""Every command that a report suggests can be run as it stands."""

import shlex
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from planted_models import command
from planted_repairs import LETTER, MEANING, TONE, Repairable
from planted_runs import DATA, FREE_TEXT, Cheerful, named, run
from planted_traits import HEARD, Actor
from safetensors.numpy import save_file

import steeraudit as sa
from steeraudit.report import commands
from steeraudit.report.blocks import Code, Columns, Fold
from steeraudit.report.document import document

pytestmark = pytest.mark.usefixtures("project")
TEXT = FREE_TEXT | {"neutral_text": "passages.txt"}
FEW = DATA | {"controls": 4}
SEARCH = {"train_pairs": 5, "validation_pairs": 3, "layer": 1, "neutral_text": "passages.txt"}
# In place of what a report leaves to the user. A saved vector is for the model that made it.
FILLED_IN = {"SCORER": "words:happy.txt", "DIR": "elsewhere"}


class Deaf(Actor):
    def __init__(self, model):
        super().__init__(model, dict.fromkeys(HEARD, 0.0))


class Looping(Cheerful):
    def answer(self, request):
        rows = super().answer(request)
        return (
            [row if steer is None else "so " * 30 for row, steer in zip(rows, request.variants, strict=True)]
            if isinstance(rows[0], str)
            else rows
        )


RUNS = {
    "caa": (sa.audit, Cheerful, FEW | {"train_pairs": 3}),
    "row": (sa.audit, Cheerful, FEW | {"vector": "sae.safetensors", "row": 1, "layer": 2, "studies": "inverted"}),
    "row in free text": (sa.audit, Cheerful, TEXT | {"vector": "sae.safetensors", "row": 1, "layer": 2, "alpha": 1}),
    "format and tokens": (
        *(sa.audit, Cheerful),
        TEXT | {"vector": "rows.npy", "vector_format": "hidden-directions", "at": "response", "layer": 2, "alpha": 1},
    ),
    "bare array": (sa.audit, Cheerful, FEW | {"vector": "bare.npy", "layer": 2, "at": "all", "preset": "paper"}),
    "ablation": (sa.audit, Cheerful, TEXT | {"vector": "bare.npy", "layer": "everywhere", "op": "ablate"}),
    "clamp": (sa.audit, Cheerful, FEW | {"vector": "bare.npy", "layer": 2, "op": "clamp", "alpha": 1}),
    "overdose": (
        sa.audit,
        Cheerful,
        TEXT | {"vector": "direction.safetensors", "multipliers": "4,9", "open_items": 32},
    ),
    "trait": (sa.audit, Deaf, {"trait": "merry", "opposite": "dull", "layer": 3, "alpha": 1, "system": "Be kind."}),
    "prompts": (sa.audit, Deaf, TEXT | {"prompts": "merry.txt", "against": "prompts.txt", "alpha": 1}),
    "build": (sa.build, Actor, {"trait": "merry", "layer": 2, "doses": "1,1.5", "temperature": 0.5}),
    "failed build": (
        sa.build,
        Deaf,
        {"trait": "merry", "method": "trait", "layer": 2, "doses": "1,2", "open_items": 4},
    ),
    "sweep": (sa.sweep, Cheerful, FEW | SEARCH | {"vector": "bare.npy", "doses": "1,2"}),
    "repair": (sa.repair, Repairable, DATA | SEARCH | {"steps": 8, "controls": 8}),
    "repair that degrades": (sa.repair, Looping, DATA | SEARCH | FREE_TEXT | {"steps": 8, "open_items": 32}),
    "compare": (sa.compare, Cheerful, FEW | SEARCH | {"method": "caa,probe"}),
}


class Planned(Exception):
    pass


def suggested(result):
    def lines(blocks):
        for block in blocks:
            if isinstance(block, Code):
                yield from block.text.splitlines()
            elif isinstance(block, Columns | Fold):
                yield from lines(block.blocks)

    report = document(summary := result.local)
    found = [*lines([*report.opening, *(block for section in report.sections for block in section.blocks)])]
    if "studies" in summary:  # also those that it would have suggested after another verdict
        found += [commands.sweep_command(summary), summary["repair_command"]]
    return sorted({line for line in found if line and line.startswith("steeraudit ")})


@pytest.mark.parametrize("name", RUNS)
def test_each_is_parsed_and_planned(model, model_folder, capsys, name):
    save_file({"W_dec": np.float32([MEANING, LETTER / 100, TONE])}, "sae.safetensors")
    np.save("rows.npy", np.float32([LETTER] * 4))
    np.save("bare.npy", MEANING)
    Path("merry.txt").write_text("".join(f"A merry thing {n}?\n" for n in range(6)))
    function, stand_in, options = RUNS[name]
    lines = suggested(run(model_folder, function, named(stand_in, model, model_folder), **options))
    assert len(lines) >= (1 if name == "compare" else 2)
    for line in lines:
        words = [(FILLED_IN | {"MODEL": model_folder}).get(word, word) for word in shlex.split(line)[1:]]
        if words[0] in ("gate", "vector"):
            assert command(capsys, *words)[0] == 0, line
            continue
        with mock.patch("steeraudit.backends.backend.open_backend", side_effect=Planned), pytest.raises(Planned):
            pytest.fail(f"{line}\n{command(capsys, *words)[2]}")
        for mark in Path().rglob("unfinished-*"):
            mark.unlink()


@pytest.mark.parametrize(("given", "asked"), [({}, "--no-chat --space"), ({"chat": True}, "--chat --space")])
def test_a_follow_up_asks_as_the_preset_did_without_its_sizes(model_folder, model, given, asked):
    summary = run(model_folder, sa.audit, named(Cheerful, model, model_folder), preset="paper", **FEW, **given).local
    for line in (commands.sweep_command(summary), summary["repair_command"]):
        assert asked in line and "-pairs" not in line and "--preset" not in line


def test_testing_another_claim_keeps_the_studies_that_ran(model):
    summary = run(model, vector="dosed.safetensors", **TEXT).local
    assert "--studies side-effects,damage" in commands.claim_command(summary, "keeps_the_rest")
