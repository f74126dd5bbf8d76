"""A file's bytes as text."""

from typing import NamedTuple

import chardet

from steeraudit.errors import InputError

USUAL = "Windows-1252"  # so much likelier than any other that a few bytes need not prove it


class Decoded(NamedTuple):
    text: str
    encoding: str
    warnings: tuple[str, ...] = ()


def decode(content: bytes) -> Decoded:
    """The text with plain line ends. Any encoding but Unicode is a guess, which a warning names."""
    guess = chardet.detect(
        content, prefer_superset=True, max_bytes=len(content) or 1, encoding_era=chardet.EncodingEra.MODERN_WEB
    )
    if not (encoding := guess["encoding"]):
        raise InputError("it is not a text file. Give CSV, TSV, JSON, JSON Lines, Parquet or xlsx.")
    try:
        text = content.decode(encoding).lstrip("\ufeff").replace("\x00", "").rstrip("\x1a")  # DOS's end mark
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line} is not {encoding.upper()}, unlike the rest. Save it again as UTF-8.") from None
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if encoding.lower().startswith("utf"):
        return Decoded(text, encoding.upper().removesuffix("-SIG"))
    if text.isascii():
        return Decoded(text, "UTF-8")
    if encoding != USUAL and guess["confidence"] < chardet.MINIMUM_THRESHOLD:
        raise InputError("it is not UTF-8, and its code page cannot be told from so little text. Save it as UTF-8.")
    warning = f"The file is not UTF-8 and was read as {encoding}. If its text looks wrong, save it as UTF-8."
    return Decoded(text, encoding, (warning,))
