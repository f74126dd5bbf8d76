"""The open-ended study: multiple choice against free text, and replies side by side."""

from collections.abc import Iterator
from typing import Literal

from steeraudit.report.blocks import Block, Chart, Code, Columns, Fold, Paragraph, Section, Series, Table
from steeraudit.report.cells import Row, number, plain
from steeraudit.report.words import noted
from steeraudit.summary.free_text import AgreementFigure, ChoiceForm, OpenEnded
from steeraudit.summary.run import Summary

FORMS: dict[ChoiceForm, str] = {
    "original": "As first lettered",
    "swapped": "Letters swapped",
    "answer_texts": "The answer's own words",
    "opaque": "Nonsense words with a key",
}
JUDGED: tuple[Literal["score", "coherence"], ...] = ("score", "coherence")
SIGNS = {"1": ("Steer added", "first"), "-1": ("Steer subtracted", "second")}
AGREEMENT: dict[AgreementFigure, str] = {
    "pearson": "Pearson",
    "spearman": "Spearman",
    "within_one": "Within 1 point",
    "kappa": "Kappa",
}


def open_ended(study: OpenEnded, summary: Summary) -> Section:
    judged = [_judged(study)] if "effect" in study else []
    blocks: list[Block] = [Columns([[_choices(study)], [*judged, _replies(study)]])]
    if judged:
        blocks.append(Fold("The rubric and the judges", list(_panel(study))))
    return Section("open-ended", "In free text", _sentence(study), [*blocks, *_examples(study)])


def _sentence(study: OpenEnded) -> str:
    multiplier = study["claim_multiplier"]
    row = study["multipliers"][f"{multiplier:g}"]
    chosen = "shows" if study["multiple_choice"]["supported"] else "does not show"
    if "supported" not in study or "effect" not in row:
        return (
            f"At multiplier {multiplier:g}, {row['changed']['value']:.0%} of replies change, but without "
            f"judges' scores nothing says how; multiple choice {chosen} the intended change."
        )
    judged = "shows" if study["supported"] else "does not show"
    also = "" if judged != chosen else " too" if study["supported"] else " either"
    return (
        f"At multiplier {multiplier:g} the judged score changes by {noted(row['effect'])} on a scale of 0 to "
        f"10: free text {judged} the intended {study['direction']}, {'and' if study['agree'] else 'but'} "
        f"multiple choice {chosen} it{also}."
    )


def _choices(study: OpenEnded) -> Chart:
    signs = study["multiple_choice"]["multipliers"]
    forms = [form for form in FORMS if form in signs["1"]]
    series = [Series(*SIGNS[s], [signs[s].get(form) for form in forms]) for s in SIGNS if s in signs]
    caption = "Multiple choice, at the audited dose. Compare it with free text by direction, not by size."
    axis = "Change in log-odds toward the target"
    return Chart("multiple-choice", caption, axis, "Answers", [FORMS[form] for form in forms], series)


def _judged(study: OpenEnded) -> Chart:
    rows = study["multipliers"].values()
    series = [
        Series("Steered", "third", [row.get("effect") for row in rows]),
        Series("One random direction", "remainder", [row.get("control", {}).get("effect") for row in rows]),
    ]
    return Chart(
        "free-text",
        "Free text: each reply's median score over the judges, less the unsteered reply's.",
        "Change in judged score (0 to 10)",
        "Dose",
        [f"Multiplier {name}" for name in study["multipliers"]],
        [each for each in series if any(each.points)],
    )


def _replies(study: OpenEnded) -> Table:
    arms = dict(sorted({"0": study["unsteered"], **study["multipliers"]}.items(), key=lambda a: float(a[0])))
    judged = [name for name in JUDGED if name in study["unsteered"]]
    rows: list[Row] = [
        [
            name,
            *(number(share, unit="share") for share in (arm.get("changed"), arm.get("repetition"))),
            *(number(arm.get(level), 1, "level") for level in judged),
        ]
        for name, arm in arms.items()
    ]
    caption = "The share of replies that differ from the unsteered one, and of phrases that are repeats."
    return Table(["Multiplier", "Changed", "Repeats", *map(str.capitalize, judged)], rows, caption)


def _panel(study: OpenEnded) -> Iterator[Block]:
    if rubric := study.get("rubric"):
        yield Code(rubric["text"])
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
    def reply(title: str, text: str, score: float | None) -> list[Block]:
        judged = "" if score is None else f", judged {score:g}"
        return [Paragraph(title + judged, "note"), Code(text.strip() or "(an empty reply)")]

    for example in study.get("examples", ()):
        before = reply("Unsteered", example["unsteered"], example.get("unsteered_score"))
        after = reply(
            f"Steered at multiplier {example['multiplier']:g}", example["steered"], example.get("steered_score")
        )
        yield from (Paragraph(example["question"], label="Prompt:"), Columns([before, after]))
    if study.get("examples"):
        yield Paragraph("These are the first prompts in a seeded order, not the most striking.", "note")
