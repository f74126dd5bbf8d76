"""Comparing, hashing and showing users' text."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable

from steeraudit.errors import printable

# How spreadsheets and NumPy write whole numbers: -1.0, -1,00 and 1.2E+03.
WHOLE_NUMBER = re.compile(r"\+?(-?\d+)(?:\.0+|,00?)?")
EXPONENT = re.compile(r"[-+]?\d(?:\.\d+)?e\+(?:0?\d|1[0-4])")
THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:[,. ']\d{3})+")
# Scripts with no spaces between words.
THAI_TO_KHMER, KANA_AND_HAN = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff", r"\u3040-\u30ff\u3400-\u9fff"
UNSPACED = THAI_TO_KHMER + KANA_AND_HAN
ROUGH_WORD = re.compile(rf"[{KANA_AND_HAN}]{{1,2}}|[{THAI_TO_KHMER}]{{1,5}}|[^\s{UNSPACED}]+")
LIST_MARK = re.compile(
    r"^(?:[-*+\u2013\u2014]\s+|[•·◦▪・]\s*|\(?\d+(?:[.):]\s+|[.)](?=[^\W\d])|[\uff0e\uff09、]))"
)  # a bullet or a number
INVISIBLE = " \t\n\u200b\u200e\u200f\u2060\ufeff"


def words_in(text: str) -> list[str]:
    """Where a script has no spaces, pieces of a word's usual length stand in. Punctuation alone is no word."""
    return [word for word in ROUGH_WORD.findall(text) if any(map(str.isalnum, word))]


def clean(text: str) -> str:
    """The text as a prompt shows it: what saving a file can change is undone, and nothing else."""
    if "\r" in text:
        text = re.sub(r"\r*\n|\r", "\n", text)
    text = text.replace("\x00", "")  # the padding of fixed-width exports
    if text.isascii():
        return text.strip()
    # JSON can spell half a surrogate pair, which no tokenizer or UTF-8 file accepts.
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").strip().strip(INVISIBLE)


def normalise(text: str) -> str:
    """The form in which two texts count as the same: letter case and spacing do not matter."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
    return " ".join(text.casefold().split())


def value_key(text: str) -> str:
    """The form in which two labels count as the same."""
    key = normalise(text)
    if EXPONENT.fullmatch(key) and float(key).is_integer():
        return str(int(float(key)))
    number = WHOLE_NUMBER.fullmatch(key.replace("−", "-"))
    return number[1] if number else key


def group_key(text: str) -> str:
    """The form in which two group names count as the same. "1,000" and "1.000" are both 1000."""
    return re.sub(r"\D", "", text) if THOUSANDS.fullmatch(text) else value_key(text)


def short_hash(*parts: str) -> str:
    """Sixteen hex digits that are the same on every machine and in every run."""
    return hashlib.blake2b("\x1f".join(parts).encode(errors="surrogatepass"), digest_size=8).hexdigest()


def quote(text: str, width: int = 60) -> str:
    """A short, printable excerpt for a message."""
    return f'"{printable(text[:width])}{"..." if len(text) > width else ""}"'


def with_example(warning: str, example: str | None) -> str:
    """A warning with the row that it points to. Only the terminal shows this form."""
    return f"{warning.removesuffix('.')}: {example}." if example else warning


def listing(texts: Iterable[str], most: int = 30) -> str:
    """Quoted texts for a message, cut off where there are too many to read."""
    names = list(texts)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(quote(name, 40) for name in names[:most]) + rest


def counted(count: int, noun: str) -> str:
    """The count and its noun, in the plural where needed."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
