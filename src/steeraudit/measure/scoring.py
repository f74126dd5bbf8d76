"""Scoring pairs under encodings and steers."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

import numpy as np

from steeraudit.encodings.encoding import Encoding
from steeraudit.engine.requests import Prompt, Score
from steeraudit.measure.asking import Ask, Step
from steeraudit.measure.context import Context, Lineup
from steeraudit.measure.score_rows import score_rows
from steeraudit.measure.score_table import MIRRORED, UNSTEERED, ScoreTable, Trial
from steeraudit.tasks import Contrast, Pair
from steeraudit.vectors.steer import Steer


def trials_for(
    context: Context,
    pairs: Iterable[Pair],
    encodings: Callable[[Pair, int], Iterable[Encoding]],
    sides: Sequence[str] | None = None,
    one_wording: bool = False,
) -> list[Trial]:
    """`encodings(pair, turn)` is given the pair's place in its contrast, for subsets that rotate."""
    both = context.settings.both_items and not context.dataset.task.own_options
    turns: dict[Contrast, int] = {}
    trials: list[Trial] = []
    for pair in pairs:
        turn = turns[pair.contrast] = turns.get(pair.contrast, -1) + 1
        trials += [
            Trial(pair, side, encoding, wording)
            for encoding in dict.fromkeys(encodings(pair, turn))
            for side in sides or ("source", "target")[: 1 + both]
            for wording in context.wordings_of(pair)[: 1 if one_wording else None]
        ]
    return trials


def score_trials(
    context: Context,
    trials: Sequence[Trial],
    lineup: Lineup,
    keep_as: str | None = None,
    keep_from: int | None = None,
) -> Step[ScoreTable]:
    """Score each trial unsteered and under the lineup. `keep_as` names its file in the run's scores."""

    @cache
    def by_nudge(contrast: Contrast, mirrored: bool) -> dict[str, tuple[list[int], tuple]]:
        """An instruction changes the prompt, so it is a request of its own."""
        changes = [None, *(by_contrast[contrast] for by_contrast in lineup.values())]
        if mirrored:
            changes = [each.replace(alpha=-each.alpha) if isinstance(each, Steer) else each for each in changes]
        places: dict[str, list[int]] = {}
        for place, change in enumerate(changes):
            places.setdefault(change if isinstance(change, str) else "", []).append(place)
        return {
            nudge: (members, tuple(None if nudge else changes[p] for p in members)) for nudge, members in places.items()
        }

    def parts() -> Iterator[tuple[int, list[int], Score]]:
        for row, trial in enumerate(trials):
            for nudge, (places, steers) in by_nudge(trial.pair.contrast, trial.side == MIRRORED).items():
                text, scenario_end, candidates = context.prompter.render(
                    trial.item, trial.encoding, trial.wording, nudge
                )
                yield row, places, Score(Prompt(text, scenario_end), candidates, steers, keep_from)

    asked = list(parts())
    split = "test" if any(trial.pair.split == "test" for trial in trials) else trials[0].pair.split
    results = yield Ask([request for *_, request in asked], split, f"scoring {split} pairs")
    widest = max(len(trial.encoding.mapping) for trial in trials)
    scores = np.full((len(trials), 1 + len(lineup), 2, widest), -np.inf, np.float32)
    for (row, places, request), result in zip(asked, results, strict=True):
        scores[row, places, :, : len(request.candidates)] = result
    scored = ScoreTable(context, tuple(trials), (UNSTEERED, *lineup), scores[:, :, 0], scores[:, :, 1])
    if keep_as:
        context.keeper.keep_scores(keep_as, score_rows(keep_as, scored))
    return scored
