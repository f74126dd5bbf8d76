"""Sending a run's requests to its judges, reader and scorers, and everything else to the audited model."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from steeraudit.backends.rounds import Worker
from steeraudit.core.plan import Plan
from steeraudit.engine.requests import Request
from steeraudit.engine.text import Tokenizer
from steeraudit.errors import InputError
from steeraudit.freetext.judges import Judge, Judgement, JudgeSpec, parse_judges
from steeraudit.freetext.judges.answers import NoJudgement
from steeraudit.freetext.judges.local import LocalJudge, RunScores
from steeraudit.freetext.reader.choosing import DEFAULT, ITSELF, named_reader
from steeraudit.freetext.reader.local import LocalReader
from steeraudit.freetext.reader.questions import Read
from steeraudit.freetext.scorers.text_scorer import Rate, TextScorer
from steeraudit.inputs import note_model

if TYPE_CHECKING:
    from steeraudit.backends.backend import Backend

log = logging.getLogger("steeraudit")
RATED_AT_ONCE = 128
Done = Callable[[dict[int, Any]], None]


class OpenJudge(Protocol):
    def judge(self, cases: Sequence[str], done: Callable[[int, Judgement | NoJudgement], None]) -> None: ...


@contextmanager
def open_judges(plan: Plan) -> Iterator[Callable[["Backend"], Worker]]:
    """Check the judges before the audited model loads. Yields what adds them to its backend."""
    local = [spec for spec in parse_judges(plan.settings.judge) if not spec.url]
    specs = dict.fromkeys([*parse_judges(plan.settings.judge), *filter(None, [named_reader(plan.settings)])])
    for spec in (spec for spec in specs if not spec.url):
        from steeraudit.engine.loading import load_description

        load_description(spec.model)
        note_model(spec.model)
    judges: dict[JudgeSpec, OpenJudge] = {}
    with ExitStack() as stack:
        for spec in (spec for spec in specs if spec.url):
            from steeraudit.freetext.judges.server import ServerJudge  # the openai package is slow to import

            judges[spec] = server = stack.enter_context(closing(ServerJudge(spec)))
            server.check()

        def with_judges(backend: "Backend") -> Worker:
            model = cache(partial(_local_model, plan=plan, backend=backend))
            judges.update({spec: LocalJudge(spec, *model(spec)) for spec in local})
            return WithJudges(backend, judges, cache(partial(_local_reader, model=model)))

        yield with_judges


def _local_model(spec: JudgeSpec, plan: Plan, backend: "Backend") -> tuple[Tokenizer, RunScores]:
    from steeraudit.backends.in_process import InProcess
    from steeraudit.engine.loading import load_model

    if spec == ITSELF or Path(spec.model).resolve() == Path(backend.describe()["name"]).resolve():
        return plan.tokenizer, backend.run
    if spec == DEFAULT and not plan.settings.reader:
        log.warning("The audited model cannot read the replies, so %s will: 5 GB, unless it is cached.", spec.model)
    model = load_model(spec.model, device=plan.settings.device, dtype=plan.settings.dtype)
    return model.text, InProcess(model).run


def _local_reader(spec: JudgeSpec, model: Callable[[JudgeSpec], tuple[Tokenizer, RunScores]]) -> LocalReader | None:
    """It is loaded when it is first asked. By then the run has results, which a missing reader should not lose."""
    try:
        return LocalReader(*model(spec))
    except InputError as error:
        log.warning("%s cannot be a reader. %s", spec.name, error)
        return None


@dataclass(frozen=True)
class WithJudges:
    backend: Worker
    judges: Mapping[JudgeSpec, OpenJudge]
    reader: Callable[[JudgeSpec], LocalReader | None] = lambda spec: None
    _scorers: dict[object, TextScorer] = field(default_factory=dict)

    def run(self, requests: Sequence[Request], done: Done) -> None:
        others: list[int] = []
        cases: dict[JudgeSpec, dict[int, str]] = defaultdict(dict)
        readings: dict[JudgeSpec, dict[int, str]] = defaultdict(dict)
        exchanges: dict[TextScorer, dict[int, tuple[str, str]]] = defaultdict(dict)
        for index, request in enumerate(requests):
            if isinstance(request, Judge):
                cases[request.judges[0]][index] = request.prompt.text
            elif isinstance(request, Read):
                readings[request.readers[0]][index] = request.prompt.text
            elif isinstance(request, Rate):
                exchanges[self._first_like(request.scorers[0])][index] = request.exchange
            else:
                others.append(index)
        if others:
            self.backend.run(
                [requests[index] for index in others],
                lambda finished: done({others[place]: rows for place, rows in finished.items()}),
            )
        for spec, its_cases in cases.items():
            self._judge(spec, its_cases, done)
        for spec, its_cases in readings.items():
            self._read(spec, its_cases, done)
        for scorer, its_exchanges in exchanges.items():
            indices = list(its_exchanges)
            for batch in (indices[start : start + RATED_AT_ONCE] for start in range(0, len(indices), RATED_AT_ONCE)):
                scores = scorer.score([its_exchanges[index] for index in batch])
                done({index: [score] for index, score in zip(batch, scores, strict=True)})

    def _first_like(self, scorer: TextScorer) -> TextScorer:
        """Each study makes its own scorers, and each would load its own copy of a classifier."""
        return self._scorers.setdefault((scorer.name, scorer.digest), scorer) if scorer.digest else scorer

    def _read(self, spec: JudgeSpec, cases: Mapping[int, str], done: Done) -> None:
        indices = list(cases)
        if reader := self.reader(spec):
            reader.read(list(cases.values()), lambda read: done({indices[n]: [each] for n, each in read.items()}))
        else:
            done({index: [None] for index in indices})

    def _judge(self, spec: JudgeSpec, cases: Mapping[int, str], done: Done) -> None:
        indices, failures = list(cases), Counter[str]()

        def deliver(place: int, outcome: Judgement | NoJudgement) -> None:
            if isinstance(outcome, NoJudgement):
                failures[str(outcome)] += 1
            done({indices[place]: [None if isinstance(outcome, NoJudgement) else outcome]})

        self.judges[spec].judge(list(cases.values()), deliver)
        for cause, count in failures.most_common():
            log.warning("The judge %s failed on %d of %d: %s.", spec.name, count, len(cases), cause)
