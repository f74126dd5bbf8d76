"""How studies get work done without calling a model: `results = yield Ask(requests, ...)`."""

from collections.abc import Callable, Generator, Sequence
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from steeraudit.data import Split
from steeraudit.engine.requests import Request

T = TypeVar("T")


class Ask(NamedTuple):
    requests: Sequence[Request]
    split: Split  # the latest split whose items the requests hold
    doing: str  # for the progress line


Step = Generator[Ask, list[Any], T]


class NotApplicable(Exception):
    """A study cannot run on this audit. The message says why; the other studies go on."""


def attempt(step: Step[T]) -> Step[T | NotApplicable]:
    """What the step returns, or why it does not apply."""
    try:
        return (yield from step)
    except NotApplicable as reason:
        return reason


def watching(step: Step[T], see: Callable[[Sequence[Request]], None]) -> Step[T]:
    """The same step, with each round's requests shown to `see` before they are answered."""
    results: Any = None
    while True:
        try:
            ask = step.send(results)
        except StopIteration as stop:
            return stop.value
        see(ask.requests)
        results = yield ask


def together(*steps: Step[Any]) -> Step[list[Any]]:
    """Run steps side by side, merging their requests round by round, and return what each returns.

    Work on test pairs waits until every step has reached it, so that one pass over each prompt serves them all.
    """
    returned: list[Any] = [None] * len(steps)
    waiting: dict[int, Ask] = {}

    def advance(index: int, results: Any) -> None:
        try:
            waiting[index] = steps[index].send(results)
        except StopIteration as stop:
            waiting.pop(index, None)
            returned[index] = stop.value

    for index in range(len(steps)):
        advance(index, None)
    while waiting:
        asks = {index: ask for index, ask in waiting.items() if ask.split != "test"} or dict(waiting)
        requests = [request for ask in asks.values() for request in ask.requests]
        largest_first = sorted(asks.values(), key=lambda ask: -len(ask.requests))  # progress names only the first
        doing = ", ".join(dict.fromkeys(part for ask in largest_first for part in ask.doing.split(", ")))
        results = iter((yield Ask(requests, next(iter(asks.values())).split, doing)))
        for index, ask in asks.items():
            advance(index, list(islice(results, len(ask.requests))))
    return returned
