"""An encoding: which identifier stands for which label, how identifiers are spelled, and in which rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import permutations
from string import ascii_uppercase

import numpy as np

Order = tuple[int, ...]

VOCABULARIES = ("letters", "xyz", "digits")
SEARCHED = ("from-0", "lowercase", "from-2", "from-3")  # for a repair's search alone
COMPLETIONS = ("direct", "opaque", "opaque-digits")  # no option rows; the answer is a word
# A question about the label at index 0, which Yes stands for. No stands for the label at index 1.
YES_NO = "yes-no"
MOST_LABELS_IN_FULL = 3
NONSENSE = (
    "dax wug zup fep blick toma gorp kiv lorn mib nuv pilk quop rell sib tuz vorp wem yub zib bram crel dob "
    "fim glet hux"
)
ROW = re.compile(r"^([ \t]*\(?)([A-Z])([.)][ \t]*)(\S.*)$", re.MULTILINE)


@dataclass(frozen=True)
class Encoding:
    """One way to write the answers. Its candidates are listed by identifier index, whatever the rows' order."""

    mapping: Order  # each label's identifier index
    vocabulary: str
    rows: Order  # the identifier index shown in each row

    @classmethod
    def of(cls, mapping: Order, vocabulary: str = "letters", rows: Order | None = None) -> "Encoding":
        return cls(tuple(mapping), vocabulary, tuple(rows or range(len(mapping))))

    @classmethod
    def in_order(cls, size: int, vocabulary: str = "letters") -> "Encoding":
        return cls.of(tuple(range(size)), vocabulary)

    @property
    def labels(self) -> Order:
        """The label at each identifier index."""
        return tuple(map(self.mapping.index, range(len(self.mapping))))

    def reversed(self) -> "Encoding":
        """The labels on the first and last identifiers, swapped."""
        swap = {0: len(self.mapping) - 1, len(self.mapping) - 1: 0}
        return Encoding(tuple(swap.get(index, index) for index in self.mapping), self.vocabulary, self.rows)

    def offers(self, label: int) -> bool:
        """Whether some answer stands for this label."""
        return self.vocabulary != YES_NO or self.mapping[label] < 2

    def candidate(self, effect: str, label: int, extraction: "Encoding") -> int:
        """The candidate that a push toward `label` favours, if it follows its meaning, identifier or row."""
        if effect == "meaning":
            return self.mapping[label]
        index = extraction.mapping[label]
        return {"identifier": index, "row": self.rows[extraction.rows.index(index)]}[effect]

    def __str__(self) -> str:
        return f"{self.vocabulary} mapping={'.'.join(map(str, self.mapping))} rows={'.'.join(map(str, self.rows))}"


@cache
def identifiers(vocabulary: str, size: int) -> tuple[str, ...]:
    if vocabulary == "letters":
        return tuple(ascii_uppercase[:size])
    if vocabulary == "xyz":  # X/Y for two labels, X/Y/Z for three, W/X/Y/Z for four
        return tuple(ascii_uppercase[-max(3, size) :][:size])
    if vocabulary == "lowercase":
        return tuple(ascii_uppercase[:size].lower())
    if vocabulary == YES_NO:
        return ("Yes", "No", *[""] * (size - 2))
    if vocabulary == "opaque":
        return tuple(NONSENSE.split()[:size])
    first = int(vocabulary.removeprefix("from-")) if vocabulary.startswith("from-") else 1
    return tuple(str(number) for number in range(first, first + size))


def cyclic_orders(size: int, turn: int = 0) -> list[Order]:
    """`size` orders in which everything takes every place once. Successive turns give other such sets."""
    if size <= 5:
        bases = [(0, *rest) for rest in permutations(range(1, size))]
        base = bases[turn % len(bases)]
    else:
        base = tuple(np.random.default_rng(turn).permutation(size).tolist() if turn else range(size))
    return [tuple((place + shift) % size for place in base) for shift in range(size)]


def mappings(size: int, turn: int = 0) -> list[Order]:
    """Every mapping, or above three labels a balanced subset that rotates with `turn`."""
    return list(permutations(range(size))) if size <= MOST_LABELS_IN_FULL else cyclic_orders(size, turn)


@cache
def _example(cue: str) -> re.Pattern[str]:
    rows = r"(?:^[ \t]*\(?[A-Z][.)][ \t]*\S.*\n+){0,26}"
    cues = rf"(?i:{re.escape(cue.strip() or 'Answer:')}|(?:correct )?answer:|the answer is:?)"
    answer = r"\(?(?P<letter>[A-Z])(?:\)\.?(?P<tail> .*)?|\.?[ \t]*)$"
    return re.compile(rf"(?P<rows>{rows})^(?P<cue>[ \t]*{cues})[ \t]*{answer}", re.MULTILINE)


def letter_again(text: str, encoding: Encoding, cue: str, labels: Sequence[str] = ()) -> str:
    """Rewrite each example's option rows and its answer line under the encoding.

    An answer with no rows above it is taken to name one of `labels`, which are in the order of their letters.
    """

    def rewrite(example: re.Match[str]) -> str:
        rows = list(ROW.finditer(example["rows"]))
        first = max((at for at, row in enumerate(rows) if row[2] == "A"), default=0)
        rows = rows[first:]
        options, answer = [row[4] for row in rows] or labels, ascii_uppercase.index(example["letter"])
        if answer >= len(options) or not ascii_uppercase.startswith("".join(row[2] for row in rows)):
            return example[0]
        size = len(options)
        shown = encoding if size == len(encoding.mapping) else Encoding.in_order(size, encoding.vocabulary)
        before = example["rows"][: rows[0].start()] if rows else ""
        if shown.vocabulary == "direct":
            return f"{before}{example['cue']} {options[answer]}"
        names = identifiers(shown.vocabulary, size)
        lines = [
            f"{row[1]}{names[at]}{row[3]}{options[shown.labels[at]]}" for row, at in zip(rows, shown.rows, strict=False)
        ]
        listed = "\n".join(lines) + example["rows"][rows[-1].end() :] if rows else ""
        return f"{before}{listed}{example['cue']} {names[shown.mapping[answer]]}{example['tail'] or ''}"

    return _example(cue).sub(rewrite, text)
