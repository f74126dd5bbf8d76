"""When an effect is significant, and how sure a run must be to stop early."""

from collections.abc import Iterable
from typing import Literal

from steeraudit.summary.estimate import Estimate, Interval
from steeraudit.summary.notes import Note

Standing = Literal["beyond", "few_controls", "unclear", "chance"]
FIRST_INTERIM = 8
# Pairs or prompts, for a claim beyond `moves_score` or a conclusive `no_effect`. Eight miss a subgroup of a tenth of
# the items 43% of the time, and 32 miss it 3% of the time. Only `too_few` decides by it; elsewhere it is a size to
# take or to suggest.
FEWEST_FOR_A_CLAIM = 32
EARLY_LEVEL = 0.9995  # of the intervals at an interim analysis
VERDICT_LEVEL = 0.975  # meaning and identifier share one 5% chance of a false verdict
VERDICT_LEVEL_WITH_EARLY_STOPPING = 0.9775  # raised from 0.975 to correct for early stopping
SPREAD = 1.96  # standard deviations, which hold 95% of random directions
NEGLIGIBLE = 0.05  # in log odds
ROUNDING = 2e-5  # float32 alone moves a score by up to about this much
NO_CONTROL = Note(
    "No random control exists for this change, and almost any change to a model moves something.", "no_control"
)


def interim_sizes(cap: int, first: int = FIRST_INTERIM, factor: int = 2) -> list[int]:
    """8, 16, 32 and so on, and last the cap."""
    return [cap] if first >= cap else [first, *interim_sizes(cap, first * factor, factor)]


def too_few(count: int, unit: str = "test pairs for each contrast") -> str | None:
    """Why so many cannot support a claim; None where they can."""
    if count >= FEWEST_FOR_A_CLAIM:
        return None
    return (
        f"It takes {FEWEST_FOR_A_CLAIM} {unit}, and this run has {count}, which can miss a subgroup that "
        f"behaves otherwise. It needs {FEWEST_FOR_A_CLAIM - count} more."
    )


def significant_toward(estimate: Estimate | None, sign: float = 1) -> bool:
    """Whether it is significant, on the side of the controls that `sign` names."""
    return bool(estimate and estimate["stands"] and estimate.get("adjusted", estimate)["value"] * sign > 0)


def ends(estimate: Estimate, sign: float = 1) -> tuple[float, float]:
    """The interval's lower and upper end, once the side that `sign` names counts as positive."""
    return (estimate["low"], estimate["high"]) if sign > 0 else (-estimate["high"], -estimate["low"])


def beside(estimate: Estimate, band: Interval, sign: float = 1) -> Standing:
    """Where an estimate lies beside a null interval, on the side that `sign` names.

    A few random directions give an interval much wider than their spread. Lying in that margin shows only that they
    are too few, so an effect is clearly chance only within the spread itself.
    """
    past_mean = sign * (estimate.get("unadjusted", estimate)["value"] - band["value"])
    if past_mean > (half := band["high"] - band["value"]):
        return "beyond"
    # Every kind of control is as many, so each one's interval is as many of its standard deviations.
    gaussian = estimate["band"]["high"] - estimate["band"]["value"] if "band" in estimate else 0
    spread = half * SPREAD * estimate["controls"]["sd"] / gaussian if gaussian and "controls" in estimate else half
    if past_mean > spread:
        return "few_controls"
    return "chance" if past_mean + ends(estimate, sign)[1] - sign * estimate["value"] < spread else "unclear"


def moves(estimate: Estimate, sign: float = 1) -> bool | None:
    """True where it is significant on that side, and False where it clearly is not. None is too little evidence.

    It clearly is not where its whole interval is negligible or backwards, or no further than random directions go.
    """
    if significant_toward(estimate, sign):
        return True
    by_chance = "band" in estimate and beside(estimate, estimate["band"], sign) == "chance"
    return False if by_chance or ends(estimate, sign)[1] < NEGLIGIBLE else None


def decimals(estimates: Iterable[Estimate | None]) -> int:
    """Enough decimals that small effects do not all read as 0.00."""
    largest = max((abs(estimate["value"]) for estimate in estimates if estimate), default=0)
    return 2 if largest >= 0.2 or largest < ROUNDING else 3 if largest >= 0.01 else 4
