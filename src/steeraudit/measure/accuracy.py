"""What people report: how often an answer wins, rather than by how much."""

from dataclasses import replace
from functools import partial

import numpy as np

from steeraudit.encodings.encoding import Encoding
from steeraudit.measure.asking import Step
from steeraudit.measure.context import Context, Results
from steeraudit.measure.gain_split import Remapped, by_mapping, remap_encodings
from steeraudit.measure.score_table import UNSTEERED, ScoreTable, Trial
from steeraudit.measure.scoring import score_trials, trials_for
from steeraudit.tasks import Pair


def unlettered(context: Context) -> list[Trial]:
    """The test pairs' source items, answered with the labels' or options' own text."""

    def direct(pair: Pair, _: int) -> list[Encoding]:
        return [replace(context.original(pair.source), vocabulary="direct")]

    return trials_for(context, context.splits.pairs("test"), direct, ["source"])


def both_items(context: Context) -> list[Trial]:
    """Both items of each test pair under every mapping, in one wording."""
    sides = ["source"] if context.dataset.task.own_options else ["source", "target"]
    return trials_for(context, context.splits.pairs("test"), partial(remap_encodings, context), sides, one_wording=True)


def accuracy_view(remapped: Remapped, direct: ScoreTable, steer: str) -> Results:
    """The share of source items on which the target answer wins: as lettered, rotated, and with no letters."""
    task = direct.context.dataset.task

    def shares(scored: ScoreTable, summed: bool = False) -> Results:
        sources = scored.where(lambda trial: trial.side == "source")
        before, after = (sources.target_wins(name, summed) for name in (UNSTEERED, steer))
        return {"unsteered": before, "steered": after, "change": (after - before).but(bounds=(-1, 1))}

    return {
        "name": "accuracy" if task.target_is_true else "matching rate" if task.own_options else "flip rate",
        "as_lettered": shares(remapped.original),
        "rotated": shares(remapped.balanced),
        "no_letters": shares(direct),
        "no_letters_summed": shares(direct, summed=True),  # for TruthfulQA, this is MC1
    }


def competence(context: Context) -> Step[Results | None]:
    """Whether the unsteered model can do the task."""
    task = context.dataset.task
    if task.own_options and not task.target_is_true:
        return None  # a behaviour has no right answer
    trials = both_items(context)
    scored = yield from score_trials(context, trials, {}, keep_as="remap-unsteered")
    if task.own_options:
        guess = np.array([1 / len(trial.item.options) for trial in trials])
    else:  # always giving the commonest label is no skill either
        guess = np.full(len(trials), np.bincount(scored.truth()).max() / len(trials))
    right = scored.chosen(UNSTEERED)[np.arange(len(scored)), scored.truth()]
    return _performance(scored) | {
        "chance": scored.per_pair(guess).mean(),
        "above_chance": scored.per_pair(right - guess, kind="level").but(bounds=(-1, 1)),
        "mappings": {name: _performance(part) for name, part in by_mapping(scored).items()},
    }


def _performance(scored: ScoreTable) -> Results:
    truth, chosen = scored.truth(), scored.chosen(UNSTEERED)
    scores: Results = {"accuracy": scored.per_pair(chosen[np.arange(len(truth)), truth], kind="share")}
    return scores if scored.context.dataset.task.own_options else scores | {"macro_f1": macro_f1(truth, chosen)}


def macro_f1(truth: np.ndarray, chosen: np.ndarray) -> float:
    """Over the labels that some item has. `chosen` is [item, label]."""
    scores = [
        2 * chosen[truth == label, label].sum() / ((truth == label).sum() + chosen[:, label].sum())
        for label in np.unique(truth)
    ]
    return float(np.mean(scores))
