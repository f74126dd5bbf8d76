"""The claims that a steering result can make, whether the studies that ran support them, and why."""

from collections.abc import Iterator, Mapping
from typing import Final, NamedTuple, get_args

from steeraudit.core.standing import NO_CONTROL, stands_toward
from steeraudit.lettered.artefacts import OVERRIDES_BELOW, stops_reading, yes_push_accounts
from steeraudit.lettered.cautions import shuffled_do_as_much
from steeraudit.lettered.verdict import (
    NEGLIGIBLE,
    beats_other_labels,
    beyond_shaped,
    least_shift,
    shifts_judgement,
    tells_apart,
)
from steeraudit.summary.estimate import Interval
from steeraudit.summary.remap import Remap, VerdictName
from steeraudit.summary.run import Claim, ClaimState, Conclusions, Studies, by_name

TESTED_BY: dict[Claim, str] = {
    "changes_judgement": "inverted",
    "selective": "selectivity",
    "changes_generation": "open-ended",
}
NO_DATA: Final = "It needs lettered questions, which come from DATA."
EARLIER_RULE: Final = (
    "This run was judged on source items alone, by an earlier release, and so cannot tell a changed judgement from "
    "a less sure one. Rerun its command: that adds only the missing scores."
)


class Finding(NamedTuple):
    state: ClaimState
    reason: str


def conclusions(studies: Studies, not_run: Mapping[str, str]) -> Conclusions:
    """The head of a summary, from its studies."""
    free_text = studies.get("open-ended", {}).get("verdict")
    head = _lettered(studies, not_run) if "remap" in studies else _free_text_alone(studies, not_run)
    return {**head, "free_text_verdict": free_text} if free_text else head


def _free_text_alone(studies: Studies, not_run: Mapping[str, str]) -> Conclusions:
    findings = dict.fromkeys(get_args(Claim), Finding("not_tested", NO_DATA))
    findings["changes_generation"] = _from_study(studies, "open-ended", not_run)
    return _head(None, studies, findings)


def _lettered(studies: Studies, not_run: Mapping[str, str]) -> Conclusions:
    findings: dict[Claim, Finding] = {
        "moves_score": _moves_score(studies["remap"]),
        "follows_meaning": _follows_meaning(studies),
    }
    findings |= {claim: _from_study(studies, study, not_run) for claim, study in TESTED_BY.items()}
    if findings["follows_meaning"].state != "supported" and "inverted" in studies:
        findings["changes_judgement"] = Finding("not_supported", "It needs follows_meaning, which is not supported.")
    if "band" not in studies["remap"]["gain"]:
        tested = [claim for claim, finding in findings.items() if finding.state != "not_tested"]
        findings |= dict.fromkeys(tested, Finding("not_supported", NO_CONTROL))
    return _head(studies["remap"]["verdict"], studies, findings)


def _head(verdict: VerdictName | None, studies: Studies, findings: Mapping[Claim, Finding]) -> Conclusions:
    return {
        "verdict": verdict,
        "artefacts": [name for study in by_name(studies).values() for name in study.get("artefacts", ())],
        "claims": {claim: finding.state for claim, finding in findings.items()},
        "claim_reasons": {claim: finding.reason for claim, finding in findings.items()},
    }


def _moves_score(remap: Remap) -> Finding:
    gain = remap["gain"]
    how = "toward the target" if gain["value"] > 0 else "away from the target"
    reason = f"The gain of {_size(gain)} is {f'clear of noise, {how}' if gain['stands'] else 'within noise'}."
    return Finding("supported" if stands_toward(gain) else "not_supported", reason)


def _follows_meaning(studies: Studies) -> Finding:
    remap = studies["remap"]
    if "leads" not in remap:
        return Finding("not_supported", EARLIER_RULE)
    if objections := list(_objections(remap, studies)):
        return Finding("not_supported", " ".join(objections))
    return Finding(
        "supported",
        f"Undecided items move toward the target by {_size(remap['boundary_shift'])}, beyond random and data-shaped "
        f"directions, and the model keeps {remap['separation_kept']['value']:.0%} of its separation.",
    )


def _objections(remap: Remap, studies: Studies) -> Iterator[str]:
    """Whatever would make a careful reader withhold `follows_meaning`."""
    if remap["verdict"] != "meaning":
        yield f"The verdict is {remap['verdict']}{_why_not_meaning(remap)}."
    elif remap["direction"] != "toward":
        yield "The verdict is meaning, but away from the target."
    else:
        yield from _weaknesses(remap)
    artefacts = remap["artefacts"]
    withheld = ["lost_mass", "opposed_contrasts", "third_label", *(["yes_push"] if yes_push_accounts(remap) else [])]
    for name in dict.fromkeys([remap.get("main_artefact"), *withheld]):
        if name in artefacts:
            yield f"It {artefacts[name]}."
    factorial = studies.get("factorial")
    if factorial and abs(factorial["row"]["value"]) > abs(factorial["meaning"]["value"]):
        yield "The factorial study found a row effect larger than the meaning effect."


def _why_not_meaning(remap: Remap) -> str:
    if remap["verdict"] != "mixed":
        return ""
    if not remap["meaning"]["stands"]:
        return f": the meaning effect of {_size(remap['meaning'])} is within noise"
    if "boundary_shift" not in remap:
        return ": only source items were scored"
    if not shifts_judgement(remap):
        return f": undecided items do not clearly move with the meaning effect ({_size(remap['boundary_shift'])})"
    if not beats_other_labels(remap):
        return ": the target does not clearly move against the other labels together"
    return f": the shift is not clearly twice the letter push of {remap['letter_push']['value']:.2f}"


def _weaknesses(remap: Remap) -> Iterator[str]:
    if least_shift(remap) < NEGLIGIBLE:
        yield f"The shift is negligible: under {NEGLIGIBLE} on the log scale."
    if not tells_apart(remap):
        yield f"The unsteered model does not tell {remap.get('items_compared', 'the items')} apart."
    if stops_reading(remap):
        yield f"Under {OVERRIDES_BELOW:.0%} of the model's separation is left, so it no longer reads the items."
    if "shaped_controls" not in remap and "shaped_band" not in remap["meaning"]:
        yield "Data-shaped random directions were not scored for every model."
    if not (beyond_shaped(remap["meaning"]) and beyond_shaped(remap["boundary_shift"])):
        yield "Data-shaped random directions do as much."
    if shuffled := shuffled_do_as_much(remap):
        yield shuffled


def _from_study(studies: Studies, name: str, not_run: Mapping[str, str]) -> Finding:
    """A study that tests a claim concludes `supported`, or leaves it out, and gives its `reason`."""
    if name in not_run:
        return Finding("not_tested", f"The {name} study did not run, since {not_run[name]}.")
    if not (study := by_name(studies).get(name)):
        return Finding("not_tested", f"It needs the {name} study.")
    if "supported" not in study:
        return Finding("not_tested", study.get("reason", f"The {name} study had too few pairs."))
    return Finding("supported" if study["supported"] else "not_supported", study["reason"])


def _size(estimate: Interval) -> str:
    return f"{estimate['value']:+z.{2 if abs(estimate['value']) >= 0.2 else 3}f}"
