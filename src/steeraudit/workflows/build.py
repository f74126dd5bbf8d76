"""`build`: from a description, a file or two lists of prompts to a vector that is tested in free text."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack, cast

from steeraudit.core.address import ON_SERVER
from steeraudit.core.command_settings import BuildSettings
from steeraudit.core.keywords import BuildOptions
from steeraudit.core.plan import Plan
from steeraudit.core.steps import Step
from steeraudit.data.traits import is_trait_file, load_trait
from steeraudit.errors import InputError
from steeraudit.files import replacing
from steeraudit.inputs import noting_inputs
from steeraudit.methods import SUPPLIED
from steeraudit.results.result import Result
from steeraudit.summary.sweep import Build, Sweep
from steeraudit.workflows.audit import conclude, freeze, gated, keep_tested, publish
from steeraudit.workflows.dry_run import dry_run
from steeraudit.workflows.options import attempted, plan_for, read_command, with_trait
from steeraudit.workflows.run import Run, start
from steeraudit.workflows.sweep import LayerSet, check_sweep, search, single_layers

DEPTHS = (0.4, 0.6)
RANGE = (0.35, 0.7)
TRAIT_FILE = "trait.json"


@noting_inputs()
def build(
    data: Any = None, *, model: Any = None, out: str | Path | None = None, **options: Unpack[BuildOptions]
) -> Result:
    """Build a vector, choose its dose, and audit that choice on other prompts.

        result = build(trait="speaks like a pirate", model=model, out="runs/pirate")

    In place of `trait` (and perhaps `opposite`), give an `instruction` to imitate, a trait file or a file of pairs as
    `data`, or two lists of prompts as `prompts` and `against`, with a `scorer`. The other keywords are `sweep`'s. If
    the vector works, it is saved as `result.file("vectors/tested.safetensors")`.
    """
    given = attempted({"data": data, "model": model, "out": out, **options})
    command = read_command(BuildSettings, _for_its_input(given))
    plan = plan_for(command.data, command.model, command.settings)
    plan = replace(plan, grows_training=False)
    check_sweep(plan)
    if command.settings.dry_run:
        return Result(command.out or Path(), dry_run(plan, command.model, _frozen))
    with start(command, plan) as run:
        conduct_build(run)
    return gated(run)


def conduct_build(run: Run) -> None:
    plan, searches = run.drive(_choose(run.plan))
    result: Build = {"warnings": []}
    if (trait := plan.settings.trait) is not None:
        with replacing(run.folder.output(TRAIT_FILE)) as scratch:
            scratch.write_text(load_trait(trait, plan.settings.opposite, plan.audited.name).as_json(), "utf-8")
        result["trait_file"] = TRAIT_FILE
    found = conclude(run, plan, {**searches, "build": result})
    works = found.summary.get("free_text_verdict") == "changes_text" and found.meets_requirements
    if works and all(swept["chosen"] for swept in searches.values()):
        keep_tested(run, found)
    publish(run, found)


def _choose(plan: Plan) -> Step[tuple[Plan, dict[str, Sweep]]]:
    """The plan with its vector and dose, and any sweep that it took. Only a sweep keeps to a budget."""
    if plan.method.fits_its_dose and not cast(BuildSettings, plan.settings).max_kl:
        return (yield from freeze(plan)), {}
    chosen, swept = yield from search(plan, _places(plan))
    return chosen, {"sweep": swept}


def _frozen(plan: Plan) -> Step[Plan]:
    return (yield from _choose(plan))[0]


def _for_its_input(given: Mapping[str, Any]) -> dict[str, Any]:
    """The options, with the method and the scorer that suit the input unless others are named."""
    if given.keys() & SUPPLIED:  # which the settings refuse
        return dict(given)
    if "trait" in with_trait(given):  # a server gives no gradients to imitate by
        return {"method": "trait" if ON_SERVER.fullmatch(str(given.get("model"))) else "imitate", **given}
    if given.keys() & {"prompts", "against"} or is_trait_file(given.get("data")):
        return dict(given)
    if "data" in given:
        return {"method": "token-mean", **({} if given.get("judge") else {"scorer": "likelihood"}), **given}
    if "instruction" in given:
        return {"method": "imitate", **given}
    raise InputError(
        'Say what to build: --trait "A DESCRIPTION", --instruction TEXT, a trait or pairs FILE, or --prompts FILE '
        "--against FILE."
    )


def _places(plan: Plan) -> list[LayerSet]:
    """Single layers, and then a range. llama.cpp cannot steer layer 0, so it is tried only if --layer names it."""
    if plan.method.fits_its_dose:
        return [plan.layers or ()]
    if plan.layers:
        return list(dict.fromkeys([*single_layers(plan), tuple(sorted(set(plan.layers)))]))
    first, last, *single = (max(1, plan.shape.layer_at(depth)) for depth in (*RANGE, *DEPTHS))
    return list(dict.fromkeys([*((layer,) for layer in single), tuple(range(first, last + 1))]))
