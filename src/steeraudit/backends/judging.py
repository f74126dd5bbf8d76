"""Sending a run's `Judge` and `Rate` requests to its judges and scorers, and everything else to the audited model."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from steeraudit.backends.rounds import Worker
from steeraudit.core.plan import Plan
from steeraudit.engine.requests import Request
from steeraudit.freetext.judges import Judge, Judgement, JudgeSpec, parse_judges
from steeraudit.freetext.judges.answers import NoJudgement
from steeraudit.freetext.judges.local import LocalJudge
from steeraudit.freetext.scorers.text_scorer import Rate, TextScorer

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
    specs = parse_judges(plan.settings.judge)
    local = [spec for spec in specs if not spec.url]
    for spec in local:
        from steeraudit.engine.loading import load_description

        load_description(spec.model)
    judges: dict[JudgeSpec, OpenJudge] = {}
    with ExitStack() as stack:
        for spec in (spec for spec in specs if spec.url):
            from steeraudit.freetext.judges.server import ServerJudge  # the openai package is slow to import

            judges[spec] = server = stack.enter_context(closing(ServerJudge(spec)))
            server.check()

        def with_judges(backend: "Backend") -> Worker:
            judges.update({spec: _local_judge(spec, plan, backend) for spec in local})
            return WithJudges(backend, judges)

        yield with_judges


def _local_judge(spec: JudgeSpec, plan: Plan, backend: "Backend") -> LocalJudge:
    from steeraudit.backends.in_process import InProcess
    from steeraudit.engine.loading import load_model

    if Path(spec.model).resolve() == Path(backend.describe()["name"]).resolve():
        return LocalJudge(spec, plan.tokenizer, backend.run)
    model = load_model(spec.model, device=plan.settings.device, dtype=plan.settings.dtype)
    return LocalJudge(spec, model.text, InProcess(model).run)


@dataclass(frozen=True)
class WithJudges:
    backend: Worker
    judges: Mapping[JudgeSpec, OpenJudge]
    _scorers: dict[object, TextScorer] = field(default_factory=dict)

    def run(self, requests: Sequence[Request], done: Done) -> None:
        others: list[int] = []
        cases: dict[JudgeSpec, dict[int, str]] = defaultdict(dict)
        exchanges: dict[TextScorer, dict[int, tuple[str, str]]] = defaultdict(dict)
        for index, request in enumerate(requests):
            if isinstance(request, Judge):
                cases[request.judges[0]][index] = request.prompt.text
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
        for scorer, its_exchanges in exchanges.items():
            indices = list(its_exchanges)
            for batch in (indices[start : start + RATED_AT_ONCE] for start in range(0, len(indices), RATED_AT_ONCE)):
                scores = scorer.score([its_exchanges[index] for index in batch])
                done({index: [score] for index, score in zip(batch, scores, strict=True)})

    def _first_like(self, scorer: TextScorer) -> TextScorer:
        """Each study makes its own scorers, and each would load its own copy of a classifier."""
        return self._scorers.setdefault((scorer.name, scorer.digest), scorer) if scorer.digest else scorer

    def _judge(self, spec: JudgeSpec, cases: Mapping[int, str], done: Done) -> None:
        indices, failures = list(cases), Counter[str]()

        def deliver(place: int, outcome: Judgement | NoJudgement) -> None:
            if isinstance(outcome, NoJudgement):
                failures[str(outcome)] += 1
            done({indices[place]: [None if isinstance(outcome, NoJudgement) else outcome]})

        self.judges[spec].judge(list(cases.values()), deliver)
        for cause, count in failures.most_common():
            log.warning("The judge %s failed on %d of %d: %s.", spec.name, count, len(cases), cause)
