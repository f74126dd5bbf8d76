"""Bytes to text, for files that do not say how they are encoded."""

import io
import re
from itertools import islice
from typing import NamedTuple

import chardet

from steeraudit.errors import InputError
from steeraudit.tasks.text import quote

# What spreadsheets and editors write. Left to choose among all, chardet takes a lone £ for a DOS code page.
ENCODINGS = (
    "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 mac-roman "
    "cp1250 cp1251 cp1252 cp1253 cp1254 cp1255 cp1256 cp874 cp932 cp949 big5 gb18030"
)


class Decoded(NamedTuple):
    text: str
    encoding: str
    warnings: tuple[str, ...] = ()


def decode(content: bytes) -> Decoded:
    """The text with plain line ends. Any encoding but Unicode is a guess, and comes with a warning."""
    # ASCII lines show the language, but more than the first two would drown those that show the code page.
    lines = (line for number, line in enumerate(io.BytesIO(content)) if number < 2 or not line.isascii())
    wide = b"\x00" in content[:4096]  # UTF-16 and UTF-32 cannot be cut into lines as bytes
    sample = content[:100_000] if wide else b"".join(islice(lines, 1000))
    guess = chardet.detect(sample, include_encodings=ENCODINGS.split(), prefer_superset=True)
    encoding = guess["encoding"] or "utf-8"
    as_utf8 = sample.decode(errors="replace")
    if not wide and sum(char > "\x7f" for char in as_utf8) >= 2 * as_utf8.count("\ufffd"):
        encoding = "utf-8"  # for the most part: a code page would garble that part for the sake of the rest
    try:
        text = content.decode(encoding).lstrip("\ufeff").replace("\x00", "").rstrip("\x1a")  # DOS's end mark
    except UnicodeDecodeError as error:
        if not guess["encoding"]:
            raise InputError("it is not a text file. Give CSV, TSV, JSON, JSON Lines, Parquet or xlsx.") from None
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line} is not {encoding.upper()}, unlike the rest. Save it again as UTF-8.") from None
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    guessed = not encoding.lower().startswith("utf") and re.search(r".{0,20}[^\x00-\x7f].{0,30}", text)
    if not guessed:
        return Decoded(text, encoding.upper().removesuffix("-SIG"))
    line = text.count("\n", 0, guessed.start()) + 1
    warning = f"The file is not UTF-8 and was read as {encoding}: line {line} has {quote(guessed[0])}."
    return Decoded(text, encoding, (f"{warning} If that looks wrong, save it as UTF-8.",))
