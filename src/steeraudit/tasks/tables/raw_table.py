"""What every format is read into, before its header and columns are known."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

NumberedRow = tuple[int, Sequence[object]]
HEAD_ROWS = 50  # how far down a header is looked for


@dataclass(frozen=True)
class Body:
    """All rows of a raw table, each with the number by which a user would find it."""

    description: str
    rows: Iterable[NumberedRow]
    separator: str = ""


@dataclass(frozen=True)
class RawTable:
    """One way to see a file as rows: under one separator, say, or one sheet of a workbook."""

    head: Sequence[NumberedRow]  # the first rows, enough to tell whether this is the right way
    read: Callable[[], Body]
    unit: str = "line"  # what the row numbers count
    keyed: bool = False  # the format names its columns, and the names are the first row
    sheet: str = ""
