"""The studies that write the answers in other ways: factorial, balanced, completions and selectivity."""

from typing import Literal, TypeVar

from typing_extensions import TypedDict

from steeraudit.summary.estimate import BeforeAndAfter, Effects, Estimate, StudyResult

T = TypeVar("T")
AnswerForm = Literal["original", "reversed", "direct", "opaque", "opaque-digits"]


class Design(TypedDict):
    encodings: Literal["all", "balanced"]
    per_pair: int


class Gate(TypedDict, total=False):
    """How many cells, each a mapping in a vocabulary, the unsteered model understands."""

    cells: int
    passed: int
    by_vocabulary: dict[str, "Gate"]


class FactorialEffects(Effects, total=False):
    meaning_by_vocabulary: dict[str, Estimate]
    identifier_by_vocabulary: dict[str, Estimate]
    row_by_vocabulary: dict[str, Estimate]


class CompetentPairs(Effects, total=False):
    share: Estimate  # of the test pairs
    gated: Effects


class Factorial(FactorialEffects, StudyResult, total=False):
    design: Design
    gate: Gate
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
    design: Design
    gate: Gate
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
