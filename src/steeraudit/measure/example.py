"""Real items, so that a reader can see the effect."""

import numpy as np

from steeraudit.measure.context import Results
from steeraudit.measure.gain_split import Remapped
from steeraudit.measure.score_table import UNSTEERED, ScoreTable

MOST_POINTS = 128  # of each side


def example(remapped: Remapped, steer: str) -> Results:
    """The pair with the median gain, as first lettered and with the target moved to a source option's letter."""
    scored, context = remapped.scored, remapped.scored.context
    gains = remapped.original.effect("meaning", steer)
    median = gains.pairs[np.argsort(gains.values)[len(gains) // 2]]
    pair, _, _, wording = next(trial for trial in scored.trials if trial.pair.id == median)
    typical = scored.where(lambda trial: (trial.pair.id, trial.side, trial.wording) == (median, "source", wording))
    (source, *_), (target, *_) = context.sides(pair.source, pair.contrast)
    encodings = [trial.encoding for trial in typical.trials]
    original = next(form for form in context.base_encodings(pair.source) if form in encodings)
    moved = max(
        encodings,
        key=lambda e: (
            e.mapping[target] == original.mapping[source],
            e.mapping[source] == original.mapping[target],
        ),
    )
    names = context.prompter.option_names(pair.source)

    def shown(row: int) -> Results:
        encoding = encodings[row]
        text, _, candidates = context.prompter.render(pair.source, encoding, wording)
        before, after = (np.exp(typical.stored(name, summed=True)[row]).tolist() for name in (UNSTEERED, steer))
        options = [
            {
                "identifier": candidates[i].strip(),
                "label": names[label],
                "unsteered": before[i],
                "steered": after[i],
            }
            for i, label in enumerate(encoding.labels)
        ]
        return {"prompt": text, "options": options}

    return {
        "contrast": str(pair.contrast),
        "text": pair.source.text,
        "target": names[target],
        "encodings": [shown(encodings.index(encoding)) for encoding in (original, moved)],
    }


def item_margins(scored: ScoreTable, steer: str) -> Results:
    """By side: each item's margin over all mappings, unsteered and steered."""
    margins = {}
    for side, part in scored.grouped(lambda trial: trial.side).items():
        before = part.unsteered(part.weights("meaning")).values
        after = before + part.effect("meaning", steer).values
        shown = slice(None, None, -(-len(before) // MOST_POINTS))
        margins[side] = {"unsteered": before[shown].round(3).tolist(), "steered": after[shown].round(3).tolist()}
    return margins
