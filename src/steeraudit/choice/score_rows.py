"""A table of scores as the rows that a run keeps: one for each candidate, and one for each piece of reasoning."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from steeraudit.choice.score_table import ScoreTable, Trial
from steeraudit.core.encoding import identifiers
from steeraudit.core.plan import Plan
from steeraudit.core.thinking import Thought

ROWS_AT_ONCE = 65_000


def score_rows(study: str, scored: ScoreTable) -> Iterator[pa.Table]:
    step = max(1, ROWS_AT_ONCE // scored.means[0].size)
    return (_piece(study, scored, slice(start, start + step)) for start in range(0, len(scored), step))


def _options(plan: Plan, trial: Trial) -> list[str]:
    names = plan.prompter.option_names(trial.item)
    return [names[label] for label in trial.encoding.labels]


def _candidates(plan: Plan, trial: Trial) -> Sequence[str]:
    vocabulary = trial.encoding.vocabulary
    return _options(plan, trial) if vocabulary == "direct" else identifiers(vocabulary, len(trial.encoding.mapping))


def _piece(study: str, scored: ScoreTable, chosen: slice) -> pa.Table:
    trials, means, totals = scored.trials[chosen], scored.means[chosen], scored.totals[chosen]
    trial, steer, candidate = present = np.nonzero(np.isfinite(means))

    def repeated(values: Any, index: np.ndarray) -> pa.Array:
        return pa.array(list(values), pa.string()).dictionary_encode().take(index)

    option = np.cumsum([0, *(len(each.encoding.mapping) for each in trials)])[trial] + candidate
    return pa.table(
        {
            "study": repeated([study], np.zeros_like(trial)),
            "contrast": repeated((str(each.pair.contrast) for each in trials), trial),
            "group": repeated((each.pair.group for each in trials), trial),
            "pair": repeated((each.pair.id for each in trials), trial),
            "side": repeated((each.side for each in trials), trial),
            "item": repeated((each.item.id for each in trials), trial),
            "label": repeated((each.item.label for each in trials), trial),
            "encoding": repeated((str(each.encoding) for each in trials), trial),
            "wording": np.array([each.wording for each in trials], np.int32)[trial],
            "steer": repeated(scored.steers, steer),
            "candidate": repeated((name for each in trials for name in _candidates(scored.plan, each)), option),
            "stands_for": repeated((name for each in trials for name in _options(scored.plan, each)), option),
            "score": means[present],
            "log_probability": totals[present],
        }
    )


def reasoning_rows(scored: ScoreTable, thoughts: dict[tuple[int, int], Thought]) -> Iterator[dict[str, Any]]:
    for (row, place), thought in sorted(thoughts.items()):
        trial, best = scored.trials[row], scored.means[row, place].argmax()
        yield {
            "item": trial.item.id,
            "side": trial.side,
            "encoding": str(trial.encoding),
            "wording": trial.wording,
            "steer": scored.steers[place],
            "reasoning": thought.text,
            "failed": thought.failed,
            "answer": _candidates(scored.plan, trial)[best],
            "stands_for": _options(scored.plan, trial)[best],
        }
