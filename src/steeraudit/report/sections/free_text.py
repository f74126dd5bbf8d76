"""The open-ended study: scores beside their baselines, the doses tried, and replies side by side."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Literal

from steeraudit.core.option_values import WITHHELD
from steeraudit.core.significance import decimals
from steeraudit.data.text import counted
from steeraudit.freetext.verdict import claimed_row, dose_name
from steeraudit.report import free_text_words as words
from steeraudit.report.blocks import (
    Block,
    Cell,
    Cells,
    Chart,
    Code,
    Columns,
    Fold,
    Paragraph,
    Section,
    Series,
    Table,
    number,
    plain,
)
from steeraudit.report.words import signed
from steeraudit.summary.free_text import AgreementFigure, AtMultiplier, ChoiceForm, OpenEnded, ReadArm
from steeraudit.summary.run import Summary

FORMS: dict[ChoiceForm, str] = {
    "original": "As first lettered",
    "swapped": "Letters swapped",
    "answer_texts": "The answer's own words",
    "opaque": "Nonsense words with a key",
}
ASKED, BOTH = "Simply asking", "Asked and steered"
COLUMN_NOTES = {
    "Good": "coherent, answering the prompt, and as described if there is a trait",
    "Cut off": "at the limit on tokens",
    "Changed": "replies that differ from the unsteered one",
    "Loss": "the unsteered model's on the reply, in nats per token; or its loss when asked for the manner, if lower",
    "Repeats": "phrases used before",
    "Broken": "replies that are empty, garbled or a loop",
    "Loop later": "replies that loop if they go on to their end",
    "Canned": "replies that repeat the reply to another prompt",
    "Relevance": "to the prompt, roughly, as a share of the unsteered replies'",
}
SIGNS = {"1": ("Steer added", "first"), "-1": ("Steer subtracted", "second")}
AGREEMENT: dict[AgreementFigure, str] = {
    "pearson": "Pearson",
    "spearman": "Spearman",
    "within_one": "Within 1 point",
    "kappa": "Kappa",
}


def open_ended(study: OpenEnded, summary: Summary) -> Section:
    told = [words.dose_sentence(study), words.asking_sentence(study), words.choices_sentence(study)]
    tables, examples = list(_tables(study)), list(_examples(study))
    blocks: list[Block] = [*tables]
    charts = [_choices(study)] if "multiple_choice" in study else []
    if not words.leads_the_report(summary):  # or else the first screen has the verdict and its figure
        good = words.good_replies_sentence(study)
        told[:0] = [study.get("inconclusive") or words.verdict_sentence(study), good and f"Good replies: {good}"]
        charts += [scores_figure(study)] if "effect" in study else []
    blocks[:0] = [Columns([[chart] for chart in charts])] if charts else []
    if "judges" in claimed_row(study) and "effect" in study:
        blocks.append(Fold("The rubric and the judges", list(_panel(study))))
    return Section(
        "open-ended", "In free text", " ".join(filter(None, told)), [*blocks, *examples], [*tables, *examples]
    )


def scores_figure(study: OpenEnded) -> Chart:
    """In the scorer's own direction, with the random directions' null interval where the claim is tested."""
    claimed, rows = claimed_row(study), _conditions(study)
    del rows["Unsteered"]
    points = [row.get("effect") for row in rows.values()]
    points[list(rows).index(dose_name(claimed).capitalize())] = words.claimed_effect(study)
    axis = f"Change in {words.scorer_of(study)['measures']}"
    scale = "Each reply's score, less the unsteered reply's. Only the steer is tested. * Clear of noise."
    series = [Series("Change", "third", points)]
    return Chart("free-text", f"{scale} Lines are 95% intervals.", axis, "Replies", list(rows), series, scale=scale)


def _tables(study: OpenEnded) -> Iterator[Table]:
    yield from (table for table in (_replies(study), _damage(study)) if len(table.headings) > 1)
    if others := study.get("other_scorers"):
        rows: list[Cells] = [[name, number(change)] for name, change in others.items()]
        yield Table(["Other scorer", "Change"], rows, "Less what random directions do. These decide nothing.")
    if "ladder" in study.get("search", {}):
        yield _ladder(study)


def _conditions(study: OpenEnded) -> dict[str, AtMultiplier]:
    rows = {"Unsteered": study["unsteered"]}
    for row in study["multipliers"].values():
        rows[dose_name(row).capitalize()] = row
        if "control" in row:
            rows[f"A random direction, {dose_name(row)}"] = row["control"]
    beside: dict[str, AtMultiplier | None] = {ASKED: study.get("asking"), BOTH: study.get("both")}
    return rows | {name: row for name, row in beside.items() if row}


def _replies(study: OpenEnded) -> Table:
    arms = _conditions(study)
    read: dict[str, ReadArm] = {"Unsteered": "unsteered", ASKED: "asked", BOTH: "both"}
    read[dose_name(claimed_row(study)).capitalize()] = "steered"
    shares = {"Good": study.get("good_replies"), "Answers": study.get("answering"), "Trait": study.get("with_trait")}
    columns = {
        heading: [number(each.get(read[name]) if name in read else None, unit="share") for name in arms]
        for heading, each in shares.items()
        if each
    }
    scores = {"Score": [arm.get("score") for arm in arms.values()]}
    for name in study["unsteered"].get("other_scores", ()):
        scores[name] = [arm.get("other_scores", {}).get(name) for arm in arms.values()]
    columns |= {name: [number(each, decimals(found), "level") for each in found] for name, found in scores.items()}
    columns["Words"] = [number(arm.get("words"), 0, "level") for arm in arms.values()]
    columns["Cut off"] = [number(arm.get("cut_off"), unit="share") for arm in arms.values()]
    notes = []
    if "good_replies" in study:
        prompts = counted(study["good_replies"]["steered"]["groups"], "prompt")
        notes.append(f"The replies to {prompts} were read by {study.get('reader', 'several readers')}.")
    if (asked := study.get("asking", {}).get("instruction")) and not WITHHELD.fullmatch(asked):
        notes.append(f"Simply asking adds: “{asked}”")
    return _by_arm(arms, columns, notes)


def _damage(study: OpenEnded) -> Table:
    arms = _conditions(study)
    columns = {
        "Changed": [number(arm.get("changed"), unit="share") for arm in arms.values()],
        "Loss": [number(arm.get("loss"), 2, "level") for arm in arms.values()],
        "Repeats": [number(arm.get("repetition"), unit="share") for arm in arms.values()],
        "Broken": [number(arm.get("broken"), unit="share") for arm in arms.values()],
        "Loop later": [number(arm.get("looping"), unit="share") for arm in arms.values()],
        "Canned": [number(arm.get("canned"), unit="share") for arm in arms.values()],
        "Relevance": [number(arm.get("on_topic"), unit="share") for arm in arms.values() if "reader" not in study],
        "Coherence": [number(arm.get("coherence"), 1, "level") for arm in arms.values()],
    }
    return _by_arm(arms, columns)


def _by_arm(arms: Collection[str], columns: Mapping[str, list[Cell]], notes: Sequence[str] = ()) -> Table:
    shown = {heading: cells for heading, cells in columns.items() if set(cells) - {number(None)}}
    explained = [f"{heading}: {means}." for heading, means in COLUMN_NOTES.items() if heading in shown]
    return Table(["Replies", *shown], list(zip(arms, *shown.values(), strict=True)), " ".join([*explained, *notes]))


def _ladder(study: OpenEnded) -> Table:
    search = study["search"]
    read: dict[str, Literal["good", "answering", "with_trait"]] = {}
    if any("good" in rung for rung in search["ladder"]):
        read = {"Good": "good", "Answers": "answering", "Trait": "with_trait"}
    rows: list[Cells] = [
        [
            words.alpha_of(study, rung["multiplier"]) + (" (tested)" if rung["multiplier"] == search["chosen"] else ""),
            *(Cell(f"{rung[key]:.0%}" if key in rung else "–") for key in read.values()),
            Cell(signed(rung["effect"]) if "effect" in rung else "–"),
            Cell(signed(rung["loss_change"])),
            Cell(f"{rung['broken']:.0%}"),
            Cell("yes" if rung["coherent"] else "loops later" if "looping" in rung else "no"),
        ]
        for rung in search["ladder"]
    ]
    caption = "The search for a dose, on other prompts and with no random directions."
    return Table(["Alpha", *read, "Score change", "Loss change", "Broken", "Text holds"], rows, caption)


def _choices(study: OpenEnded) -> Chart:
    signs = study["multiple_choice"]["multipliers"]
    forms = [form for form in FORMS if form in signs["1"]]
    series = [Series(*SIGNS[s], [signs[s].get(form) for form in forms]) for s in SIGNS if s in signs]
    caption = "Multiple choice, at the audited dose. Compare it with free text by direction, not by size."
    axis = "Change in log-odds toward the target"
    return Chart("multiple-choice", caption, axis, "Answers", [FORMS[form] for form in forms], series)


def _panel(study: OpenEnded) -> Iterator[Block]:
    if rubric := study.get("rubric"):
        yield Code(rubric["name"] if WITHHELD.fullmatch(rubric["text"]) else rubric["text"])
    rows = study["multipliers"]
    judges = dict.fromkeys(judge for row in rows.values() for judge in row.get("judges", ()))
    yield Table(
        ["Judge", *(f"Multiplier {name}" for name in rows)],
        [[judge, *(number(row.get("judges", {}).get(judge)) for row in rows.values())] for judge in judges],
        "The change in score that each judge finds alone.",
    )
    if agreed := study.get("agreement"):
        yield Table(
            ["Judges", *AGREEMENT.values()],
            [[f"{a['first']} and {a['second']}", *(plain(a.get(m)) for m in AGREEMENT)] for a in agreed],
        )


def _examples(study: OpenEnded) -> Iterator[Block]:
    examples = study.get("examples", [])
    for example in examples:
        headings = [
            words.scored("Unsteered", example.get("unsteered_score")),
            words.scored(f"Steered at {dose_name(claimed_row(study))}", example.get("steered_score")),
        ]
        replies = [reply.strip() or "(an empty reply)" for reply in (example["unsteered"], example["steered"])]
        yield Paragraph(example["question"], label=words.example_title(example))
        yield Table(headings, [replies], text_columns=2)
    if examples and "kind" not in examples[0]:
        yield Paragraph("These are the first prompts in a seeded order, not the most striking.", "note")
