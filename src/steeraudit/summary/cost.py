"""What a steer costs: the dose, side-effects and capability studies."""

from typing import NotRequired

from typing_extensions import TypedDict

from steeraudit.summary.estimate import BeforeAndAfter, Effects, Estimate, StudyResult


class Divergence(TypedDict, total=False):
    """On unrelated text, in nats per steered token."""

    kl: Estimate
    loss: Estimate
    neutral: Estimate  # for an instruction: the KL of a neutral sentence of its length, which the others are beyond


class AtDose(Effects, Divergence, total=False):
    alpha: float
    answer_mass: Estimate


class Dose(StudyResult):
    from_zero: NotRequired[bool]  # whether alpha 0 is the unsteered model, as it is not for a clamp
    doses: dict[str, AtDose]  # by rising alpha, without 0
    unsteered: AtDose
    slope: Effects  # each pair's least-squares change per unit of alpha
    wrong_way: Effects  # the share of pairs whose slope is negative


class SideEffects(Divergence, StudyResult):
    passages: int
    asking: NotRequired[Divergence]  # with an instruction before the text, in place of the steer


class Capability(StudyResult):
    accuracy: BeforeAndAfter  # with the letters rotated
    points_lost: Estimate  # of 100
    chance: float
