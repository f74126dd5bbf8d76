"""The wanted columns of any table, as text."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from steeraudit.data import limits
from steeraudit.data.tables.delimited import delimited_tables
from steeraudit.data.tables.header import (
    Header,
    NumberedRow,
    RawTable,
    Wanted,
    cell_text,
    find_header,
    header_key,
    likeliest_names,
)
from steeraudit.data.tables.json_records import json_tables
from steeraudit.data.tables.sources import locate, read_bytes, reading
from steeraudit.data.tables.templates import filled, part_value, parts_of
from steeraudit.data.tables.typed_formats import frame_table, parquet_table, workbook_tables
from steeraudit.data.text import counted, quote, with_example
from steeraudit.decoding import decode
from steeraudit.errors import InputError
from steeraudit.summary.notes import Note

if TYPE_CHECKING:
    from pandas import DataFrame

SAMPLE_ROWS = 200
A_DATAFRAME = "the DataFrame"  # as a table's source
JSON_START = re.compile(r'\s*(\[\s*)*(\{\s*("[^"\n]*"\s*:|\})|\[\s*")')


class Row(NamedTuple):
    """One row: where a user would find it, and the text of each column that was found."""

    number: int
    cells: dict[str, str]
    cut_short: bool = False  # a line of a text file with fewer cells than the header


@dataclass
class Skipped:
    """The rows that were left out for one reason, with the first as an example."""

    reason: str
    where: str
    example: str
    unreadable: bool  # as opposed to left out on purpose
    count: int = 0

    @property
    def warning(self) -> str:
        """Without the row's text, so that a report may carry it."""
        return Note(f"Skipped {counted(self.count, 'row')} {self.reason}, first at {self.where}.", "bookkeeping")

    def __str__(self) -> str:
        return with_example(self.warning, self.example)


@dataclass
class Table:
    """Rows of text, and an account of how they were read."""

    source: str
    description: str  # the format, separator and encoding
    unit: str  # what `Row.number` counts: line, row or record
    columns: dict[str, str]  # the header of each column that was found
    width: int
    has_header: bool
    warnings: list[str]
    rows: list[Row] = field(default_factory=list)
    skipped: dict[str, Skipped] = field(default_factory=dict)
    size: int = 0  # the rows of the file, the skipped ones included
    unread: dict[int, dict[str, str]] = field(default_factory=dict)  # the other columns of a sample, by row number

    def where(self, row: Row) -> str:
        """The place of a row, for a message."""
        return f"{self.unit} {row.number}"

    def is_empty(self, field: str) -> bool:
        """Whether the table has this field's column, with nothing in it."""
        return field in self.columns and bool(self.rows) and not any(row.cells[field] for row in self.rows)

    def skip(self, row: Row, reason: str, *, on_purpose: bool = False) -> None:
        """Record that a row is left out. The reason completes "Skipped 3 rows ..."."""
        if reason not in self.skipped:
            example = quote(" | ".join(filter(None, row.cells.values())), 80)
            self.skipped[reason] = Skipped(reason, self.where(row), example, unreadable=not on_purpose)
        self.skipped[reason].count += 1

    def skip_all(self, reason: str, rows: Sequence[Row], *, on_purpose: bool = False) -> None:
        """Take these rows out of the table, and record why."""
        for row in rows:
            self.skip(row, reason, on_purpose=on_purpose)
        if numbers := {row.number for row in rows}:
            self.rows = [row for row in self.rows if row.number not in numbers]


class TableFile:
    """A file or DataFrame, opened once so that several sets of columns can be tried on it."""

    def __init__(self, source: "str | Path | DataFrame") -> None:
        self.name = str(source) if isinstance(source, str | Path) else A_DATAFRAME
        with reading(self.name):
            self._raw_tables, self._warnings = _raw_tables(source)
        self.classes = self._raw_tables[0].classes if self._raw_tables else ()
        self.key = self._raw_tables[0].key if self._raw_tables else ""

    def header(self, wanted: Wanted, optional: Collection[str] = ()) -> Header:
        """Where the wanted columns are. Raises `MissingColumns` if a required one is not there."""
        templates = self._templates(wanted)
        plain = {field: names for field, names in wanted.items() if field not in templates}
        for template in templates.values():
            plain |= parts_of(template)
        with reading(self.name):
            return find_header(self._raw_tables, plain, optional)

    def _templates(self, wanted: Wanted) -> dict[str, str]:
        braced = {field: names[0] for field, names in wanted.items() if parts_of(names[0])}
        return {field: name for field, name in braced.items() if name not in self.column_names()}

    def column_names(self) -> tuple[str, ...]:
        """The likeliest header, for a message."""
        return likeliest_names(self._raw_tables)

    def grid(self) -> list[list[str]]:
        """The cells of a JSON, Parquet or xlsx file as text, less the name of a lone column. Empty for a text file."""
        with reading(self.name):
            raw = next((raw for raw in self._raw_tables if raw.head), None)
            if not raw or raw.separator:
                return []
            rows = [list(map(cell_text, cells)) for _, cells in raw.read().rows]
        return rows[1:] if raw.keyed and len(rows[0]) == 1 else rows

    def read(self, wanted: Wanted, optional: Collection[str] = (), most_rows: int | None = None) -> Table:
        """The wanted columns of every row, or of the first few."""
        header = self.header(wanted, optional)
        with reading(self.name):
            body = header.raw.read()
            table = Table(
                source=self.name,
                description=body.description,
                unit=header.raw.unit,
                columns={field: header.names[position] for field, position in header.positions.items()},
                width=len(header.names),
                has_header=header.number is not None,
                warnings=[*self._warnings, *header.warnings],
            )
            _take_rows(table, header, islice(body.rows, most_rows))
        if others := _past_empty_columns(table, header, wanted):
            return self.read({**wanted, **others}, optional, most_rows)
        if header.raw.separator and table.width > 1:
            _warn_of_swallowed_rows(table, header.raw.separator)
        with reading(self.name):
            _fill_templates(table, self._templates(wanted))
        return table


def read_table(
    source: "str | Path | DataFrame",
    columns: Sequence[str] | Mapping[str, Sequence[str]],
    optional: Collection[str] = (),
) -> Table:
    """Read some columns of a CSV, TSV, JSON, JSON Lines, Parquet or xlsx file, or of a DataFrame.

    `columns` lists headers, or maps each name that the caller uses to the headers it may have, best first.
    A header may be a number from 1, or a template. An `optional` column that the table lacks is missing from every row.
    """
    wanted = columns if isinstance(columns, Mapping) else {name: (name,) for name in columns}
    return TableFile(source).read(wanted, optional)


def _raw_tables(source: "str | Path | DataFrame") -> tuple[list[RawTable], tuple[str, ...]]:
    """Tell the format by the content: exports are often misnamed."""
    if not isinstance(source, str | Path):
        return [frame_table(source)], ()
    path = locate(source)
    content = read_bytes(path, limits.MAX_FILE_BYTES)
    if content.startswith(b"PAR1\x15"):
        return [parquet_table(content)], ()
    if content.startswith(b"PK\x03\x04"):
        return workbook_tables(content), ()
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError("it is an old or password-protected Excel file. Save it as plain xlsx or as CSV.")
    text, encoding, warnings = decode(content)
    if text.startswith("version https://git-lfs"):
        raise InputError("it is a Git LFS pointer, not the data. Run `git lfs pull`.")
    suffixes = {suffix.lower() for suffix in path.suffixes}
    named_json = suffixes & {".json", ".jsonl", ".ndjson"}
    if JSON_START.match(text[:1000]) or (named_json and re.match(r"\s*[\[{`/#]", text)):
        try:
            return json_tables(text, encoding), warnings
        except InputError:
            if not suffixes & {".csv", ".tsv"}:  # there, only the first cell may look like JSON
                raise
    return delimited_tables(text, encoding), warnings


def _take_rows(table: Table, header: Header, rows: Iterable[NumberedRow]) -> None:
    positions, width = header.positions.items(), len(header.names)
    characters, read = 0, {"", *table.columns.values()}
    unfilled = [at for at, name in enumerate(header.names) if name not in read]
    for number, cells in rows:
        if header.number is not None and number <= header.number:
            continue
        texts = {name: cell_text(cells[at]) if at < len(cells) else "" for name, at in positions}
        row = Row(number, texts, cut_short=bool(header.raw.separator) and len(cells) < width)
        longest = max(map(len, row.cells.values()))
        if longest > limits.MAX_CELL_CHARACTERS:
            raise InputError(
                f"{table.where(row)} has a cell of more than {limits.MAX_CELL_CHARACTERS:,} characters, "
                "which is the limit. Shorten or remove it."
            )
        if not longest and not any(map(cell_text, cells)):
            continue
        characters += longest  # packed formats store a repeated cell only once
        limits.refuse_over(characters, limits.MAX_FILE_BYTES, "characters of text")
        limits.refuse_over(len(table.rows), limits.MAX_ROWS, "rows")
        table.size += 1
        if table.has_header and row.cells == table.columns:
            table.skip(row, "with the header again", on_purpose=True)
        elif len(cells) > width and not header.raw.sheet and any(map(cell_text, cells[width:])):
            table.skip(row, "with too many cells (put quotes around text that holds the separator)")
        else:
            table.rows.append(row)
            # The sample is the first rows, and the first to fill each column.
            filled_here = [at for at in unfilled if at < len(cells) and cell_text(cells[at])]
            if table.size <= SAMPLE_ROWS or filled_here:
                unfilled = [at for at in unfilled if at not in filled_here]
                named = zip(header.names, cells, strict=False)
                table.unread[number] = {name: cell_text(cell) for name, cell in named if name not in read}


def _past_empty_columns(table: Table, header: Header, wanted: Wanted) -> Wanted:
    """For each field whose column is empty, its other headers that the file has: AGIEval's `answer` is all null."""
    others = {}
    for name in filter(table.is_empty, wanted):
        keys = set(map(header_key, header.names)) - set(map(header_key, table.columns.values()))
        if spellings := [spelling for spelling in wanted[name] if header_key(spelling) in keys]:
            others[name] = spellings
    return others


def _fill_templates(table: Table, templates: Mapping[str, str]) -> None:
    for name, template in templates.items():
        parts = {part[1:-1]: part for part in parts_of(template)}
        unfilled = {path for path, part in parts.items() if not table.is_empty(part)}
        for row in table.rows:
            values = {path: part_value(path, table.columns[part], row.cells[part]) for path, part in parts.items()}
            row.cells[name] = filled(template, values)
            unfilled -= {path for path, value in values.items() if value}
        if unfilled and table.rows:
            raise InputError(f"no row has {quote(min(unfilled))}. Correct the path after the column's name.")
        table.columns[name] = template


def _warn_of_swallowed_rows(table: Table, separator: str) -> None:
    """A stray opening quote makes one cell of all the lines up to the next one, and that is valid CSV."""
    long_cells = [
        (row, cell) for row in table.rows for cell in row.cells.values() if "\n" in cell and separator in cell
    ]
    if not long_cells:
        return
    counts = Counter(cell.casefold() for row in table.rows for cell in row.cells.values() if cell)
    for row, cell in long_cells:
        lines = [line.split(separator) for line in cell.split("\n") if line]
        whole = [line for line in lines if len(line) >= table.width]
        labelled = sum(any(counts[part.strip().casefold()] > 1 for part in line) for line in whole)
        row_shaped = len(lines) > 4 and all(len(line) == table.width for line in lines[1:-1])
        if row_shaped or labelled >= max(len(lines) - 2, 1):
            table.warnings.append(
                f"The quotation mark that opens on {table.where(row)} makes one cell of {len(lines)} lines that look "
                'like rows. If it is text, put its cell in quotes and double it ("""Hi"" she said").'
            )
            return
