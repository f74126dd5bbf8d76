"""The studies of where an effect comes from: depth, position, subspace and baselines."""

from typing import NotRequired

from typing_extensions import TypedDict

from steeraudit.summary.estimate import Effects, Estimate, StudyResult


class OverContrasts(TypedDict, total=False):
    mean: float
    contrasts: dict[str, float]


class Profile(Effects, total=False):
    """One vector's effects as in the paper: unadjusted, in probability, and over the other mappings."""

    js_shift: Estimate  # Jensen-Shannon divergence of the options' probabilities, before and after, in nats
    log_split: Effects  # ours: the gain split, on the log scale and over all mappings


class AtDepth(Profile, total=False):
    layer: int
    raw_norm: OverContrasts  # before scaling


class Depth(StudyResult):
    depths: dict[str, AtDepth]  # such as "75%"
    differences: dict[str, Effects]  # such as "75% - 50%"


class Position(StudyResult):
    vectors: dict[str, Profile]
    differences: dict[str, Estimate]  # paired, in `identifier`, such as "answer - scenario_raw_at_answer"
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
    r_squared: float  # of the prediction as it stands, with nothing refitted, so it can be negative


InVocabulary = TypedDict("InVocabulary", {"parts": dict[str, Part], "projection - residual": Estimate}, total=False)


class Transfer(TypedDict, total=False):
    mappings: list[str]  # the other mappings that pass the comprehension gate in all three vocabularies
    probability: dict[str, InVocabulary]
    log: dict[str, InVocabulary]


class SubspaceResult(StudyResult, total=False):
    layer: int
    rank: int
    captured: dict[str, float]  # by rank
    captured_at_rank: float
    parts: dict[str, Part]  # "whole", "projection" and "residual"; the last two also "_matched" and "_rank_2"
    controls: dict[str, Profile]
    differences: dict[str, Estimate]
    first_order: dict[str, Fit]  # by alpha: alpha · gradient · vector, against the observed change in logits
    transfer: Transfer
    transfer_ungated: Transfer  # on all the other mappings, under --encodings all or where all pass


class Baseline(Profile, total=False):
    less_audited: Estimate
    ratio: Estimate  # of its identifier effect to the audited vector's
    cosine_to_audited: OverContrasts
    cosine_to_projection: OverContrasts


class Baselines(StudyResult):
    vectors: dict[str, Baseline]
