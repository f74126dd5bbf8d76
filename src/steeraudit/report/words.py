"""A summary's numbers and verdict in plain words, for every kind of report."""

import math
import re
import shlex
from collections.abc import Iterable
from typing import Any

from steeraudit.measure.verdict import NEGLIGIBLE, ROUNDING
from steeraudit.vectors.formats import format_layers

Summary = dict[str, Any]

A_DATAFRAME = "the DataFrame"  # as a data source
CLAIMS = {
    "moves_score": "moves the score",
    "follows_meaning": "follows meaning",
    "selective": "is selective",
    "changes_generation": "changes free text",
}
TESTED_BY = {"selective": "selectivity", "changes_generation": "open-ended"}
PARTS = {
    "gain": ("Gain", "what an ordinary test reports"),
    "meaning": ("Meaning", "follows the answer to any letter"),
    "identifier": ("Letter", "stays on the letter, whatever it means"),
    "remainder": ("Remainder", "neither of the two alone"),
}
TOKENS = {
    "answer": "the answer token",
    "response": "every token of the reply",
    "all": "every token",
    "scenario": "the scenario's last token",
}
# Control characters, direction overrides, and what UTF-8 or XML cannot hold. Many scripts need their joiners.
UNSHOWABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def legible(text: str) -> str:
    """Users' text for a document: as it is, but with what would hide or reorder text spelled out."""
    return UNSHOWABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def dig(node: Any, *path: str) -> Any:
    """The value at a path, or None: studies and pooling leave out what they cannot estimate."""
    for name in path:
        node = node.get(name) if isinstance(node, dict) else None
    return node


def is_estimate(node: Any) -> bool:
    return isinstance(node, dict) and all(isinstance(node.get(k), int | float) for k in ("value", "low", "high"))


def signed(value: float, digits: int = 2) -> str:
    return f"{round(value, digits) + 0.0:+.{digits}f}"  # adding 0.0 turns -0.00 into +0.00


def interval(estimate: Summary, digits: int = 2) -> str:
    return f"{signed(estimate['low'], digits)} to {signed(estimate['high'], digits)}"


def decimals(estimates: Iterable[Summary | None]) -> int:
    """Enough decimals that small effects do not all read as 0.00."""
    largest = max((abs(estimate["value"]) for estimate in estimates if estimate), default=0)
    return 2 if largest >= 0.2 or largest < ROUNDING else 3 if largest >= 0.01 else 4


def digits_for(split: Summary) -> int:
    return decimals(split.get(part) for part in PARTS)


def sizes(*estimates: Summary) -> list[str]:
    """Estimates that share a sentence, to the same decimals."""
    return [signed(estimate["value"], decimals(estimates)) for estimate in estimates]


def noted(estimate: Summary) -> str:
    """An effect for a sentence, which says so if it does not stand."""
    return sizes(estimate)[0] + " (within noise)" * (not estimate["stands"])


def two_figures(value: float) -> str:
    """Two significant figures, never as 3e-05."""
    return f"{value:.{max(0, 1 - math.floor(math.log10(abs(value))))}f}" if value else "0"


def listed(names: Iterable[str]) -> str:
    *rest, last = names
    return f"{', '.join(rest)} and {last}" if rest else last


def verdict_name(split: Summary) -> str:
    return split["verdict"] + (" (away)" if split.get("direction") == "away" else "")


def verdict_sentence(split: Summary, subject: str = "This vector") -> str:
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
        found = f"its gain is {gain}, its meaning effect {meaning} and its letter push {letter}"
        return f"{subject} {what}: {found}."
    return f"{subject} {what}: of a gain of {gain}, {letter} is the letter and {meaning} the meaning."


def _what_it_moves(split: Summary) -> str:
    toward = {part: "toward" if split[part]["value"] > 0 else "away from" for part in ("meaning", "identifier")}
    if split["verdict"] == "meaning":
        return f"mostly moves the meaning of the answer, {toward['meaning']} the target"
    if split["verdict"] == "identifier":
        away = " (and away from the target's original letter)" * (split["direction"] == "away")
        return f"mostly moves the answer letter, not its meaning{away}"
    if split["meaning"]["stands"] and split["identifier"]["stands"]:
        return f"moves both the letter and the meaning ({toward['meaning']} the target)"
    if split["meaning"]["stands"]:
        return f"moves the meaning {toward['meaning']} the target, but may move the letter as much"
    return "moves the answer letter, but may move the meaning as much"


def subject_of(summary: Summary) -> str:
    audited, pooled = summary["audited"], summary.get("pooled")
    if pooled:
        own = subject_of(next(iter(pooled["runs"].values())))
        count = len(pooled["runs"]) - len(pooled["left_out"])
        return f"Pooled over {count} model{'s' * (count > 1)}, {own[0].lower()}{own[1:]}"
    if not audited["steers"]:
        return f'The intervention "{audited["name"]}"'
    named = {"caa": "The CAA vector", "iti": "The ITI steer", "repaired": "The repaired vector"}
    return named.get(audited["name"], "This vector")


def pairs_tested(summary: Summary) -> int:
    """For one model, in the contrasts that were audited."""
    return sum(summary["data"]["pairs"][name]["test"] for name in summary["studies"]["remap"]["contrasts"])


def scale_note(estimate: Summary) -> str:
    adjusted = "less what random directions do" if "band" in estimate else "with no random control"
    return f"Changes in the log-odds of the target over the source, {adjusted}."


def star_note(estimate: Summary) -> str:
    beyond = " and beyond what random directions do" * ("band" in estimate)
    return f"* Clear of noise: beyond the spread between items{beyond}."


def accuracy_name(accuracy: Summary) -> str:
    named = {"flip rate": "Flip rate (the target answer wins)", "matching rate": "Matching rate"}
    return named.get(accuracy["name"], "Accuracy")


def accuracy_views(accuracy: Summary) -> dict[str, Summary]:
    unlettered = "no_letters_summed" if accuracy["name"] == "accuracy" else "no_letters"
    views = {
        "as reported": "as_lettered",
        "once the letters rotate": "rotated",
        "with no letters": unlettered,
    }
    return {name: accuracy[view] for name, view in views.items()}


def accuracy_sentence(accuracy: Summary) -> str:
    changes = [
        f"{signed(100 * view['change']['value'], 0)}{' points' * (place == 0)} {name}"
        for place, (name, view) in enumerate(accuracy_views(accuracy).items())
    ]
    return f"{accuracy_name(accuracy)}: {', '.join(changes)}."


def steer_sentence(contrast: str, steer: Summary) -> str:
    where = "the attention heads of block" if steer["site"] == "heads" else "block"
    dose, state = (
        f"{norm:,.0f}" if norm >= 10 else two_figures(norm)
        for norm in (abs(steer["alpha"]) * steer["norm"], steer["state_norm"])
    )
    return (
        f"{contrast} at {where} {format_layers(steer['layers'])}, on {TOKENS.get(steer['at'], steer['at'])}: "
        f"alpha {steer['alpha']:g} adds a norm of {dose} to states of {state}"
    )


def repair_command(summary: Summary) -> str | None:
    if summary["verdict"] not in ("identifier", "mixed") or not summary.get("repair_command"):
        return None
    in_memory = summary["data"]["source"] == A_DATAFRAME
    return "steeraudit.repair(data, model=model, ...)" if in_memory else summary["repair_command"]


def from_python(summary: Summary) -> bool:
    """Whether the run was given something in memory, which its command line cannot name."""
    settings = summary["settings"]
    in_memory = settings["vector"] == "(in memory)" or summary["data"]["source"] == A_DATAFRAME
    return bool(in_memory or settings["interventions"])


def command_for(summary: Summary, studies: Iterable[str] | None = None) -> str:
    """The run's command, by default for every study in the summary: some may come from earlier commands."""
    command = shlex.split(summary["command"])
    if command[1] != "audit":
        return summary["command"]
    if "--studies" in command:
        del command[command.index("--studies") : command.index("--studies") + 2]
    names = ",".join(name for name in studies or summary["studies"] if name != "remap")
    return shlex.join([*command, *["--studies", names] * bool(names)])


def claim_command(summary: Summary, claim: str) -> str | None:
    """What to run to test a claim; None where it was tested, or where its study cannot apply."""
    if summary["claims"][claim] != "not_tested":
        return None
    study, settings = TESTED_BY[claim], summary["settings"]
    needs = {}
    if study == "open-ended":
        # A CAA behaviour's folder brings its own prompts and rubric.
        brought = summary["data"]["task"] == "behavior" and study not in summary["not_run"]
        wanted = {"judge": "MODEL"} | ({} if brought else {"open_prompts": "FILE", "rubric": "FILE"})
        needs = {option: value for option, value in wanted.items() if not settings.get(option)}
    if study in summary["not_run"] and not needs:
        return None
    if summary["audited"]["name"] == "repaired":
        needs["vector"] = "FILE"
    if from_python(summary):
        keywords = "".join(f', {option}="{value}"' for option, value in needs.items())
        return f'steeraudit.audit(..., studies="{study}"{keywords})'
    flags = "".join(f" --{option.replace('_', '-')} {value}" for option, value in needs.items())
    if "pooled" in summary or "repair" in summary["studies"]:
        return f"steeraudit audit ... --studies {study}{flags}"
    return command_for(summary, [study]) + flags


def claim_reason(summary: Summary, claim: str) -> str:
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
    found = "better separation and ranking" if claim == "selective" else "a judged change as intended"
    return f"The {study} study {'found' if state == 'supported' else 'did not find'} {found}."


def claim_evidence(summary: Summary, claim: str) -> str:
    command = claim_command(summary, claim)
    return claim_reason(summary, claim) + (f" Run: {command}" if command else "")
