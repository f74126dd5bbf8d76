"""The warnings that stand beside a verdict."""

from steeraudit.core.standing import stands_toward
from steeraudit.lettered.verdict import NEGLIGIBLE, beyond_shaped
from steeraudit.summary.remap import Remap

LOW_MASS = 0.5
FEW_GROUPS = 20
FAILED_THOUGHTS = 0.25  # as for broken replies in free text


def cautions(remap: Remap, settled: bool = False) -> list[str]:
    checks = (
        _no_controls,
        _one_item,
        _mass,
        breaks_reasoning,
        _few_groups,
        _opposite_letters,
        _remainder,
        _negligible,
        _shaped,
        shuffled_do_as_much,
    )
    return [warning for check in checks if not (settled and check is _few_groups) and (warning := check(remap))]


def _no_controls(remap: Remap) -> str | None:
    if "band" in remap["meaning"]:
        return None
    return (
        "No random control exists for this intervention, so the verdict rests on the spread between items "
        "alone. Almost any change to a model passes that test, so it supports no claim. "
        "Give it `intervention_controls`."
    )


def _one_item(remap: Remap) -> str | None:
    if "boundary_shift" in remap:
        return None
    return (
        "Only source items were scored, on which a steer that makes the model unsure looks like one that moves "
        "its judgement. The verdict cannot be meaning until both items are."
    )


def breaks_reasoning(remap: Remap) -> str | None:
    if (failed := remap.get("newly_failed_thoughts")) and failed["value"] >= FAILED_THOUGHTS:
        return f"The steer makes the reasoning loop or never end on {failed['value']:.0%} of prompts. Try a lower dose."
    return None


def _mass(remap: Remap) -> str | None:
    before, after = (remap["answer_mass"][state]["value"] for state in ("unsteered", "steered"))
    if min(before, after) >= LOW_MASS:
        return None
    fix = remap.get("mass_advice", "") if before < LOW_MASS else "Try a smaller dose."
    return (
        f"Answer mass is low ({before:.2f} unsteered, {after:.2f} steered): the model mostly wants to say "
        f"something other than a valid answer. {fix}"
    ).strip()


def _few_groups(remap: Remap) -> str | None:
    groups = remap["meaning"]["groups"]
    if groups >= FEW_GROUPS:
        return None
    return f"There are only {groups} test groups; under {FEW_GROUPS}, intervals are rough. Add test pairs."


def _opposite_letters(remap: Remap) -> str | None:
    effects = {name: split.get("identifier") for name, split in remap.get("contrasts", {}).items()}
    up, down = ([name for name, effect in effects.items() if stands_toward(effect, sign)] for sign in (1, -1))
    if not (up and down):
        return None
    return (
        f"Contrasts stand with opposite signs: the identifier effect is positive for {up[0]} and "
        f"negative for {down[0]}. Read each contrast's own verdict."
    )


def _remainder(remap: Remap) -> str | None:
    if "remainder" not in remap or abs(remap["remainder"]["value"]) <= _larger_effect(remap):
        return None
    return "The remainder exceeds both effects: most of the gain is neither meaning nor letter alone."


def _negligible(remap: Remap) -> str | None:
    if remap["verdict"] == "no_effect" or _larger_effect(remap) >= NEGLIGIBLE or "letter_push" in remap["artefacts"]:
        return None
    return f"The effect is negligible: under {NEGLIGIBLE} on the log scale, or a 5% change in odds."


def _shaped(remap: Remap) -> str | None:
    if remap["verdict"] in ("no_effect", "identifier"):
        return None
    effect = remap[remap["leading"]]
    if not effect["stands"] or beyond_shaped(effect):
        return None
    return (
        "Data-shaped controls do as much: random directions in which the model's states really vary have "
        f"{remap['leading']} effects from {effect['shaped_band']['low']:+.2f} to {effect['shaped_band']['high']:+.2f}."
    )


def shuffled_do_as_much(remap: Remap) -> str | None:
    if remap["verdict"] in ("no_effect", "identifier"):
        return None
    effect = remap["leading"]
    largest = max((abs(split[effect]["value"]) for split in remap.get("shuffled", {}).values()), default=0)
    if largest < abs(remap[effect]["value"]) or not remap[effect]["stands"]:
        return None
    return (
        f"Shuffled-label controls do as much: with shuffled labels, the {effect} effect is as large as "
        f"{largest:.2f}. Add training pairs."
    )


def _larger_effect(remap: Remap) -> float:
    return max(abs(remap["meaning"]["value"]), abs(remap["identifier"]["value"]))
