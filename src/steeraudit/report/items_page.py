"""items.html: every test item and reply with its text. Unlike the report, it holds the user's data."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from steeraudit.core.significance import decimals
from steeraudit.freetext.evidence import ASKING
from steeraudit.freetext.verdict import dose_name
from steeraudit.report import words
from steeraudit.report.blocks import Block, Cell, Cells, Code, Columns, Paragraph, Section, Table
from steeraudit.report.sections.remap import anchor, plotted
from steeraudit.report.sections.use import CHECKS, CONDITIONS
from steeraudit.summary.remap import Example, ShownPrompt
from steeraudit.summary.run import Summary

if TYPE_CHECKING:
    import pandas as pd

MOST_ROWS = 2000  # in each table, so that the page opens at once
LEAST_CHANGE = 1e-4  # less is rounding
FILTERS = {"wrong": "Went the wrong way", "changed": "Changed its answer", "broke": "Broke"}
NUMBERS = ("Before", "After", "Change")
OF_REPLIES = ("Prompt", "Unsteered reply", "Steered reply", *NUMBERS)
SCORES = (
    "Before and after are the scores of the unsteered and the steered reply. A reply broke if it is empty, garbled or "
    "a loop."
)
UNDER = {name: title.lower() for name, title in CONDITIONS.items()} | {
    "conversation": "turn {} of a conversation",
    "long_reply": "part {} of a long reply",
}


class Listed(NamedTuple):
    """One row of a listing."""

    anchor: str
    texts: Sequence[str]
    numbers: Sequence[float]  # before, after and the change; NaN where there is none
    marks: Sequence[str]  # the keys of the `FILTERS` that it passes
    details: str = ""


@dataclass(frozen=True)
class Listing:
    """A table that the reader can sort, search and filter."""

    name: str
    title: str
    note: str
    headings: Sequence[str]
    entries: Sequence[Listed]
    filters: dict[str, str]
    digits: int
    outcomes: Mapping[float, str] = field(default_factory=dict)  # words for a number before or after

    def count(self, mark: str) -> int:
        return sum(mark in entry.marks for entry in self.entries)

    def shown(self, number: float, is_change: bool) -> str:
        if not is_change and number in self.outcomes:
            return self.outcomes[number]
        return "–" if math.isnan(number) else words.signed(number, self.digits)


def listings(summary: Summary, items: "pd.DataFrame", replies: Mapping[str, "pd.DataFrame"]) -> Iterator[Listing]:
    """`replies` has a table for each study that wrote some."""
    if len(items):
        yield _items(summary, items.to_dict("records"))
    for study, listing in {"open-ended": _as_audited, "in-use": _in_use, "damage": _checked}.items():
        if len(replies.get(study, ())):
            yield listing(summary, replies[study].to_dict("records"))


def _items(summary: Summary, rows: list[Any]) -> Listing:
    remap, entries, counts = summary["studies"]["remap"], [], dict[str, int]()
    digits = words.digits_for(remap)
    for row in rows:
        place = counts[row["side"]] = counts.get(row["side"], -1) + 1
        changed = row["answer_before"] != row["answer_after"]
        text = row["text"] if isinstance(row["text"], str) else f"Item {row['item']}"
        label = row["label"] if isinstance(row["label"], str) else ""
        label += f" (steered toward {row['target']})" if len(remap["contrasts"]) > 1 else ""
        texts = [
            "\n".join([text, *(f"• {option}" for option in row["options"])]),
            label,
            f"{row['answer_before']} → {row['answer_after']}" if changed else row["answer_before"],
        ]
        numbers = row["before"], row["after"], row["change"]
        details = "\n".join(_lettering(each, digits) for each in row["letterings"])
        marks = _marks(row["change"], changed, row["broken"])
        entries.append(Listed(anchor(row["side"], place), texts, numbers, marks, details))
    in_figure = {anchor(side, place) for side in remap.get("margins", ()) for place in plotted(remap, side)}
    kept = set(sorted((entry.anchor for entry in entries), key=lambda name: name not in in_figure)[:MOST_ROWS])
    note = (
        "Before and after are the log-odds of the target over the source, averaged over letterings, with no random "
        "direction taken off. The answer is the option that scores highest over all letterings. An item broke if its "
        f"valid answers lost half of their probability. {_cap(len(entries), 'result.items')}"
    )
    if not isinstance(rows[0]["text"], str):
        note += " This run did not store its items' text. Rerun its command to add it."
    headings = ["Item", "Target answer" if summary["data"]["own_options"] else "Label", "Answer", *NUMBERS]
    shown = [entry for entry in entries if entry.anchor in kept]
    return Listing("items", "Test items", note, headings, shown, FILTERS, digits)


def _lettering(each: dict[str, Any], digits: int) -> str:
    said = f"{each['lettering']}: answers {each['letter_before']}, then {each['letter_after']}"
    if math.isnan(each["before"]):
        return said
    return f"{said}; {words.signed(each['before'], digits)} to {words.signed(each['after'], digits)}"


def _as_audited(summary: Summary, rows: list[Any]) -> Listing:
    study = summary["studies"]["open-ended"]
    entries, filters = _beside_unsteered("reply", summary, rows, _sign(study["direction"]), lambda row: ())
    note = f"{SCORES} Random directions' replies are in result.replies. {_cap(len(entries), 'result.replies')}"
    return Listing(
        "replies", "Replies", note, OF_REPLIES, entries[:MOST_ROWS], filters, decimals([study.get("effect")])
    )


def _in_use(summary: Summary, rows: list[Any]) -> Listing:
    def where(row: Any) -> list[str]:
        return [UNDER[row["condition"]].format(row["stage"])]

    rows = [row for row in rows if row["condition"] in UNDER]  # the plain replies are listed already
    sign = _sign(summary["studies"]["open-ended"]["direction"])
    entries, filters = _beside_unsteered("in-use", summary, rows, sign, where)
    note = (
        f"{SCORES} The report counts the later half of a conversation or a long reply, and a long reply breaks as a "
        f"whole. {_cap(len(entries), 'tables/in-use-replies.parquet')}"
    )
    digits = decimals([summary["studies"]["in-use"]["plain"].get("intended")])
    return Listing("in-use", "Replies in use", note, OF_REPLIES, entries[:MOST_ROWS], filters, digits)


def _checked(summary: Summary, rows: list[Any]) -> Listing:
    rows = [row | {"score": float(row["passed"])} for row in rows]
    entries, filters = _beside_unsteered(
        "damage", summary, rows, 1, lambda row: [CHECKS.get(row["check"], row["check"]).lower()]
    )
    note = (
        "Before and after say whether the unsteered and the steered reply pass their check. "
        f"{_cap(len(entries), 'tables/damage-replies.parquet')}"
    )
    filters |= {"wrong": "No longer passes"}
    outcomes = {0.0: "fails", 1.0: "passes"}
    return Listing("damage", "Replies to the checks", note, OF_REPLIES, entries[:MOST_ROWS], filters, 0, outcomes)


def _sign(direction: str) -> int:
    return 1 if direction == "increase" else -1


def _beside_unsteered(
    name: str, summary: Summary, rows: list[Any], sign: int, where: Callable[[Any], Sequence[str]]
) -> tuple[list[Listed], dict[str, str]]:
    """Each reply that was steered or asked for, and the filters that apply. `sign` is that of a change as intended."""

    def prompt_of(row: Any) -> tuple[str, ...]:
        return row["item"], row["contrast"], *where(row)

    study, audited = summary["studies"].get("open-ended", {}), summary["audited"]["name"]
    unsteered = {prompt_of(row): row for row in rows if row["steer"] == "unsteered"}
    doses = {row["multiplier"]: dose_name(row) for row in study.get("multipliers", {}).values()}
    entries: list[Listed] = []
    for row in (row for row in rows if row["steer"] in (audited, ASKING.steer)):
        before, is_steer = unsteered[prompt_of(row)], row["steer"] == audited
        against = is_steer and row["multiplier"] * study.get("claim_multiplier", 0) < 0
        how = doses.get(row["multiplier"], "steered") if is_steer else "simply asking"
        first, second = (each["reply"] if isinstance(each["reply"], str) else "" for each in (before, row))
        change = row["score"] - before["score"]
        marks = _marks((-sign if against else sign) * change, first != second, row.get("broken") is True)
        texts = [f"{row['question']}\n({'; '.join([how, *where(row)])})", first.strip(), second.strip()]
        entries.append(Listed(f"{name}-{len(entries) + 1}", texts, (before["score"], row["score"], change), marks))
    filters = FILTERS | {"changed": "Changed its reply"}
    return entries, {mark: title for mark, title in filters.items() if mark != "broke" or "broken" in rows[0]}


def _marks(change: float, changed: bool, broke: bool) -> list[str]:
    return [name for name, passes in zip(FILTERS, (change < -LEAST_CHANGE, changed, broke), strict=True) if passes]


def _cap(count: int, table: str) -> str:
    if count <= MOST_ROWS:
        return f"The page holds up to {MOST_ROWS:,} rows, and these are all {count:,}."
    return f"The page holds {MOST_ROWS:,} of the {count:,} rows, and {table} has them all."


def example_sections(summary: Summary) -> Iterator[Section]:
    if example := summary["studies"].get("remap", {}).get("example"):
        yield _example(example)


def _example(example: Example) -> Section:
    def column(title: str, shown: ShownPrompt) -> list[Block]:
        rows: list[Cells] = [
            [
                Cell(f"{option['identifier']}. {option['label']}", "target" if option["label"] == target else ""),
                *(Cell(f"{option[state]:.1%}", share=option[state]) for state in ("unsteered", "steered")),
            ]
            for option in shown["options"]
        ]
        table = Table(["Answer", "Unsteered", "Steered"], rows)
        return [Paragraph("", label=title), Code(shown["prompt"]), table]

    def move(shown: ShownPrompt) -> str:
        option = next(option for option in shown["options"] if option["label"] == target)
        return f"from {option['unsteered']:.1%} to {option['steered']:.1%} when it is {option['identifier']}"

    target, (first, second) = example["target"], example["encodings"]
    sentence = f"Steering takes the probability of “{target}” {move(first)}, and {move(second)}."
    blocks: list[Block] = [
        Columns([column("As first lettered", first), column("With the letters moved", second)]),
        Paragraph("This is the test item with the median gain, not the most striking one.", "note"),
    ]
    return Section("example", "One item's prompt, under two letterings", sentence, blocks)
