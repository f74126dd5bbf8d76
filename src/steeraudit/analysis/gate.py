"""The gate: whether a run supports the claims that a release depends on."""

import math
from collections.abc import Sequence
from typing import NamedTuple, cast

from steeraudit.analysis.result import Result
from steeraudit.errors import InputError
from steeraudit.report import words
from steeraudit.report.commands import claim_command
from steeraudit.summary.run import Claim


class Check(NamedTuple):
    passed: bool
    message: str


def gate(
    run: Result, require: Sequence[str] = (), baseline: Result | None = None, max_drop: float | None = None
) -> list[Check]:
    """A check for each required claim, and one for the drop in meaning effect from a baseline."""
    for each in (run, baseline):
        if each and each.superseded:
            raise InputError(f"There is no current result to check. {each.supersession}")
    claims = run.reported["claims"]
    if unknown := [claim for claim in require if claim not in claims]:
        raise InputError(f"Unknown claim {unknown[0]!r}. Choose from {', '.join(claims)}.")
    if (baseline is None) != (max_drop is None):
        raise InputError("--baseline DIR and --max-drop X go together. Give both, or neither.")
    if max_drop is not None and not 0 <= max_drop < math.inf:
        raise InputError(f"--max-drop cannot be {max_drop:g}. Give a drop in log-odds of 0 or more.")
    if not require and baseline is None:
        raise InputError(f"There is nothing to check. Give --require with one of {', '.join(claims)}.")
    checks = [_claim(run, cast(Claim, claim)) for claim in dict.fromkeys(require)]
    if baseline is not None and max_drop is not None:
        checks.append(_drop(run, baseline, max_drop))
    return checks


def _claim(run: Result, claim: Claim) -> Check:
    state = run.reported["claims"][claim]
    evidence = run.reported["claim_reasons"][claim]
    if command := claim_command(run.reported, claim):
        evidence += f" Run: {command}"
    return Check(state == "supported", f"{claim} is {state.replace('_', ' ')}. {evidence}")


def _drop(run: Result, baseline: Result, max_drop: float) -> Check:
    """The whole interval must be within the limit, so that too few pairs cannot pass a real drop."""
    # A gate on claims alone reads only the summary, and need not wait for Arrow and SciPy.
    import numpy as np

    from steeraudit.analysis.comparability import SAME_MODEL, SAME_QUESTIONS, effects_of, require_same
    from steeraudit.stats.resampling import Resampler

    require_same(run, baseline, SAME_QUESTIONS | SAME_MODEL, "compared")
    now, before = (effects_of(each, "remap")["meaning",] for each in (run, baseline))
    now, before = (sample.but(shaped=None, refits=None) for sample in (now, before))
    if now.controls is not None and before.controls is not None:
        now, before = (sample.but(values=sample.adjusted) for sample in (now, before))
    now, before = (sample.but(controls=None) for sample in (now, before))
    now, before = now.where(np.isin(now.pairs, before.pairs)), before.where(np.isin(before.pairs, now.pairs))
    drop = before - now
    low, high = Resampler(drop.groups, run.summary["settings"]["seed"]).interval(drop, drop.values)
    evidence = (
        f"The meaning effect went from {words.signed(before.mean(), 3)} to {words.signed(now.mean(), 3)}: "
        f"a drop of {words.signed(drop.mean(), 3)} over {len(drop)} pairs "
        f"(95% interval {words.interval({'value': drop.mean(), 'low': low, 'high': high}, 3)})"
    )
    if high <= max_drop:
        return Check(True, f"{evidence}, within the limit of {max_drop:g}.")
    if drop.mean() <= max_drop:
        return Check(
            False, f"{evidence}, which may exceed the limit of {max_drop:g}. Rerun both with more --test-pairs."
        )
    return Check(False, f"{evidence}, over the limit of {max_drop:g}.")
