"""What the rule for following meaning reads: a steer's effect in each slice of the prompts, and on the median one.

The effect is on the target's lead over the mean of all other answers, which a drain into a third label does not raise.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from steeraudit.choice.gain_split import mapping_name
from steeraudit.choice.score_table import ScoreTable
from steeraudit.core.plan import UNSTEERED, Results
from steeraudit.stats.resampling import median_influence
from steeraudit.stats.sample import Sample


def evidence(scored: ScoreTable, steer: str, controls: Sequence[str]) -> Results:
    weights, level = lead_weights(scored), scored.plan.verdict_level
    changes = np.stack([(scored.change(name) * weights).sum(axis=1) for name in (steer, *controls)], axis=1)
    slices: Results = {}
    for kind, names in _slicings(scored).items():
        members = {name: names == name for name in np.unique(names).tolist() if name}
        if len(members) > 1 or kind not in ("wording", "contrast", "answer"):  # one wording or contrast is the whole
            parts = {name: scored.among(chosen) for name, chosen in members.items()}
            slices[kind] = {
                name: part.per_pair(*changes[members[name]].T, kind="check").but(
                    importance=part.keying.importance, level=level
                )
                for name, part in parts.items()
            }
    return {"slices": slices, "median": _median(scored, changes)}


def lead_weights(scored: ScoreTable) -> np.ndarray:
    """[trial, candidate]: the weighting of scores that is the target's less the mean of the others."""
    target = scored.weights("meaning").clip(0)
    others = np.isfinite(scored.stored(UNSTEERED)) & (target == 0)
    return target - others / others.sum(axis=1, keepdims=True)


def _slicings(scored: ScoreTable) -> dict[str, np.ndarray]:
    """By kind of slice, the one that each trial is in. An empty name is none."""
    trials = scored.trials
    items, prompts = (
        np.select([before < 0, before > 0], ["source", "target"], "")
        for before in (scored.item_margins(UNSTEERED), scored.margins(UNSTEERED))
    )
    return {
        "lettering": np.array(list(map(partial(mapping_name, scored.plan), trials))),
        "wording": np.array([str(trial.wording + 1) for trial in trials]),
        "start": items,
        "prompt_start": prompts,  # an item's prompts can start on both sides, so that lifting one side moves it
        "answer": scored.by_trial(scored.keying.targets),
        "contrast": np.array([str(trial.pair.contrast) for trial in trials]),
    }


def _median(scored: ScoreTable, changes: np.ndarray) -> Sample:
    """Each contrast's median prompt, as one number per pair, so that it gets an interval as a mean does."""
    pairs, influence = scored.per_pair(changes[:, 0]).but(importance=scored.keying.importance), np.empty(changes.shape)
    weights = scored.by_trial(pairs.weights) / scored.by_trial(scored.prompts_per_pair)
    for contrast in np.unique(pairs.strata):
        inside = scored.by_trial(pairs.strata == contrast)
        groups = len(np.unique(pairs.groups[pairs.strata == contrast]))
        influence[inside] = median_influence(changes[inside], weights[inside], groups)
    return scored.per_pair(*influence.T, kind="check").but(importance=pairs.importance)
