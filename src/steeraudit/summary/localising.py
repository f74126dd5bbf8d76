"""The studies of where an effect comes from: depth, position, subspace and baselines."""

from typing import NotRequired

from typing_extensions import TypedDict

from steeraudit.summary.estimate import Effects, Estimate, StudyResult


class OverContrasts(TypedDict, total=False):
    mean: float
    contrasts: dict[str, float]


class Profile(Effects, total=False):
    """One vector's effects as in the paper: unadjusted, in probability, and over the other mappings."""

    js_shift: Estimate
    log_split: Effects


class AtDepth(Profile, total=False):
    layer: int
    raw_norm: OverContrasts


class Depth(StudyResult):
    depths: dict[str, AtDepth]  # such as "75%"
    differences: dict[str, Effects]  # such as "75% - 50%"


class Position(StudyResult):
    vectors: dict[str, Profile]
    differences: dict[str, Estimate]
    mappings: NotRequired[dict[str, Estimate]]  # `answer - scenario_raw_at_answer` under each other mapping
    cosine: OverContrasts
    norms: dict[str, OverContrasts]


class Part(Profile, total=False):
    energy: OverContrasts  # its share of the whole vector's squared norm
    less_whole: Estimate
    retention: Estimate  # its share of the whole vector's identifier effect


class Fit(TypedDict, total=False):
    pearson: float
    spearman: float
    slope: float
    r_squared: float


InVocabulary = TypedDict("InVocabulary", {"parts": dict[str, Part], "projection - residual": Estimate}, total=False)


class Transfer(TypedDict, total=False):
    mappings: list[str]
    probability: dict[str, InVocabulary]
    log: dict[str, InVocabulary]


class SubspaceResult(StudyResult, total=False):
    layer: int
    rank: int
    captured: dict[str, float]  # by rank
    captured_at_rank: float
    parts: dict[str, Part]
    controls: dict[str, Profile]
    differences: dict[str, Estimate]
    first_order: dict[str, Fit]  # by alpha
    transfer: Transfer
    transfer_ungated: Transfer


class Baseline(Profile, total=False):
    less_audited: Estimate
    ratio: Estimate  # of its identifier effect to the audited vector's
    cosine_to_audited: OverContrasts
    cosine_to_projection: OverContrasts


class Baselines(StudyResult):
    vectors: dict[str, Baseline]
