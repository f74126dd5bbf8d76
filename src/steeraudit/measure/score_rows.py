"""A score table as the run folder keeps it: a row per pair, item, encoding, wording, steer and candidate."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from steeraudit.encodings.encoding import identifiers
from steeraudit.measure.score_table import ScoreTable, Trial

ROWS_AT_ONCE = 65_000


def score_rows(study: str, scored: ScoreTable) -> Iterator[pa.Table]:
    step = max(1, ROWS_AT_ONCE // scored.means[0].size)
    return (_piece(study, scored, slice(start, start + step)) for start in range(0, len(scored), step))


def _piece(study: str, scored: ScoreTable, chosen: slice) -> pa.Table:
    trials, means, totals = scored.trials[chosen], scored.means[chosen], scored.totals[chosen]
    trial, steer, candidate = present = np.nonzero(np.isfinite(means))

    def repeated(values: Any, index: np.ndarray) -> pa.Array:
        return pa.array(list(values), pa.string()).dictionary_encode().take(index)

    def options(each: Trial) -> list[str]:
        names = scored.context.prompter.option_names(each.item)
        return [names[label] for label in each.encoding.labels]

    def candidates(each: Trial) -> Any:
        direct = each.encoding.vocabulary == "direct"
        return options(each) if direct else identifiers(each.encoding.vocabulary, len(each.encoding.mapping))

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
            "candidate": repeated((name for each in trials for name in candidates(each)), option),
            "stands_for": repeated((name for each in trials for name in options(each)), option),
            "score": means[present],
            "log_probability": totals[present],
        }
    )
