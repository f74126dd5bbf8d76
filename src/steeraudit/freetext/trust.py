"""Which figures of free text can be relied on: none from scores of degraded replies, or from evidence that is missing.

A figure counts as a score unless it is listed here, so a new one is doubted along with the rest.
"""

from collections.abc import Sequence
from typing import Literal

from steeraudit.core.standing import stands_toward
from steeraudit.freetext.verdict import REASONS, claimed_row, dose_name, headline_row, signs_of_damage
from steeraudit.summary.estimate import Estimate
from steeraudit.summary.free_text import AtMultiplier, OpenEnded
from steeraudit.summary.use import Damage, InUse, UnderCondition

UNSCORED = {
    *("loss", "loss_change", "repetition", "repetition_change", "relevance", "on_topic"),
    *("broken", "canned", "changed", "length_lost"),
}
# These say how far replies degrade, so they hold when replies do. Relevance is not one: a loop or an echo has plenty.
OF_DAMAGE = UNSCORED - {"relevance", "on_topic"} | {"coherence", "coherence_change"}
SCORES_MISSING = "Scores are missing, and could be anything. Rerun the audit to ask for them again."
Place = Sequence[str]  # of an estimate in its study


def doubt_in_audit(study: OpenEnded, place: Place) -> str | None:
    """Why this estimate of `open-ended` says nothing of replies that anyone would want; None where it does."""
    if place[0] in ("multiple_choice", "unsteered") or _measure(place) in OF_DAMAGE:
        return None
    if place[0] in ("asking", "beyond_asking") and (doubt := _degraded(study.get("asking", {}), "when simply asked")):
        return doubt
    if place[0] == "asking":
        return None
    row = claimed_row(study)
    if place[0] == "multipliers":
        row = study["multipliers"][place[1]]
        if place[2] == "control":
            return _degraded(row["control"], "under that random direction")
    elif place[0] == "effect":
        row = headline_row(study)
    if _measure(place) == "on_topic":  # its own shortfall is for the user's limit to judge
        others = row.copy()
        del others["on_topic"]
        return _degraded(others, f"at {dose_name(row)}")
    if row is claimed_row(study) and study.get("verdict") == "degrades":
        return study["reason"]
    return _degraded(row, f"at {dose_name(row)}")


def doubt_in_use(study: InUse, place: Place) -> str | None:
    """The same for an estimate of `in-use`."""
    found: UnderCondition = study["plain"] if place[0] == "plain" else study["conditions"][place[1]]
    if not found.get("all_scored") and place[-1] not in UNSCORED:
        return SCORES_MISSING
    if place[-1] in OF_DAMAGE:
        return None
    if place[-1] == "asking":
        return _degraded(found.get("asking_replies", {}), "when simply asked") or found.get("lacking")
    if _rests_on_broken(found):
        return REASONS["degrades"]
    return _degraded(found["replies"], "there") or found.get("lacking")


def _rests_on_broken(found: UnderCondition) -> bool:
    return stands_toward(found.get("beyond_random", found.get("intended"))) and not stands_toward(found.get("intact"))


def doubt_in_damage(study: Damage, place: Place) -> str | None:
    """The same for an estimate of `damage`."""
    checks = study["checks"]
    if place[0] == "worst_loss":
        for name, check in checks.items():
            if check["outcome"] == "unclear" and check["points_lost"]["high"] > study["worst_loss"]["high"]:
                return f"The check “{name}” may have lost more. Put a limit on each check's points_lost."
        return study.get("lacking")
    if place[-1] in ("points_lost", "newly_failed") and not checks[place[1]].get("counts"):
        return "The unsteered model seldom passes that check, so it has little to lose. Give easier prompts."
    return None


def rests_on_missing(study: OpenEnded, place: Place) -> bool:
    """Whether missing scores could move this estimate."""
    unscored = _measure(place) in UNSCORED or place[0] in ("multiple_choice", "worst_case", "best_case")
    return not (unscored or study.get("all_scored"))


def extreme_case(study: OpenEnded, place: Place, side: Literal["min", "max"]) -> Estimate | None:
    """That estimate at its lowest or highest, whatever the missing scores were; None where that is not known."""
    case = study.get("worst_case", {}) if side == "min" else study.get("best_case", {})
    name = ".".join(place)
    return case.get("intended" if name == "effect" and study.get("direction") == "increase" else name)


def _measure(place: Place) -> str:
    """A scorer or a judge may have any name, even that of another measure."""
    return "effect" if {"other_scorers", "judges"}.intersection(place) else place[-1]


def _degraded(replies: AtMultiplier, where: str) -> str | None:
    return f"Replies degrade {where}: {signs}." if (signs := signs_of_damage(replies)) else None
