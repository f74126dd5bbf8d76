"""`build`: from a description, a file or two lists of prompts to a vector that is tested in free text."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from steeraudit.core.command_settings import BuildSettings
from steeraudit.core.keywords import BuildOptions
from steeraudit.core.plan import Plan
from steeraudit.data.traits import is_trait_file, load_trait
from steeraudit.errors import InputError
from steeraudit.files import replacing
from steeraudit.inputs import noting_inputs
from steeraudit.results.result import Result
from steeraudit.summary.sweep import Build
from steeraudit.workflows.audit import conclude, gated, keep_tested, publish
from steeraudit.workflows.options import attempted, plan_for, read_command
from steeraudit.workflows.run import Run, start
from steeraudit.workflows.sweep import LayerSet, check_sweep, search, single_layers

DEPTHS = (0.4, 0.6)
RANGE = (0.35, 0.7)
TRAIT_FILE = "trait.json"


@noting_inputs()
def build(
    data: Any = None, *, model: Any = None, out: str | Path | None = None, **options: Unpack[BuildOptions]
) -> Result:
    """Build a vector, choose its layers and dose, and audit that choice on other prompts.

        result = build(trait="speaks like a pirate", model=model, out="runs/pirate")

    In place of `trait` (and perhaps `opposite`), give a trait file or a file of pairs as `data`, or two lists of
    prompts as `prompts` and `against`, with a `scorer`. The other keywords are `sweep`'s. If the vector works, it is
    saved as `result.file("vectors/tested.safetensors")`.
    """
    given = attempted({"data": data, "model": model, "out": out, **options})
    command = read_command(BuildSettings, _for_its_input(given))
    plan = plan_for(command.data, command.model, command.settings)
    check_sweep(plan)
    with start(command, replace(plan, grows_training=False)) as run:
        conduct_build(run)
    return gated(run)


def conduct_build(run: Run) -> None:
    plan, swept = run.drive(search(run.plan, _places(run.plan)))
    result: Build = {"warnings": []}
    if plan.audited.name == "trait":
        with replacing(run.folder.output(TRAIT_FILE)) as scratch:
            scratch.write_text(load_trait(plan.settings.trait, plan.settings.opposite).as_json(), "utf-8")
        result["trait_file"] = TRAIT_FILE
    found = conclude(run, plan, {"sweep": swept, "build": result})
    if swept["chosen"] and found.summary.get("free_text_verdict") == "changes_text" and found.meets_requirements:
        keep_tested(run, found)
    publish(run, found)


def _for_its_input(given: Mapping[str, Any]) -> dict[str, Any]:
    """The options, with the method and the scorer that suit a file of pairs unless others are named."""
    if not given.keys() & {"data", "trait", "prompts", "against"}:
        raise InputError(
            'Say what to build: --trait "A DESCRIPTION", a trait or pairs FILE, or --prompts FILE --against FILE.'
        )
    if given.keys() & {"trait", "prompts", "against"} or is_trait_file(given["data"]):
        return dict(given)
    return {"method": "token-mean", **({} if given.get("judge") else {"scorer": "likelihood"}), **given}


def _places(plan: Plan) -> list[LayerSet]:
    """Single layers, and then a range. llama.cpp cannot steer layer 0, so it is tried only if --layer names it."""
    if plan.layers:
        return list(dict.fromkeys([*single_layers(plan), tuple(sorted(set(plan.layers)))]))
    first, last, *single = (max(1, plan.shape.layer_at(depth)) for depth in (*RANGE, *DEPTHS))
    return list(dict.fromkeys([*((layer,) for layer in single), tuple(range(first, last + 1))]))
