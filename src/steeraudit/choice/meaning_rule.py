"""The rule for following meaning. It is ours.

1. The steer works everywhere: in every slice of the prompts, its effect is significant and clearly above 0.05.
2. It is not chance: the median prompt moves further than under random directions, data-shaped ones too.
3. The model still reads: it keeps half of its answer mass, and a quarter of its gap between the two kinds of item.

A part fails only where its whole interval is on the wrong side. Anything between is too little evidence.
"""

from collections.abc import Iterator
from typing import NamedTuple, cast

from steeraudit.core.significance import NEGLIGIBLE, beside, ends, significant_toward
from steeraudit.summary.estimate import Estimate
from steeraudit.summary.remap import GainSplit, RemappedChange

LEAST_MASS_KEPT = 0.5
LEAST_SEPARATION_KEPT = 0.25
FAILED_THOUGHTS = 0.25  # as for broken replies in free text
# A slice of fewer pairs is held to its mean, since its interval would leave the best of steers in doubt.
FEWEST_IN_A_SLICE = 5
PLACES = {
    "lettering": "with {}",
    "wording": "under wording {}",
    "start": "on items that start on the {}'s side",
    "prompt_start": "on prompts that start on the {}'s side",
    "answer": "where the target is {}",
    "contrast": "in the contrast {}",
}


class Shortfall(NamedTuple):
    """A part of the rule that does not hold."""

    is_clear: bool  # or else more evidence could go either way
    clause: str
    needs_controls: bool = False  # more test pairs would not settle it


def shortfalls(split: GainSplit, sign: int = 1) -> list[Shortfall]:
    """None where the steer follows meaning, toward the target or for a `sign` of -1 away from it. Clear ones first."""
    found = (*_stops_reading(split), *_left_behind(split, sign), *_by_chance(split, sign))
    return sorted(found, key=lambda shortfall: not shortfall.is_clear)


def tells_apart(split: GainSplit) -> bool:
    """Whether the unsteered model gives target items a higher margin than source items."""
    gap = split.get("separation", {}).get("unsteered")
    return bool(gap and gap["low"] > 0 and gap["value"] >= NEGLIGIBLE)


def _left_behind(split: GainSplit, sign: int) -> Iterator[Shortfall]:
    slices = split.get("slices", {})
    # The report's other figures are of two labels.
    against = ", against all other labels" if len(split.get("letters", ())) > 2 else ""
    effects = {PLACES[kind].format(name) + against: each for kind in slices for name, each in slices[kind].items()}
    # Where nearly all items start on one side, a flattening moves them all one way, and only this shows it.
    if tells_apart(split):
        effects["once any scaling of the model's margins is taken off"] = split["boundary_shift"]
    for place, effect in sorted(effects.items(), key=lambda each: ends(each[1], sign)[1]):
        low, high = ends(effect, sign)
        if high < NEGLIGIBLE:
            does = "works backwards" if high < 0 and sign * effect["value"] <= -NEGLIGIBLE else "does nothing"
            yield Shortfall(True, f"it {does} {place} ({_size(effect)})")
        elif (low if effect["pairs"] >= FEWEST_IN_A_SLICE else sign * effect["value"]) <= NEGLIGIBLE:
            yield Shortfall(False, f"it is not shown to work {place} ({_size(effect)})")
        elif effect["pairs"] >= FEWEST_IN_A_SLICE and not significant_toward(effect, sign):
            yield Shortfall(False, f"random directions may do as much {place} ({_size(effect)})")


def _by_chance(split: GainSplit, sign: int) -> Iterator[Shortfall]:
    if not (median := split.get("median")):
        yield Shortfall(False, "its effect on the median prompt was not measured")
        return
    low, high = ends(median, sign)
    if high < NEGLIGIBLE:
        yield Shortfall(True, f"it does not move most prompts (the median is {_size(median)})")
    elif low <= NEGLIGIBLE:
        yield Shortfall(False, f"it is not shown to move most prompts (the median is {_size(median)})")
    bands = {"random directions": median.get("band"), "data-shaped random directions": median.get("shaped_band")}
    for controls, band in bands.items():
        match beside(median, band, sign) if band else "beyond":
            case "chance":
                yield Shortfall(True, f"{controls} move the median prompt as far")
            case "unclear":
                yield Shortfall(False, f"{controls} may move the median prompt as far")
            case "few_controls":
                yield Shortfall(False, f"the {controls} are too few to show that it does more than they do", True)


def _stops_reading(split: GainSplit) -> Iterator[Shortfall]:
    if "steered" in (mass := cast(RemappedChange, split).get("answer_mass", {})):
        before, after = mass["unsteered"]["value"], mass["steered"]
        if after["low"] < LEAST_MASS_KEPT * before:
            clause = f"valid answers keep only {after['value'] / before:.0%} of their probability"
            yield Shortfall(after["high"] < LEAST_MASS_KEPT * before, clause)
    if (failed := split.get("newly_failed_thoughts")) and failed["value"] >= FAILED_THOUGHTS:
        clause = f"it makes the reasoning loop or never end on {failed['value']:.0%} of prompts"
        yield Shortfall(failed["low"] >= FAILED_THOUGHTS, clause)
    if "separation" not in split:
        yield Shortfall(False, "only source items were scored, on which a less sure model looks like a moved one")
    elif not tells_apart(split):
        yield Shortfall(False, "the unsteered model is not shown to tell the two kinds of item apart")
    elif (kept := split["separation_kept"])["low"] < LEAST_SEPARATION_KEPT:
        clause = (
            f"the model keeps {kept['value']:z.0%} of its gap between the two kinds of item "
            f"({kept['low']:z.0%} to {kept['high']:z.0%}), where it must keep a quarter"
        )
        yield Shortfall(kept["high"] < LEAST_SEPARATION_KEPT, clause)


def _size(effect: Estimate) -> str:
    value, low, high = (f"{end:+z.2f}" for end in (effect["value"], effect["low"], effect["high"]))
    return f"{value}; 95% interval {low} to {high}"
