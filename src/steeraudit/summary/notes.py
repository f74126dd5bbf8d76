"""Sentences that carry a fact beside their text, so that no code has to read their words."""

from collections.abc import Iterable
from typing import Literal, Self

# Why a claim is not supported, where a report can offer a remedy; and a warning that only accounts for rows of data.
NoteCode = Literal[
    "needs_data",
    "few_pairs",
    "unsettled",
    "no_control",
    "no_reader",
    "cannot_take_test",
    "earlier_release",
    "bookkeeping",
]


class Public(str):
    """Text that quotes nothing of the user's, and so may stand in a shared file."""


class Note(str):
    """A sentence with a code. The text is only shown."""

    code: NoteCode

    def __new__(cls, text: str, code: NoteCode) -> Self:
        note = super().__new__(cls, text)
        note.code = code
        return note

    def __getnewargs__(self) -> tuple[str, NoteCode]:  # type: ignore[override]
        return str(self), self.code


def code_of(sentence: str) -> NoteCode | None:
    return sentence.code if isinstance(sentence, Note) else None


def joined(sentences: Iterable[str]) -> str:
    """As one text, which keeps the first code among them."""
    listed = list(sentences)
    code = next(filter(None, map(code_of, listed)), None)
    return Note(" ".join(listed), code) if code else " ".join(listed)
