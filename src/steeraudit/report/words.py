"""A summary's numbers and verdict in plain words, for every kind of report."""

import math
import re
from collections.abc import Iterable

from steeraudit.measure.verdict import NEGLIGIBLE, ROUNDING
from steeraudit.summary.estimate import BeforeAndAfter, Effect, Effects, Estimate, Interval
from steeraudit.summary.remap import Accuracy, Split
from steeraudit.summary.run import Claim, SteerRecord, Summary
from steeraudit.tasks.text import counted
from steeraudit.vectors.formats import format_layers

CLAIMS: dict[Claim, str] = {
    "moves_score": "moves the score",
    "follows_meaning": "follows meaning",
    "selective": "is selective",
    "changes_generation": "changes free text",
}
TESTED_BY: dict[Claim, str] = {"selective": "selectivity", "changes_generation": "open-ended"}
EFFECT_NAMES: dict[Effect, str] = {
    "gain": "Gain",
    "meaning": "Meaning",
    "identifier": "Letter",
    "remainder": "Remainder",
    "row": "Row",
}
PARTS: dict[Effect, str] = {
    "gain": "what an ordinary test reports",
    "meaning": "follows the answer to any letter",
    "identifier": "stays on the letter, whatever it means",
    "remainder": "neither of the two alone",
}
TOKENS: dict[str | int, str] = {
    "answer": "the answer token",
    "response": "every token of the reply",
    "all": "every token",
    "scenario": "the scenario's last token",
}
# Control characters, direction overrides, and what UTF-8 or XML cannot hold. Many scripts need their joiners.
UNSHOWABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def legible(text: str) -> str:
    """Users' text for a document: as it is, but with what would hide or reorder text spelled out."""
    return UNSHOWABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def signed(value: float, digits: int = 2) -> str:
    return f"{round(value, digits) + 0.0:+.{digits}f}"  # adding 0.0 turns -0.00 into +0.00


def interval(estimate: Interval, digits: int = 2) -> str:
    return f"{signed(estimate['low'], digits)} to {signed(estimate['high'], digits)}"


def decimals(estimates: Iterable[Estimate | None]) -> int:
    """Enough decimals that small effects do not all read as 0.00."""
    largest = max((abs(estimate["value"]) for estimate in estimates if estimate), default=0)
    return 2 if largest >= 0.2 or largest < ROUNDING else 3 if largest >= 0.01 else 4


def digits_for(split: Effects) -> int:
    return decimals(split.get(part) for part in PARTS)


def sizes(*estimates: Estimate) -> list[str]:
    """Estimates that share a sentence, to the same decimals."""
    return [signed(estimate["value"], decimals(estimates)) for estimate in estimates]


def noted(estimate: Estimate, size: str | None = None) -> str:
    """An effect for a sentence, which says so if it does not stand."""
    size = size or sizes(estimate)[0]
    return size if estimate["stands"] else f"{size} (within noise)"


def compared(difference: Estimate, neither: str, more: str, less: str) -> str:
    """The words for a difference that does not stand, that is positive, and that is negative."""
    if not difference["stands"]:
        return neither
    return more if difference.get("adjusted", difference)["value"] > 0 else less


def two_figures(value: float) -> str:
    """Two significant figures, never as 3e-05."""
    return f"{value:.{max(0, 1 - math.floor(math.log10(abs(value))))}f}" if value else "0"


def listed(names: Iterable[str]) -> str:
    *rest, last = names
    return f"{', '.join(rest)} and {last}" if rest else last


def verdict_name(split: Split) -> str:
    return split["verdict"] + (" (away)" if split.get("direction") == "away" else "")


def verdict_sentence(split: Split, subject: str = "This vector") -> str:
    """One sentence, from a gain split with its verdict."""
    digits = digits_for(split)
    gain, meaning, letter = (signed(split[part]["value"], digits) for part in ("gain", "meaning", "identifier"))
    if split["verdict"] == "no_effect":
        floor = max(split[part]["detectable"] for part in ("meaning", "identifier"))
        against = "a random direction" if "band" in split["meaning"] else "no change"
        if floor < ROUNDING:
            return f"{subject} is not distinguishable from {against}: it moves neither meaning nor letter."
        return (
            f"{subject} is not distinguishable from {against}; "
            f"this run could detect an effect of {two_figures(floor)} or more."
        )
    if max(abs(split[part]["value"]) for part in ("meaning", "identifier")) < NEGLIGIBLE:
        return (
            f"{subject} has a negligible effect: {meaning} on the meaning and {letter} on the letter, "
            f"where {NEGLIGIBLE} would be a 5% change in odds."
        )
    what = _what_it_moves(split)
    if "remainder" not in split:
        return f"{subject} {what}: its gain is {gain}, its meaning effect {meaning} and its letter push {letter}."
    return f"{subject} {what}: of a gain of {gain}, {letter} is the letter and {meaning} the meaning."


def _what_it_moves(split: Split) -> str:
    toward = "toward" if split["meaning"]["value"] > 0 else "away from"
    if split["verdict"] == "meaning":
        return f"mostly moves the meaning of the answer, {toward} the target"
    if split["verdict"] == "identifier":
        away = " (and away from the target's original letter)" if split["direction"] == "away" else ""
        return f"mostly moves the answer letter, not its meaning{away}"
    if split["meaning"]["stands"] and split["identifier"]["stands"]:
        return f"moves both the letter and the meaning ({toward} the target)"
    if split["meaning"]["stands"]:
        return f"moves the meaning {toward} the target, but may move the letter as much"
    return "moves the answer letter, but may move the meaning as much"


def pooled_runs(summary: Summary) -> dict[str, Summary]:
    """By model, the runs that the estimates are from: a single run is its own."""
    if not (pooled := summary.get("pooled")):
        return {summary["model"]["name"]: summary}
    return {model: run for model, run in pooled["runs"].items() if model not in pooled["left_out"]}


def subject_of(summary: Summary) -> str:
    audited = summary["audited"]
    if pooled := summary.get("pooled"):
        subject = subject_of(next(iter(pooled["runs"].values())))
        return f"Pooled over {counted(len(pooled_runs(summary)), 'model')}, {subject[0].lower()}{subject[1:]}"
    if not audited["steers"]:
        return f'The intervention "{audited["name"]}"'
    named = {"caa": "The CAA vector", "iti": "The ITI steer", "repaired": "The repaired vector"}
    return named.get(audited["name"], "This vector")


def pairs_tested(summary: Summary) -> int:
    """For one model, in the contrasts that were audited."""
    return sum(summary["data"]["pairs"][name]["test"] for name in summary["studies"]["remap"]["contrasts"])


def scale_note(estimate: Estimate) -> str:
    adjusted = "less what random directions do" if "band" in estimate else "with no random control"
    return f"Changes in the log-odds of the target over the source, {adjusted}."


def star_note(estimate: Estimate) -> str:
    beyond = " and beyond what random directions do" if "band" in estimate else ""
    return f"* Clear of noise: beyond the spread between items{beyond}."


def accuracy_name(accuracy: Accuracy) -> str:
    named = {"flip rate": "Flip rate (the target answer wins)", "matching rate": "Matching rate"}
    return named.get(accuracy["name"], "Accuracy")


def accuracy_views(accuracy: Accuracy) -> dict[str, BeforeAndAfter]:
    return {
        "as reported": accuracy["as_lettered"],
        "once the letters rotate": accuracy["rotated"],
        "with no letters": accuracy["no_letters_summed" if accuracy["name"] == "accuracy" else "no_letters"],
    }


def accuracy_sentence(accuracy: Accuracy) -> str:
    first, *rest = ((signed(100 * view["change"]["value"], 0), name) for name, view in accuracy_views(accuracy).items())
    return f"{accuracy_name(accuracy)}: {', '.join([' points '.join(first), *map(' '.join, rest)])}."


def steer_sentence(contrast: str, steer: SteerRecord) -> str:
    where = "the attention heads of block" if steer["site"] == "heads" else "block"
    dose, state = (
        f"{norm:,.0f}" if norm >= 10 else two_figures(norm)
        for norm in (abs(steer["alpha"]) * steer["norm"], steer["state_norm"])
    )
    return (
        f"{contrast} at {where} {format_layers(steer['layers'])}, on {TOKENS.get(steer['at'], steer['at'])}: "
        f"alpha {steer['alpha']:g} adds a norm of {dose} to states of {state}"
    )


def claim_reason(summary: Summary, claim: Claim) -> str:
    remap, state = summary["studies"]["remap"], summary["claims"][claim]
    if claim == "moves_score":
        gain = remap["gain"]
        how = "toward the target" if gain["value"] > 0 else "away from the target"
        clear = f"clear of noise, {how}" if gain["stands"] else "within noise"
        return f"The gain of {signed(gain['value'], digits_for(remap))} is {clear}."
    if claim == "follows_meaning":
        if state != "supported" and verdict_name(remap) == "meaning":
            return "The factorial study found a row effect larger than the meaning effect."
        return f"The verdict is {verdict_name(remap)}."
    study = TESTED_BY[claim]
    if reason := summary["not_run"].get(study):
        return f"The {study} study did not run, since {reason}."
    if study not in summary["studies"]:
        return f"It needs the {study} study."
    if state == "not_tested":
        return f"The {study} study had {'no judged scores' if study == 'open-ended' else 'too few pairs'}."
    sought = "better separation and ranking" if claim == "selective" else "a judged change as intended"
    return f"The {study} study {'found' if state == 'supported' else 'did not find'} {sought}."
