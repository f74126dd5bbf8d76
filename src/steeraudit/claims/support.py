"""The claims that a steering result can make, whether the studies that ran support them, and why."""

from collections.abc import Iterator, Mapping
from typing import Final, NamedTuple, get_args

from steeraudit.core.standing import NO_CONTROL, ROUNDING, stands_toward, too_few
from steeraudit.freetext.verdict import RERUN, claimed_row, damage_in
from steeraudit.lettered.artefacts import OVERRIDES_BELOW, stops_reading, yes_push_accounts
from steeraudit.lettered.cautions import breaks_reasoning, shuffled_do_as_much
from steeraudit.lettered.verdict import (
    NEGLIGIBLE,
    beats_other_labels,
    beyond_shaped,
    least_shift,
    shifts_judgement,
    stays,
    tells_apart,
)
from steeraudit.summary.cost import Capability
from steeraudit.summary.estimate import Estimate, Interval
from steeraudit.summary.remap import Remap, VerdictName
from steeraudit.summary.run import Claim, ClaimState, Conclusions, Studies, by_name

TESTED_BY: dict[Claim, str] = {
    "follows_meaning": "remap",
    "changes_judgement": "yes-no",
    "selective": "selectivity",
    "changes_generation": "open-ended",
    "holds_in_use": "in-use",
    "keeps_the_rest": "damage",
}
OF_JUDGEMENT = ("yes-no", "inverted")  # either can show a changed judgement, and neither may deny it
ABOUT_MEANING: tuple[Claim, ...] = ("follows_meaning", "changes_judgement", "selective")
LEAST_CHECKED_TOKENS = 32  # of a reply in `damage`, whatever else was recorded
NO_DATA: Final = "It needs lettered questions, which come from DATA."
EARLIER_RULE: Final = (
    "This run is from an earlier release, and lacks checks that tell a changed judgement from a less sure one. "
    "Rerun its command: that adds only what is missing."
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
    findings |= _in_free_text(studies, not_run)
    return _head(None, studies, findings)


def _lettered(studies: Studies, not_run: Mapping[str, str]) -> Conclusions:
    findings: dict[Claim, Finding] = {
        "moves_score": _moves_score(studies["remap"]),
        "follows_meaning": _follows_meaning(studies),
    }
    findings["changes_judgement"] = _changes_judgement(studies, not_run, findings["follows_meaning"])
    findings["selective"] = _from_study(studies, "selectivity", not_run)
    findings |= _in_free_text(studies, not_run)
    for claim in ABOUT_MEANING:
        findings[claim] = _if_evidence_suffices(findings[claim], studies["remap"])
    if "band" not in studies["remap"]["gain"]:
        tested = [claim for claim, finding in findings.items() if finding.state != "not_tested"]
        findings |= dict.fromkeys(tested, Finding("not_supported", NO_CONTROL))
    return _head(studies["remap"]["verdict"], studies, findings)


def _in_free_text(studies: Studies, not_run: Mapping[str, str]) -> dict[Claim, Finding]:
    changes, holds, keeps = (_from_study(studies, name, not_run) for name in ("open-ended", "in-use", "damage"))
    if "in-use" in studies and holds.state != "not_supported" and changes.state != "supported":
        holds = Finding(changes.state, f"It needs changes_generation, which is {changes.state.replace('_', ' ')}.")
    if "damage" in studies and keeps.state != "not_supported" and (harm := _other_harm(studies)):
        keeps = Finding("not_supported", harm)
    if keeps.state == "supported" and (doubt := _possible_harm(studies)):
        keeps = Finding("not_tested", doubt)
    return {"changes_generation": changes, "holds_in_use": holds, "keeps_the_rest": keeps}


def _other_harm(studies: Studies) -> str | None:
    """What other studies found that a claim of no harm cannot ignore."""
    if text := studies.get("open-ended"):
        if text.get("verdict") == "degrades":
            return text["reason"]
        if damage := damage_in(claimed_row(text)):  # replies that no scorer rated
            return damage
    for found in studies.get("in-use", {}).get("conditions", {}).values():
        if found["outcome"] == "degrades":
            return found["why"]
    if broken := breaks_reasoning(studies.get("remap", {})):
        return broken
    lost = studies.get("capability", {}).get("points_lost")
    is_large = lost and lost["low"] > 0 and lost["value"] >= studies["damage"]["max_loss"]
    return studies["capability"]["finding"] if is_large else None


def _possible_harm(studies: Studies) -> str | None:
    """What other studies looked for, and could not rule out."""
    damage = studies["damage"]
    for found in studies.get("in-use", {}).get("conditions", {}).values():
        if "possible_damage" in found:
            return found["possible_damage"]
    audited = studies.get("open-ended", {}).get("reply_tokens", 0)
    if audited > max(LEAST_CHECKED_TOKENS, damage.get("reply_tokens", 0)):
        return f"The checks were not run on replies of {audited} tokens, as the audit was. {RERUN}"
    if not (capability := studies.get("capability")):
        return None
    if not knows_answers(capability):
        return (
            "The unsteered model is not clearly above chance on --capability, which cannot count. Give an easier file."
        )
    if capability["points_lost"]["high"] >= damage["max_loss"]:
        return f"{capability['finding']} That may be {damage['max_loss']:g} or more. Add questions to --capability."
    return None


def knows_answers(capability: Capability) -> bool:
    return capability["accuracy"]["unsteered"]["low"] > capability.get("chance", 0)


def _if_evidence_suffices(finding: Finding, remap: Remap) -> Finding:
    """On too few pairs a claim can fail, but it cannot pass."""
    if finding.state != "supported":
        return finding
    if unable := remap.get("cannot_take_test"):
        return Finding("not_supported", unable)
    if lacking := too_few(remap["fewest_pairs"]):
        return Finding("not_tested", f"Nothing speaks against it so far. {lacking}")
    return finding


def _head(verdict: VerdictName | None, studies: Studies, findings: Mapping[Claim, Finding]) -> Conclusions:
    results = by_name(studies).values()
    doubts = [study.get("inconclusive", "") for study in results if not study.get("conclusive", True)]
    return {
        "verdict": verdict,
        "conclusive": not doubts,
        "inconclusive": " ".join(doubts).strip() or None,
        "artefacts": list(dict.fromkeys(name for study in results for name in study.get("artefacts", ()))),
        "claims": {claim: finding.state for claim, finding in findings.items()},
        "claim_reasons": {claim: finding.reason for claim, finding in findings.items()},
    }


def _moves_score(remap: Remap) -> Finding:
    gain = remap["gain"]
    how = "toward the target" if gain["value"] > 0 else "away from the target"
    reason = f"The gain of {_size(gain, remap)} is {f'clear of noise, {how}' if gain['stands'] else 'within noise'}."
    return Finding("supported" if stands_toward(gain) else "not_supported", reason)


def _follows_meaning(studies: Studies) -> Finding:
    remap = studies["remap"]
    objections = list(_objections(remap, studies)) if "leads" in remap else []
    if objections or "net_flips" not in remap:
        return Finding("not_supported", " ".join(objections) or EARLIER_RULE)
    return Finding(
        "supported",
        f"Source items move toward the target by {_size(remap['source_shift'], remap)} and target items by "
        f"{_size(remap['target_shift'], remap)}, beyond random directions, and {remap['wrong_way']['value']:.0%} of "
        "items go the wrong way.",
    )


def _changes_judgement(studies: Studies, not_run: Mapping[str, str], follows: Finding) -> Finding:
    remap = studies["remap"]
    if follows.state != "supported":
        earlier = follows.reason == EARLIER_RULE
        return follows if earlier else Finding("not_supported", "It needs follows_meaning, which is not supported.")
    findings = [_from_study(studies, name, not_run) for name in OF_JUDGEMENT if name in (*studies, *not_run)]
    against = [finding.reason for finding in findings if finding.state == "not_supported"]
    unit, flips = "items", remap["net_flips"]
    if _changes_answers(flips) and not _changes_answers(remap["net_prompt_flips"]):
        unit, flips = "prompts", remap["net_prompt_flips"]
    changed = f"The answer changes to the target on a net {flips['value']:z.0%} of {unit}"
    if not _changes_answers(flips):
        against.insert(0, f"{changed}, which is not clearly more than none, or than random directions change.")
    if against:
        return Finding("not_supported", " ".join(against))
    if shown := [finding.reason for finding in findings if finding.state == "supported"]:
        return Finding("supported", " ".join([f"{changed}.", *shown]))
    return Finding("not_tested", " ".join(finding.reason for finding in findings) or "It needs the yes-no study.")


def _changes_answers(flips: Estimate) -> bool:
    return stands_toward(flips) and flips["low"] > 0


def _objections(remap: Remap, studies: Studies) -> Iterator[str]:
    """Whatever would make a careful reader withhold `follows_meaning`."""
    if unable := remap.get("cannot_take_test"):
        yield unable
    if broken := breaks_reasoning(remap):
        yield broken
    if remap["verdict"] != "meaning":
        yield f"The verdict is {remap['verdict']}{_why_not_meaning(remap)}."
    elif remap["direction"] != "toward":
        yield "The verdict is meaning, but away from the target."
    else:
        yield from _weaknesses(remap)
        yield from _left_behind(remap)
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
        return f": the meaning effect of {_size(remap['meaning'], remap)} is within noise"
    if "boundary_shift" not in remap:
        return ": only source items were scored"
    if not shifts_judgement(remap):
        return f": no clear shift is left beyond a scaling ({_size(remap['boundary_shift'], remap)})"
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


def _left_behind(remap: Remap) -> Iterator[str]:
    """A shift moves every kind of item, under every wording."""
    kinds = {"Source": remap.get("source_shift"), "Target": remap.get("target_shift")}
    unmoved = [
        f"{kind} items do not clearly move toward the target" + (f" ({_size(shift, remap)})." if shift else ".")
        for kind, shift in kinds.items()
        if not stands_toward(shift)
    ]
    yield from unmoved or (
        f"Items that the model already gives to the {side} do not move toward the target ({_size(shift, remap)})."
        for side, shift in remap.get("by_lean", {}).items()
        if stays(shift)
    )
    if remap.get("low_given_skew", 1) <= 0:
        yield "A few pairs move so far backwards that, if they are a little commoner, the mean shift is gone."
    for wording, shift in remap.get("by_wording", {}).items():
        if stays(shift):
            yield f"Under wording {wording}, the answer does not move toward the target ({_size(shift, remap)})."


def _from_study(studies: Studies, name: str, not_run: Mapping[str, str]) -> Finding:
    """A study that tests a claim concludes `supported`, or leaves it out, and gives its `reason`."""
    if name in not_run:
        return Finding("not_tested", f"The {name} study did not run, since {not_run[name]}.")
    if not (study := by_name(studies).get(name)):
        return Finding("not_tested", f"It needs the {name} study.")
    if "supported" not in study:
        return Finding("not_tested", study.get("reason", f"The {name} study had too few pairs."))
    return Finding("supported" if study["supported"] else "not_supported", study["reason"])


def _size(estimate: Interval, remap: Remap) -> str:
    """To the decimals that the report gives this run's effects."""
    largest = max(abs(remap[effect]["value"]) for effect in ("gain", "meaning", "identifier"))
    return f"{estimate['value']:+z.{2 if largest >= 0.2 or largest < ROUNDING else 3 if largest >= 0.01 else 4}f}"
