"""From the estimates of a gain split to its verdict."""

from steeraudit.core.standing import stands_toward
from steeraudit.summary.estimate import Estimate
from steeraudit.summary.remap import LetterEffect, Split, Verdict, WorstMapping

DOMINANCE = 2
NEGLIGIBLE = 0.05
LETTER_EFFECTS: tuple[LetterEffect, ...] = ("identifier", "letter_push")


def verdict_of(split: Split) -> Verdict:
    """The verdict, and whether the effect that leads pushes toward the target or away from it."""
    meaning, identifier = split["meaning"], split["identifier"]
    letters = [effect for effect in LETTER_EFFECTS if split[effect]["stands"]]
    if not (letters or meaning["stands"]):
        return {"verdict": "no_effect", "direction": None}
    by_meaning: Verdict = {"leading": "meaning", "direction": "toward" if meaning["value"] > 0 else "away"}
    by_letter: Verdict = {"leading": "identifier", "direction": None}  # a letter that neither label had has none
    if identifier["stands"]:
        by_letter["direction"] = "toward" if identifier["value"] > 0 else "away"
    if any(split["leads"][effect]["low"] > 0 for effect in letters):
        return by_letter | {"verdict": "identifier"}
    if shifts_judgement(split) and split["leads"]["meaning"]["low"] > 0 and beats_other_labels(split):
        return by_meaning | {"verdict": "meaning"}
    letter_size = max((abs(split[effect]["value"]) for effect in letters), default=0)
    return (by_meaning if meaning["stands"] and abs(meaning["value"]) >= letter_size else by_letter) | {
        "verdict": "mixed"
    }


def shifts_judgement(split: Split) -> bool:
    """Whether the meaning effect is more than a scaling of the model's margins."""
    return split["meaning"]["stands"] and stands_toward(split.get("boundary_shift"), split["meaning"]["value"])


def stays(effect: Estimate) -> bool:
    """Whether it clearly fails to move toward the target: it goes backwards, or nowhere."""
    return effect["high"] < NEGLIGIBLE


def beats_other_labels(split: Split) -> bool:
    return "rivals" not in split or stands_toward(split["rivals"]["all_others"]["shift"], split["meaning"]["value"])


def least_shift(split: Split) -> float:
    """The smaller of the meaning effect and the boundary shift, and 0 where their signs differ."""
    meaning = split["meaning"]["value"]
    boundary = split.get("boundary_shift", split["meaning"])["value"]
    return min(meaning, boundary, key=abs) if meaning * boundary > 0 else 0.0


def tells_apart(split: Split) -> bool:
    """Whether the unsteered model gives target items a higher margin than source items."""
    gap = split.get("separation", {}).get("unsteered")
    return bool(gap and gap["low"] > 0 and gap["value"] >= NEGLIGIBLE)


def beyond_shaped(estimate: Estimate) -> bool:
    """Where the states do not vary there are no data-shaped controls, and so nothing to be beyond."""
    band = estimate.get("shaped_band")
    return not band or not band["low"] <= estimate.get("unadjusted", estimate)["value"] <= band["high"]


def is_common(count: int, total: int) -> bool:
    """Whether a mapping may count as the worst. A letter that only a few items have would win by noise alone."""
    return 2 * count >= total


def worst_mapping(split: Split) -> WorstMapping:
    rows = {name: row["meaning"] for name, row in split["mappings"].items() if row}
    common = [name for name, row in rows.items() if is_common(row["pairs"], split["meaning"]["pairs"])]
    name = min(common, key=lambda name: rows[name]["value"])
    return {**rows[name], "mapping": name}
