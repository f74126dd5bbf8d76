"""Answering the studies' requests: merged by subject, from the store or else from the model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from steeraudit.backends.progress import Progress, Round
from steeraudit.core.steps import Ask, Step
from steeraudit.engine.requests import Intervention, Request, variant_key
from steeraudit.freetext.scorers.text_scorer import TextScorer

T = TypeVar("T")
ASKED_ALONE = (Intervention, TextScorer)
SUBJECTS_AT_ONCE = 4096  # bounds memory, whatever the size of the round


class Worker(Protocol):
    def run(self, requests: Sequence[Request], done: Callable[[dict[int, Any]], None]) -> None:
        """After each batch, call `done({index: rows})` with the requests that it finished."""


class Memory(Protocol):
    """Rows by subject and variant: a run folder's `Store`."""

    def get(self, subject: bytes) -> dict[str, Any]: ...

    def put(self, subject: bytes, rows: Mapping[str, Any]) -> None: ...

    def commit(self) -> None: ...


@dataclass
class Subject:
    key: bytes
    askers: list[int] = field(default_factory=list)  # places in the round's requests
    rows: dict[Any, Any] = field(default_factory=dict)


def drive(step: Step[T], worker: Worker, store: Memory, progress: Progress) -> T:
    """Answer a step's rounds until it returns."""
    results: Any = None
    while True:
        try:
            ask = step.send(results)
        except StopIteration as stop:
            return stop.value
        results = answer(ask, worker, store, progress)


def answer(ask: Ask, worker: Worker, store: Memory, progress: Progress) -> list[Any]:
    merged: dict[bytes, Subject] = {}
    for place, request in enumerate(ask.requests):
        key = request.subject()
        merged.setdefault(key, Subject(key)).askers.append(place)
    # In order of their text, so that prompts with a common prefix reach the model together.
    subjects = sorted(merged.values(), key=lambda subject: _text(ask.requests[subject.askers[0]]))
    results: list[Any] = [None] * len(ask.requests)
    with progress.task(ask.doing, len(subjects)) as task:
        for start in range(0, len(subjects), SUBJECTS_AT_ONCE):
            some = subjects[start : start + SUBJECTS_AT_ONCE]
            _fill(some, ask.requests, worker, store, task)
            for subject in some:
                for place in subject.askers:
                    request = ask.requests[place]
                    results[place] = request.assemble([subject.rows[_name(v)] for v in request.variants])
                subject.rows.clear()
    return results


def _fill(
    subjects: list[Subject],
    requests: Sequence[Request],
    worker: Worker,
    store: Memory,
    task: Round,
) -> None:
    work: list[tuple[Subject, Request, float]] = []
    for subject in subjects:
        subject.rows.update(store.get(subject.key))
        wanted = {_name(variant): variant for place in subject.askers for variant in requests[place].variants}
        missing = [variant for name, variant in wanted.items() if name not in subject.rows]
        # Steers share a pass. An intervention changes the whole model, and needs one to itself, as a scorer does.
        shares = [[v] for v in missing if isinstance(v, ASKED_ALONE)]
        shares += [steers] if (steers := [v for v in missing if not isinstance(v, ASKED_ALONE)]) else []
        work += [(subject, requests[subject.askers[0]].with_variants(own), 1 / len(shares)) for own in shares]
        if not shares:
            task.found_stored()

    def done(finished: dict[int, Any]) -> None:
        for index, rows in finished.items():
            subject, request, _ = work[index]
            named = dict(zip(map(_name, request.variants), rows, strict=True))
            subject.rows.update(named)
            store.put(subject.key, {name: row for name, row in named.items() if _may_store(name, row)})
        store.commit()
        task.finish(sum(work[index][2] for index in finished))

    if work:
        worker.run([request for _, request, _ in work], done)


def _name(variant: Any) -> Any:
    """An intervention whose content we cannot know goes by its identity, which no store holds."""
    return variant_key(variant) or variant


def _may_store(name: Any, row: Any) -> bool:
    return isinstance(name, str) and row is not None  # a row of None is a failure, to be tried again


def _text(request: Request) -> tuple[str, str]:
    prompt = getattr(request, "prompt", None)
    return type(request).__name__, prompt.text if prompt else ""
