"""What a back end cannot do or can only estimate, and leaving out the studies that need more."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from steeraudit.core.plan import Plan, Study
from steeraudit.core.steps import NotApplicable, Step, watching
from steeraudit.engine.requests import Request


@dataclass(frozen=True)
class Limits:
    """The defaults are those of a model whose weights we hold."""

    lacks: Callable[[Request], str | None] = lambda request: None  # why it cannot answer; completes "..., since"
    caveat: Callable[[Request], str | None] = lambda request: None  # a warning, where its answer is an estimate
    warnings: tuple[str, ...] = ()  # for every run
    rounding: float = 1e-4  # in float32, how far a row computed twice may differ, as a share of its norm
    # Where the weights cannot be hashed: some scores that tell models apart, and how far they may move.
    signature: tuple[float, ...] = ()
    signature_rounding: float = 0.0


NO_LIMITS = Limits()


def within(plan: Plan, limits: Limits) -> Plan:
    """The plan, with studies that end as not applicable when they ask for more than the back end can do.

    A run has no result without the study that gives its verdict, so that one's requests are refused by the back end.
    """
    if limits is NO_LIMITS:
        return plan

    def limited(study: Study) -> Study:
        prefetch = study.prefetch and partial(_guarded, limits, study.prefetch)
        return replace(study, run=partial(_guarded, limits, study.run), prefetch=prefetch)

    required = "remap" if plan.is_lettered else "open-ended"
    studies = {name: study if name == required else limited(study) for name, study in plan.studies.items()}
    return replace(plan, studies=studies, warnings=tuple(dict.fromkeys([*plan.warnings, *limits.warnings])))


def _guarded(limits: Limits, run: Callable[[Plan], Step[Any]], plan: Plan) -> Step[Any]:
    def require_answerable(requests: Sequence[Request]) -> None:
        reasons = (limits.lacks(request) for request in requests if request.FOR_AUDITED_MODEL)
        if reason := next(filter(None, reasons), None):
            raise NotApplicable(reason)

    return (yield from watching(run(plan), require_answerable))
