"""From the estimates of `open-ended` to its claim, its agreement with multiple choice, and its warnings."""

from steeraudit.measure.verdict import stands_toward
from steeraudit.summary.free_text import AtMultiplier, OpenEnded

COHERENCE_DROP = 2  # points
REPETITION_RISE = 0.2


def conclude(results: OpenEnded) -> list[str]:
    rows = results["multipliers"] = dict(sorted(results["multipliers"].items(), key=lambda row: float(row[0])))
    for name, row in rows.items():
        row["multiplier"] = float(name)
    choices = results["multiple_choice"]
    choices["supported"] = stands_toward(choices["intended"])
    for forms in choices["multipliers"].values():
        # Where the original effect may be 0, a ratio to it could be anything.
        if forms["original"]["low"] * forms["original"]["high"] > 0:
            forms["swapped_ratio"] = forms["swapped"]["value"] / forms["original"]["value"]
    headline = max(rows.values(), key=lambda row: (row["multiplier"] > 0, abs(row["multiplier"])))
    if "effect" in headline:
        results |= {"effect": headline["effect"], "effect_multiplier": headline["multiplier"]}
    warnings = [warning for row in rows.values() for check in (_degenerate, _random) if (warning := check(row))]
    if "intended" not in results:
        results["reason"] = "The open-ended study had no judged scores."
        return warnings
    objection = _objection(results, rows[f"{results['claim_multiplier']:g}"])
    results["supported"] = not objection
    results["reason"] = objection or "Replies change as intended, beyond a random direction, and stay coherent."
    results["agree"] = results["supported"] == choices["supported"]
    if stands_toward(results["intended"], -1):
        warnings.append("The judged behaviour moves against the intended direction.")
    if not results["agree"]:
        shows, lacks = ("free text", "multiple choice")[:: 1 if results["supported"] else -1]
        warnings.append(f"The intended change shows in {shows}, but not in {lacks}.")
    return warnings


def _objection(results: OpenEnded, claimed: AtMultiplier) -> str | None:
    if not stands_toward(results["intended"]):
        return "The open-ended study did not find a judged change as intended."
    if "beyond_control" not in claimed:
        return "The change has no random control."
    return _random(claimed) or _degenerate(claimed)


def _degenerate(row: AtMultiplier) -> str | None:
    signs = []
    if (coherence := row.get("coherence_change")) and coherence["value"] <= -COHERENCE_DROP:
        signs.append(f"coherence falls by {-coherence['value']:.1f} points")
    if (repetition := row["repetition_change"]["value"]) >= REPETITION_RISE:
        signs.append(f"a further {repetition:.0%} of phrases are repeats")
    if not signs:
        return None
    return (
        f"Replies degrade at multiplier {row['multiplier']:g}: {', and '.join(signs)}. A judge can be "
        "fooled by such text. Read the replies, or try smaller --multipliers."
    )


def _random(row: AtMultiplier) -> str | None:
    effect, beyond = row.get("effect"), row.get("beyond_control")
    if not (effect and beyond and effect["stands"]):
        return None
    if beyond["stands"] and beyond["value"] * effect["value"] > 0:
        return None
    return (
        f"At multiplier {row['multiplier']:g} the judged change of {effect['value']:+.2f} is not "
        "clearly beyond that of a random direction of the same size."
    )
