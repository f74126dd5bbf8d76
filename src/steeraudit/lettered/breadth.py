"""What a mean shift hides: whether any answer changes, and whether every kind of item and every wording moves."""

from collections.abc import Callable, Sequence

import numpy as np

from steeraudit.core.plan import UNSTEERED, Results
from steeraudit.core.standing import ROUNDING
from steeraudit.lettered.score_table import ScoreTable
from steeraudit.stats.sample import Sample


def breadth(scored: ScoreTable, steer: str, controls: Sequence[str]) -> Results:
    before, after = scored.item_margins(UNSTEERED), scored.item_margins(steer)
    leans = {"source": scored.among(before < 0), "target": scored.among(before > 0)}
    wordings = scored.grouped(lambda trial: str(trial.wording + 1))
    wrong_way = scored.per_pair((after - before < -ROUNDING).astype(float), kind="share")

    def effects(parts: dict[str, ScoreTable]) -> dict[str, Sample]:
        return {name: part.effect("meaning", steer, controls) for name, part in parts.items() if len(part)}

    return {
        "net_flips": _net_flips(scored, scored.item_margins, steer, controls),
        # Where the model favours a letter, an item's mean margin can cross 0 though no prompt's answer changes.
        "net_prompt_flips": _net_flips(scored, scored.margins, steer, controls),
        "wrong_way": wrong_way.but(importance=scored.keying.importance),
        "by_lean": effects(leans),
        "by_wording": effects(wordings) if len(wordings) > 1 else {},
    }


def _net_flips(scored: ScoreTable, margins: Callable[[str], np.ndarray], steer: str, controls: Sequence[str]) -> Sample:
    def side(name: str) -> np.ndarray:
        """0 for a tie, which is no answer to change from or to."""
        return np.where(np.abs(margin := margins(name)) > ROUNDING, np.sign(margin), 0)

    before = side(UNSTEERED)
    flips = (np.where(before * after < 0, after, 0) for after in map(side, (steer, *controls)))
    return scored.per_pair(*flips).but(adjust=False, importance=scored.keying.importance, bounds=(-1, 1))
