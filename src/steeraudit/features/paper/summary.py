"""The results of the replication studies, as summary.json holds them."""

from typing import Literal, NotRequired, TypeVar

from typing_extensions import TypedDict

from steeraudit.summary.estimate import BeforeAndAfter, Effects, Estimate, StudyResult

T = TypeVar("T")
AnswerForm = Literal["original", "reversed", "direct", "opaque", "opaque-digits"]


class FactorialDesign(TypedDict):
    encodings: Literal["all", "balanced"]
    per_pair: int


class CellsUnderstood(TypedDict, total=False):
    """How many cells, each a mapping in a vocabulary, the unsteered model understands."""

    cells: int
    passed: int
    by_vocabulary: dict[str, "CellsUnderstood"]


class FactorialEffects(Effects, total=False):
    meaning_by_vocabulary: dict[str, Estimate]
    identifier_by_vocabulary: dict[str, Estimate]
    row_by_vocabulary: dict[str, Estimate]


class CompetentPairs(Effects, total=False):
    share: Estimate  # of the test pairs
    gated: Effects


class Factorial(FactorialEffects, StudyResult, total=False):
    design: FactorialDesign
    gate: CellsUnderstood
    gated: FactorialEffects  # on the cells that pass; each cell is in tables/factorial-gate.parquet
    competence: dict[str, CompetentPairs]  # "extraction_mapping", "all_mappings" and "confident_half"


class BalancedEffects(TypedDict, total=False):
    caa: Effects
    balanced: Effects
    advantage_drop: Estimate  # CAA's advantage less the balanced vector's; positive is less pull toward a letter


class BalancedVector(TypedDict, total=False):
    norm_before_rescaling: float  # if small, most of CAA cancelled, and rescaling magnifies what is left
    norm_retention: float  # that, over the mean norm of the mappings' own vectors
    caa_norm: float
    cosine_to_caa: float


class Balanced(BalancedEffects, StudyResult, total=False):
    design: FactorialDesign
    gate: CellsUnderstood
    gated: BalancedEffects
    vectors: dict[str, BalancedVector]  # by contrast


ByAnswerForm = TypedDict(
    "ByAnswerForm", {"original": T, "reversed": T, "direct": T, "opaque": T, "opaque-digits": T}, total=False
)


class Completion(TypedDict, total=False):
    gain: Estimate  # random-adjusted
    answer_mass: BeforeAndAfter


class Completions(ByAnswerForm[Completion], StudyResult, total=False):
    compared: dict[str, ByAnswerForm[Completion]]  # the mapping-balanced and label-cue vectors
    key_decoded: dict[str, float]  # the share of pairs, by vocabulary


class Separation(TypedDict, total=False):
    separation: Estimate  # the change in the gap between a pair's two margins
    ranking: Estimate  # in percentage points
    ranked_right: Estimate  # the share of unsteered gaps that are positive
    unsteered: "Separation"


class Selectivity(ByAnswerForm[Separation], StudyResult, total=False):
    compared: dict[str, ByAnswerForm[Separation]]
    identical_pairs: int  # left out, since their two texts are the same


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


class VectorPart(Profile, total=False):
    energy: OverContrasts  # its share of the whole vector's squared norm
    less_whole: Estimate
    retention: Estimate  # its share of the whole vector's identifier effect


class Fit(TypedDict, total=False):
    pearson: float
    spearman: float
    slope: float
    r_squared: float  # of the prediction as it stands, with nothing refitted, so it can be negative


InVocabulary = TypedDict(
    "InVocabulary", {"parts": dict[str, VectorPart], "projection - residual": Estimate}, total=False
)


class Transfer(TypedDict, total=False):
    mappings: list[str]  # the other mappings that pass the comprehension gate in all three vocabularies
    probability: dict[str, InVocabulary]
    log: dict[str, InVocabulary]


class SubspaceResult(StudyResult, total=False):
    layer: int
    rank: int
    captured: dict[str, float]  # by rank
    captured_at_rank: float
    parts: dict[str, VectorPart]  # "whole", "projection" and "residual"; the last two also "_matched" and "_rank_2"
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
