"""Running the studies on more and more test pairs, until the answer is clear or the pairs run out."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from steeraudit.claims import settling
from steeraudit.claims.support import TESTED_BY
from steeraudit.core.context import Context, Keeper, Results, Study
from steeraudit.core.standing import looks
from steeraudit.core.steps import NotApplicable, Step
from steeraudit.report.words import running_split, verdict_sentence
from steeraudit.runtime.progress import Progress, duration
from steeraudit.stats.estimates import estimate_all
from steeraudit.stats.resampling import Resampler
from steeraudit.stats.sample import map_samples
from steeraudit.summary.remap import Remap
from steeraudit.summary.run import Stopping
from steeraudit.workflows.pipeline import run_studies

BEAR_ON_CLAIMS = ("remap", "factorial", *TESTED_BY.values())


@dataclass(frozen=True)
class Look:
    """The studies' results on the test pairs of `context`."""

    context: Context
    samples: dict[str, Results]
    estimates: dict[str, Results]
    not_run: dict[str, str]


def until_clear(
    context: Context, studies: Mapping[str, Study], drive: Callable[[Step[Any]], Any], progress: Progress
) -> tuple[Look, Stopping]:
    """Each look replays the earlier ones from the store. An interrupt carries the result so far, as a note."""
    fixed, cap = context.settings.test_pairs is not None, context.splits.most("test")
    started, so_far = time.monotonic(), None
    try:
        for size in _early_sizes(context) if progress.shown or not fixed else ():
            early = context.with_first("test", size)
            look = _look(replace(early, keeper=Keeper()) if fixed else early, studies, drive, only_remap=fixed)
            if not fixed and _is_settled(look, studies):
                return look, _stopping(look, "settled")
            remap = cast(Remap, look.estimates["remap"])
            so_far = f"after {size} test pairs: {running_split(remap)}."
            left = duration((time.monotonic() - started) * (cap - size) / size)
            progress.tell(f"So far, {so_far} {'About' if fixed else 'At most'} {left} more, for {cap} pairs.")
            so_far += f" {verdict_sentence(remap, 'So far it')}"
        look = _look(context, studies, drive)
        return look, _stopping(look, "fixed" if fixed else "cap")
    except KeyboardInterrupt as interrupt:
        if so_far:
            interrupt.add_note(f"UNFINISHED, and no verdict: {so_far}")
        raise


def _early_sizes(context: Context) -> list[int]:
    cap = context.splits.most("test")
    if context.settings.test_pairs:  # only to show how it goes, so seldom, and not where that repeats the model's work
        sizes = [] if context.settings.interventions else [size for size in looks(cap, factor=4) if 2 * size <= cap]
    else:
        sizes = looks(cap)[:-1]
    groups = len({pair.group for pair in context.splits.pairs("test")})
    return [size for size in sizes if size <= groups]  # pairs come one from each group first


def _look(
    context: Context, studies: Mapping[str, Study], drive: Callable[[Step[Any]], Any], only_remap: bool = False
) -> Look:
    return estimated_look(context, studies, drive(run_studies(context, studies)), only_remap)


def estimated_look(
    context: Context,
    studies: Mapping[str, Study],
    outcomes: Sequence[Results | NotApplicable],
    only_remap: bool = False,
) -> Look:
    resampler = Resampler((pair.group for pair in context.splits.pairs("test")), context.settings.seed)
    look = Look(context, {}, {}, {})
    for (name, study), outcome in zip(studies.items(), outcomes, strict=True):
        if isinstance(outcome, NotApplicable):
            look.not_run[name] = str(outcome)
        elif name == "remap" or not only_remap:
            study.derive(outcome)
            estimated = estimate_all(outcome, resampler)
            estimated["warnings"] = [*estimated.get("warnings", ()), *study.conclude(estimated)]
            look.samples[name], look.estimates[name] = outcome, estimated
    return look


def _is_settled(look: Look, studies: Mapping[str, Study]) -> bool:
    names = [name for name in BEAR_ON_CLAIMS if name in look.samples]
    tested = {pair.id for pair in look.context.splits.pairs("test")}
    # More test pairs do nothing for what was measured on other things, such as replies.
    samples = map_samples(
        lambda sample: sample if tested.issuperset(sample.pairs) else None, {name: look.samples[name] for name in names}
    )
    estimates = {name: look.estimates[name] for name in names}
    return settling.claims_are_settled(samples, estimates, {name: studies[name].conclude for name in names})


def _stopping(look: Look, reason: Any) -> Stopping:
    return {"pairs": look.context.splits.most("test"), "reason": reason}
