"""The order of an audit: choose the spelling, freeze what is audited, then run the studies."""

from collections.abc import Mapping
from dataclasses import replace
from typing import cast

from steeraudit.claims import settling
from steeraudit.core.context import Context, Method, Results, Study
from steeraudit.core.controls import Controls
from steeraudit.core.standing import looks
from steeraudit.core.steps import NotApplicable, Step, attempt, together
from steeraudit.errors import InputError
from steeraudit.lettered import shift
from steeraudit.lettered.calibration import choose_spelling
from steeraudit.lettered.gain_split import score_mappings
from steeraudit.lettered.verdict import verdict_of
from steeraudit.methods import chosen_method
from steeraudit.summary.remap import Split

FIRST_TRAINING_PAIRS = 16
PROBE_PAIRS = 3  # per contrast: one in each wording


def prepare(context: Context, studies: Mapping[str, Study]) -> Step[Context]:
    """The context with its change frozen, and with only the training pairs that the change was fitted on."""
    context = replace(context, prompter=(yield from choose_spelling(context)))
    method, most = chosen_method(context.settings), context.splits.most("train")
    grows = method.grows and context.settings.train_pairs is None
    for size in looks(most, FIRST_TRAINING_PAIRS) if grows else [most]:
        fitted = yield from _fit(context.with_first("train", size), method, studies)
        if size == most or (yield from _has_enough_training(fitted)):
            break
    if method.fits_on:
        steers = fitted.audited.steers
        pairs = {c: sum((fitted.splits.pairs(split, c) for split in method.fits_on), ()) for c in steers}
        context.keeper.keep_vectors(fitted.audited.name, steers, pairs)
    return fitted


def _fit(context: Context, method: Method, studies: Mapping[str, Study]) -> Step[Context]:
    early = [attempt(study.prefetch(context)) for study in studies.values() if study.prefetch]
    audited, *_ = yield from together(method.fit(context), *early)
    for contrast, steer in audited.steers.items():
        if not steer.norm:
            raise InputError(
                f"The vector for {contrast} is zero: its pairs' texts give the same states. Check the data."
            )
    settings = context.settings
    if settings.builds_vector and settings.op and settings.op != "add":  # a method's own dose is one for adding
        audited = audited.applied_by(settings.op, 1.0 if settings.alpha is None else settings.alpha)
    return replace(context, audited=audited)


def _has_enough_training(context: Context) -> Step[bool]:
    """Whether the training pairs' noise leaves the verdict as it is. Test pairs have no say in a vector."""
    # In one form whatever else is asked for, so that more test pairs or wordings never mean another vector.
    settings = context.settings.model_copy(update={"test_pairs": None, "wordings": None, "both_items": True})
    probe = replace(context, settings=settings).with_first("validation", PROBE_PAIRS)
    audited, pairs = probe.audited, probe.splits.pairs("validation")
    if len({pair.group for pair in pairs}) < 2 or not audited.refits:
        return False
    controls = probe.random_controls(audited.steers)
    remapped = yield from score_mappings(
        probe, {audited.name: audited.changes, **controls, **audited.refits}, pairs=pairs
    )
    samples = shift.evidence(remapped, audited.name, Controls(tuple(controls), (), tuple(audited.refits)))
    estimates = dict(shift.estimated(samples))
    verdicts = settling.outcomes(
        samples, estimates, settling.from_training_pairs, lambda split: verdict_of(cast(Split, split))["verdict"]
    )
    return len(set(verdicts)) == 1


def run_studies(context: Context, studies: Mapping[str, Study]) -> Step[list[Results | NotApplicable]]:
    return together(*(attempt(study.run(context)) for study in studies.values()))
