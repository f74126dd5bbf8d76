"""What a study and a method are, and what they are given."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar, get_args

from steeraudit.core.encoding import Encoding
from steeraudit.core.prompter import Prompter
from steeraudit.core.settings import Settings
from steeraudit.core.standing import VERDICT_LEVEL, VERDICT_LEVEL_WITH_LOOKS
from steeraudit.core.steps import NotApplicable, Step
from steeraudit.engine.adapter import Adapter
from steeraudit.engine.requests import Intervention
from steeraudit.engine.shape import Shape
from steeraudit.engine.text import Tokenizer
from steeraudit.tasks import Contrast, Dataset, Item, Pair, Split, Splits
from steeraudit.tasks.phrasing import Purpose
from steeraudit.vectors.building import control_seeds, random_control
from steeraudit.vectors.formats import LoadedVector
from steeraudit.vectors.steer import Steer

if TYPE_CHECKING:
    import pyarrow as pa


Steers = Mapping[Contrast, Steer]
# What is scored beside the unsteered model: by name, then by contrast. A string is an instruction in the prompt.
Lineup = Mapping[str, Mapping[Contrast, Steer | Intervention | str]]
Results = dict[str, Any]  # nested; each `Sample` in it becomes an estimate
ResultT = TypeVar("ResultT")
CONTRAST_SEEDS = 10**6  # between the seeds of two contrasts that do not share their controls
REPLY_TOKENS, CAA_REPLY_TOKENS = 32, 100
UNSTEERED = "unsteered"


class Keeper:
    """Where a study's files go. This one drops them, as a dry run does; a run folder writes them."""

    def keep_scores(self, name: str, pieces: "Iterator[pa.Table]") -> None:
        """Write scores/NAME.parquet."""

    def keep_table(self, name: str, rows: Sequence[Mapping[str, Any]]) -> None:
        """Write tables/NAME.parquet, for what is not a score: replies and judgements."""

    def keep_vectors(self, name: str, steers: Steers, fitted_on: Mapping[Contrast, tuple[Pair, ...]]) -> None:
        """Write a file under vectors/ for each contrast."""


@dataclass(frozen=True)
class Audited:
    """The frozen change under audit."""

    name: str  # "caa", "iti", "vector", or an intervention's own
    changes: Mapping[Contrast, Steer | Intervention]
    shuffled: Lineup = field(default_factory=dict)  # shuffled-label controls
    refits: Lineup = field(default_factory=dict)  # fitted again without each fold of the training groups
    beside: Lineup = field(default_factory=dict)  # the method's own comparisons, which `remap` reports
    details: Mapping[str, Any] = field(default_factory=dict)  # how it was fitted, for the summary
    warnings: tuple[str, ...] = ()
    controls: Lineup = field(default_factory=dict)  # for a change that is no vector, in place of random directions

    @property
    def dosed(self) -> Mapping[Contrast, Steer | Adapter]:
        """Empty for a change that is only on or off."""
        return {contrast: change for contrast, change in self.changes.items() if isinstance(change, Steer | Adapter)}

    @property
    def steers(self) -> Steers:
        """Empty for an intervention."""
        return {contrast: change for contrast, change in self.changes.items() if isinstance(change, Steer)}

    def applied_by(self, op: str, alpha: float) -> "Audited":
        """The vector and all that stand beside it, under another operator."""

        def changed(changes: Mapping[Contrast, Any]) -> Steers:
            return {contrast: steer.replace(op=op, alpha=alpha) for contrast, steer in changes.items()}

        lineups: dict[str, Any] = {
            kind: {name: changed(steers) for name, steers in getattr(self, kind).items()}
            for kind in ("shuffled", "refits", "beside")
        }
        return replace(self, changes=changed(self.changes), **lineups)


@dataclass(frozen=True)
class Context:
    """All that a run settles before any weights are loaded, and then the change that it audits."""

    settings: Settings
    dataset: Dataset
    splits: Splits
    shape: Shape
    tokenizer: Tokenizer
    prompter: Prompter
    extraction: Encoding | None  # None where it is unknown, or where items bring their own options
    vector: LoadedVector | None = None  # the one that the user supplied
    warnings: tuple[str, ...] = ()
    keeper: Keeper = field(default_factory=Keeper)
    audited: Audited = field(default_factory=lambda: Audited("", {}))  # set before any study runs
    unseen: bool = False  # letter the answers in ways that a repair's search never saw

    @property
    def uses_chat(self) -> bool:
        """Without the template, a prompter may still have a frame that holds the BOS."""
        return self.prompter.frame != self.tokenizer.plain_frame()

    @property
    def contrasts(self) -> tuple[Contrast, ...]:
        return self.splits.contrasts

    @property
    def follows_caa_protocol(self) -> bool:
        """Whether free text is written as published: beside lettered questions, for judges, at set doses."""
        return bool(self.dataset.items) and not self.settings.scorer

    @property
    def reply_tokens(self) -> int:
        return self.settings.max_new_tokens or (CAA_REPLY_TOKENS if self.follows_caa_protocol else REPLY_TOKENS)

    @property
    def wordings(self) -> range:
        return range(self.settings.wordings or len(self.prompter.phrasing.wordings))

    def wordings_of(self, pair: Pair) -> Sequence[int]:
        """Without --wordings, pairs take the task's wordings in turn."""
        return self.wordings if self.settings.wordings else [self._places[pair.id] % len(self.wordings)]

    @cached_property
    def _places(self) -> dict[str, int]:
        lists = (self.splits.pairs(split, contrast) for split in get_args(Split) for contrast in self.contrasts)
        return {pair.id: place for pairs in lists for place, pair in enumerate(pairs)}

    @property
    def verdict_level(self) -> float:
        return VERDICT_LEVEL if self.settings.test_pairs else VERDICT_LEVEL_WITH_LOOKS

    def with_first(self, split: Split, count: int) -> "Context":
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
        if not self.unseen:
            return [original]
        return [
            replace(original, vocabulary="xyz"),
            replace(original, rows=(*original.rows[1:], original.rows[0])),
        ]

    def sides(self, item: Item, contrast: Contrast) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The options that count as the source, and as the target."""
        if item.options:
            return item.others, item.targets
        labels = self.dataset.labels
        return (labels.index(contrast.source),), (labels.index(contrast.target),)

    def random_controls(self, steers: Steers, name: str = "random") -> dict[str, Any]:
        """With no steers, those that came with the audited change, if any did."""
        if not steers:
            return dict(self.audited.controls)
        seeds = control_seeds(self.settings.controls)
        apart = 0 if self.settings.shared_controls else CONTRAST_SEEDS
        return {
            f"{name}-{seed}": {c: random_control(s, seed + apart * self.contrasts.index(c)) for c, s in steers.items()}
            for seed in seeds
        }

    def require_extraction(self) -> Encoding:
        if self.extraction is None:
            raise NotApplicable("it needs one set of labels and a known extraction encoding")
        return self.extraction


@dataclass(frozen=True)
class Method:
    fit: Callable[[Context], Step[Audited]]
    check: Callable[[Context], None] = lambda context: None  # refuses bad options, before any weights are loaded
    fits_on: tuple[Split, ...] = ("train",)  # recorded in the vector's file; with none, no file is written
    grows: bool = True  # whether it may start from a few training pairs, and take more as its `refits` call for


@dataclass(frozen=True)
class Study(Generic[ResultT]):
    run: Callable[[Context], Step[Results]]
    # Adds what follows from the estimates, such as a verdict, and returns warnings. Pooled runs go through it
    # too, so it may count only on the estimates.
    conclude: Callable[[ResultT], list[str]] = lambda estimates: []
    # A `StudyResult`: the keys of what `run` returns, once it is estimated and concluded.
    result: type[ResultT] | None = field(default=None, kw_only=True)
    # Requests that can share their passes with the vector's extraction. `run` asks again and finds them stored.
    prefetch: Callable[[Context], Step[Any]] | None = None
    # Refuses bad options with an InputError, before any weights are loaded.
    check: Callable[[Settings, Dataset], None] = lambda settings, dataset: None
    options: tuple[str, ...] = ()  # the settings that affect this study alone
    # Adds the samples that are functions of pooled means. Pooled runs go through it again.
    derive: Callable[[Results], None] = lambda samples: None


def worded_for(context: Context, purpose: Purpose) -> Context:
    """With the task's one wording for this purpose in place of its others, if it has one."""
    phrasing = context.prompter.phrasing
    if purpose not in phrasing.wording_for:
        return context
    only = phrasing.model_copy(update={"wordings": (phrasing.wording_for[purpose],)})
    settings = context.settings.model_copy(update={"wordings": 1})
    return replace(context, settings=settings, prompter=replace(context.prompter, phrasing=only))


def layer_at(context: Context, depth: float) -> int:
    shape = context.shape
    return round(depth * (shape.n_blocks - 1)) if context.settings.depth_by == "index" else shape.layer_at(depth)
