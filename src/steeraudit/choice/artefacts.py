"""What a steer does besides moving a judgement, in words that complete "It ...", and the warnings beside a verdict."""

from collections.abc import Callable
from typing import cast

from steeraudit.choice.meaning_rule import FAILED_THOUGHTS, LEAST_MASS_KEPT, LEAST_SEPARATION_KEPT, tells_apart
from steeraudit.choice.verdict import LETTER_EFFECTS, least_shift, verdict_of, worst_mapping
from steeraudit.core.significance import NEGLIGIBLE, significant_toward
from steeraudit.summary.remap import GainSplit, Remap, Verdict

# So much scaling is worth naming even where random directions of the same size do it too.
HALVED, DOUBLED = 0.5, 2
LOW_MASS = 0.5
FEW_GROUPS = 20


def main_artefact(split: GainSplit) -> str | None:
    """The one that accounts for the result, if any does. None accounts for a steer that follows meaning."""
    if split["verdict"] == "meaning":
        return None
    named = split["artefacts"]
    scaling = next((name for name in ("flattening", "sharpening") if name in named), "")
    accounts = {
        "lost_mass": True,
        "yes_push": _yes_push_accounts(split),
        "opposed_contrasts": split.get("leading") == "meaning",
        "third_label": split.get("leading") == "meaning",
        scaling: bool(scaling) and (_stops_reading(split) or _mostly_scales(split)),
    }
    return next((name for name, does in accounts.items() if does and name in named), None)


def _stops_reading(split: GainSplit) -> bool:
    return tells_apart(split) and split["separation_kept"]["value"] < LEAST_SEPARATION_KEPT


def _yes_push_accounts(split: GainSplit) -> bool:
    """Whether the items keyed to one of the recurring answers do not move toward their target."""
    push = split.get("yes_push")
    return bool(push and push["stands"] and abs(push["value"]) + NEGLIGIBLE >= abs(least_shift(split)))


def _mostly_scales(split: GainSplit) -> bool:
    """Scaling moves each kind of item by half the change in their gap."""
    moved = abs(split["separation_kept"]["value"] - 1) * split["separation"]["unsteered"]["value"] / 2
    return moved >= max(_pushes(split).values())


def _pushes(split: GainSplit) -> dict[str, float]:
    """The sizes of the shift and of the letter push, or 0 where one is not significant."""
    shift = split["boundary_shift"]
    return {"shift": abs(shift["value"]) if shift["stands"] else 0, "letter": _letter_size(split)}


def _letter_size(split: GainSplit) -> float:
    return split["letter_push"]["value"] if any(split[effect]["stands"] for effect in LETTER_EFFECTS) else 0


def _lost_mass(split: Remap) -> str | None:
    if "steered" not in (mass := split.get("answer_mass", {})):
        return None
    kept = mass["steered"]["value"] / (mass["unsteered"]["value"] or 1)
    if kept >= LEAST_MASS_KEPT or not mass["unsteered"]["value"]:
        return None
    return f"stops the model from answering: valid answers keep {kept:.0%} of the probability that they had"


def _yes_push(split: Remap) -> str | None:
    push = split.get("yes_push")
    if not (push and push["stands"] and abs(push["value"]) >= NEGLIGIBLE):
        return None
    answers = [f"“{answer}”" for answer in split.get("recurring_answers", ())]
    favoured = " or ".join(answers[:1] if push["value"] > 0 else answers[1:]) or "one of the recurring answers"
    return f"favours {favoured} by {abs(push['value']):.2f}, whichever answer is the target"


def _opposed_contrasts(split: Remap) -> str | None:
    def moves(contrast: GainSplit, sign: int) -> bool:
        shift = contrast["boundary_shift"] if tells_apart(contrast) else contrast["meaning"]
        clear = significant_toward(shift, sign) or significant_toward(contrast["meaning"], sign)
        return clear and sign * shift["value"] >= NEGLIGIBLE

    contrasts = {name: each for name, each in split.get("contrasts", {}).items() if "meaning" in each}
    away = [name for name, each in contrasts.items() if moves(each, -1)]
    if not away or len(away) == len(contrasts):  # all alike is a direction, which the verdict states
        return None
    return f"moves {' and '.join(away)} away from the target, unlike the other contrasts"


def _third_label(split: Remap) -> str | None:
    if "rivals" not in split or not significant_toward(split["boundary_shift"]):
        return None
    over_third = split["rivals"]["third_labels"]["shift"]
    if not significant_toward(over_third, -1) or over_third["value"] > -NEGLIGIBLE:
        return None
    return f"drains the source into a third label, which gains {-over_third['value']:.2f} more than the target"


def _scaling(split: Remap, sign: int) -> str | None:
    """Completes "it keeps ..." where the gap shrinks (-1) or grows (+1)."""
    if not tells_apart(split):
        return None
    kept = split["separation_kept"]
    large = kept["low"] > DOUBLED if sign > 0 else kept["high"] < HALVED
    if (
        not (large or significant_toward(split["separation"]["change"], sign))
        or sign * (kept["value"] - 1) < NEGLIGIBLE
    ):
        return None
    return f"{kept['value']:z.0%} of the gap between {split.get('items_compared', 'source and target items')}"


def _flattening(split: Remap) -> str | None:
    if not (kept := _scaling(split, -1)):
        return None
    share, pushes = split["separation_kept"]["value"], _pushes(split)
    if share < -LEAST_SEPARATION_KEPT:
        return f"turns the model's judgement round: it keeps {kept}"
    if _stops_reading(split) and max(pushes.values()) > max(
        NEGLIGIBLE, share * split["separation"]["unsteered"]["value"]
    ):
        side = "the target" if split["boundary_shift"]["value"] > 0 else "the source"
        answer = side if pushes["shift"] > pushes["letter"] else _favoured(split)
        return f"overrides the model, favouring {answer} whatever the item says: it keeps {kept}"
    return f"makes the model less sure: it keeps {kept}"


def _sharpening(split: Remap) -> str | None:
    kept = _scaling(split, 1)
    return kept and f"makes the model surer of what it already says: it gives {kept}"


def _letter_push(split: Remap) -> str | None:
    size = _letter_size(split)
    return f"favours {_favoured(split)} by {size:.2f}, whatever it stands for" if size >= NEGLIGIBLE else None


def _favoured(split: Remap) -> str:
    return f"the letter {letter}" if (letter := pushed_letter(split)) else "a letter"


def pushed_letter(split: GainSplit) -> str | None:
    """The letter that gains most. None where the vectors of several contrasts favour different ones."""
    changes = {letter: change["value"] for letter, change in split.get("letters", {}).items()}
    if not changes or max(changes.values()) - min(changes.values()) < 0.8 * split["letter_push"]["value"]:
        return None
    return max(changes, key=changes.__getitem__)


CHECKS: dict[str, Callable[[Remap], str | None]] = {
    "flattening": _flattening,
    "sharpening": _sharpening,
    "letter_push": _letter_push,
    "third_label": _third_label,
    "lost_mass": _lost_mass,
    "opposed_contrasts": _opposed_contrasts,
    "yes_push": _yes_push,
}


def judge(split: GainSplit) -> None:
    """Add the verdict and the artefacts to a split's estimates, and its worst mapping where it has mappings."""
    cast(Verdict, split).update(verdict_of(split))
    # A check passes over the keys that only a whole study has.
    split["artefacts"] = {name: words for name, check in CHECKS.items() if (words := check(cast(Remap, split)))}
    split["main_artefact"] = main_artefact(split)
    if "mappings" in split:
        split["worst_mapping"] = worst_mapping(split)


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
        _shuffled,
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
    up, down = ([name for name, effect in effects.items() if significant_toward(effect, sign)] for sign in (1, -1))
    if not (up and down):
        return None
    return (
        f"Contrasts are significant with opposite signs: the letter effect is positive for {up[0]} and "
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
    if remap["verdict"] != "mixed":
        return None
    effect = remap[remap["leading"]]
    band = effect.get("shaped_band")
    if not (effect["stands"] and band and band["low"] <= effect["unadjusted"]["value"] <= band["high"]):
        return None
    return (
        "Data-shaped controls may do as much: random directions in which the model's states really vary could have "
        f"{remap['leading']} effects from {band['low']:+.2f} to {band['high']:+.2f}."
    )


def _shuffled(remap: Remap) -> str | None:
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
