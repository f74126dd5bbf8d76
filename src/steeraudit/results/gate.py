"""The gate: whether a run supports the claims, and keeps the limits, that a release depends on."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from steeraudit.errors import InputError
from steeraudit.report import words
from steeraudit.report.commands import claim_command
from steeraudit.results.result import Result, load_run
from steeraudit.results.thresholds import Check, threshold
from steeraudit.runtime.records import lacking_keys
from steeraudit.summary.run import Claim


@dataclass(frozen=True)
class Gate:
    """True if every check passed."""

    checks: list[Check]
    warnings: list[str]  # the run's, which fail nothing

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    def __bool__(self) -> bool:
        return self.passed

    def __iter__(self) -> Iterator[Check]:
        return iter(self.checks)

    def __str__(self) -> str:
        return "\n".join(f"{'PASS' if check.passed else 'FAIL'}  {check.message}" for check in self)

    def as_dict(self) -> dict[str, Any]:
        checks = [{"name": c.name, "passed": c.passed, "message": c.message, **(c.details or {})} for c in self]
        return {"passed": self.passed, "checks": checks, "warnings": self.warnings}


def gate(
    run: Result | str | Path,
    require: str | Sequence[str] = (),
    baseline: Result | str | Path | None = None,
    max_drop: float | None = None,
    *,
    min: Mapping[str, float] | str | Sequence[str] = (),
    max: Mapping[str, float] | str | Sequence[str] = (),
) -> Gate:
    """Check a finished run, or its folder. The result is true if it passes, and prints as the command does.

    `require` names claims. `min` and `max` put limits on estimates, such as `min={"meaning": 0.2}`. `max_drop` is
    how far the meaning effect may fall from that of `baseline`. The whole 95% interval must keep each limit.
    """
    run, baseline = _current(run), None if baseline is None else _current(baseline)
    claims = run.reported["claims"]
    required = [claim.strip() for given in _listed(require) for claim in given.split(",")]
    if unknown := [claim for claim in required if claim not in claims]:
        raise InputError(f"Unknown claim {unknown[0]!r}. Choose from {', '.join(claims)}.")
    if (baseline is None) != (max_drop is None):
        raise InputError("--baseline DIR and --max-drop X go together. Give both, or neither.")
    if max_drop is not None and not 0 <= max_drop < math.inf:
        raise InputError(f"--max-drop cannot be {max_drop:g}. Give a drop in log-odds of 0 or more.")
    if not (required or min or max or baseline):
        raise InputError(f"There is nothing to check. Give --min, --max, or --require with one of {', '.join(claims)}.")
    with lacking_keys(run.folder, *([baseline.folder] if baseline else [])):
        checks = [_claim(run, cast(Claim, claim)) for claim in dict.fromkeys(required)]
        checks += [threshold(run.reported, name, "min", limit) for name, limit in _limits(min)]
        checks += [threshold(run.reported, name, "max", limit) for name, limit in _limits(max)]
        if baseline is not None and max_drop is not None:
            checks.append(_drop(run, baseline, max_drop)._replace(name="baseline"))
    if "sweep" in run.summary["studies"] and not run.summary["studies"]["sweep"]["chosen"]:
        checks.append(Check(False, "The sweep found no good layer and dose, so there is nothing to release.", "sweep"))
    return Gate(checks, run.reported["warnings"])


def _current(given: Result | str | Path) -> Result:
    run = given if isinstance(given, Result) else load_run(given)
    if run.superseded:
        raise InputError(f"There is no current result to check. {run.supersession}")
    if "comparison" in run.summary:
        raise InputError(f"{run.folder} holds several audits. Gate one of the folders that its compare.csv names.")
    if "claims" not in run.summary:
        raise InputError("A dry run has no results to check. Run it without dry_run.")
    return run


def _listed(given: str | Sequence[str] | None) -> Sequence[str]:
    return [given] if isinstance(given, str) else given or ()


def _limits(given: Mapping[str, float] | str | Sequence[str]) -> list[tuple[str, Any]]:
    """From a dict, or from NAME=X. A name may hold = itself, as a mapping's does."""
    if isinstance(given, Mapping):
        return list(given.items())
    parts = (each.rpartition("=") for each in _listed(given))
    return [(name.strip(), limit) if equals else (limit, None) for name, equals, limit in parts]


def _claim(run: Result, claim: Claim) -> Check:
    state = run.reported["claims"][claim]
    evidence = run.reported["claim_reasons"][claim]
    if command := claim_command(run.reported, claim):
        evidence += f" Run: {command}"
    return Check(state == "supported", f"{claim} is {state.replace('_', ' ')}. {evidence}", claim)


def _drop(run: Result, baseline: Result, max_drop: float) -> Check:
    """The whole interval must be within the limit, so that too few pairs cannot pass a real drop."""
    # A gate on claims alone reads only the summary, and need not wait for Arrow and SciPy.
    import numpy as np

    from steeraudit.results.comparability import SAME_MODEL, SAME_QUESTIONS, effects_of, require_same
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
