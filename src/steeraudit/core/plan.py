"""The plan of a run, and the methods and studies that it is made of."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar, get_args

from steeraudit.core.encoding import Encoding
from steeraudit.core.option_values import is_depth
from steeraudit.core.prompter import Prompter
from steeraudit.core.settings import Settings
from steeraudit.core.significance import VERDICT_LEVEL, VERDICT_LEVEL_WITH_EARLY_STOPPING
from steeraudit.core.steps import NotApplicable, Step
from steeraudit.core.thinking import Thinker
from steeraudit.data import Contrast, Dataset, Item, Pair, Split, Splits, fill
from steeraudit.data.phrasing import Purpose
from steeraudit.engine.adapter import Adapter
from steeraudit.engine.requests import Intervention
from steeraudit.engine.shape import Shape
from steeraudit.engine.text import Tokenizer
from steeraudit.summary.free_text import DoseSearch
from steeraudit.summary.remap import VerdictName
from steeraudit.summary.run import Studies
from steeraudit.vectors.building import control_seeds, random_control
from steeraudit.vectors.steer import Steer

if TYPE_CHECKING:
    import pyarrow as pa


Steers = Mapping[Contrast, Steer]
# What is scored beside the unsteered model: by name, then by contrast. A string is an instruction in the prompt.
NamedArms = Mapping[str, Mapping[Contrast, Steer | Intervention | str]]
Results = dict[str, Any]  # nested; each `Sample` in it becomes an estimate
ResultT = TypeVar("ResultT")
BUILDING_OPTIONS = ("method", "layer", "depth_by", "alpha", "at", "op", "train_pairs", "controls")
CONTRAST_SEEDS = 10**6  # between the seeds of two contrasts that do not share their controls
UNSTEERED = "unsteered"


class Keeper:
    """Where a study's files go. This one drops them, as a dry run does; a run folder writes them."""

    def keep_scores(self, name: str, pieces: "Iterator[pa.Table]") -> None:
        """Write scores/NAME.parquet."""

    def keep_table(self, name: str, rows: Sequence[Mapping[str, Any]]) -> None:
        """Write tables/NAME.parquet, for what is not a score: replies and judgements."""

    def keep_vectors(self, name: str, steers: Steers, fitted_on: Mapping[Contrast, tuple[Pair, ...]]) -> None:
        """Write a file under vectors/ for each contrast."""


class Workbench(Protocol):
    """What a run lends to a method of the user's own."""

    def model(self) -> Any: ...

    def once(self, key: Any, make: Callable[[Any], Any]) -> Any:
        """`make(key)`, called at most once in this command."""

    def stored(self, key: str, make: Callable[[], Any]) -> Any:
        """`make()`, unless the run's folder holds what it gave before."""


@dataclass(frozen=True)
class Audited:
    """The frozen change under audit."""

    name: str  # "caa", "iti", "vector", or an intervention's own
    changes: Mapping[Contrast, Steer | Intervention]
    shuffled: NamedArms = field(default_factory=dict)  # shuffled-label controls
    jackknife: NamedArms = field(default_factory=dict)  # fitted again without each fold of the training groups
    beside: NamedArms = field(default_factory=dict)  # the method's own comparisons, which `remap` reports
    details: Mapping[str, Any] = field(default_factory=dict)  # how it was fitted, for the summary
    warnings: tuple[str, ...] = ()
    controls: NamedArms = field(default_factory=dict)  # for a change that is no vector, in place of random directions
    fitted_on: tuple[str, ...] = ()  # hashes of the prompts that it was built on, beside the plan's pairs

    @property
    def dosed(self) -> Mapping[Contrast, Steer | Adapter]:
        """The changes that have a dose: vectors and adapters, but no intervention."""
        return {contrast: change for contrast, change in self.changes.items() if isinstance(change, Steer | Adapter)}

    @property
    def steers(self) -> Steers:
        """The changes that are vectors, which leaves none for an adapter or an intervention."""
        return {contrast: change for contrast, change in self.changes.items() if isinstance(change, Steer)}

    def but(self, **how: Any) -> "Audited":
        """The vector and all that stand beside it, at another `alpha`, `at` or `op`."""

        def changed(changes: Mapping[Contrast, Any]) -> Steers:
            return {contrast: steer.replace(**how) for contrast, steer in changes.items()}

        others: dict[str, Any] = {
            kind: {name: changed(steers) for name, steers in getattr(self, kind).items()}
            for kind in ("shuffled", "jackknife", "beside")
        }
        return replace(self, changes=changed(self.changes), **others)


@dataclass(frozen=True)
class Fixed:
    """One dose. A change that is only on or off has no multiplier, and is tested as it is."""

    multiplier: float | None = None

    @property
    def multipliers(self) -> tuple[float, ...]:
        return () if self.multiplier is None else (self.multiplier,)


@dataclass(frozen=True)
class Several:
    """Doses that are each tested."""

    multipliers: tuple[float, ...]


@dataclass(frozen=True)
class Search:
    """A dose that is chosen on prompts which are kept apart from the test."""

    among: tuple[float, ...] = ()  # the multipliers to choose from; with none, a ladder is climbed
    chosen: Fixed = Fixed()
    record: DoseSearch = field(default_factory=DoseSearch)  # what was tried, for the summary

    @property
    def multipliers(self) -> tuple[float, ...]:
        return self.chosen.multipliers


@dataclass(frozen=True)
class ReplyPlan:
    """How free text is written, and at which doses. A multiplier is an alpha, signed so that `toward` is positive."""

    tokens: int
    prompts: int | None  # at most this many are tested
    stops_early: bool
    controls: int
    first_controls: int  # the verdict starts with so many, and a study beside it gets no more
    published: bool  # CAA's protocol: beside lettered questions, for judges, with no search for a dose
    kept_on: bool  # a steer of one token is kept on for the whole reply, since nobody chose that token
    whole_tokens: int | None = None  # a steer that would pass is followed so far, to see whether its replies loop
    temperature: float = 0.0
    system: str = ""  # in place of any other system prompt, even a conversation's own
    toward: float = 1.0
    dose: Fixed | Several | Search = Fixed()

    @property
    def search(self) -> DoseSearch:
        """Empty unless a search has run."""
        return self.dose.record if isinstance(self.dose, Search) else {}


@dataclass(frozen=True)
class Plan:
    """What a run will do, resolved from its settings before any weights load. Fitting then fills in `audited`.

    Code reads `settings` only for the options that its own study or method declares.
    """

    settings: Settings
    method: "Method"
    studies: Mapping[str, "Study"]
    dataset: Dataset  # it has no items in a run on free text alone
    splits: Splits
    shape: Shape
    model_type: str  # as transformers names its family
    tokenizer: Tokenizer
    prompter: Prompter
    extraction: Encoding | None  # None where it is unknown, or where items bring their own options
    replies: ReplyPlan
    # What a method builds. None leaves it to the method.
    layers: tuple[int, ...] | None
    alpha: float | None
    at: str | None
    # Sizes
    controls: int
    shuffled_controls: int
    wordings_per_pair: int | None  # None gives each pair one of the task's wordings, in turn
    both_items: bool
    grows_training: bool
    stops_early: bool
    space: bool | None  # before an answer; None leaves it to the model
    spelling_items: tuple[Item, ...] = ()  # on which the model chooses
    on_verdict: Mapping[str, str] = field(default_factory=dict)  # the studies that run only on this lettered verdict
    vector: Steer | None = None  # the one that the user supplied
    warnings: tuple[str, ...] = ()
    held_out: tuple[str, ...] = ()  # hashes of what the steer was fitted on elsewhere, which no test may hold
    workbench: Workbench | None = None  # a dry run has none
    keeper: Keeper = field(default_factory=Keeper)
    audited: Audited = field(default_factory=lambda: Audited("", {}))  # set before any study runs
    thinking: bool = False  # the model reasons, under each steer, before it answers
    thinker: Thinker | None = None  # how it does, once the model has shown that
    held_out_encodings: bool = False  # letter the answers in ways that a search for the steer never saw

    @property
    def builds_vector(self) -> bool:
        return bool(self.method.fits_on)

    @property
    def is_lettered(self) -> bool:
        return bool(self.dataset.items)

    @property
    def uses_chat(self) -> bool:
        return self.prompter.framing.chat is not None and not self.prompter.template

    @property
    def contrasts(self) -> tuple[Contrast, ...]:
        return self.splits.contrasts

    @property
    def wordings(self) -> range:
        return range(self.wordings_per_pair or len(self.prompter.phrasing.wordings))

    def wordings_of(self, pair: Pair) -> Sequence[int]:
        return self.wordings if self.wordings_per_pair else [self._places[pair.id] % len(self.wordings)]

    @cached_property
    def _places(self) -> dict[str, int]:
        lists = (self.splits.pairs(split, contrast) for split in get_args(Split) for contrast in self.contrasts)
        return {pair.id: place for pairs in lists for place, pair in enumerate(pairs)}

    @property
    def verdict_level(self) -> float:
        return VERDICT_LEVEL_WITH_EARLY_STOPPING if self.stops_early else VERDICT_LEVEL

    def pairs_in(self, splits: Sequence[Split]) -> dict[Contrast, tuple[Pair, ...]]:
        return {c: sum((self.splits.pairs(split, c) for split in splits), ()) for c in self.contrasts}

    def with_first(self, split: Split, count: int) -> "Plan":
        return replace(self, splits=self.splits.first(split, count))

    @property
    def extracted_under(self) -> Any:
        return tuple(self.dataset.labels[i] for i in self.extraction.labels) if self.extraction else "unknown"

    def original(self, item: Item) -> Encoding:
        """The encoding that an ordinary evaluation would use: the extraction encoding, or else the file's."""
        return self.extraction or Encoding.in_order(len(self.prompter.option_names(item)))

    def base_encodings(self, item: Item) -> list[Encoding]:
        """The encodings whose mapping `remap` varies. Pairs take them in turn."""
        original = self.original(item)
        if not self.held_out_encodings:
            return [original]
        return [
            replace(original, vocabulary="digits"),
            replace(original, rows=(*original.rows[1:], original.rows[0])),
        ]

    def sides(self, item: Item, contrast: Contrast) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The options that count as the source, and as the target."""
        if item.options:
            return item.others, item.targets
        labels = self.dataset.labels
        return (labels.index(contrast.source),), (labels.index(contrast.target),)

    def random_controls(self, steers: Steers, name: str = "random") -> dict[str, Any]:
        """Random directions matched to these steers. A change that is no vector has only the controls it came with."""
        if not steers:
            return dict(self.audited.controls)
        seeds = control_seeds(self.controls)
        apart = 0 if self.settings.shared_controls else CONTRAST_SEEDS
        return {
            f"{name}-{seed}": {c: random_control(s, seed + apart * self.contrasts.index(c)) for c, s in steers.items()}
            for seed in seeds
        }

    def instructions(self) -> dict[Contrast, str]:
        """Simply asking for the target. Empty where items have their own options and nobody said what to ask."""
        phrasing = self.prompter.phrasing
        if self.dataset.task.own_options and not phrasing.has_own_nudge:
            return {}
        return {contrast: fill(phrasing.nudge, {"label": contrast.target}) for contrast in self.contrasts}

    def require_extraction(self) -> Encoding:
        if self.extraction is None:
            raise NotApplicable("it needs one set of labels and a known extraction encoding")
        return self.extraction


@dataclass(frozen=True, kw_only=True)
class Part:
    """A method or a study. An option that no part of a plan reads is refused, and a stored result depends on them."""

    options: tuple[str, ...] = ()  # the settings that it reads
    # Those of its options that would change nothing in this plan. Each reason completes "..., since".
    ignores: Callable[[Plan], Mapping[str, str]] = lambda plan: {}
    # Refuses bad options with an InputError, before any weights are loaded.
    check: Callable[[Plan], object] = lambda plan: None

    def reads(self, plan: Plan) -> set[str]:
        return set(self.options) - self.ignores(plan).keys()


@dataclass(frozen=True)
class Method(Part):
    fit: Callable[[Plan], Step[Audited]]
    fits_on: tuple[Split, ...] = ("train",)  # recorded in the vector's file; empty for a change that is supplied
    grows: bool = True  # whether it may start from a few training pairs, and take more as its `jackknife` call for
    _: KW_ONLY
    needs_data: bool = True  # or else it gives one steer, whatever DATA holds, and can run on free text alone
    fits_its_dose: bool = False  # it is fitted to work near alpha 1, on layers of its own, so neither needs a grid
    options: tuple[str, ...] = (*BUILDING_OPTIONS, "shuffled_controls")
    ignores: Callable[[Plan], Mapping[str, str]] = lambda plan: ignored_beside_layers(plan)


@dataclass(frozen=True)
class Study(Part, Generic[ResultT]):
    run: Callable[[Plan], Step[Results]]
    # Adds what follows from the estimates, such as a verdict, and returns warnings. Pooled runs go through it
    # too, so it may count only on the estimates.
    conclude: Callable[[ResultT], list[str]] = lambda estimates: []
    # A `StudyResult`: the keys of what `run` returns, once it is estimated and concluded.
    result: type[ResultT] | None = field(default=None, kw_only=True)
    # Requests that can share their passes with the vector's extraction. `run` asks again and finds them stored.
    prefetch: Callable[[Plan], Step[Any]] | None = None
    # Adds the samples that are functions of pooled means. Pooled runs go through it again.
    derive: Callable[[Results], None] = lambda samples: None
    lettered: bool = True  # whether it needs DATA
    reads_one_token: bool = False  # it is about the state that gives the answer, with no reasoning in between
    implied_by: tuple[str, ...] = ()  # options that ask for it, since they are of no use without it
    on_verdict: VerdictName | None = None  # it runs unasked once the lettered verdict is this
    # Why nothing that it finds could change a claim, given the other studies' results. It then waits for those.
    why_moot: Callable[[Plan, Studies], str | None] | None = None


def worded_for(plan: Plan, purpose: Purpose) -> Plan:
    """The plan with only the wording that the task keeps for this purpose, if the task has one."""
    phrasing = plan.prompter.phrasing
    if purpose not in phrasing.wording_for:
        return plan
    only = phrasing.model_copy(update={"wordings": (phrasing.wording_for[purpose],)})
    return replace(plan, wordings_per_pair=1, prompter=replace(plan.prompter, phrasing=only))


def layer_at(plan: Plan, depth: float) -> int:
    return _layer_at(plan.settings, plan.shape, depth)


def _layer_at(settings: Settings, shape: Shape, depth: float) -> int:
    return round(depth * (shape.n_blocks - 1)) if settings.depth_by == "index" else shape.layer_at(depth)


def named_layers(settings: Settings, shape: Shape) -> tuple[int, ...] | None:
    """Those of --layer in this model. Everywhere names none."""
    if not isinstance(layer := settings.layer, str):
        return layer
    return (_layer_at(settings, shape, float(layer[:-1]) / 100),) if is_depth(layer) else None


def ignored_beside_layers(plan: Plan) -> dict[str, str]:
    return {"depth_by": "--layer is given"} if plan.layers and not is_depth(plan.settings.layer) else {}
