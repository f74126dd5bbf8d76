"""The order of an audit: choose the spelling, freeze what is audited, then run the studies."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from steeraudit.errors import InputError
from steeraudit.measure.calibration import choose_spelling
from steeraudit.measure.context import Audited, Context, Results, Study
from steeraudit.studies.registry import METHODS
from steeraudit.measure.asking import NotApplicable, Step, together


def prepare(context: Context, supplied: Audited | None, studies: Mapping[str, Study]) -> Step[Context]:
    context = replace(context, prompter=(yield from choose_spelling(context)))
    if supplied is not None:
        return replace(context, audited=supplied)
    early = [_unless_inapplicable(study.prefetch(context)) for study in studies.values() if study.prefetch]
    audited, *_ = yield from together(METHODS[context.settings.method or "caa"](context), *early)
    for contrast, steer in audited.steers.items():
        if not steer.norm:
            raise InputError(
                f"The vector for {contrast} is zero: its pairs' texts give the same states. Check the data."
            )
    return replace(context, audited=audited)


def attempt(study: Study, context: Context) -> Step[Results | NotApplicable]:
    return _unless_inapplicable(study.run(context))


def _unless_inapplicable(step: Step[Any]) -> Step[Any]:
    try:
        return (yield from step)
    except NotApplicable as reason:
        return reason
