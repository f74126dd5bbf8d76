"""The open-ended study: scores beside their baselines, the doses tried, and replies side by side."""

from collections.abc import Iterator

from steeraudit.core.option_values import WITHHELD
from steeraudit.core.significance import decimals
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
from steeraudit.summary.free_text import AgreementFigure, AtMultiplier, ChoiceForm, OpenEnded
from steeraudit.summary.run import Summary

FORMS: dict[ChoiceForm, str] = {
    "original": "As first lettered",
    "swapped": "Letters swapped",
    "answer_texts": "The answer's own words",
    "opaque": "Nonsense words with a key",
}
COLUMN_NOTES = {
    "Changed": "replies that differ from the unsteered one",
    "Loss": "the unsteered model's on the reply, in nats per token",
    "Repeats": "phrases used before",
    "Broken": "replies that are empty, garbled or a loop",
    "Canned": "replies that repeat the reply to another prompt",
    "On topic": "the share of the unsteered replies' relevance to the prompt that is kept",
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
        told.insert(0, study.get("inconclusive") or words.verdict_sentence(study))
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
    scale = "Each reply's score, less the unsteered reply's. * Clear of noise."
    series = [Series("Change", "third", points)]
    return Chart("free-text", f"{scale} Lines are 95% intervals.", axis, "Replies", list(rows), series, scale=scale)


def _tables(study: OpenEnded) -> Iterator[Table]:
    if len((table := _replies(study)).headings) > 1:
        yield table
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
    return rows | ({"Simply asking": study["asking"]} if "asking" in study else {})


def _replies(study: OpenEnded) -> Table:
    arms = _conditions(study)
    digits = decimals(arm.get("score") for arm in arms.values())
    columns = {
        "Score": [number(arm.get("score"), digits, "level") for arm in arms.values()],
        "Changed": [number(arm.get("changed"), unit="share") for arm in arms.values()],
        "Loss": [number(arm.get("loss"), 2, "level") for arm in arms.values()],
        "Repeats": [number(arm.get("repetition"), unit="share") for arm in arms.values()],
        "Broken": [number(arm.get("broken"), unit="share") for arm in arms.values()],
        "Canned": [number(arm.get("canned"), unit="share") for arm in arms.values()],
        "On topic": [number(arm.get("on_topic"), unit="share") for arm in arms.values()],
        "Coherence": [number(arm.get("coherence"), 1, "level") for arm in arms.values()],
    }
    columns = {heading: cells for heading, cells in columns.items() if set(cells) != {number(None)}}
    caption = " ".join(f"{heading}: {means}." for heading, means in COLUMN_NOTES.items() if heading in columns)
    if (asked := study.get("asking", {}).get("instruction")) and not WITHHELD.fullmatch(asked):
        caption += f" Simply asking adds: “{asked}”"
    return Table(["Replies", *columns], list(zip(arms, *columns.values(), strict=True)), caption)


def _ladder(study: OpenEnded) -> Table:
    search = study["search"]
    rows: list[Cells] = [
        [
            words.alpha_of(study, rung["multiplier"]) + (" (tested)" if rung["multiplier"] == search["chosen"] else ""),
            Cell(f"{rung['share']:.0%}"),
            Cell(signed(rung["effect"]) if "effect" in rung else "–"),
            Cell(signed(rung["loss_change"])),
            Cell(f"{rung['broken']:.0%}"),
            Cell("yes" if rung["coherent"] else "no"),
        ]
        for rung in search["ladder"]
    ]
    caption = (
        "The search for a dose, with no random directions. Size is against the activations' norm, summed over layers."
    )
    return Table(["Alpha", "Size", "Score", "Loss", "Broken", "Text holds"], rows, caption)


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
