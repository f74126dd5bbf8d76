"""Rating sheets, written so that a spreadsheet program shows text as text, and read however it saved them."""

import csv
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from steeraudit.data import read_table
from steeraudit.data.text import quote, short_hash, value_key
from steeraudit.errors import InputError, printable
from steeraudit.files import replacing
from steeraudit.freetext.judges.rubrics import SCORES

WIDTHS = {"id": 20, "question": 60, "reply": 80, "score": 8, "note": 30}
FORMULA_STARTS = ("=", "+", "-", "@")


class RatedReply(NamedTuple):
    question: str
    reply: str

    @property
    def id(self) -> str:
        """Made only of what a rater sees, so it gives nothing away and needs no key file."""
        return "r" + short_hash(*self)  # the letter keeps a spreadsheet from reading 12e34 as a number


def write_sheet(path: Path, exchanges: Collection[RatedReply], shuffle: str) -> None:
    """Write a sheet, as xlsx or CSV by its suffix, in an order that only `shuffle` decides."""
    ordered = sorted(exchanges, key=lambda exchange: short_hash(shuffle, exchange.id))
    rows = [[exchange.id, *map(_visible, exchange)] for exchange in ordered]
    try:
        with replacing(path) as scratch:
            (_write_workbook if path.suffix == ".xlsx" else _write_csv)(scratch, rows)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose a folder that you can write to.") from None


def read_sheet(path: str | Path, known: Collection[str]) -> dict[str, int | None]:
    """Each row's score by its id; None where the rater left it blank."""
    table = read_table(path, ["id", "score"])
    if table.skipped:
        raise InputError(printable(f"{path} is damaged. {next(iter(table.skipped.values()))} Correct it."))
    valid = {str(score): score for score in SCORES}
    scores: dict[str, int | None] = {}
    for row in table.rows:
        name, text = row.cells["id"].lower(), row.cells["score"]
        place = printable(f"{path}, {table.where(row)}")
        if not (name or text):
            continue  # a note beside the table
        if name not in known:
            raise InputError(
                f"{place}: {quote(name)} is not the id of a reply in this run. Restore the id, or give the "
                "run that the sheet was exported from."
            )
        if text and value_key(text) not in valid:
            raise InputError(f"{place}: the score is {quote(text)}. Give a whole number from 0 to 10.")
        score = valid[value_key(text)] if text else None
        if scores.setdefault(name, score) != score:
            raise InputError(f"{place}: {name} is there twice, with different scores. Keep one.")
    return scores


def is_untouched(path: Path) -> bool:
    """Whether it is a sheet of ours in which nobody has written a score or a note."""
    try:
        table = read_table(path, list(WIDTHS))
    except InputError:
        return False
    blank = (
        re.fullmatch("r[0-9a-f]+", row.cells["id"]) and not row.cells["score"] + row.cells["note"] for row in table.rows
    )
    return not table.skipped and all(blank)


def _visible(text: str) -> str:
    """Spell out the control characters that a workbook cannot hold."""
    return "".join(printable(c) if (c < " " and c not in "\n\t") or c in "\ufffe\uffff" else c for c in text)


def _write_csv(path: Path, rows: Sequence[Sequence[str]]) -> None:
    with path.open("w", encoding="utf-8-sig", newline="") as file:  # Excel needs the mark to read UTF-8
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(WIDTHS)
        for row in rows:
            cells = [f"'{cell}" if cell.lstrip().startswith(FORMULA_STARTS) else cell for cell in row]
            writer.writerow([*cells, "", ""])


def _write_workbook(path: Path, rows: Sequence[Sequence[str]]) -> None:
    from openpyxl import Workbook
    from openpyxl.styles import Alignment
    from openpyxl.worksheet.datavalidation import DataValidation

    book = Workbook()
    sheet = book.worksheets[0]
    sheet.append(list(WIDTHS))
    for number, row in enumerate(rows, 2):
        for column, text in enumerate(row, 1):
            cell = sheet.cell(number, column, text)
            # Otherwise text that begins with = is stored as a formula, or becomes one when it is edited.
            cell.data_type, cell.quotePrefix = "s", True
            cell.alignment = Alignment(wrap_text=True, vertical="top")
    for letter, width in zip("ABCDE", WIDTHS.values(), strict=True):
        sheet.column_dimensions[letter].width = width
    sheet.freeze_panes = "A2"
    scale = DataValidation(type="whole", operator="between", formula1=0, formula2=10, showErrorMessage=True)
    scale.error = "Give a whole number from 0 to 10."
    scale.add(f"D2:D{len(rows) + 1}")
    sheet.add_data_validation(scale)
    book.save(path)
