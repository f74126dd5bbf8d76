"""The first screen: the answer, any warning, the main figure, the claims, how sure the run is, and what to run next."""

from collections.abc import Iterator
from typing import Any

from steeraudit.registry import CLAIMS
from steeraudit.report import commands, free_text_words, next_step, words
from steeraudit.report.blocks import Block, Cell, Cells, Chart, Code, Columns, Paragraph, Section, Table, number
from steeraudit.report.extending import search_outcome
from steeraudit.report.free_text_words import leads_the_report
from steeraudit.report.sections.free_text import scores_figure
from steeraudit.report.sections.remap import on_letters, only_the_letter, split_figure
from steeraudit.summary.estimate import is_estimate
from steeraudit.summary.run import Summary


def blocks(summary: Summary) -> list[Block]:
    serious = [text for text in summary["warnings"] if text not in summary.get("bookkeeping", ())]
    warnings = [Paragraph(text, "warning", "Warning:") for text in serious]
    advice, command = next_step.next_step(summary)
    return [
        verdict(summary),
        *_answer(summary),
        *warnings,
        Columns([[block] for block in (main_figure(summary), _ladder(summary, command)) if block]),
        Paragraph(next_step.how_sure(summary), label="How sure:"),
        Paragraph(advice, label="Next:"),
        *([Code(command)] if command else []),
    ]


def _answer(summary: Summary) -> Iterator[Paragraph]:
    """To the question that the reader of this kind of run came with."""
    if not leads_the_report(summary):
        yield only_the_letter(summary["studies"]["remap"])
    elif good := free_text_words.good_replies_sentence(summary["studies"]["open-ended"]):
        yield Paragraph(good, label="Good replies:")


def notes(summary: Summary) -> Iterator[Section]:
    """On the data and the vector: what is worth knowing, and does not change the reading."""
    audited = summary["audited"]
    told = [*summary.get("bookkeeping", ()), *audited.get("notes", ())]
    file = None if {"build", "sweep"} & summary["studies"].keys() else audited.get("tested_file")  # they name it
    files = [Code(f"The steer as it was tested, with its dose: {commands.in_folder(summary, file)}")] if file else []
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
    if not in_text:
        sentence = on_letters(summary)
    elif not leader.get("conclusive", True):
        sentence = search_outcome(summary) + leader["inconclusive"]
    else:
        sentence = free_text_words.verdict_sentence(studies["open-ended"], words.subject_of(summary))
    both = words.both_verdicts(summary)
    if not (summary.get("conclusive", True) and leader.get("conclusive", True)):
        return Paragraph(sentence, "verdict", both or "Inconclusive.")
    return Paragraph(f"{both} {sentence}".strip(), "verdict", f"Verdict: {words.VERDICTS[leader['verdict']]}.")


def _ladder(summary: Summary, advised: str | None) -> Table | None:
    """The claims that were put to the test. It offers another, unless that is the `advised` command."""
    rows: list[Cells] = []
    for claim, state in summary["claims"].items():
        if words.claim_state(summary, claim) == "not tested":
            continue
        flags = commands.claim_flags(summary, claim)
        reason = "" if flags or state == "supported" else summary["claim_reasons"][claim]
        if reason and summary["claim_codes"].get(claim) == "cannot_take_test":
            reason = "The unsteered model is not shown to answer these questions."  # the verdict says why
        evidence = Cell(f"add {flags}", mark="flag") if flags else _figure(summary, claim)
        rows.append(
            [
                Cell(CLAIMS[claim].does.capitalize(), reason),
                Cell(words.claim_state(summary, claim), mark=state),
                evidence,
            ]
        )
    offers = [
        f"To test whether it {CLAIMS[claim].does}, add {commands.claim_flags(summary, claim)}." * (command != advised)
        for claim, command in commands.untested(summary)
        if words.claim_state(summary, claim) == "not tested"
    ]
    return Table(["Claim, weakest first", "Result", "Evidence"], rows, "".join(offers[:1]), 2) if rows else None


def _figure(summary: Summary, claim: str) -> Cell:
    measure, place, unit = CLAIMS[claim].measure, CLAIMS[claim].place, CLAIMS[claim].unit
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
