"""A whole summary: of one run, of several pooled, or of a dry run."""

from collections.abc import Mapping
from typing import Any, Literal, NotRequired, cast

from typing_extensions import TypedDict

from steeraudit.summary.cost import Capability, Dose, SideEffects
from steeraudit.summary.estimate import StudyResult
from steeraudit.summary.free_text import FreeTextVerdict, OpenEnded, Reasoning
from steeraudit.summary.notes import NoteCode
from steeraudit.summary.remap import Inverted, Remap, RemappedChange, VerdictName, YesNo
from steeraudit.summary.sweep import Build, Sweep
from steeraudit.summary.use import Damage, InUse

ClaimState = Literal["supported", "not_supported", "not_tested"]
Claims = dict[str, ClaimState]  # by the names of `registry.CLAIMS`

# The studies that other code reads by name. Any other is reached through `by_name`, and needs no line here.
Studies = TypedDict(
    "Studies",
    {
        "remap": Remap,
        "inverted": Inverted,
        "yes-no": YesNo,
        "open-ended": OpenEnded,
        "in-use": InUse,
        "damage": Damage,
        "dose": Dose,
        "side-effects": SideEffects,
        "capability": Capability,
        "sweep": Sweep,
        "build": Build,
    },
    total=False,
)


def by_name(studies: Studies) -> Mapping[str, StudyResult]:
    return cast(Mapping[str, StudyResult], studies)


class SteerRecord(TypedDict, total=False):
    layers: list[int]
    site: str
    at: str | int
    alpha: float
    op: str
    norm: float
    state_norm: float
    file: str | None


class ItiAttempt(TypedDict):
    heads: int
    alpha: float
    gain: float
    lowest_contrast_gain: float


class ItiSearch(TypedDict):
    layers: list[int]
    scaling: str
    table: list[ItiAttempt]
    chosen: ItiAttempt


class AuditedRecord(TypedDict, total=False):
    name: str
    steers: dict[str, SteerRecord]  # by contrast; none for an intervention
    control_seeds: list[int]
    notes: list[str]
    search: ItiSearch
    heads: dict[str, list[dict[Literal["layer", "head", "accuracy"], float]]]
    excluded_from_pooling: bool
    fit_digest: str  # of what a method of the user's gave
    tested_file: str  # the steer that was tested, with its dose and tokens
    supplied: SteerRecord | None  # the `alpha` and `at` that a supplied vector loads with; None if more was changed


class RoundingNoise(TypedDict):
    per_prompt: float
    prompts: int


class ServerRecord(TypedDict):
    loaded: str  # the Hub name or folder that it says it loaded
    version: str | None
    probe_scores: list[float]  # on one fixed prompt, in place of a hash of the weights
    counts_positions: bool  # if not, a steer on some tokens went as a hook
    leaks: bool  # an unsalted steered request changes later unsteered ones
    stale_residual: NotRequired[bool]  # its blocks return one beside the state, so hooks went at the next one's input
    steering_confirmed: NotRequired[bool]  # after each steered result. Absent where an earlier release did not check.


class ModelRecord(TypedDict, total=False):
    name: str
    revision: str | None
    fingerprint: str
    earlier_fingerprints: list[str]  # what earlier releases recorded for the same model
    dtype: str
    device: str
    blocks: int
    hidden_size: int
    path: Literal["shared", "cached", "plain", "served"]
    server: ServerRecord
    fallback_reason: str | None
    reply_fallback_reason: str | None
    numerical_noise: RoundingNoise | None


class DataRecord(TypedDict):
    source: str
    digest: str
    task: str
    labels: list[str]
    items: int
    own_options: bool
    pairs: dict[str, dict[Literal["train", "validation", "test"], int]]  # by contrast
    test_groups: int
    test_digest: str


class PromptsRecord(TypedDict):
    digest: str
    chat: bool
    reasoning: NotRequired[Reasoning]  # under --thinking
    template: str
    space: bool
    wordings: int
    rotated: bool  # whether each pair had only one of them
    extracted_under: list[str] | Literal["unknown"]


class SettingsRecord(TypedDict):
    """Those that are read by name. Every other field of `Settings` is there too."""

    seed: int
    both_items: bool
    iti_scaling: str
    vector: str | None
    interventions: list[str]
    open_prompts: str | None
    scorer: list[str]
    require: NotRequired[list[str]]
    test_pairs: NotRequired[int | Literal["all"] | None]
    template: NotRequired[str | None]


class Pooled(TypedDict):
    runs: dict[str, "Summary"]  # by model
    left_out: list[str]
    leave_one_out: dict[str, RemappedChange]
    not_pooled: dict[str, str]  # why, by study
    not_in_every_run: dict[str, list[str]]


class Invocation(TypedDict):
    """A command, by its name and the options that it was given."""

    name: str
    options: dict[str, Any]


class Stopping(TypedDict):
    pairs: int  # test pairs, of the contrast that has the most
    reason: Literal["settled", "cap", "fixed"]


class Conclusions(TypedDict):
    verdict: VerdictName | None  # None for a run with no data, and so no lettered questions
    free_text_verdict: NotRequired[FreeTextVerdict]
    conclusive: bool  # false where the run shows neither an effect nor that the effect is small
    inconclusive: str | None  # then why, and what would settle it
    claims: Claims
    artefacts: list[str]
    claim_reasons: dict[str, str]
    claim_codes: dict[str, NoteCode]  # for those reasons that a script may want to tell apart


class Summary(Conclusions):
    """A pooled one has `pooled` in place of the keys from `model` to `work`."""

    format: int
    warnings: list[str]
    bookkeeping: NotRequired[list[str]]  # those of the warnings that only account for rows of the data
    audited: AuditedRecord
    data: DataRecord
    prompts: PromptsRecord
    settings: SettingsRecord
    not_run: dict[str, str]  # why, by study
    studies: Studies
    model: NotRequired[ModelRecord]
    stopping: NotRequired[Stopping]
    invocation: NotRequired[Invocation]
    command: NotRequired[str]  # the same, as a line for a shell
    repair_command: NotRequired[str | None]
    versions: NotRequired[dict[str, str]]
    work: NotRequired[dict[Literal["seconds", "computed", "reused"], float]]
    files: NotRequired[dict[str, str]]  # the hash of each output in the folder
    public: NotRequired[list[str]]  # the places that could have held the user's text, and hold ours
    record: NotRequired[str | None]  # the checksum of run.json
    checksum: NotRequired[str]  # of all the other keys
    pooled: NotRequired[Pooled]


WorkCount = Literal["prompts", "plain_tokens", "shared_tokens", "judgements"]


class MarkedPrompt(TypedDict):
    contrast: str
    candidates: list[str]
    before: str
    steered: str
    after: str
    steer: SteerRecord | None


class DryRun(TypedDict):
    dry_run: bool
    data: DataRecord
    settings: SettingsRecord
    example: MarkedPrompt
    studies: list[str]
    not_run: dict[str, str]
    stages: dict[str, dict[WorkCount, int]]
    work: dict[WorkCount, int]
    # On this machine, once the model is downloaded. A served model has none of these three.
    arithmetic_seconds: NotRequired[dict[Literal["least", "most"], float]]  # at its best rate
    weight_bytes: NotRequired[float]
    device: NotRequired[str]
    notes: list[str]
    warnings: list[str]
