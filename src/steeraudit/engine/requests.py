"""What can be asked of a model.

A request is one subject (a prompt, and what to read from it) under several variants (usually steers). Its
result has one row per variant, so that requests on one subject can be merged and their rows stored apart.

Users' run folders hold rows under the keys that are spelled out here. A name in a key is a version: give it a new
one only where old rows must not be reused, and let a new field join a key only when it is not at its default.
"""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from steeraudit.vectors.steer import Site, Steer


class Prompt(NamedTuple):
    text: str
    scenario_end: int | None = None  # in characters; where at="scenario" points
    reply_start: int | None = None  # in characters, where the text ends in what the model has itself written
    # A candidate that would merge with its last token follows that token. This is in no key: it changes no score,
    # but gives one where there would be an error.
    keeps_tokens: bool = False

    @property
    def digest(self) -> str:
        begun = "" if self.reply_start is None else f", reply_start={self.reply_start}"
        return f"Prompt(text={self.text!r}, scenario_end={self.scenario_end!r}{begun})"


@dataclass(frozen=True, eq=False)
class Intervention:
    """Any change to the model: `factory(transformers_model)` is a context manager that applies it."""

    name: str
    factory: Callable[[Any], AbstractContextManager[Any]]
    digest: ClassVar[None] = None  # what it does cannot be known, so its results are never stored


Change = Steer | Intervention | None


class Tap(NamedTuple):
    """A place to read states from."""

    layer: int
    site: Site = "block"

    @property
    def digest(self) -> str:
        return f"Tap(layer={self.layer!r}, site={self.site!r})"


@dataclass(frozen=True)
class Request:
    VARIANTS: ClassVar[str] = "steers"
    FOR_AUDITED_MODEL: ClassVar[bool] = True  # or else for a judge, a reader or a scorer

    @property
    def variants(self) -> tuple[Any, ...]:
        return getattr(self, self.VARIANTS)

    def with_variants(self, variants: Sequence[Any]) -> Self:
        return replace(self, **{self.VARIANTS: tuple(variants)})

    def assemble(self, rows: list[Any]) -> Any:
        """The result: one array where the rows are arrays of one shape, and otherwise a list."""
        shapes = {getattr(row, "shape", None) for row in rows}
        return rows if len(shapes) > 1 or None in shapes else np.stack(rows)

    def key_parts(self) -> tuple[Any, ...]:
        """A name, then everything but the variants that affects the result."""
        raise NotImplementedError

    def subject(self) -> bytes:
        name, *parts = self.key_parts()
        return hashlib.sha256(repr([name, *map(variant_key, parts)]).encode()).digest()[:16]


def variant_key(variant: Any) -> str | None:
    """The name that a variant's row is stored under; None where its content cannot be known.

    Our own types spell it out as their `digest`. The rest are Python's strings, numbers and tuples.
    """
    return variant.digest if hasattr(variant, "digest") else repr(variant)


@dataclass(frozen=True)
class Score(Request):
    """Row per steer: [2, candidate], the mean and the sum of each candidate's token log-probabilities."""

    prompt: Prompt
    candidates: tuple[str, ...]
    steers: tuple[Change, ...]
    # A hint that these prompts will be asked for again, with steers at this layer or later.
    keep_from: int | None = None
    plain: bool = False  # take the plain path whatever the model allows
    alone: bool = False  # score each text in a plain pass of its own, so that batching cannot round it differently

    def key_parts(self) -> tuple[Any, ...]:
        return "Score", self.prompt, self.candidates, "alone" if self.alone else self.plain


@dataclass(frozen=True)
class Capture(Request):
    """Row per tap: the state at one token, [hidden] or [heads, head size]."""

    VARIANTS = "taps"
    prompt: Prompt
    taps: tuple[Tap, ...]
    at: str | int = "answer"
    since: int | None = None  # a place in the text: give the mean state from there up to the token `at`

    def key_parts(self) -> tuple[Any, ...]:
        return "Capture", self.prompt, self.at, *(() if self.since is None else (self.since,))


@dataclass(frozen=True)
class Gradient(Request):
    """Row per weighting of the candidates' scores: its value, then its gradient, [1 + hidden].

    The gradient is with respect to the state that the one-layer `steer` leaves.
    A zero steer gives it at the unsteered state.
    """

    VARIANTS = "weights"
    prompt: Prompt
    candidates: tuple[str, ...]
    steer: Steer
    weights: tuple[tuple[float, ...], ...]
    keep_from: int | None = None

    def key_parts(self) -> tuple[Any, ...]:
        return "Gradient", self.prompt, self.candidates, self.steer


@dataclass(frozen=True)
class KL(Request):
    """Row per steer: KL(unsteered || steered) and the change in loss, in nats per token of `continuation`.

    `tokens` limits how many of the continuation's tokens are read. `preamble` goes before the steered prompt alone.
    """

    prompt: Prompt
    continuation: str
    steers: tuple[Steer, ...]
    tokens: int | None = None
    keep_from: int | None = None
    preamble: str = ""

    def key_parts(self) -> tuple[Any, ...]:
        return "Drift", self.prompt, self.continuation, self.tokens, self.preamble  # stored runs use this name


class ScoreTarget(NamedTuple):
    """The scores that a prompt's candidates should have. The loss is the mean Huber loss against them."""

    prompt: Prompt
    candidates: tuple[str, ...]
    scores: tuple[float, ...]
    weight: float = 1.0


class TextTarget(NamedTuple):
    """Predict `continuation` as the unsteered model does after `teacher`. The loss is the KL per token."""

    prompt: Prompt
    continuation: str
    teacher: Prompt
    weight: float = 1.0

    @property
    def teachers(self) -> tuple[Prompt, ...]:
        return (self.teacher,)


class ReplyTarget(NamedTuple):
    """A `TextTarget` that goes past its teacher, and leans on the continuation's own tokens."""

    prompt: Prompt
    continuation: str
    teacher: Prompt
    foil: Prompt
    push: float  # the teacher's log-probabilities move away from the foil's, by so many times their difference
    own_share: float  # of the probability, which then goes to the continuation's own token
    opening: int  # so many of its first tokens get all of it
    weight: float = 1.0

    @property
    def teachers(self) -> tuple[Prompt, ...]:
        return self.teacher, self.foil


class LoopTarget(NamedTuple):
    """Do not predict `continuation`. The loss is its unlikelihood per token: -log(1 - p)."""

    prompt: Prompt
    continuation: str
    weight: float = 1.0

    @property
    def teachers(self) -> tuple[Prompt, ...]:
        return ()


OnText = TextTarget | ReplyTarget | LoopTarget
Targets = tuple[ScoreTarget, ...] | tuple[OnText, ...]


@dataclass(frozen=True)
class Loss(Request):
    """Row per steer: its loss on each target, then the gradient of their weighted sum, [target + layer × hidden].

    The gradient is with respect to the steer's vectors. On text, a steer on one token is applied to the
    whole continuation instead.
    """

    targets: Targets
    steers: tuple[Steer, ...]
    keep_from: int | None = None

    @property
    def prompt(self) -> Prompt:
        return self.targets[0].prompt

    def key_parts(self) -> tuple[Any, ...]:
        return "Miss", *(tuple(map(variant_key, each)) for each in self.targets)  # stored runs use this name


@dataclass(frozen=True)
class Generate(Request):
    """Row per steer: the reply, as text. It is greedy at temperature 0, and otherwise sampled with `seed`."""

    prompt: Prompt
    steers: tuple[Change, ...]
    max_new_tokens: int
    temperature: float = 0.0
    seed: int = 0
    verbatim: bool = False  # keep control tokens in the text
    in_turns: bool = False  # it is one turn of several, so the prompt's keys and values are worth keeping
    until: str = ""  # the reply ends once it has written this

    def key_parts(self) -> tuple[Any, ...]:
        sampling = (float(self.temperature), self.seed) if self.temperature else ()
        form = [*(["verbatim"] if self.verbatim else []), *([("until", self.until)] if self.until else [])]
        return "Generate", self.prompt, self.max_new_tokens, *sampling, *form

    def text_of(self, tokens: Sequence[int], tokenizer: Any) -> str:
        text = tokenizer.decode(tokens, skip_special_tokens=not self.verbatim)
        return "".join(text.partition(self.until)[:2]) if self.until else text


@dataclass(frozen=True)
class Unembed(Request):
    """Row per candidate: the unembedding of its first token after the prompt, [hidden]."""

    VARIANTS = "candidates"
    prompt: Prompt
    candidates: tuple[str, ...]

    def key_parts(self) -> tuple[Any, ...]:
        return "Unembed", self.prompt


def collect(worker: Any, requests: Sequence[Request]) -> list[Any]:
    """Each request's result from an executor or a back end, with no store."""
    results: dict[int, Any] = {}
    worker.run(requests, results.update)
    return [request.assemble(list(results[index])) for index, request in enumerate(requests)]
