"""Whether a lettered verdict is a finding, or only too little evidence; and what would settle it."""

import math

from steeraudit.core.standing import FEWEST_FOR_A_CLAIM, too_few
from steeraudit.summary.estimate import Estimate
from steeraudit.summary.remap import Remap

SMALL = 0.2  # in log odds
LEAST_MASS = 0.1
MOST_PAIRS_SUGGESTED = 2048


def weigh(remap: Remap) -> None:
    """Add `conclusive` to a judged study and to each of its contrasts, and where it is false, the reason."""
    for key in ("cannot_take_test", "inconclusive", "pairs_to_settle"):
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
        remedy = "More test pairs alone will not settle it. Raise --controls, and --train-pairs for a built vector."
    remap["inconclusive"] = (
        f"The {name} effect is not clear of noise, but may be anywhere from {effect['low']:+z.2f} to "
        f"{effect['high']:+z.2f}, so it is not shown to be small either. {remedy}"
    )


def _room(effect: Estimate) -> float:
    """How far inside the limits of a small effect its interval lies."""
    return SMALL - max(effect["high"], -effect["low"])


def _growth(effect: Estimate) -> float:
    """By what factor the test pairs must grow, for an effect of this size to stand or to be shown small."""
    size, half = abs(effect["value"]), (effect["high"] - effect["low"]) / 2
    tested = effect.get("test_pairs_only", effect)
    shrinking = ((tested["high"] - tested["low"]) / 2) ** 2
    lasting = max(0, half**2 - shrinking)
    band = effect.get("band", {"high": 0.0, "value": 0.0})
    # An effect must be about 1.2 half-widths from 0 to stand, since its test is stricter than 95%.
    aims = [max(0, SMALL - size), size / 1.2 if size > band["high"] - band["value"] else 0]
    return min((max(1.5, shrinking / (aim**2 - lasting)) for aim in aims if aim**2 > lasting), default=math.inf)
