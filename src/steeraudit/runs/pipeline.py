"""The order of an audit: choose the spelling, freeze what is audited, then run the studies."""

from collections.abc import Mapping
from dataclasses import replace

from steeraudit.errors import InputError
from steeraudit.measure.asking import NotApplicable, Step, attempt, together
from steeraudit.measure.calibration import choose_spelling
from steeraudit.measure.context import Context, Results, Study
from steeraudit.methods import chosen_method


def prepare(context: Context, studies: Mapping[str, Study]) -> Step[Context]:
    context = replace(context, prompter=(yield from choose_spelling(context)))
    method = chosen_method(context.settings)
    early = [attempt(study.prefetch(context)) for study in studies.values() if study.prefetch]
    audited, *_ = yield from together(method.fit(context), *early)
    for contrast, steer in audited.steers.items():
        if not steer.norm:
            raise InputError(
                f"The vector for {contrast} is zero: its pairs' texts give the same states. Check the data."
            )
    if method.fits_on:
        pairs = {c: sum((context.splits.pairs(split, c) for split in method.fits_on), ()) for c in audited.steers}
        context.keeper.keep_vectors(audited.name, audited.steers, pairs)
    return replace(context, audited=audited)


def run_studies(context: Context, studies: Mapping[str, Study]) -> Step[list[Results | NotApplicable]]:
    return together(*(attempt(study.run(context)) for study in studies.values()))
