"""CSV and its relatives: which separator, and whether quotes are markup or text."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice

from steeraudit.data import limits
from steeraudit.data.tables.header import HEAD_ROWS, Body, RawTable
from steeraudit.errors import InputError

SEPARATORS = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "bar"}


def delimited_tables(text: str, encoding: str) -> list[RawTable]:
    """The text under each separator that it may use."""
    limits.refuse_over(text.count("\n"), limits.MAX_ROWS + HEAD_ROWS, "lines")
    # The csv module's own limit is lower than ours, and can only be set for the whole process.
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_CELL_CHARACTERS))
    lines = text.split("\n")
    separators = list(SEPARATORS)
    if declared := re.fullmatch(r'"?sep=([^"])"?', lines[0], re.IGNORECASE):  # Excel's convention
        separators, lines[0] = [declared[1]], ""
    return [RawTable(_head(lines, each), partial(_read, lines, each, encoding), separator=each) for each in separators]


def _rows(lines: Sequence[str], separator: str, quoted: bool) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        (line + "\n" for line in lines),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    start = 1
    try:
        for cells in reader:
            if cells:
                yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        if "limit" in str(error):
            raise InputError(
                f"line {start} has a cell of more than {limits.MAX_CELL_CHARACTERS:,} characters, which is "
                "the limit. Shorten it, or close its quotation mark."
            ) from None
        raise InputError(
            f"line {start} opens a quotation mark that does not close at the end of a cell. Put the whole "
            'cell in quotes and double those inside it ("say ""hi"""), or save the file as xlsx.'
        ) from None


def _head(lines: Sequence[str], separator: str) -> list[tuple[int, list[str]]]:
    with suppress(InputError):
        return list(islice(_rows(lines, separator, quoted=True), HEAD_ROWS))
    # Only the opening lines are split here: `_read` is the one to report a broken quote, with its line.
    return [(number, line.split(separator)) for number, line in enumerate(lines[:HEAD_ROWS], 1) if line]


def _read(lines: Sequence[str], separator: str, encoding: str) -> Body:
    if separator != "\t":
        lines = _close_up(lines, separator)
    quoted = not any('"' in line for line in lines) or _quotes_are_markup(lines, separator)
    description = f"{SEPARATORS.get(separator, repr(separator))}-separated text in {encoding}"
    return Body(description + ("" if quoted else ", quotes read as text"), _rows(lines, separator, quoted))


def _close_up(lines: Sequence[str], separator: str) -> Sequence[str]:
    """Remove spaces typed after a quoted cell, which the csv module takes for a broken quote."""
    if not any(f'" {separator}' in line or line.endswith('" ') for line in lines):
        return lines
    mark = re.escape(separator)
    cell = re.compile(rf'(?:^|(?<={mark}))( *+"(?:[^"]++|"")*+") *(?={mark}|$)', re.MULTILINE)
    return cell.sub(r"\1", "\n".join(lines)).split("\n")


def _shape(lines: Sequence[str], separator: str, quoted: bool) -> tuple[int, int]:
    """How many rows there are, and how many are not of the usual width, leaving out any title."""
    widths = [len(cells) for _, cells in _rows(lines, separator, quoted) if any(cells)] or [0]
    usual = max(Counter(widths).items(), key=lambda entry: (entry[0] > 1, entry[1]))[0]
    body = widths[widths.index(usual) :]
    return len(body), len(body) - body.count(usual)


def _quotes_are_markup(lines: Sequence[str], separator: str) -> bool:
    one_column = not any(separator in line for line in lines)  # read as the csv module reads it
    try:
        rows, ragged = _shape(lines, separator, quoted=True)
    except InputError:
        if one_column and any(line.startswith('"') and (line.endswith('"') or line.count('"') % 2) for line in lines):
            raise
        if separator != "\t" and (_shape(lines, separator, quoted=False)[1] or _uses_quoting(lines)):
            raise
        return False
    if separator != "\t" or one_column:
        return True
    # Tab-separated files come in both kinds: spreadsheets quote cells, and GLUE and most scripts do not.
    bare_rows, bare_ragged = _shape(lines, separator, quoted=False)
    if ragged != bare_ragged:
        return ragged < bare_ragged
    if rows != bare_rows:  # two stray quotes would swallow the well-formed lines between them
        return False
    cells = [cell.strip() for line in lines if '"' in line for cell in line.split("\t") if '"' in cell]
    if not all(cell.startswith('"') for cell in cells):  # a writer that quotes would have quoted this one
        return False
    return len(cells) >= rows - 1 or all(re.search(r'[",;]', cell[1:-1]) for cell in cells)


def _uses_quoting(lines: Sequence[str]) -> bool:
    return any('""' in line for line in lines) or all('"' in line for line in lines[1:HEAD_ROWS] if line)
