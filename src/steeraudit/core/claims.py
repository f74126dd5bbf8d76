"""The claims that a steering result can make, and a summary's head: whether its studies support them, and why."""

from collections.abc import Callable, Collection, Mapping
from typing import Literal, NamedTuple

from steeraudit.core.significance import NO_CONTROL
from steeraudit.registry import CLAIMS
from steeraudit.summary.estimate import StudyResult
from steeraudit.summary.notes import Note, code_of
from steeraudit.summary.run import ClaimState, Conclusions, Studies, by_name

NotRun = Mapping[str, str]  # why, by study
NO_DATA = Note("It needs lettered questions, which come from DATA.", "needs_data")

STATES: Mapping[bool | None, ClaimState] = {True: "supported", False: "not_supported", None: "not_tested"}


class Finding(NamedTuple):
    state: ClaimState
    reason: str  # a `Note`, where something can be done about it


class Claim(NamedTuple):
    """All that is known of a claim. A new one is one of these, and a line in `registry.CLAIMS`."""

    does: str  # completes "It ..."
    study: str  # which tests it
    rule: Callable[[Studies, NotRun], Finding] | None = None  # by default, what that study concluded
    also_reads: tuple[str, ...] = ()  # other studies
    needs_data: bool = False
    # The figure that a report shows beside it.
    measure: str = ""
    place: str = ""  # under `studies`, such as "remap.gain"
    unit: Literal["effect", "level", "share"] = "effect"


def conclusions(studies: Studies, not_run: NotRun) -> Conclusions:
    """The head of a summary, from its studies."""
    findings = {name: _finding(claim, studies, not_run) for name, claim in CLAIMS.items()}
    results = by_name(studies).values()
    doubts = [study.get("inconclusive", "") for study in results if not study.get("conclusive", True)]
    head: Conclusions = {
        "verdict": studies["remap"]["verdict"] if "remap" in studies else None,
        "conclusive": not doubts,
        "inconclusive": " ".join(doubts).strip() or None,
        "artefacts": list(dict.fromkeys(name for study in results for name in study.get("artefacts", ()))),
        "claims": {claim: finding.state for claim, finding in findings.items()},
        "claim_reasons": {claim: finding.reason for claim, finding in findings.items()},
        "claim_codes": {claim: code for claim, finding in findings.items() if (code := code_of(finding.reason))},
    }
    if free_text := studies.get("open-ended", {}).get("verdict"):
        head["free_text_verdict"] = free_text
    return head


def _finding(claim: Claim, studies: Studies, not_run: NotRun) -> Finding:
    if claim.needs_data and "remap" not in studies:
        return Finding("not_tested", NO_DATA)
    finding = claim.rule(studies, not_run) if claim.rule else from_study(studies, claim.study, not_run)
    has_no_control = "remap" in studies and "band" not in studies["remap"]["gain"]
    would_pass = finding.state == "supported" or code_of(finding.reason) == "few_pairs"
    return Finding("not_tested", NO_CONTROL) if has_no_control and would_pass else finding


def falls_short(summary: Conclusions, claim: str) -> bool:
    """Whether it failed or was left in doubt. A claim that lacks only pairs, or a study, does neither."""
    in_doubt = summary["claim_codes"].get(claim) in ("unsettled", "cannot_take_test")
    return in_doubt or summary["claims"][claim] == "not_supported"


def studies_behind_claims(ran: Collection[str]) -> list[str]:
    """Those whose results could change a claim."""
    read = {study for claim in CLAIMS.values() for study in (claim.study, *claim.also_reads)}
    return [name for name in ran if name in read]


def from_study(studies: Studies, name: str, not_run: NotRun) -> Finding:
    """A study that tests a claim concludes `supported`, or leaves it out, and gives its `reason`."""
    if name in not_run:
        return Finding("not_tested", f"The {name} study did not run, since {not_run[name]}.")
    if not (study := by_name(studies).get(name)):
        return Finding("not_tested", f"It needs the {name} study.")
    if "supported" not in study:
        return Finding("not_tested", study.get("reason", f"The {name} study had too few pairs."))
    return Finding(STATES[study["supported"]], study["reason"])


def decide(study: StudyResult, supported: bool | None, reason: str) -> None:
    """Record what a study finds of its claim. None is too little evidence."""
    study["reason"] = reason
    study.pop("supported", None)
    if supported is not None:
        study["supported"] = supported
