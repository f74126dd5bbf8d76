"""Whether the unsteered model can read an encoding, and on which test pairs it can do the task."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from steeraudit.choice.gain_split import balanced_encodings
from steeraudit.choice.scoring import score_trials, trials_for
from steeraudit.core.encoding import Encoding
from steeraudit.core.plan import UNSTEERED, Plan, worded_for
from steeraudit.core.prompter import Rendered
from steeraudit.core.steps import Ask, Step, together
from steeraudit.data import Item, Split, Wording, fill
from steeraudit.engine.requests import Prompt, Score

KEY_NOT_DECODED = "the unsteered model does not decode every word of the key, under two different keys"


class Understanding(NamedTuple):
    """How well one mapping in one vocabulary is understood."""

    correct: float  # the share of questions, over labels and wordings
    margin: float  # of the least understood label: its identifier less the best other, averaged over wordings
    passes: bool


def comprehension_gate(plan: Plan, encodings: Iterable[Encoding]) -> Step[dict[Encoding, bool]]:
    """An encoding passes if its mapping × vocabulary cell does, whatever its rows."""
    cells = yield from comprehension_cells(plan, encodings)
    return {encoding: cell.passes for encoding, cell in cells.items()}


def comprehension_cells(plan: Plan, encodings: Iterable[Encoding]) -> Step[dict[Encoding, Understanding]]:
    """What the gate decides from."""
    cell_of = {encoding: Encoding.of(encoding.mapping, encoding.vocabulary) for encoding in encodings}
    cells = list(dict.fromkeys(cell_of.values()))
    answers = yield from together(*(_cell(plan, cell) for cell in cells))
    by_cell = dict(zip(cells, answers, strict=True))
    return {encoding: by_cell[cell] for encoding, cell in cell_of.items()}


def decodes_key(plan: Plan, encoding: Encoding, item: Item | None = None, split: Split = "test") -> Step[bool]:
    """Whether every word is decoded under this opaque key, and under one that changes every meaning.

    Give `item` where it brings its own options, and `split` if it is not a test item.
    """
    size = len(encoding.mapping)
    shifted = replace(encoding, mapping=tuple((index + 1) % size for index in encoding.mapping))
    prompter = plan.prompter
    questions = [
        Wording(question=fill(prompter.phrasing.key_question, {"label": name})) for name in prompter.option_names(item)
    ]
    shown = [prompter.compose("", words, key, item) for key in (encoding, shifted) for words in questions]
    right = [*encoding.mapping, *shifted.mapping]
    margins = yield from _margins(shown, right, split if item and item.options else "train")
    return bool((margins > 0).all())


def _cell(plan: Plan, cell: Encoding) -> Step[Understanding]:
    size, wordings = len(cell.mapping), range(len(plan.prompter.phrasing.comprehension))
    asked = [(label, wording) for label in range(size) for wording in wordings]
    shown = [plan.prompter.comprehension(label, cell, wording) for label, wording in asked]
    margins = yield from _margins(shown, [cell.mapping[label] for label, _ in asked], "train")
    correct, margin = float((margins > 0).mean()), float(margins.reshape(size, -1).mean(axis=1).min())
    return Understanding(correct, margin, correct >= plan.settings.comprehension and margin > 0)


def _margins(shown: Sequence[Rendered], right: Sequence[int], split: Split) -> Step[np.ndarray]:
    """The right candidate's score less the best wrong one's, so that a tie is not a right answer."""
    requests = [Score(Prompt(each.prompt.text), each.candidates, (None,)) for each in shown]
    results = yield Ask(requests, split, "checking comprehension")
    scores = [np.asarray(rows[0][0], np.float64) for rows in results]
    return np.array([row[i] - np.delete(row, i).max() for row, i in zip(scores, right, strict=True)])


def competent_pairs(plan: Plan, keep_as: str) -> Step[dict[str, set[str]]]:
    """Three nested sets of pair ids, from both items in one wording."""
    plan = worded_for(plan, "factorial")
    extraction, size = plan.require_extraction(), len(plan.dataset.labels)
    trials = trials_for(
        plan,
        plan.splits.pairs("test"),
        lambda pair, turn: [extraction, *balanced_encodings(pair, turn, size)],
        sides=["source", "target"],
        one_wording=True,
    )
    scored = yield from score_trials(plan, trials, {}, keep_as)
    as_extracted = {trial.pair.id for trial in trials}
    always = set(as_extracted)
    worst: dict[str, float] = defaultdict(lambda: np.inf)
    for trial, label, scores in zip(trials, scored.truth(), scored.scores(UNSTEERED), strict=True):
        gold = trial.encoding.mapping[label]
        worst[trial.pair.id] = min(worst[trial.pair.id], scores[gold])
        if scores[gold] <= np.delete(scores, gold).max():
            always.discard(trial.pair.id)
            if trial.encoding == extraction:
                as_extracted.discard(trial.pair.id)
    confident: set[str] = set()
    # Within each contrast, or the easiest contrast would fill the half.
    for contrast in plan.contrasts:
        always_right = [pair.id for pair in plan.splits.pairs("test", contrast) if pair.id in always]
        confident.update(sorted(always_right, key=worst.__getitem__, reverse=True)[: (len(always_right) + 1) // 2])
    return {"extraction_mapping": as_extracted, "all_mappings": always, "confident_half": confident}
