"""Which steer each study tested. With several multipliers, free text and lettered questions test different ones."""

from typing import NamedTuple

from steeraudit.freetext.verdict import claimed_row
from steeraudit.registry import CLAIMS
from steeraudit.summary.run import Summary


class Use(NamedTuple):
    """How the audited vector was applied."""

    alpha: float
    at: str | int


def use_in(summary: Summary, study: str) -> Use | None:
    """None for a change that is no vector. Every contrast's vector is applied alike, but for a repair's."""
    if not (steer := next(iter(summary["audited"].get("steers", {}).values()), None)):
        return None
    studies = summary["studies"]
    if study in ("open-ended", "in-use") and "claim_multiplier" in (text := studies.get("open-ended", {})):
        return Use(claimed_row(text).get("alpha") or claimed_row(text)["multiplier"], text.get("at", steer["at"]))
    return Use(steer["alpha"], studies.get("damage", {}).get("at", steer["at"]) if study == "damage" else steer["at"])


def claims_about(summary: Summary, use: Use, state: str) -> tuple[str, ...]:
    """The claims in this state whose evidence is of the vector as it is used here."""
    claims = summary["claims"].items()
    return tuple(
        claim for claim, its_state in claims if its_state == state and use_in(summary, CLAIMS[claim].study) == use
    )
