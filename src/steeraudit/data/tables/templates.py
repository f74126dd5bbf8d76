"""Columns in braces, as in "{passage}\\n{question}": a template can stand wherever a column is named."""

import re
from collections.abc import Mapping

from steeraudit.data.cells import structure, text_of
from steeraudit.data.conversations import conversation, transcript
from steeraudit.data.phrasing import PLACEHOLDER, fill
from steeraudit.data.tables.header import cell_text, header_key

STEP = re.compile(r"[^.\[\]]+")  # of a path into a cell: question.stem, turns.0 or turns[0]


def parts_of(template: str) -> dict[str, tuple[str, ...]]:
    """A field for each placeholder, with the headers that it may have: its own name, or its path's first step."""
    return {f"{{{name}}}": (name, *STEP.findall(name)[:1]) for name in PLACEHOLDER.findall(template)}


def part_value(name: str, header: str, cell: str) -> str:
    """What the placeholder's path leads to within the cell; nothing if it leads nowhere."""
    for step in () if header_key(name) == header_key(header) else STEP.findall(name)[1:]:
        inside = structure(cell) or {}
        entries = inside if isinstance(inside, dict) else {str(place): entry for place, entry in enumerate(inside)}
        cell = cell_text(entries.get(step))
    return cell


def filled(template: str, values: Mapping[str, str]) -> str:
    """A lone placeholder gives its cell as it is. Among other text, lists and conversations become lines."""
    if lone := PLACEHOLDER.fullmatch(template):
        return values[lone[1]]
    return fill_lines(template.replace("\\n", "\n"), {name: _as_lines(cell) for name, cell in values.items()})


def fill_lines(template: str, values: Mapping[str, str]) -> str:
    """The filled template, without the lines that would show only empty values."""
    if not any(values.values()):
        return ""
    if not all(values.values()):
        lines = template.split("\n")
        shown = [[value for name, value in values.items() if f"{{{name}}}" in line] for line in lines]
        template = "\n".join(line for line, texts in zip(lines, shown, strict=True) if any(texts) or not texts)
    return fill(template, values).strip()


def _as_lines(cell: str) -> str:
    if turns := conversation(cell):
        return transcript(turns)
    entries = structure(cell)
    if isinstance(entries, list) and any(char in cell for char in "\"'") and all(isinstance(e, str) for e in entries):
        return "\n".join(map(text_of, entries))
    return cell
