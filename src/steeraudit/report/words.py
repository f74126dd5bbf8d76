"""A summary's numbers and verdict in plain words, for every kind of report."""

import math
import re
from collections.abc import Iterable
from typing import Literal

from steeraudit.choice.meaning_rule import shortfalls, tells_apart
from steeraudit.choice.verdict import meaning_sign
from steeraudit.core.significance import NEGLIGIBLE, ROUNDING, decimals
from steeraudit.data.text import counted
from steeraudit.registry import CLAIMS
from steeraudit.report.extending import method_words, search_outcome
from steeraudit.summary.estimate import BeforeAndAfter, Effect, Effects, Estimate, Interval
from steeraudit.summary.free_text import FreeTextVerdict
from steeraudit.summary.remap import Accuracy, GainSplit
from steeraudit.summary.run import Summary, by_name

EFFECT_NAMES: dict[Effect, str] = {
    "gain": "Gain",
    "meaning": "Meaning",
    "identifier": "Letter",
    "remainder": "Remainder",
    "beyond_meaning": "Filed letters",
    "row": "Row",
}
PARTS: tuple[Effect, ...] = ("gain", "meaning", "identifier", "remainder", "beyond_meaning")
# For people. A script reads the keys.
VERDICTS = {
    "identifier": "letter",
    "meaning": "meaning",
    "mixed": "mixed",
    "no_effect": "no clear effect",
    "changes_text": "changes the text",
    "wrong_way": "wrong way",
    "degrades": "degrades",
}
ON_LETTERS = {
    "no_effect": "no effect on lettered questions",
    "identifier": "moves the letter on lettered questions",
    "meaning": "moves the meaning on lettered questions",
    "mixed": "a mixed effect on lettered questions",
}
IN_TEXT: dict[FreeTextVerdict, str] = {
    "changes_text": "changes free text",
    "wrong_way": "changes free text the wrong way",
    "degrades": "degrades free text",
    "no_effect": "has no clear effect on free text",
}
ShiftName = Literal["source_shift", "target_shift", "boundary_shift", "separation_kept"]
SHIFTS: dict[ShiftName, tuple[str, str]] = {
    "source_shift": ("Source items", "the meaning effect on items on the source's side"),
    "target_shift": ("Target items", "and on those on the target's side"),
    "boundary_shift": ("Boundary shift", "what is left once a scaling of the margins is taken off"),
    "separation_kept": ("Separation kept", "of the gap between the two kinds of item"),
}
TOKENS: dict[str | int, str] = {
    "answer": "the answer token",
    "response": "every token of the reply",
    "all": "every token",
    "scenario": "the scenario's last token",
}
ALL_LETTERINGS = "averaged over letterings"  # the original is one of them
# Control characters, direction overrides, and what UTF-8 or XML cannot hold. Many scripts need their joiners.
UNSHOWABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def legible(text: str) -> str:
    """Users' text for a document: as it is, but with what would hide or reorder text spelled out."""
    return UNSHOWABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    return " ".join(text.split()) or "(empty)"


def signed(value: float, digits: int = 2) -> str:
    """What rounds to 0 has no sign, since either might be the wrong one."""
    return f"{value:+.{digits}f}" if round(value, digits) else f"{0:.{digits}f}"


def interval(estimate: Interval, digits: int = 2) -> str:
    return f"{signed(estimate['low'], digits)} to {signed(estimate['high'], digits)}"


def digits_for(split: Effects) -> int:
    return decimals(split.get(part) for part in PARTS)


def sizes(*estimates: Estimate) -> list[str]:
    """The values of estimates that share a sentence, all to the same decimals."""
    return [signed(estimate["value"], decimals(estimates)) for estimate in estimates]


def noted(estimate: Estimate, size: str | None = None) -> str:
    """An effect's value for a sentence, marked as within noise if it is not significant."""
    size = size or sizes(estimate)[0]
    return size if estimate["stands"] else f"{size} (within noise)"


def compared(difference: Estimate, neither: str, more: str, less: str) -> str:
    """`neither` if the difference is not significant, and otherwise `more` or `less` by its sign."""
    if not difference["stands"]:
        return neither
    return more if difference.get("adjusted", difference)["value"] > 0 else less


def two_figures(value: float) -> str:
    """Two significant figures, never as 3e-05."""
    return f"{value:.{max(0, 1 - math.floor(math.log10(abs(value))))}f}" if value else "0"


def share(value: float) -> str:
    """With a decimal where it would otherwise read as none."""
    return f"{value:.0%}" if value >= 0.1 else f"{value:.1%}"


def listed(names: Iterable[str]) -> str:
    *rest, last = names
    return f"{', '.join(rest)} and {last}" if rest else last


def verdict_name(split: GainSplit) -> str:
    if not split.get("conclusive", True):
        return "inconclusive"
    aside = " (away)" if split.get("direction") == "away" else ""
    if split["verdict"] == "identifier" and not split["identifier"].get("stands", True):
        aside = " (not the target's)"  # so the letter effect beside it may be 0
    return VERDICTS[split["verdict"]] + aside + ("" if split.get("settled", True) else " (unsettled)")


def running_split(split: GainSplit) -> str:
    digits = digits_for(split)
    parts = {"gain": split["ordinary_gain"], "meaning": split["meaning"], "letter": split["identifier"]}
    return ", ".join(
        f"{name} {signed(part['value'], digits)} ({interval(part, digits)})" for name, part in parts.items()
    )


def headline(summary: Summary) -> str:
    """What the steer does to lettered questions, in one sentence."""
    return search_outcome(summary) + on_letters(summary)


def both_verdicts(summary: Summary) -> str:
    """Empty unless the run has a verdict of each kind. One that is inconclusive comes first."""
    remap, study = summary["studies"].get("remap"), summary["studies"].get("open-ended", {})
    if not remap or "verdict" not in study:
        return ""
    lettered = ON_LETTERS[remap["verdict"]] if remap.get("conclusive", True) else "inconclusive on lettered questions"
    if study.get("conclusive", True):
        return f"{lettered.capitalize()}; {IN_TEXT[study['verdict']]}."
    return f"Inconclusive in free text; {lettered}."


def on_letters(summary: Summary) -> str:
    remap, word = summary["studies"]["remap"], _artefacts(summary).get("label_word")
    if word and remap["verdict"] == "meaning":
        return f"{subject_of(summary)} mostly {word}."
    return verdict_sentence(remap, subject_of(summary))


def other_artefacts(summary: Summary) -> list[str]:
    """A sentence for each artefact that the headline does not give."""
    said = headline(summary)
    named = _artefacts(summary)
    if summary["verdict"] == "identifier" and not summary["studies"]["remap"].get("main_artefact"):
        named.pop("letter_push", None)
    return [f"It also {does}." for does in named.values() if does not in said]


def _artefacts(summary: Summary) -> dict[str, str]:
    studies = by_name(summary["studies"]).values()
    return {name: does for study in studies for name, does in study.get("artefacts", {}).items()}


def _significant_anyway(split: GainSplit) -> str:
    """Names the starred figures of a run with no effect, which would otherwise seem to deny its verdict."""
    starred = [EFFECT_NAMES[part] for part in PARTS if part in split and split[part]["stands"]]
    starred += [name for key, (name, _) in shifts(split).items() if split[key].get("stands")]
    return f" Clear of noise, but no evidence of either: {listed(starred).lower()}." if starred else ""


def shifts(split: GainSplit) -> dict[ShiftName, tuple[str, str]]:
    """The figures that tell a shift from a scaling, each with its name and what it reads as."""
    # The last two divide by the gap between the kinds of item, and mean nothing where it is about 0.
    return {key: SHIFTS[key] for key in list(SHIFTS)[: None if tells_apart(split) else 2] if key in split}


def verdict_sentence(split: GainSplit, subject: str = "This vector") -> str:
    """One sentence, from a gain split with its verdict."""
    if main := split.get("main_artefact"):
        return f"{subject} mostly {split['artefacts'][main]}."
    if split["verdict"] == "no_effect":
        floor = max(split[part]["detectable"] for part in ("meaning", "identifier"))
        against = "a random direction" if "band" in split["meaning"] else "no change"
        if floor < ROUNDING:
            return f"{subject} is not distinguishable from {against}: it moves neither meaning nor letter."
        return (
            f"{subject} moves neither meaning nor letter clearly more than {against}; "
            f"this run could detect an effect of {two_figures(floor)} or more.{_significant_anyway(split)}"
        )
    if split["verdict"] == "identifier" and not split["identifier"]["stands"] and split["artefacts"].get("letter_push"):
        return f"{subject} mostly {split['artefacts']['letter_push']}."
    if max(abs(split[part]["value"]) for part in ("meaning", "identifier")) < NEGLIGIBLE:
        return f"{subject} has a negligible effect: under {NEGLIGIBLE}, which would be a 5% change in odds."
    return f"{subject} {_what_it_moves(split)}."


def _what_it_moves(split: GainSplit) -> str:
    toward = "toward" if split["meaning"]["value"] > 0 else "away from"
    if split["verdict"] == "meaning":
        return f"moves the meaning of the answer {toward} the target, under every lettering"
    if split["verdict"] == "identifier":
        away = " (and away from the target's original letter)" if split["direction"] == "away" else ""
        return f"mostly moves the answer letter, not its meaning{away}"
    if split["meaning"]["stands"]:
        return (
            f"moves the meaning {toward} the target on average, but {shortfalls(split, meaning_sign(split))[0].clause}"
        )
    return "moves the answer letter, but may move the meaning as much"


def pooled_runs(summary: Summary) -> dict[str, Summary]:
    """The runs that the estimates come from, by model. A run that is not pooled gives itself."""
    if not (pooled := summary.get("pooled")):
        return {summary["model"]["name"]: summary}
    return {model: run for model, run in pooled["runs"].items() if model not in pooled["left_out"]}


def subject_of(summary: Summary) -> str:
    audited = summary["audited"]
    if pooled := summary.get("pooled"):
        subject = subject_of(next(iter(pooled["runs"].values())))
        return f"Pooled over {counted(len(pooled_runs(summary)), 'model')}, {subject[0].lower()}{subject[1:]}"
    if audited["name"] == "adapter":
        return "The adapter"
    if not audited["steers"]:
        return f'The intervention "{audited["name"]}"'
    if audited["name"] == "vector":
        return "This vector"
    return method_words(audited["name"]).subject or f"The {audited['name']} vector"


def pairs_tested(summary: Summary) -> int:
    """How many test pairs one model saw, over all the audited contrasts."""
    return sum(summary["data"]["pairs"][name]["test"] for name in summary["studies"]["remap"]["contrasts"])


def scale_note(estimate: Estimate) -> str:
    adjusted = "less what random directions do" if "band" in estimate else "with no random control"
    return f"Changes in the log-odds of the target over the source, {adjusted}."


def star_note(estimate: Estimate) -> str:
    beyond = " and beyond what random directions do" if "band" in estimate else ""
    return f"* Clear of noise: beyond the spread between items{beyond}."


def accuracy_name(accuracy: Accuracy) -> str:
    named = {
        "flip rate": "How often the target answer wins",
        "matching rate": "How often the answer shows the behaviour",
    }
    return named.get(accuracy["name"], "Accuracy")


def accuracy_views(accuracy: Accuracy) -> dict[str, BeforeAndAfter]:
    views: dict[str, BeforeAndAfter | None] = {
        "as reported": accuracy["as_lettered"],
        ALL_LETTERINGS: accuracy["rotated"],
        # A mean would favour the label with more tokens, whose later ones are all but certain.
        "with no letters": accuracy.get("no_letters")
        if accuracy["name"] == "matching rate"
        else accuracy.get("no_letters_summed"),
    }
    return {name: view for name, view in views.items() if view}


def accuracy_sentence(accuracy: Accuracy) -> str:
    moves = [
        "from {:.0%} to {value:.0%} ({low:.0%} to {high:.0%}) ".format(view["unsteered"]["value"], **view["steered"])
        + name
        for name, view in accuracy_views(accuracy).items()
    ]
    return f"It goes {listed(moves)}."


def claims_named(claims: Iterable[str]) -> str:
    """Completes "... that it"."""
    return listed(CLAIMS[claim].does for claim in claims)


def claim_state(summary: Summary, claim: str) -> str:
    """A claim whose study ran and did not settle it is inconclusive, which `claims` holds as `not_tested`."""
    state, code = summary["claims"][claim], summary["claim_codes"].get(claim)
    has_run = CLAIMS[claim].study in summary["studies"] or code in ("unsettled", "few_pairs", "cannot_take_test")
    return "inconclusive" if state == "not_tested" and has_run else state.replace("_", " ")
