"""From the estimates of `open-ended` to its verdict, its claim, its agreement with multiple choice, and warnings."""

from collections.abc import Mapping
from typing import Final, Literal

import numpy as np

from steeraudit.core.standing import EARLY_LEVEL, NO_CONTROL, stands_toward
from steeraudit.stats.estimates import band, margin
from steeraudit.stats.sample import Sample
from steeraudit.summary.free_text import AtMultiplier, FreeTextVerdict, OpenEnded

Damage = Literal["coherence_change", "repetition_change", "loss_change", "broken"]
# The mean from which replies count as degraded, and how to say so.
LIMITS: Final[dict[Damage, tuple[float, str]]] = {
    "coherence_change": (-2, "coherence falls by {:.1f} points"),
    "repetition_change": (0.2, "a further {:.0%} of phrases are repeats"),
    "loss_change": (2, "the unsteered model's loss on them rises by {:.1f} nats per token"),
    "broken": (0.25, "{:.0%} are empty, garbled or a loop"),
}
ONE_DIRECTION: Final = (
    "An earlier release compared this run with one random direction, which is too few. Rerun its command: that adds "
    "only the missing replies."
)
REASONS: Final[dict[FreeTextVerdict, str]] = {
    "changes_text": "Replies change as intended, beyond random directions, and stay coherent.",
    "wrong_way": "The score moves against the intended direction.",
    "degrades": "The change in score stands only when replies that are empty, garbled or a loop are counted.",
    "no_effect": "The score does not clearly change beyond what random directions of the same size do.",
}
LEVEL = 0.95
LEVEL_WITH_LOOKS = 0.955  # which pays for the looks, in the proportion that the lettered verdict does


def conclude(results: OpenEnded) -> list[str]:
    rows = results["multipliers"] = dict(sorted(results["multipliers"].items(), key=lambda row: float(row[0])))
    for name, row in rows.items():
        row["multiplier"] = float(name)
    headline = max(rows.values(), key=lambda row: (row["multiplier"] > 0, abs(row["multiplier"])))
    if "effect" in headline:
        results["effect"] = headline["effect"]
    warnings = [
        f"{damage} A scorer can be fooled by such text. Read the replies, or try a lower dose."
        for row in rows.values()
        if (damage := damage_in(row))
    ]
    if "intended" in results:
        _keep_within_scale(results)
        _judge(results)
    else:
        results["reason"] = "The open-ended study had no scores for its replies."
    return [*warnings, *_against_multiple_choice(results)]


def claimed_row(results: OpenEnded) -> AtMultiplier:
    return results["multipliers"][f"{results['claim_multiplier']:g}"]


def damage_in(row: AtMultiplier) -> str | None:
    signs = [
        words.format(abs(row[name]["value"]))
        for name, (limit, words) in LIMITS.items()
        if name in row and row[name]["value"] / limit >= 1
    ]
    return f"Replies degrade at {dose_name(row)}: {', and '.join(signs)}." if signs else None


def dose_name(row: AtMultiplier) -> str:
    return f"alpha {row['alpha']:g}" if "alpha" in row else f"multiplier {row['multiplier']:g}"


def _judge(results: OpenEnded) -> None:
    claimed = claimed_row(results)
    damage = damage_in(claimed)
    verdict = results["verdict"] = "degrades" if damage else _movement(results)
    results["supported"] = verdict == "changes_text" and "beyond_random" in results
    results["reason"] = damage or REASONS[verdict]
    if "beyond_control" not in claimed and verdict == "no_effect":
        results["reason"] = "The score does not clearly change."
    if "beyond_random" not in results and verdict == "changes_text":
        results["reason"] = ONE_DIRECTION if "beyond_control" in claimed else NO_CONTROL


def _movement(results: OpenEnded) -> FreeTextVerdict:
    """It must differ from the unsteered replies too, or controls that do harm would make an idle steer look good."""
    intended = results["intended"]
    sign = 1 if intended["value"] > 0 else -1
    row = claimed_row(results)
    if "beyond_random" in results:
        beyond = stands_toward(results["beyond_random"], sign)
    else:  # there is no random direction, or the one of the first release
        beyond = "beyond_control" not in row or stands_toward(row["beyond_control"], row["effect"]["value"])
    if not (intended["stands"] and beyond):
        return "no_effect"
    if not stands_toward(results.get("intact", intended), sign):
        return "degrades"
    return "changes_text" if sign > 0 else "wrong_way"


def _keep_within_scale(results: OpenEnded) -> None:
    """The steered score less the controls' is a difference of two scores, like any other change."""
    least, most = results["scorer"]["scale"] if "scorer" in results else (None, None)
    if least is None or most is None:
        return
    for estimate in filter(None, (results.get("beyond_random"), results.get("intact"))):
        for interval in filter(None, (estimate, estimate.get("test_pairs_only"), estimate.get("band"))):
            interval["low"], interval["high"] = max(interval["low"], least - most), min(interval["high"], most - least)


def _against_multiple_choice(results: OpenEnded) -> list[str]:
    if "multiple_choice" not in results:
        return []
    choices = results["multiple_choice"]
    choices["supported"] = stands_toward(choices["intended"])
    for forms in choices["multipliers"].values():
        # Where the original effect may be 0, a ratio to it could be anything.
        if forms["original"]["low"] * forms["original"]["high"] > 0:
            forms["swapped_ratio"] = forms["swapped"]["value"] / forms["original"]["value"]
    if "verdict" not in results:
        return []
    in_text = results["verdict"] == "changes_text"
    results["agree"] = in_text == choices["supported"]
    warnings = (
        ["The scored behaviour moves against the intended direction."] if results["verdict"] == "wrong_way" else []
    )
    if not results["agree"]:
        shows, lacks = ("free text", "multiple choice") if in_text else ("multiple choice", "free text")
        warnings.append(f"The intended change shows in {shows}, but not in {lacks}.")
    return warnings


def is_settled(row: Mapping[str, Sample], tests: Mapping[str, Sample]) -> bool:
    """`row` is the claimed dose's."""
    damage = [np.sort(_ends(row[name]) / limit) for name, (limit, _) in LIMITS.items() if name in row]
    if any(least >= 1 for least, _ in damage):
        return True
    if not all(most < 1 for _, most in damage) or not np.isfinite(moved := _ends(tests["intended"])).all():
        return False
    beyond, intact = (_in_band_widths(tests[name]) for name in ("beyond_random", "intact"))
    if (abs(beyond) < 1).all():
        return True
    return any((sign * moved > 0).all() and (sign * np.append(beyond, intact) > 1).all() for sign in (1, -1))


def _ends(sample: Sample) -> np.ndarray:
    if len(np.unique(sample.groups)) < 2:
        return np.array([-np.inf, np.inf])
    return sample.mean() + margin(sample, EARLY_LEVEL) * np.array([-1, 1])


def _in_band_widths(sample: Sample) -> np.ndarray:
    """Where neither the steer nor any control has moved a score yet this is NaN, which settles nothing."""
    if sample.controls is None or not len(sample):
        return np.full(2, np.nan)
    controls = band(sample, sample.controls)
    with np.errstate(divide="ignore", invalid="ignore"):
        return _ends(sample) / (controls["high"] - controls["value"])
