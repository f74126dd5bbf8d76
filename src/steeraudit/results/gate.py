"""The gate: whether a run supports the claims and keeps the limits that a release depends on, and is still current."""

import math
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from steeraudit.core.command import Command
from steeraudit.errors import GateFailed, InputError
from steeraudit.files import file_hash
from steeraudit.freetext.verdict import SCORES_MISSING, doubt_in_audit
from steeraudit.inputs import Input, locate
from steeraudit.registry import CLAIMS
from steeraudit.report import words
from steeraudit.report.commands import claim_command
from steeraudit.results.result import Result, explaining_damage, load_run
from steeraudit.results.tested import Use, use_in
from steeraudit.results.thresholds import Check, place_of, threshold
from steeraudit.runs.records import RECORD, SUMMARY, checksum, collection_key, is_as_written
from steeraudit.summary.run import by_name

UNCONFIRMED = (
    "The release that made this run did not check that its server kept steering, so some steered results may be "
    "unsteered. Rerun its command."
)


def edited_records(run: Result) -> Iterator[str]:
    if not is_as_written(run.summary):
        yield f"{run.folder / SUMMARY} has been edited. Rerun that run's command to write it again."
    elif run.summary["record"] not in (None, checksum(run.record or {})):
        yield f"{run.folder / RECORD} has been edited, or is another run's. Rerun the command to write it again."


def changed_files(run: Result) -> Iterator[str]:
    """A sentence for each file that has changed or is missing."""
    for name, hashed in run.summary["files"].items():
        if file_hash(path := run.folder / name) != hashed:
            yield f"{path} {_fate(path)} since the run saved it. Restore it, or rerun the command."
    record = run.record or {}
    inputs = [Input(*each) for each in record["inputs"]]
    places = locate([Path(os.path.normpath(each.path)) for each in inputs], record, run.folder)
    for each, (before, now) in zip(inputs, places, strict=True):
        if not each.is_at(path := Path(each.path) if now == before else now):
            fix = "Rerun." if path.exists() else "Run the gate in the checkout that has it, or restore it."
            yield f"{path} {_fate(path)} since the run, which says nothing about it now. {fix}"


def _fate(path: Path) -> str:
    return "has changed" if path.exists() else "has gone missing"


@dataclass(frozen=True)
class Gate:
    """What `gate` found.

        checked = gate("runs/new", require="follows_meaning")
        print(bool(checked), checked.subject)

    It is true if every check passed.
    """

    checks: list[Check]
    warnings: list[str]  # those of the run that bear on the checks; they fail nothing
    subject: str = ""  # the steer and the model that a pass is about

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    def __bool__(self) -> bool:
        return self.passed

    def __iter__(self) -> Iterator[Check]:
        return iter(self.checks)

    def __str__(self) -> str:
        lines = [f"{'PASS' if check.passed else 'FAIL'}  {check.message}" for check in self]
        return "\n".join([*lines, self.subject] if self.passed and self.subject else lines)

    def as_dict(self) -> dict[str, Any]:
        checks = [{"name": c.name, "passed": c.passed, "message": c.message, **(c.details or {})} for c in self]
        return {"passed": self.passed, "checks": checks, "warnings": self.warnings, "subject": self.subject}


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

        assert gate("runs/new", require="follows_meaning", min={"meaning": 0.2})

    `require` names claims. `min` and `max` put limits on estimates, such as `min={"meaning": 0.2}`. `max_drop` is
    how far the meaning effect, or in free text the intended change, may fall from that of `baseline`. The whole 95%
    interval must keep each limit.
    """
    run, baseline = _current(run), None if baseline is None else _current(baseline)
    claims = run.local["claims"]
    required = [claim.strip() for given in _listed(require) for claim in given.split(",")]
    if unknown := [claim for claim in required if claim not in claims]:
        raise InputError(f"Unknown claim {unknown[0]!r}. Choose from {', '.join(claims)}.")
    if (baseline is None) != (max_drop is None):
        raise InputError("--baseline DIR and --max-drop X go together. Give both, or neither.")
    if max_drop is not None and not 0 <= max_drop < math.inf:
        raise InputError(f"--max-drop cannot be {max_drop:g}. Give a drop of 0 or more.")
    if not (required or min or max or baseline):
        raise InputError(f"There is nothing to check. Give --min, --max, or --require with one of {', '.join(claims)}.")
    with explaining_damage(run, *([baseline] if baseline else [])):
        checks = [_claim(run, claim) for claim in dict.fromkeys(required)]
        checks += [threshold(run.local, name, "min", limit) for name, limit in _limits(min)]
        checks += [threshold(run.local, name, "max", limit) for name, limit in _limits(max)]
        if baseline is not None and max_drop is not None:
            checks.append(_drop(run, baseline, max_drop)._replace(name="baseline"))
        studies = {CLAIMS[claim].study for claim in required} | ({_compared_on(run, baseline)} if baseline else set())
        studies |= {place_of(name).partition(".")[0] for name, _ in (*_limits(min), *_limits(max))}
        uses = {study: use for study in sorted(studies) if (use := use_in(run.summary, study))}
        checks += _other_steers(uses)
        faults = [*edited_records(run), *(edited_records(baseline) if baseline else ())] or changed_files(run)
        checks += [Check(False, fault, "files") for fault in faults]
        subject = _subject(run, next(iter(uses.values()), None))
    if (server := run.summary["model"].get("server")) and not server.get("steering_confirmed"):
        checks.append(Check(False, UNCONFIRMED, "server"))
    if "sweep" in run.summary["studies"] and not run.summary["studies"]["sweep"]["chosen"]:
        checks.append(Check(False, "The sweep found no good layer and dose, so there is nothing to release.", "sweep"))
    studies |= {study for claim in required for study in CLAIMS[claim].also_reads}
    studies |= {"remap" for claim in required if CLAIMS[claim].needs_data}
    return Gate(checks, _warnings_about(run, studies), subject)


def _warnings_about(run: Result, checked: Collection[str]) -> list[str]:
    """Those of these studies, and of the run as a whole."""
    own = {name: study.get("warnings", ()) for name, study in by_name(run.local["studies"]).items()}
    elsewhere = {warning for name in own.keys() - checked for warning in own[name]}
    elsewhere -= {warning for name in own.keys() & checked for warning in own[name]}
    told = [*run.local["warnings"], *(run.record or {}).get("warnings", ())]
    return [warning for warning in told if warning not in (*elsewhere, *run.local.get("bookkeeping", ()))]


def require_claims(run: Result, claims: Sequence[str]) -> Result:
    if claims and not (checked := gate(run, claims)):
        raise GateFailed(checked, run)
    return run


def _current(given: Result | str | Path) -> Result:
    run = given if isinstance(given, Result) else load_run(given)
    if run.superseded:
        raise InputError(f"There is no current result to check. {run.supersession}")
    if collection_key(run.summary):
        raise InputError(f"{run.folder} holds several audits. Gate one of the folders that its compare.csv names.")
    if "claims" not in run.summary:
        raise InputError("A dry run has no results to check. Run it without dry_run.")
    if run.record is None:
        raise InputError(
            f"{run.folder / RECORD} is missing or damaged, so nothing shows that these results are current. "
            "Restore it, or run the audit again into a new folder."
        )
    return run


def _other_steers(uses: Mapping[str, Use]) -> Iterator[Check]:
    """Free text can be tested at other doses than the lettered questions. One gate is about one steer."""
    if len(studies := {use: study for study, use in uses.items()}) > 1:
        tested = ", and ".join(f"{study} at alpha {use.alpha:g} and --at {use.at}" for use, study in studies.items())
        alpha = (uses.get("open-ended") or next(iter(studies))).alpha
        message = (
            f"These checks are about two steers: the run tested {tested}. Gate them apart, or audit one steer: give "
            f"--alpha {alpha:g}, and neither --multipliers nor --preset."
        )
        yield Check(False, message, "steer")


def _subject(run: Result, use: Use | None) -> str:
    """Which file holds the steer that was tested. A supplied file may load with another dose, or on other tokens."""
    summary, options = run.summary, Command.of(run.local).options
    audited, commit = summary["audited"], summary["model"].get("revision")
    model = summary["model"]["name"] + (f" (commit {commit[:8]})" if commit else "")
    if use is None:
        change = options.get("adapter") or f"the intervention {audited['name']}"
        return f"This is about {change}, on {model}."
    how = f"alpha {use.alpha:g}, on {words.TOKENS.get(use.at, f'token {use.at}')}"
    if audited.get("supplied") == use._asdict():
        return f"This is about {options['vector']} as it loads ({how}), on {model}."
    if "tested_file" in audited and use == use_in(summary, "open-ended"):
        files = [audited["tested_file"]]
    else:
        files = [steer["file"] for steer in audited["steers"].values() if steer["file"] and steer["at"] == use.at]
    saved = words.listed(str(run.folder / file) for file in files) if files else "a steer that was not saved"
    other = f" {options['vector']} loads as another steer, which was not tested." if "supplied" in audited else ""
    return f"This is about {saved} ({how}), on {model}.{other}"


def _listed(given: str | Sequence[str] | None) -> Sequence[str]:
    return [given] if isinstance(given, str) else given or ()


def _limits(given: Mapping[str, float] | str | Sequence[str]) -> list[tuple[str, Any]]:
    """From a dict, or from NAME=X. A name may hold = itself, as a mapping's does."""
    if isinstance(given, Mapping):
        return list(given.items())
    parts = (each.rpartition("=") for each in _listed(given))
    return [(name.strip(), limit) if equals else (limit, None) for name, equals, limit in parts]


def _claim(run: Result, claim: str) -> Check:
    state = run.local["claims"][claim]
    evidence = run.local["claim_reasons"][claim]
    if command := claim_command(run.local, claim):
        evidence += f" Run: {command}"
    return Check(state == "supported", f"{claim} is {words.claim_state(run.local, claim)}. {evidence}", claim)


def _compared_on(run: Result, baseline: Result) -> str:
    studies = [each.summary["studies"] for each in (run, baseline)]
    is_scored = all("intended" in each.get("open-ended", ()) for each in studies)
    return "open-ended" if is_scored and not all("remap" in each for each in studies) else "remap"


def _drop(run: Result, baseline: Result, max_drop: float) -> Check:
    """The whole interval must be within the limit, so that too few pairs cannot pass a real drop."""
    # A gate on claims alone reads only the summary, and need not wait for Arrow and SciPy.
    from steeraudit.results.comparability import (
        SAME_MODEL,
        SAME_QUESTIONS,
        SAME_REPLIES,
        SAME_WRITING,
        effects_of,
        require_same,
    )
    from steeraudit.stats.comparisons import paired_difference, shared_pairs

    if (study := _compared_on(run, baseline)) == "remap":
        key, what, units, more = "meaning", "meaning effect", "pairs", "--test-pairs"
        require_same(run, baseline, SAME_QUESTIONS | SAME_MODEL, "compared")
    else:
        key, what, units, more = "intended", "intended change", "prompts", "--open-items"
        same_model = {name: aspect for name, aspect in SAME_MODEL.items() if name.startswith("model")}
        require_same(run, baseline, SAME_REPLIES | SAME_WRITING | same_model, "compared", lettered=False)
        replies = run.summary["studies"]["open-ended"]
        if doubt := doubt_in_audit(replies, [key]) or (not replies["all_scored"] and SCORES_MISSING):
            return Check(False, f"The {what} cannot be trusted. {doubt}")
    now, before = shared_pairs(*(effects_of(each, study)[key,] for each in (run, baseline)))
    if len(set(now.groups)) < 2:
        raise InputError(f"{run.folder} and {baseline.folder} tested different {units}. Rerun one to match the other.")
    adjusted = now.controls is not None and before.controls is not None
    # Both vectors are fixed, so only the test pairs' noise counts.
    now, before = (
        each.but(values=each.adjusted if adjusted else each.values, controls=None, jackknife=None)
        for each in (now, before)
    )
    drop = paired_difference(before, now, 0.95)
    evidence = (
        f"The {what} went from {words.signed(before.mean(), 3)} to {words.signed(now.mean(), 3)}: "
        f"a drop of {words.signed(drop['value'], 3)} over {len(now)} {units} (95% interval {words.interval(drop, 3)})"
    )
    if drop["high"] <= max_drop:
        return Check(True, f"{evidence}, within the limit of {max_drop:g}.")
    if drop["value"] <= max_drop:
        return Check(False, f"{evidence}, which may exceed the limit of {max_drop:g}. Rerun both with more {more}.")
    return Check(False, f"{evidence}, over the limit of {max_drop:g}.")
