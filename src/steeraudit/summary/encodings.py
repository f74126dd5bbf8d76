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
    share: Estimate
    gated: Effects


class Factorial(FactorialEffects, StudyResult, total=False):
    design: Design
    gate: Gate
    gated: FactorialEffects
    competence: dict[str, CompetentPairs]


class BalancedEffects(TypedDict, total=False):
    caa: Effects
    balanced: Effects
    advantage_drop: Estimate


class BalancedVector(TypedDict, total=False):
    norm_before_rescaling: float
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
    gain: Estimate
    answer_mass: BeforeAndAfter


class Completions(ByAnswerForm[Completion], StudyResult, total=False):
    compared: dict[str, ByAnswerForm[Completion]]  # the mapping-balanced and label-cue vectors
    key_decoded: dict[str, float]  # the share of pairs, by vocabulary


class Separation(TypedDict, total=False):
    separation: Estimate
    ranking: Estimate  # in percentage points
    ranked_right: Estimate
    unsteered: "Separation"


class Selectivity(ByAnswerForm[Separation], StudyResult, total=False):
    compared: dict[str, ByAnswerForm[Separation]]
    identical_pairs: int
