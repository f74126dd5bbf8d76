"""A model's stand-in for a dry run. It counts what it is asked, and makes up answers of the right shape."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import mul
from typing import Any

import numpy as np

from steeraudit.core.encoding import Encoding
from steeraudit.core.prompter import Prompter, Rendered
from steeraudit.engine.requests import (
    Capture,
    Drift,
    Generate,
    Gradient,
    Intervention,
    Request,
    Score,
    Unembed,
)
from steeraudit.engine.shape import Shape
from steeraudit.engine.text import Text, Tokenizer
from steeraudit.engine.trie import shared_length
from steeraudit.tasks import Item, Wording, fill

READS_TOKENS = (Score, Capture, Gradient, Drift, Generate)
POOL = 251  # made-up rows are reused, so that a paper-sized dry run stays small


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
                    self.right[shown.text] = encoding.mapping[label]
        return shown


class CountingModel:
    def __init__(self, tokenizer: Tokenizer, shape: Shape, right: dict[str, int]) -> None:
        self.tokenizer, self.shape, self.right = tokenizer, shape, right
        self.work = Work()
        self.block_tokens = self.logit_rows = 0  # each token once for every block that it passes; rows of the head
        self._random = np.random.default_rng(0)
        self._pools: dict[tuple[int, ...], list[np.ndarray]] = {}

    def run(self, requests: Sequence[Request], done: Callable[[dict[int, Any]], None]) -> None:
        for kind in READS_TOKENS:
            self._count([request for request in requests if isinstance(request, kind)])
        self.work.judgements += sum(not isinstance(request, (*READS_TOKENS, Unembed)) for request in requests)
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
        if isinstance(request, Drift):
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
            case Unembed(_, candidates):
                return self._made_up(len(candidates), shape.hidden_size)
            case Drift(_, _, steers):
                return [-row for row in self._made_up(len(steers), 2)]
            case Generate(_, steers):  # all different, since equal replies would be judged only once
                return [f"Made-up reply {number}." for number in self._random.integers(2**62, size=len(steers))]
        return [None] * len(request.variants)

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
    return (None, *request.steers) if isinstance(request, Drift) else getattr(request, "steers", ())


def _shares_nothing(request: Request) -> bool:
    plain = isinstance(request, Generate) or getattr(request, "plain", False)
    return plain or isinstance(request.variants[0], Intervention)
