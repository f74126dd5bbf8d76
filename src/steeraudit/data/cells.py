"""Cells that hold more than text: lists and records."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

from steeraudit.data.text import clean

# pandas writes a list to CSV as Python or NumPy prints it: ['a' 'b'], or array(['a', 'b'], dtype=object).
PRINTED = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|\})(\s+(?=['"{]))?|\barray\(|,\s*dtype=[^)]*\)""")


def structure(cell: str) -> list[Any] | dict[str, Any] | None:
    """The list or record in a cell, if that is what it holds."""
    if not cell.startswith(("[", "{")):
        return None
    with suppress(ValueError, RecursionError):
        return json.loads(cell, parse_int=str, parse_float=str, strict=False)
    literal = PRINTED.sub(lambda piece: f"{piece[1]}," if piece[2] else piece[1] or "", cell)
    with (
        suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError),
        warnings.catch_warnings(action="ignore"),  # about backslashes
    ):
        value = ast.literal_eval(literal)
        return value if isinstance(value, list | dict) else None
    return None


def is_record(cell: str) -> bool:
    """Whether the cell is a list or record of texts. A list of numbers can be an answer."""
    return bool(structure(cell) and re.search(r"""["'][^\W\d]""", cell))


def text_of(value: Any) -> str:
    """One entry of a list or record, as text."""
    return "" if value is None else clean(str(value))
