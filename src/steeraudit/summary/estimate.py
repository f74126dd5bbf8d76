"""An estimate, and what else every family of studies is made of."""

from typing import Literal, TypeGuard

from typing_extensions import TypedDict

Effect = Literal["gain", "meaning", "identifier", "remainder", "beyond_meaning", "row"]


class Interval(TypedDict):
    value: float
    low: float  # 95%
    high: float


class Controls(TypedDict):
    sd: float
    values: list[float]  # one for each random direction


class Estimate(Interval, total=False):
    """A level or a share has no test, and so no key below `groups`. A ratio has only its interval."""

    pairs: int
    groups: int
    unadjusted: Interval  # where `value` has the controls' mean taken off
    adjusted: Interval  # where it has not
    test_pairs_only: Interval  # without the noise of the controls and the training pairs, as in the paper
    band: Interval  # the null interval, where random directions fall
    shaped_band: Interval  # where data-shaped ones do
    controls: Controls
    stands: bool  # significant: beyond the noise between groups, and outside `band`
    detectable: float  # the least effect that would have been significant
    positive_share: float
    p: float
    p_holm: float


class Effects(TypedDict, total=False):
    gain: Estimate
    meaning: Estimate
    identifier: Estimate
    remainder: Estimate
    beyond_meaning: Estimate  # gain less meaning, where no extraction encoding lets it be split further
    row: Estimate
    advantage: Estimate  # identifier less meaning
    identifier_minus_row: Estimate


class BeforeAndAfter(TypedDict, total=False):
    unsteered: Estimate
    steered: Estimate
    change: Estimate


class StudyResult(TypedDict, total=False):
    """What any study's result may hold."""

    warnings: list[str]
    not_run: dict[str, str]  # why a part is missing, to complete "No results for PART, since ..."
    artefacts: dict[str, str]  # by name, what the steer does, to complete "It ..."
    supported: bool  # of a study that tests a claim; left out where it could not
    reason: str
    conclusive: bool  # of a study that gives a verdict: whether it shows an effect, or that the effect is small
    inconclusive: str  # why not, and what would settle it
    finding: str  # the report's sentence, for a study that has no section of its own


def is_estimate(node: object) -> TypeGuard[Estimate]:
    return isinstance(node, dict) and all(isinstance(node.get(key), int | float) for key in ("value", "low", "high"))
