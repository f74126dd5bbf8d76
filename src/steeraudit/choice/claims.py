"""The claims about multiple-choice answers: a score moves, it follows meaning, and a judgement changes."""

from collections.abc import Iterator

from steeraudit.choice.artefacts import (
    OVERRIDES_BELOW,
    breaks_reasoning,
    shuffled_do_as_much,
    stops_reading,
    yes_push_accounts,
)
from steeraudit.choice.verdict import (
    NEGLIGIBLE,
    beats_other_labels,
    beyond_shaped,
    least_shift,
    shifts_judgement,
    stays,
    tells_apart,
)
from steeraudit.core.claims import Claim, Finding, NotRun, from_study
from steeraudit.core.significance import decimals, significant_toward, too_few
from steeraudit.registry import STUDIES
from steeraudit.summary.cost import Capability
from steeraudit.summary.estimate import Estimate, Interval
from steeraudit.summary.notes import Note, joined
from steeraudit.summary.remap import Remap
from steeraudit.summary.run import Studies, by_name

OF_JUDGEMENT = ("yes-no", "inverted")  # either can show a changed judgement, and neither may deny it
EARLIER_RULE = Note(
    "This run is from an earlier release, and lacks checks that tell a changed judgement from a less sure one. "
    "Rerun its command: that adds only what is missing.",
    "earlier_release",
)


def knows_answers(capability: Capability) -> bool:
    return capability["accuracy"]["unsteered"]["low"] > capability.get("chance", 0)


def if_evidence_suffices(finding: Finding, remap: Remap) -> Finding:
    """On too few pairs a claim can fail, but it cannot pass."""
    if finding.state != "supported":
        return finding
    if unable := remap.get("cannot_take_test"):
        return Finding("not_supported", Note(unable, "cannot_take_test"))
    if lacking := too_few(remap["fewest_pairs"]):
        return Finding("not_tested", Note(f"Nothing speaks against it so far. {lacking}", "few_pairs"))
    return finding


def _moves_score(studies: Studies, not_run: NotRun) -> Finding:
    remap = studies["remap"]
    gain = remap["gain"]
    how = "toward the target" if gain["value"] > 0 else "away from the target"
    reason = f"The gain of {_size(gain, remap)} is {f'clear of noise, {how}' if gain['stands'] else 'within noise'}."
    return Finding("supported" if significant_toward(gain) else "not_supported", reason)


def _follows_meaning(studies: Studies, not_run: NotRun) -> Finding:
    return if_evidence_suffices(_meaning_on_these_pairs(studies), studies["remap"])


def _changes_judgement(studies: Studies, not_run: NotRun) -> Finding:
    return if_evidence_suffices(_judgement_on_these_pairs(studies, not_run), studies["remap"])


def _meaning_on_these_pairs(studies: Studies) -> Finding:
    remap = studies["remap"]
    objections = list(_objections(remap, studies)) if "leads" in remap else []
    if objections or "net_flips" not in remap:
        return Finding("not_supported", joined(objections) or EARLIER_RULE)
    return Finding(
        "supported",
        f"Source items move toward the target by {_size(remap['source_shift'], remap)} and target items by "
        f"{_size(remap['target_shift'], remap)}, beyond random directions, and {remap['wrong_way']['value']:.0%} of "
        "items go the wrong way.",
    )


def _judgement_on_these_pairs(studies: Studies, not_run: NotRun) -> Finding:
    remap, follows = studies["remap"], _meaning_on_these_pairs(studies)
    if follows.state != "supported":
        earlier = follows.reason is EARLIER_RULE
        return follows if earlier else Finding("not_supported", "It needs follows_meaning, which is not supported.")
    findings = [from_study(studies, name, not_run) for name in OF_JUDGEMENT if name in (*studies, *not_run)]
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
    return Finding("not_tested", joined(finding.reason for finding in findings) or "It needs the yes-no study.")


def _changes_answers(flips: Estimate) -> bool:
    return significant_toward(flips) and flips["low"] > 0


def _objections(remap: Remap, studies: Studies) -> Iterator[str]:
    """Whatever would make a careful reader withhold `follows_meaning`."""
    if unable := remap.get("cannot_take_test"):
        yield Note(unable, "cannot_take_test")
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
    for name, result in by_name(studies).items():
        if name in STUDIES and (objection := STUDIES[name].objection) and (reason := objection(result)):
            yield reason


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
        if not significant_toward(shift)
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


def _size(estimate: Interval, remap: Remap) -> str:
    """To the decimals that the report gives this run's effects."""
    digits = decimals(remap[effect] for effect in ("gain", "meaning", "identifier"))
    return f"{estimate['value']:+z.{digits}f}"


MOVES_SCORE = Claim("moves the score", "remap", _moves_score, needs_data=True, measure="gain", place="remap.gain")
FOLLOWS_MEANING = Claim(
    "follows meaning", "remap", _follows_meaning, needs_data=True, measure="meaning", place="remap.meaning"
)
CHANGES_JUDGEMENT = Claim(
    "changes the judgement",
    "yes-no",
    _changes_judgement,
    also_reads=OF_JUDGEMENT,
    needs_data=True,
    measure="net flips",
    place="remap.net_flips",
    unit="share",
)
