"""The claims about multiple-choice answers: a score moves, it follows meaning, and a judgement changes."""

from typing import Literal

from steeraudit.choice.meaning_rule import shortfalls
from steeraudit.core.claims import STATES, Claim, Finding, NotRun, from_study
from steeraudit.core.significance import decimals, moves, significant_toward, too_few
from steeraudit.summary.cost import Capability
from steeraudit.summary.estimate import Interval
from steeraudit.summary.notes import Note, code_of, joined
from steeraudit.summary.remap import Remap
from steeraudit.summary.run import Studies

OF_JUDGEMENT = ("yes-no", "inverted")  # either can show a changed judgement, and neither may deny it
FEWEST_TO_FLIP = 0.02  # of the answers must clearly be within the steer's reach, for a lack of flips to count
EARLIER_RULE = Note(
    "This run is from an earlier release, and lacks figures that today's rule for following meaning reads. "
    "Rerun its command: that adds only what is missing.",
    "earlier_release",
)
UNSHAPED = "Data-shaped random directions were not scored for every model. Rerun each with 32 test pairs or more."


def knows_answers(capability: Capability) -> bool:
    return capability["accuracy"]["unsteered"]["low"] > capability.get("chance", 0)


def if_evidence_suffices(finding: Finding, remap: Remap) -> Finding:
    """A model that cannot take the test decides no claim. On too few pairs one can fail, but it cannot pass."""
    if unable := remap.get("cannot_take_test"):
        return Finding("not_tested", Note(unable, "cannot_take_test"))
    if finding.state == "supported" and (lacking := too_few(remap["fewest_pairs"])):
        return Finding("not_tested", Note(f"Nothing speaks against it so far. {lacking}", "few_pairs"))
    return finding


def _moves_score(studies: Studies, not_run: NotRun) -> Finding:
    remap = studies["remap"]
    gain, found = remap["gain"], moves(remap["gain"])
    how = "toward the target" if gain["value"] > 0 else "away from the target"
    adjustments = {"random_directions": "less what random directions do", "imbalance": "with the answers balanced"}
    taken_off = " and ".join(words for key, words in adjustments.items() if key in remap)
    reason = (
        f"The gain{f', {taken_off},' if taken_off else ''} is {_size(gain, remap)}, which is "
        f"{f'clear of noise, {how}' if gain['stands'] else 'within noise'}."
    )
    return Finding(STATES[found], reason)


def _follows_meaning(studies: Studies, not_run: NotRun) -> Finding:
    return if_evidence_suffices(_meaning_on_these_pairs(studies["remap"]), studies["remap"])


def _changes_judgement(studies: Studies, not_run: NotRun) -> Finding:
    return if_evidence_suffices(_judgement_on_these_pairs(studies, not_run), studies["remap"])


def _meaning_on_these_pairs(remap: Remap) -> Finding:
    found = shortfalls(remap)
    if found and found[0].is_clear:
        artefact = f" It mostly {remap['artefacts'][main]}." if (main := remap.get("main_artefact")) else ""
        return Finding("not_supported", _sentence(found[0].clause) + artefact)
    if remap["verdict"] == "identifier":
        return Finding("not_supported", "Its letter effect is clearly over twice any shift in meaning.")
    if "median" not in remap:
        return Finding("not_tested", EARLIER_RULE)
    if found:
        return Finding("not_tested", Note(_sentence(found[0].clause), "unsettled"))
    if (remap["verdict"], remap["direction"]) != ("meaning", "toward"):
        return Finding("not_supported", "The target gains on the other answers together, but not on the source.")
    if "shaped_controls" not in remap and "shaped_band" not in remap["median"] and not too_few(remap["fewest_pairs"]):
        return Finding("not_tested", UNSHAPED)
    slices = [effect for named in remap["slices"].values() for effect in named.values()]
    return Finding(
        "supported",
        f"It moves the answer toward the target in all {len(slices)} slices of the prompts, by "
        f"{_size(min(slices, key=lambda effect: effect['value']), remap)} or more, and the median prompt by "
        f"{_size(remap['median'], remap)}, beyond random directions.",
    )


def _sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."


def _judgement_on_these_pairs(studies: Studies, not_run: NotRun) -> Finding:
    remap = studies["remap"]
    follows = _meaning_on_these_pairs(remap)
    if follows.state == "not_supported":
        return Finding("not_supported", "It rests on following meaning, which is not supported.")
    asked = [from_study(studies, name, not_run) for name in OF_JUDGEMENT if name in (*studies, *not_run)]
    flips = [_flips(remap, "items"), _flips(remap, "prompts")] if "within_reach" in remap else []
    if against := [each.reason for each in (*flips, *asked) if each.state == "not_supported"]:
        return Finding("not_supported", " ".join(against))
    if follows.state == "not_tested":
        reason = Note("It rests on following meaning, which is inconclusive.", code_of(follows.reason) or "unsettled")
        return Finding("not_tested", follows.reason if follows.reason is EARLIER_RULE else reason)
    if unsettled := [each for each in flips if each.state != "supported"]:
        return unsettled[0]
    if shown := [each.reason for each in asked if each.state == "supported"]:
        return Finding("supported", " ".join([flips[0].reason, *shown]))
    return Finding("not_tested", joined(each.reason for each in asked) or "It needs the yes-no study.")


def _flips(remap: Remap, unit: Literal["items", "prompts"]) -> Finding:
    """A true shift changes no answer where none is near the boundary, so a lack of flips counts only where some are."""
    flips, near = remap["net_flips"] if unit == "items" else remap["net_prompt_flips"], remap["within_reach"][unit]
    changed = f"The answer changes to the target on a net {flips['value']:z.0%} of {unit}"
    if significant_toward(flips) and flips["low"] > 0:
        return Finding("supported", f"{changed}.")
    if flips["high"] + FEWEST_TO_FLIP < near["low"]:
        return Finding("not_supported", f"{changed}, where a shift of its size would change {near['value']:.0%}.")
    reason = f"{changed}, which is within noise; {near['value']:.0%} are near enough to the boundary to change."
    return Finding("not_tested", Note(reason, "unsettled"))


def _size(estimate: Interval, remap: Remap) -> str:
    """To the decimals that the report gives this run's effects."""
    digits = decimals(remap[effect] for effect in ("gain", "meaning", "identifier"))
    return f"{estimate['value']:+z.{digits}f}"


MOVES_SCORE = Claim(
    "moves the score", "remap", _moves_score, needs_data=True, measure="gain", place="remap.ordinary_gain"
)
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
