"""A dry run: the real studies, answered by a model that only counts, to show a prompt and the size of the work."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property, partial
from operator import mul
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from steeraudit.backends.limits import within
from steeraudit.backends.progress import Progress, Round
from steeraudit.backends.rounds import drive
from steeraudit.core.address import Address
from steeraudit.core.command_settings import SweepSettings
from steeraudit.core.encoding import Encoding
from steeraudit.core.plan import Plan, Search, Study
from steeraudit.core.prompter import Prompter, Rendered
from steeraudit.core.significance import FIRST_INTERIM
from steeraudit.core.steps import NotApplicable, Step, together
from steeraudit.core.thinking import AFTER_REASON, BEFORE_CUE, Thought
from steeraudit.data import Item, Wording, fill
from steeraudit.engine.requests import (
    KL,
    Capture,
    Generate,
    Gradient,
    Intervention,
    Loss,
    Prompt,
    Request,
    Score,
    ScoreTarget,
    Unembed,
)
from steeraudit.engine.shape import Shape
from steeraudit.engine.text import Text, Tokenizer
from steeraudit.engine.trie import shared_length
from steeraudit.freetext.design import prompts_for
from steeraudit.freetext.judges import Judge
from steeraudit.freetext.reader.choosing import ITSELF, bundled_test
from steeraudit.freetext.reader.questions import Read
from steeraudit.freetext.relevance import Relevance
from steeraudit.freetext.replies import turns_for
from steeraudit.freetext.scorers import chosen_scorers
from steeraudit.freetext.scorers.text_scorer import Rate
from steeraudit.vectors.steer import Steer
from steeraudit.workflows.fitting import FIRST_TRAINING_PAIRS, steered_state_norms
from steeraudit.workflows.planning import with_fixed_sizes
from steeraudit.workflows.stopping import run_studies, waiting_studies
from steeraudit.workflows.summarising import describe_data, describe_settings

READS_TOKENS = (Score, Capture, Gradient, KL, Generate)
POOL = 251  # made-up rows are reused, so that a paper-sized dry run stays small
if TYPE_CHECKING:
    from steeraudit.engine.footprint import Footprint

SLOW_TO_COUNT = 20_000  # prompts


@dataclass
class Work:
    prompts: int = 0
    plain_tokens: int = 0  # with one whole pass for each prompt and steer
    shared_tokens: int = 0  # with each prefix computed once, and a steer rerunning only what it can change
    judgements: int = 0


@dataclass(frozen=True)
class TellingPrompter(Prompter):
    """Notes the right answer to each comprehension question, so that the stand-in passes every gate."""

    right: dict[str, int] = field(default_factory=dict, compare=False)

    def compose(
        self, scenario: str, words: Wording, encoding: Encoding, item: Item | None = None, nudge: str = ""
    ) -> Rendered:
        shown = super().compose(scenario, words, encoding, item, nudge)
        if not scenario:
            templates = (*self.phrasing.comprehension, self.phrasing.key_question)
            for label, name in enumerate(self.option_names(item)):
                if any(words.question == fill(template, {"label": name}) for template in templates):
                    self.right[shown.prompt.text] = encoding.mapping[label]
        return shown


class CountingModel:
    def __init__(self, tokenizer: Tokenizer, shape: Shape, right: dict[str, int]) -> None:
        self.tokenizer, self.shape, self.right = tokenizer, shape, right
        self.work = Work()
        self.block_tokens = self.logit_rows = 0  # each token once for every layer that it passes; rows of the head
        self._random = np.random.default_rng(0)
        self._pools: dict[tuple[int, ...], list[np.ndarray]] = {}

    def run(self, requests: Sequence[Request], done: Callable[[dict[int, Any]], None]) -> None:
        for kind in READS_TOKENS:
            self._count([request for request in requests if isinstance(request, kind)])
        self._count([each for request in requests if isinstance(request, Loss) for each in _passes_of(request)])
        judged = [request for request in requests if not isinstance(request, (*READS_TOKENS, Loss, Unembed))]
        self.work.judgements += sum(not isinstance(request.variants[0], Relevance) for request in judged)
        done({index: self._rows(request) for index, request in enumerate(requests)})

    def _count(self, requests: Sequence[Any]) -> None:
        steers = {steer for request in requests for steer in _steers(request)}
        positions = {getattr(part, "at", None) for part in (*requests, *steers)}
        prompts = [request.prompt for request in requests]
        texts = self.tokenizer.encode(prompts, locate_scenario="scenario" in positions)
        self.work.prompts += len({prompt.text for prompt in prompts})
        reads = [
            (read, request)
            for request, text in zip(requests, texts, strict=True)
            for read in self._sequences(request, text)
        ]
        previous: tuple[int, ...] = ()
        blocks = self.shape.n_blocks
        for text, request in sorted(reads, key=lambda entry: entry[0].tokens):
            length, passes = len(text.tokens), _steers(request)
            self.work.plain_tokens += length * max(1, len(passes))
            self.logit_rows += (length - text.answer) * len(passes)
            if _shares_nothing(request):
                self.work.shared_tokens += length * len(passes)
                self.block_tokens += length * len(passes) * blocks
                continue
            known, previous = shared_length(previous, text.tokens), text.tokens
            firsts = (text.span(steer.at).start if steer else text.answer for steer in passes)
            reruns = [length - max(first, min(known, text.answer)) for first in firsts]
            self.work.shared_tokens += length - known + sum(reruns)
            depth = 1 + max(tap.layer for tap in request.taps) if isinstance(request, Capture) else blocks
            later = (max(1, blocks - 1 - steer.layers[0]) if steer else 1 for steer in passes)
            self.block_tokens += (length - known) * depth + sum(map(mul, reruns, later))

    def _sequences(self, request: Any, text: Text) -> set[Text]:
        """What the model reads for one request."""
        if isinstance(request, Capture):
            end = text.span(request.at).start
            return {Text(text.tokens[: end + 1], end)}
        if isinstance(request, Generate):
            return {text.followed_by([0] * request.max_new_tokens)}
        if isinstance(request, KL):
            tokens = self.tokenizer.continuation(request.prompt, text, request.continuation)
            return {text.followed_by(tokens[: request.tokens])}
        return {text.followed_by(self.tokenizer.continuation(request.prompt, text, c)) for c in request.candidates}

    def _rows(self, request: Request) -> list[Any]:
        shape = self.shape
        match request:
            case Score(prompt, candidates, steers) if prompt.text in self.right:
                wrong = np.arange(len(candidates)) != self.right[prompt.text]
                return [np.array([-1 - 9 * wrong] * 2, np.float32)] * len(steers)
            case Score(_, candidates, steers):
                return self._made_up(len(steers), 2, len(candidates))
            case Capture(_, taps):
                sizes = {"block": (shape.hidden_size,), "heads": (shape.n_heads, shape.head_size)}
                return [self._made_up(1, *sizes[tap.site])[0] for tap in taps]
            case Gradient(_, _, steer, weights):
                return self._made_up(len(weights), 1 + steer.size)
            case Loss(targets, steers):
                return [np.ones(len(targets) + len(steer.layers) * steer.size, np.float32) for steer in steers]
            case Unembed(_, candidates):
                return self._made_up(len(candidates), shape.hidden_size)
            case KL(_, _, steers):
                return [-row for row in self._made_up(len(steers), 2)]
            case Generate(_, steers):  # all different, since equal replies would be judged only once
                return [f"Made-up reply {number}." for number in self._random.integers(2**62, size=len(steers))]
            case Read(prompt) | Judge(prompt) if prompt.text in self._test:  # the stand-in passes as a reader
                return [self._test[prompt.text]]
            case Read() | Rate(_, (Relevance(),)):
                return [1.0]
        return [None] * len(request.variants)

    @cached_property
    def _test(self) -> dict[str, float]:
        readers = (ITSELF, replace(ITSELF, url="any"))
        return {each.put_to(spec).prompt.text: label - 0.5 for each, label in bundled_test() for spec in readers}

    def _made_up(self, count: int, *shape: int) -> list[np.ndarray]:
        """Different rows of negative numbers, which pass for log-probabilities too."""
        if shape not in self._pools:
            self._pools[shape] = list(-1 - self._random.exponential(size=(POOL, *shape)).astype(np.float32))
        start = int(self._random.integers(POOL))
        return [self._pools[shape][(start + place) % POOL] for place in range(count)]


def _steers(request: Any) -> tuple[Any, ...]:
    """A request's steers: one for each pass that reads logits."""
    if isinstance(request, Gradient):
        return (request.steer,) * len(request.weights)
    return (None, *request.steers) if isinstance(request, KL) else getattr(request, "steers", ())


def _passes_of(request: Loss) -> Iterator[Score]:
    """Its work, as scores. A backward pass costs as much as the forward one."""
    for target in request.targets:
        if isinstance(target, ScoreTarget):
            yield Score(target.prompt, target.candidates, request.steers * 2)
        else:
            yield Score(target.prompt, (target.continuation,), request.steers * 2)
            yield from (Score(teacher, (target.continuation,), (None,)) for teacher in target.teachers)


def _shares_nothing(request: Request) -> bool:
    plain = isinstance(request, Generate) or getattr(request, "plain", False)
    return plain or isinstance(request.variants[0], Intervention)


class Scratch:
    """A store in memory. It remembers rows, since a real run computes each only once."""

    def __init__(self) -> None:
        self._rows: dict[bytes, dict[str, Any]] = defaultdict(dict)

    def get(self, subject: bytes) -> dict[str, Any]:
        return self._rows[subject]

    def put(self, subject: bytes, rows: Mapping[str, Any]) -> None:
        self._rows[subject].update(rows)

    def commit(self) -> None:
        pass


class Stages(Progress):
    """Books the counted work under what each round says that it is doing."""

    def __init__(self, counter: CountingModel) -> None:
        super().__init__(shown=False)
        self.counter = counter
        self.work: dict[str, Work] = defaultdict(Work)

    def task(self, doing: str, total: int) -> AbstractContextManager[Round]:  # type: ignore[override]
        self.counter.work = self.work[doing.partition(" (")[0]]  # the steps of a fit are one stage
        self.shown = total > SLOW_TO_COUNT
        return super().task("dry run, counting", total)


class Counted(NamedTuple):
    plan: Plan
    counter: CountingModel
    stages: dict[str, Work]


Freeze = Callable[[Plan], Step[Plan]]


def dry_run(plan: Plan, model: Any, freeze: Freeze) -> dict[str, Any]:
    """Loads no weights and writes nothing. The work is counted at its most, and at the first stop for its least."""
    from steeraudit.engine.loading import footprint

    if served := Address.on_server(model):
        from steeraudit.backends.vllm.backend import LIMITS

        plan = within(plan, LIMITS)
    settings, studies, most = plan.settings, plan.studies, _count(plan, freeze)
    first = plan.with_first("test", FIRST_INTERIM) if plan.stops_early else plan
    if plan.grows_training:
        first = first.with_first("train", FIRST_TRAINING_PAIRS)
    if (settings.scorer or settings.judge) and plan.replies.stops_early:
        first = replace(first, replies=replace(plan.replies, prompts=FIRST_INTERIM))
    first = replace(
        first, studies={name: study for name, study in studies.items() if name not in waiting_studies(plan)}
    )
    is_same = (first.splits, first.replies, first.studies) == (plan.splits, plan.replies, studies)
    least = most if is_same else _count(first, freeze)
    machine = None if served else footprint(model, settings.device, settings.dtype, settings.revision)
    not_run = {name: reason for name, study in studies.items() if (reason := _refusal(study, most.plan))}
    work = {doing: asdict(stage) for doing, stage in most.stages.items() if stage != Work()}
    counted = [name for name in studies if name not in not_run]
    return {
        "dry_run": True,
        "data": describe_data(plan),
        "settings": describe_settings(settings),
        "example": _example(most.plan),
        "studies": counted,
        "not_run": not_run,
        "stages": work,
        "work": {name: sum(stage[name] for stage in work.values()) for name in asdict(Work())},
        **(_cost(machine, least, most) if machine else {}),
        "notes": _notes(plan, most.plan, counted, gated=bool(most.counter.right), served=bool(served)),
        "warnings": [*plan.warnings, *filter(None, [machine and machine.shortage()])],
    }


def _count(plan: Plan, freeze: Freeze) -> Counted:
    prompter = TellingPrompter(*(getattr(plan.prompter, part.name) for part in fields(plan.prompter)))
    counter = CountingModel(plan.tokenizer, plan.shape, prompter.right)
    stages = Stages(counter)
    run = partial(drive, worker=counter, store=Scratch(), progress=stages)
    replies = replace(plan.replies, stops_early=False)  # as for a steer with an effect, which needs every control
    frozen: Plan = run(freeze(replace(with_fixed_sizes(plan), prompter=prompter, replies=replies)))
    run(together(run_studies(frozen, list(frozen.studies)), steered_state_norms(frozen)))
    return Counted(frozen, counter, stages.work)


def _cost(machine: "Footprint", least: Counted, most: Counted) -> dict[str, Any]:
    """Only what can be known here. The rest of a run's time and memory depends on the machine's other work."""
    workers = most.plan.settings.workers or 1
    # Workers on a CPU divide the cores that were timed, and the memory. On GPUs each has its own.
    copies, devices = (workers, 1) if machine.device == "cpu" else (1, workers)
    rate = machine.products_a_second() * devices

    def seconds(counter: CountingModel) -> float:
        return (counter.block_tokens * machine.block_weights + counter.logit_rows * machine.head_weights) / rate

    return {
        "arithmetic_seconds": {"least": seconds(least.counter), "most": seconds(most.counter)},
        "weight_bytes": copies * machine.weight_bytes,
        "device": machine.device,
    }


def _refusal(study: Study, plan: Plan) -> str | None:
    """Why a study does not apply, if it says so before it has seen any made-up answer."""
    try:
        next(study.run(plan), None)
    except NotApplicable as reason:
        return str(reason)
    return None


def _example(plan: Plan) -> dict[str, Any]:
    """The first test prompt, cut around its steered tokens."""
    pairs, thinker = plan.splits.pairs("test"), plan.thinker
    prompter = thinker.prompter(plan.prompter, BEFORE_CUE if pairs else AFTER_REASON) if thinker else plan.prompter
    if pairs:
        contrast, item = pairs[0].contrast, pairs[0].source
        prompt, candidates = prompter.render(item, plan.original(item))
    else:
        contrast, prompt, candidates = plan.contrasts[0], _first_open_prompt(plan, prompter), ()
    prompt = thinker.after(prompt, Thought("(its reasoning)", failed=False)) if thinker else prompt
    text, steer = prompt.text, plan.audited.changes[contrast]
    example = {"contrast": str(contrast) if pairs else "free text", "candidates": list(candidates)}
    if not isinstance(steer, Steer):
        return example | {"before": text, "steered": "", "after": "", "steer": None}
    [tokens] = plan.tokenizer.encode([prompt], locate_scenario=True)
    offsets = plan.tokenizer.offsets(text)
    span = tokens.span(steer.at)
    # Some tokenizers leave a token's leading space out of its offsets.
    start = min(offsets[span.start - 1][1], offsets[span.start][0]) if span.start else 0
    end = max(stop for _, stop in offsets[: span.stop])
    is_swept = isinstance(plan.settings, SweepSettings) and not plan.method.fits_its_dose
    searched = is_swept or "search" in plan.audited.details
    placement = {"at": steer.at} | ({} if searched else {"layers": list(steer.layers), "alpha": steer.alpha})
    if isinstance(plan.replies.dose, Search) and plan.replies.dose.multipliers:  # the dose that was found is made up
        placement.pop("alpha", None)
    return example | {
        "before": text[:start],
        "steered": text[start:end],
        "after": text[end:],
        "steer": placement,
    }


def _first_open_prompt(plan: Plan, prompter: Prompter) -> Prompt:
    question = prompts_for(plan, chosen_scorers(plan.settings, plan.dataset)).tested[0]
    return prompter.reply_to(turns_for(plan, question))[0]


def _notes(plan: Plan, frozen: Plan, studies: list[str], gated: bool, served: bool) -> list[str]:
    """Notes on where the real run's work depends on the model's answers."""
    notes = [
        (
            plan.stops_early or (plan.builds_vector and not plan.settings.train_pairs),
            "The pairs and the work are the most that the run may use. It stops as soon as the answer is clear.",
        ),
        (
            isinstance(plan.settings, SweepSettings) or "open-ended" in studies,
            "A search for a layer or a dose goes by what it finds, so it may try more or fewer than are counted.",
        ),
        (served, "A server computes the plain count, at a speed that is not known here. No prompt was sent to it."),
        (
            plan.is_lettered and any(steer.is_inside_prompt for steer in frozen.audited.steers.values()),
            "Data-shaped controls are not counted. If the steer seems to follow meaning, they nearly double the work.",
        ),
        (gated, "The counts are upper bounds: they take the model to pass every comprehension check."),
        (
            "open-ended" in studies,
            "Replies are counted at their longest, and as all different, so those counts are upper bounds.",
        ),
        (
            "open-ended" in studies or "damage" in studies,
            "A reader's time and memory are not counted. Where the audited model cannot be one, another is loaded.",
        ),
        (
            plan.space is None and plan.is_lettered,
            "The real run lets the model choose whether answers start with a space, so tokens may differ.",
        ),
    ]
    return [note for applies, note in notes if applies]
