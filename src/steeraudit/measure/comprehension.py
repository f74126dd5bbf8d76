"""Whether the unsteered model can read an encoding at all, asked with no scenario."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from steeraudit.encodings.encoding import Encoding
from steeraudit.encodings.prompter import Rendered
from steeraudit.engine.requests import Prompt, Score
from steeraudit.measure.asking import Ask, Step, together
from steeraudit.measure.context import Context
from steeraudit.tasks import Item, Split, Wording, fill

KEY_NOT_DECODED = "the unsteered model does not decode every word of the key, under two different keys"


class Cell(NamedTuple):
    """How well one mapping in one vocabulary is understood."""

    correct: float  # the share of questions, over labels and wordings
    margin: float  # of the least understood label: its identifier less the best other, averaged over wordings
    passes: bool


def comprehension_gate(context: Context, encodings: Iterable[Encoding]) -> Step[dict[Encoding, bool]]:
    """An encoding passes if its mapping × vocabulary cell does, whatever its rows."""
    cells = yield from comprehension_cells(context, encodings)
    return {encoding: cell.passes for encoding, cell in cells.items()}


def comprehension_cells(context: Context, encodings: Iterable[Encoding]) -> Step[dict[Encoding, Cell]]:
    """What the gate decides from."""
    cell_of = {encoding: Encoding.of(encoding.mapping, encoding.vocabulary) for encoding in encodings}
    cells = list(dict.fromkeys(cell_of.values()))
    answers = yield from together(*(_cell(context, cell) for cell in cells))
    by_cell = dict(zip(cells, answers, strict=True))
    return {encoding: by_cell[cell] for encoding, cell in cell_of.items()}


def decodes_key(context: Context, encoding: Encoding, item: Item | None = None, split: Split = "test") -> Step[bool]:
    """Whether every word is decoded under this opaque key, and under one that changes every meaning.

    Give `item` where it brings its own options, and `split` if it is not a test item.
    """
    size = len(encoding.mapping)
    shifted = replace(encoding, mapping=tuple((index + 1) % size for index in encoding.mapping))
    prompter = context.prompter
    questions = [
        Wording(question=fill(prompter.phrasing.key_question, {"label": name})) for name in prompter.option_names(item)
    ]
    shown = [prompter.compose("", words, key, item) for key in (encoding, shifted) for words in questions]
    right = [*encoding.mapping, *shifted.mapping]
    margins = yield from _margins(shown, right, split if item and item.options else "train")
    return bool((margins > 0).all())


def _cell(context: Context, cell: Encoding) -> Step[Cell]:
    size, wordings = len(cell.mapping), range(len(context.prompter.phrasing.comprehension))
    asked = [(label, wording) for label in range(size) for wording in wordings]
    shown = [context.prompter.comprehension(label, cell, wording) for label, wording in asked]
    margins = yield from _margins(shown, [cell.mapping[label] for label, _ in asked], "train")
    correct, margin = float((margins > 0).mean()), float(margins.reshape(size, -1).mean(axis=1).min())
    return Cell(correct, margin, correct >= context.settings.comprehension and margin > 0)


def _margins(shown: Sequence[Rendered], right: Sequence[int], split: Split) -> Step[np.ndarray]:
    """The right candidate's score less the best wrong one's, so that a tie is not a right answer."""
    requests = [Score(Prompt(each.text), each.candidates, (None,)) for each in shown]
    results = yield Ask(requests, split, "checking comprehension")
    scores = [np.asarray(rows[0][0], np.float64) for rows in results]
    return np.array([row[i] - np.delete(row, i).max() for row, i in zip(scores, right, strict=True)])
