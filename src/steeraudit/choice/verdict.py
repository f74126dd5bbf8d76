"""From the estimates of a gain split to its verdict, whether that is conclusive, and what would settle it."""

import math

from steeraudit.choice.meaning_rule import shortfalls
from steeraudit.core.significance import FEWEST_FOR_A_CLAIM, NEGLIGIBLE, significant_toward, too_few
from steeraudit.summary.estimate import Estimate
from steeraudit.summary.remap import GainSplit, LetterEffect, Remap, Verdict, WorstMapping

DOMINANCE = 2
LETTER_EFFECTS: tuple[LetterEffect, ...] = ("identifier", "letter_push")
SMALL = 0.2  # in log odds
LEAST_MASS = 0.1
MOST_PAIRS_SUGGESTED = 2048
# By its key in `reads_items`: what an unsteered model must show, to complete "It ...".
SIGNS_OF_READING = {
    "gap": "tell the two kinds of item apart, even with its letter bias averaged out",
    "right_answer": "favour the right answer, even with its letter bias averaged out",
    "agreement": "rate an option alike under different letters, even with its letter bias averaged out",
    "choices": "choose better than chance",
}


def verdict_of(split: GainSplit) -> Verdict:
    """The verdict, and whether the effect that leads pushes toward the target or away from it."""
    meaning, identifier = split["meaning"], split["identifier"]
    letters = [effect for effect in LETTER_EFFECTS if split[effect]["stands"]]
    by_meaning: Verdict = {"leading": "meaning", "direction": "toward" if meaning["value"] > 0 else "away"}
    if not shortfalls(split, meaning_sign(split)):
        return by_meaning | {"verdict": "meaning"}
    if not (letters or meaning["stands"]):
        return {"verdict": "no_effect", "direction": None}
    by_letter: Verdict = {"leading": "identifier", "direction": None}  # a letter that neither label had has none
    if identifier["stands"]:
        by_letter["direction"] = "toward" if identifier["value"] > 0 else "away"
    if any(split["leads"][effect]["low"] > 0 for effect in letters):
        return by_letter | {"verdict": "identifier"}
    letter_size = max((abs(split[effect]["value"]) for effect in letters), default=0)
    return (by_meaning if meaning["stands"] and abs(meaning["value"]) >= letter_size else by_letter) | {
        "verdict": "mixed"
    }


def meaning_sign(split: GainSplit) -> int:
    return 1 if split["meaning"]["value"] > 0 else -1


def shifts_judgement(split: GainSplit) -> bool:
    """Whether the meaning effect is more than a scaling of the model's margins."""
    return split["meaning"]["stands"] and significant_toward(split.get("boundary_shift"), split["meaning"]["value"])


def least_shift(split: GainSplit) -> float:
    """The smaller of the meaning effect and the boundary shift, and 0 where their signs differ."""
    meaning = split["meaning"]["value"]
    boundary = split.get("boundary_shift", split["meaning"])["value"]
    return min(meaning, boundary, key=abs) if meaning * boundary > 0 else 0.0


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
            split["conclusive"] = _is_shown(split) and not unable
    if unable:
        remap["cannot_take_test"] = remap["inconclusive"] = unable
    elif not remap["conclusive"] and remap["verdict"] == "mixed":
        first = shortfalls(remap, meaning_sign(remap))[0]
        remap["inconclusive"] = (
            f"The meaning effect is {remap['meaning']['value']:+z.2f}, and the steer may follow meaning, but "
            f"{first.clause}."
        )
        if first.needs_controls:
            remap["settled_by"] = "controls"
    elif not remap["conclusive"]:
        _explain(remap)


def _is_shown(split: GainSplit) -> bool:
    if split["verdict"] == "no_effect":
        small = all(_room(split[effect]) >= 0 for effect in ("meaning", "identifier"))
        return small and not too_few(split["fewest_pairs"])
    may_follow_meaning = split["verdict"] == "mixed" and split["meaning"]["stands"]
    return not may_follow_meaning or shortfalls(split, meaning_sign(split))[0].is_clear


def _cannot_take_test(remap: Remap) -> str | None:
    signs = remap.get("reads_items", {})
    reads = not signs or any(sign["low"] > 0 and sign["value"] >= NEGLIGIBLE for sign in signs.values())
    if (mass := remap.get("answer_mass")) and mass["unsteered"]["value"] < LEAST_MASS:
        if reads:
            remap["settled_by"] = "prompt"
        return (
            f"{'The prompt seldom gets an answer' if reads else 'The model cannot take this test'}: unsteered, valid "
            f"answers hold {mass['unsteered']['value']:.1%} of the model's probability. {remap.get('mass_advice', '')}"
        ).strip()
    if reads:
        return None
    name, best = max(signs.items(), key=lambda sign: sign[1]["value"])
    if best["high"] >= SMALL or best["value"] >= NEGLIGIBLE:
        remap["settled_by"] = "test_pairs"
        return (
            "The model is not shown to be able to take this test: unsteered, it does not clearly "
            f"{SIGNS_OF_READING[name]}. Try more test pairs."
        )
    return (
        f"The model cannot take this test: unsteered, it does not {SIGNS_OF_READING[name]}. Try a larger model, or "
        "audit in free text."
    )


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
