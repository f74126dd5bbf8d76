"""The raw table that every format is read into, and finding the header and the wanted columns in it."""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from steeraudit.data import limits
from steeraudit.data.text import clean, listing, normalise, quote
from steeraudit.errors import InputError

Wanted = Mapping[str, Sequence[str]]
SPREADSHEET_ERRORS = frozenset({"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"})
NumberedRow = tuple[int, Sequence[object]]
HEAD_ROWS = 50  # how far down a header is looked for


class MissingColumns(InputError):
    """No row of the file names the wanted columns."""


@dataclass(frozen=True)
class Body:
    """All rows of a raw table, each with the number by which a user would find it."""

    description: str
    rows: Iterable[NumberedRow]


@dataclass(frozen=True)
class RawTable:
    """One way to see a file as rows: under one separator, say, or one sheet of a workbook."""

    head: Sequence[NumberedRow]  # the first rows, enough to tell whether this is the right way
    read: Callable[[], Body]
    unit: str = "line"  # what the row numbers count
    keyed: bool = False  # the format names its columns, and the names are the first row
    sheet: str = ""
    separator: str = ""
    key: str = ""  # of the JSON object, under which its rows are listed
    classes: tuple[str, ...] = ()  # where a JSON file says that its columns are contrasting classes


@dataclass(frozen=True)
class Header:
    """Where the wanted columns are."""

    raw: RawTable
    number: int | None  # the header's row; None where there is none
    names: tuple[str, ...]
    positions: dict[str, int]
    warnings: tuple[str, ...] = ()

    def head_rows(self) -> list[list[str]]:
        """The first rows as text, without their empty cells at the end."""
        rows = [[cell_text(cell) for cell in cells] for _, cells in self.raw.head]
        return [cells[: max((at + 1 for at, cell in enumerate(cells) if cell), default=0)] for cells in rows]

    def is_first_row(self) -> bool:
        """Whether nothing but a title stands above it. Further down, a row of data can look like a header."""
        above = (cells for number, cells in self.raw.head if number < (self.number or 0))
        return all(sum(map(bool, map(cell_text, cells))) < sum(map(bool, self.names)) for cells in above)


def cell_text(value: Any) -> str:
    """Any cell as text. Lists and objects become JSON."""
    if isinstance(value, str):
        return "" if value in SPREADSHEET_ERRORS else clean(value)
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars
        value = value.tolist()
    if value is None or value != value:
        return ""
    if isinstance(value, dict | list | tuple):
        return json.dumps(value, skipkeys=True, default=lambda part: getattr(part, "tolist", part.__str__)())
    if isinstance(value, bytes):
        return clean(value.decode(errors="replace"))
    return clean(str(int(value) if isinstance(value, float) and value.is_integer() else value))


def find_header(raw_tables: Sequence[RawTable], wanted: Wanted, optional: Collection[str]) -> Header:
    """The header that has every required column, or the bare columns if they are given by number."""
    if not any(cell_text(cell) for raw in raw_tables for _, cells in raw.head for cell in cells):
        raise InputError("it is empty. Give a file with one row per item.")
    required = [field for field in wanted if field not in optional]
    numbered = bool(required) and all(_number(wanted[field]) for field in required)
    if numbered and not raw_tables[0].keyed:
        return _by_number(raw_tables, wanted, required)
    headers = [header for raw in raw_tables if (header := _best_row(raw, wanted))]
    headers.sort(
        key=lambda header: (len(header.positions), 0 if header.raw.sheet else len(header.names)),
        reverse=True,
    )
    complete = [header for header in headers if header.positions and set(required) <= set(header.positions)]
    if not complete:
        raise MissingColumns(_missing(headers[0], wanted, required or list(wanted)))
    chosen = complete[0]
    for position in chosen.positions.values():
        if chosen.names.count(name := chosen.names[position]) > 1:
            raise InputError(f"two columns are named {quote(name)}. Rename or remove one of them.")
    if others := [header.raw.sheet for header in complete[1:] if header.raw.sheet]:
        warning = (
            f"Only the sheet {quote(chosen.raw.sheet)} was read, although {listing(others)} has the same "
            "columns. Move rows onto that sheet to include them."
        )
        return Header(chosen.raw, chosen.number, chosen.names, chosen.positions, (warning,))
    return chosen


def likeliest_names(raw_tables: Sequence[RawTable]) -> tuple[str, ...]:
    """The first row with several cells, under the separator that gives it the most."""
    return max((header.names for raw in raw_tables if (header := _best_row(raw, {}))), key=len, default=())


def header_key(name: str) -> str:
    """The form in which two headers count as the same."""
    return re.sub(r"""[\s_\-"'#*:]+""", "", normalise(name))


def _number(names: Sequence[str]) -> int | None:
    return int(names[0]) if re.fullmatch(r"\d{1,6}", names[0].strip()) else None


def _best_row(raw: RawTable, wanted: Wanted) -> Header | None:
    """The first row that names the most wanted columns; failing that, the first of the usual width."""
    rows = []
    for number, cells in raw.head[:1] if raw.keyed else raw.head:
        limits.refuse_over(len(cells), limits.MAX_COLUMNS, "columns")
        if any(names := tuple(map(cell_text, cells))):
            rows.append(Header(raw, number, names, _positions(names, wanted)))
    return max(rows, key=lambda row: (len(row.positions), sum(map(bool, row.names)) > 1), default=None)


def _positions(names: Sequence[str], wanted: Wanted) -> dict[str, int]:
    keys = [header_key(name) for name in names]
    positions = {}
    for field, spellings in wanted.items():
        for spelling in spellings:
            if header_key(spelling) and header_key(spelling) in keys:
                positions[field] = names.index(spelling) if spelling in names else keys.index(header_key(spelling))
                break
        else:
            if (number := _number(spellings)) and number <= len(names):
                positions[field] = number - 1
    return positions


def _missing(closest: Header, wanted: Wanted, required: Sequence[str]) -> str:
    absent = [field for field in required if field not in closest.positions]
    asked = " and no column ".join(" or ".join(map(quote, wanted[field])) for field in absent)
    where = "Its columns are" if closest.raw.keyed else f"{closest.raw.unit.title()} {closest.number} has"
    return (
        f"it has no column {asked}. {where} {listing(closest.names)}. Correct the column's name in the file "
        "or in the options; in a file with no header, give the columns as numbers from 1."
    )


def _by_number(raw_tables: Sequence[RawTable], wanted: Wanted, required: Sequence[str]) -> Header:
    numbers = {field: number for field in wanted if (number := _number(wanted[field]))}
    needed = max(numbers[field] for field in required)
    fits = []
    for raw in raw_tables:
        widths = Counter(len(cells) for _, cells in raw.head if len(cells) >= needed)
        for width, rows in widths.most_common(1):
            limits.refuse_over(width, limits.MAX_COLUMNS, "columns")
            fits.append((0 if raw.sheet else rows, width, raw))
    if not fits:
        raise MissingColumns(f"it has fewer than {needed} columns. Count them from 1.")
    rows, width, raw = max(fits, key=lambda fit: (fit[0], fit[1] > 1))
    if raw is not raw_tables[0] and not raw.sheet and sum(fit[0] == rows and fit[1] > 1 for fit in fits) > 1:
        raise InputError("it has no header, and more than one separator fits its rows. Add a header line.")
    positions = {field: number - 1 for field, number in numbers.items() if number <= width}
    warnings = (f"Only the sheet {quote(raw.sheet)} was read.",) if raw.sheet and len(fits) > 1 else ()
    return Header(raw, None, tuple(str(number + 1) for number in range(width)), positions, warnings)
