"""The first screen: the answer, any warning, the main figure, the claims, how sure the run is, and what to run next."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from steeraudit.report import commands, free_text_words, next_step, words
from steeraudit.report.blocks import Block, Cell, Chart, Code, Columns, Paragraph, Row, Section, Table, Unit, number
from steeraudit.report.free_text_words import leads_the_report
from steeraudit.report.sections.free_text import scores_figure
from steeraudit.report.sections.remap import split_figure
from steeraudit.summary.estimate import is_estimate
from steeraudit.summary.run import Claim, Summary


class Rung(NamedTuple):
    """A claim on the ladder, with the one figure that is shown beside it."""

    does: str  # completes "It ..."
    measure: str = ""
    place: str = ""  # of that figure under `studies`, such as "remap.gain"
    unit: Unit = "effect"


# From the weakest claim to the strongest.
LADDER: dict[str, Rung] = {
    "moves_score": Rung("moves the score", "gain", "remap.gain"),
    "follows_meaning": Rung("follows meaning", "meaning", "remap.meaning"),
    "changes_judgement": Rung("changes the judgement", "net flips", "remap.net_flips", "share"),
    "selective": Rung("is selective", "separation", "selectivity.original.separation"),
    "changes_generation": Rung("changes free text", "score"),
    "holds_in_use": Rung("holds in use", "intended, turns 4-6", "in-use.conditions.conversation.intended"),
    "keeps_the_rest": Rung("keeps the rest", "points lost", "damage.worst_loss", "level"),
}
# Warnings that only account for rows of the data. Any other may change the reading, and stays on top.
BOOKKEEPING = re.compile(
    r"Skipped |Merged |Left out |No item has the label|The folder has no separate|[\d,]+ groups share"
)


def blocks(summary: Summary) -> list[Block]:
    warnings = [Paragraph(text, "warning", "Warning:") for text in summary["warnings"] if not BOOKKEEPING.match(text)]
    advice, command = next_step.next_step(summary)
    return [
        verdict(summary),
        *warnings,
        Columns([[block] for block in (main_figure(summary), _ladder(summary)) if block]),
        Paragraph(next_step.how_sure(summary), label="How sure:"),
        Paragraph(advice, label="Next:"),
        *([Code(command)] if command else []),
    ]


def notes(summary: Summary) -> Iterator[Section]:
    """On the data and the vector: what is worth knowing, and does not change the reading."""
    audited = summary["audited"]
    told = [*(text for text in summary["warnings"] if BOOKKEEPING.match(text)), *audited.get("notes", ())]
    file = None if {"build", "sweep"} & summary["studies"].keys() else audited.get("tested_file")  # they name it
    files = [Code(f"The steer as it was tested, with its dose: {file}", file)] if file else []
    if told or files:
        yield Section("notes", "Notes", " ".join(told), files, files)


def main_figure(summary: Summary) -> Chart | None:
    studies = summary["studies"]
    if not leads_the_report(summary):
        return split_figure(studies["remap"])
    return scores_figure(studies["open-ended"]) if "effect" in studies["open-ended"] else None


def verdict(summary: Summary) -> Paragraph:
    """One sentence on the run's strongest evidence. Where it has both kinds, both verdicts come first."""
    studies, in_text = summary["studies"], leads_the_report(summary)
    leader = studies["open-ended"] if in_text else studies["remap"]
    if "verdict" not in leader:  # with no scorer, the run is about what the steer breaks
        found = [studies.get("damage", {}).get("reason"), studies.get("capability", {}).get("finding")]
        return Paragraph(
            " ".join(filter(None, [*found, free_text_words.verdict_sentence(studies["open-ended"])])), "verdict"
        )
    if not leader.get("conclusive", True):
        sentence = words.repair_outcome(summary) + leader["inconclusive"]
    elif in_text:
        sentence = free_text_words.verdict_sentence(studies["open-ended"], words.subject_of(summary))
    else:
        sentence = " ".join([words.headline(summary), *words.other_artefacts(summary)])
    both = words.both_verdicts(summary)
    if not (summary.get("conclusive", True) and leader.get("conclusive", True)):
        return Paragraph(sentence, "verdict", both or "Inconclusive.")
    return Paragraph(f"{both} {sentence}".strip(), "verdict", f"Verdict: {leader['verdict']}.")


def rung(claim: str) -> Rung:
    return LADDER.get(claim, Rung(claim.replace("_", " ")))


def _ladder(summary: Summary) -> Table:
    rows: list[Row] = []
    for claim, state in summary["claims"].items():
        flags = commands.claim_flags(summary, claim)
        reason = "" if flags or state == "supported" else summary["claim_reasons"][claim]
        if (unable := summary["studies"].get("remap", {}).get("cannot_take_test")) and unable in reason:
            reason = "The model cannot take the test."  # the verdict says why
        evidence = Cell(f"add {flags}", mark="flag") if flags else _figure(summary, claim)
        rows.append([Cell(rung(claim).does.capitalize(), reason), Cell(state.replace("_", " "), mark=state), evidence])
    return Table(["Claim, weakest first", "Result", "Evidence"], rows, text_columns=2)


def _figure(summary: Summary, claim: Claim) -> Cell:
    _, measure, place, unit = rung(claim)
    if claim == "changes_generation" and "open-ended" in summary["studies"]:
        estimate: Any = free_text_words.claimed_effect(summary["studies"]["open-ended"])
    else:
        estimate = summary["studies"]
        for key in place.split("."):
            estimate = estimate.get(key, {})
    if not is_estimate(estimate):
        return Cell("")
    cell = number(estimate, words.digits_for(summary["studies"]["remap"]) if place.startswith("remap.") else None, unit)
    return Cell(f"{measure} {cell.text}", interval=cell.interval)
