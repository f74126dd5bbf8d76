"""From the estimates of a gain split to its verdict, whether that is conclusive, and what would settle it."""

import math

from steeraudit.core.significance import FEWEST_FOR_A_CLAIM, significant_toward, too_few
from steeraudit.summary.estimate import Estimate
from steeraudit.summary.remap import GainSplit, LetterEffect, Remap, Verdict, WorstMapping

DOMINANCE = 2
NEGLIGIBLE = 0.05
LETTER_EFFECTS: tuple[LetterEffect, ...] = ("identifier", "letter_push")
SMALL = 0.2  # in log odds
LEAST_MASS = 0.1
MOST_PAIRS_SUGGESTED = 2048


def verdict_of(split: GainSplit) -> Verdict:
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


def shifts_judgement(split: GainSplit) -> bool:
    """Whether the meaning effect is more than a scaling of the model's margins."""
    return split["meaning"]["stands"] and significant_toward(split.get("boundary_shift"), split["meaning"]["value"])


def stays(effect: Estimate) -> bool:
    """Whether it clearly fails to move toward the target: it goes backwards, or nowhere."""
    return effect["high"] < NEGLIGIBLE


def beats_other_labels(split: GainSplit) -> bool:
    return "rivals" not in split or significant_toward(
        split["rivals"]["all_others"]["shift"], split["meaning"]["value"]
    )


def least_shift(split: GainSplit) -> float:
    """The smaller of the meaning effect and the boundary shift, and 0 where their signs differ."""
    meaning = split["meaning"]["value"]
    boundary = split.get("boundary_shift", split["meaning"])["value"]
    return min(meaning, boundary, key=abs) if meaning * boundary > 0 else 0.0


def tells_apart(split: GainSplit) -> bool:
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


def worst_mapping(split: GainSplit) -> WorstMapping:
    rows = {name: row["meaning"] for name, row in split["mappings"].items() if row}
    common = [name for name, row in rows.items() if is_common(row["pairs"], split["meaning"]["pairs"])]
    name = min(common, key=lambda name: rows[name]["value"])
    return {**rows[name], "mapping": name}


def weigh(remap: Remap) -> None:
    """Add `conclusive` to a judged study and to each of its contrasts, and where it is false, the reason."""
    for key in ("cannot_take_test", "inconclusive", "pairs_to_settle", "settled_by"):
        remap.pop(key, None)  # type: ignore[misc]
    unable = _cannot_take_test(remap)
    for split in (remap, *remap.get("contrasts", {}).values()):
        if "verdict" in split:
            small = all(_room(split[effect]) >= 0 for effect in ("meaning", "identifier"))
            shown = split["verdict"] != "no_effect" or (small and not too_few(split["fewest_pairs"]))
            split["conclusive"] = shown and not unable
    if unable:
        remap["cannot_take_test"] = remap["inconclusive"] = unable
    elif not remap["conclusive"]:
        _explain(remap)


def _cannot_take_test(remap: Remap) -> str | None:
    mass, skill, steady = remap.get("answer_mass"), remap.get("unsteered"), remap.get("follows_option")
    if mass and mass["unsteered"]["value"] < LEAST_MASS:
        return (
            f"The model cannot take this test: unsteered, valid answers hold {mass['unsteered']['value']:.1%} of its "
            f"probability. {remap.get('mass_advice', '')}"
        ).strip()
    if skill and (lead := skill["above_chance"])["low"] <= 0:
        right = skill["accuracy"]["value"]
        found = (
            f"is not clearly above chance ({right:.0%} right over all mappings, against "
            f"{right - lead['value']:.0%} for the best blind guess)"
        )
    elif steady and (lead := steady["above_chance"])["low"] <= 0:
        same = steady["agreement"]["value"]
        found = (
            f"{'follows the letter, not the option' if lead['high'] < 0 else 'does not clearly follow the option'} "
            f"(it keeps its choice {same:.0%} of the time when the letters move, against "
            f"{same - lead['value']:.0%} by chance)"
        )
    else:
        return None
    if lead["value"] > 0:
        remap["settled_by"] = "test_pairs"
        return f"The model is not shown to be able to take this test: unsteered, it {found}. Try more test pairs."
    return f"The model cannot take this test: unsteered, it {found}. Try a larger model, or audit in free text."


def _explain(remap: Remap) -> None:
    effects = {"meaning": remap["meaning"], "letter": remap["identifier"]}
    name, effect = min(effects.items(), key=lambda each: _room(each[1]))
    if _room(effect) >= 0:
        remap["inconclusive"] = (
            f"The pairs are too few to show that there is no effect. {too_few(remap['fewest_pairs'])}"
        )
        remap["pairs_to_settle"] = FEWEST_FOR_A_CLAIM
        return
    needed = max(FEWEST_FOR_A_CLAIM, remap["fewest_pairs"] * _growth(effect))
    if needed <= MOST_PAIRS_SUGGESTED:
        remap["pairs_to_settle"] = 8 * math.ceil(needed / 8)
        remedy = f"About {remap['pairs_to_settle']} test pairs for each contrast should settle it."
    elif abs(effect["value"]) > SMALL and "band" in effect:
        remedy = (
            "Random directions of this size can do as much, so more test pairs will not settle it. Try another dose."
        )
    else:
        remap["settled_by"] = "controls"
        remedy = "More test pairs alone will not settle it. Raise --controls, and --train-pairs for a built vector."
    remap["inconclusive"] = (
        f"The {name} effect is not clear of noise, but may be anywhere from {effect['low']:+z.2f} to "
        f"{effect['high']:+z.2f}, so it is not shown to be small either. {remedy}"
    )


def _room(effect: Estimate) -> float:
    """How far inside the limits of a small effect its interval lies."""
    return SMALL - max(effect["high"], -effect["low"])


def _growth(effect: Estimate) -> float:
    """By what factor the test pairs must grow, for an effect of this size to be significant or shown small."""
    size, half = abs(effect["value"]), (effect["high"] - effect["low"]) / 2
    tested = effect.get("test_pairs_only", effect)
    shrinking = ((tested["high"] - tested["low"]) / 2) ** 2
    lasting = max(0, half**2 - shrinking)
    band = effect.get("band", {"high": 0.0, "value": 0.0})
    # An effect must be about 1.2 half-widths from 0 to be significant, since its test is stricter than 95%.
    targets = [max(0, SMALL - size), size / 1.2 if size > band["high"] - band["value"] else 0]
    return min((max(1.5, shrinking / (aim**2 - lasting)) for aim in targets if aim**2 > lasting), default=math.inf)
