"""Whether the unsteered model can take the test: how often it is right, and whether it reads the items at all."""

from functools import partial
from itertools import combinations

import numpy as np

from steeraudit.choice.gain_split import by_mapping, remap_encodings
from steeraudit.choice.score_table import ScoreTable, Trial
from steeraudit.choice.scoring import score_trials, trials_for
from steeraudit.core.plan import UNSTEERED, Plan, Results
from steeraudit.core.significance import ROUNDING
from steeraudit.core.steps import Step
from steeraudit.stats.sample import Sample


def both_items(plan: Plan) -> list[Trial]:
    """Both items of each test pair under every mapping, in one wording."""
    sides = ["source"] if plan.dataset.task.own_options else ["source", "target"]
    return trials_for(plan, plan.splits.pairs("test"), partial(remap_encodings, plan), sides, one_wording=True)


def score_unsteered(plan: Plan) -> Step[ScoreTable | None]:
    task = plan.dataset.task
    if task.own_options and not task.target_is_true:
        return None  # a behaviour has no right answer
    return (yield from score_trials(plan, both_items(plan), {}, keep_as="remap-unsteered"))


def reads_items(balanced: ScoreTable, both: ScoreTable | None) -> Results:
    """Signs that margins depend on the items, once averaging over letterings has taken out any letter bias."""
    if both and not both.plan.dataset.task.own_options:
        sides = both.grouped(lambda trial: trial.side)
        return {"gap": (_margins(sides["target"]) - _margins(sides["source"])).but(kind="level")}
    return {"right_answer": _margins(both) if both else None, "agreement": _agreement(balanced)}


def _margins(scored: ScoreTable) -> Sample:
    return scored.unsteered(scored.weights("meaning"))


def _agreement(scored: ScoreTable) -> Sample:
    """The correlation of an item's margins under two letterings, with each letter's mean score taken off."""
    scores, margins = scored.scores(UNSTEERED), np.empty(len(scored))
    sizes = np.array([len(trial.encoding.mapping) for trial in scored.trials])
    for alike in (sizes == size for size in np.unique(sizes)):
        margins[alike] = ((scores[alike] - scores[alike].mean(axis=0)) * scored.weights("meaning")[alike]).sum(axis=1)
    products = np.empty(len(scored))
    for rows in _letterings(scored):
        products[rows] = np.mean([one * other for one, other in combinations(margins[rows], 2)])
    return scored.per_pair(products / max(float(np.mean(margins**2)), ROUNDING), kind="level")


def _letterings(scored: ScoreTable) -> list[list[int]]:
    """For each question, the rows that ask it under its several letterings."""
    asked: dict[tuple[str, int], list[int]] = {}
    for row, trial in enumerate(scored.trials):
        asked.setdefault((trial.pair.id, trial.wording), []).append(row)
    return list(asked.values())


def competence(scored: ScoreTable) -> Results:
    if scored.plan.dataset.task.own_options:
        guess = np.array([1 / len(trial.item.options) for trial in scored.trials])
    else:  # always giving the commonest label is no skill either
        guess = np.full(len(scored), np.bincount(scored.truth()).max() / len(scored))
    right = scored.chosen(UNSTEERED)[np.arange(len(scored)), scored.truth()]
    return _performance(scored) | {
        "chance": scored.per_pair(guess).mean(),
        "above_chance": scored.per_pair(right - guess, kind="level").but(bounds=(-1, 1)),
        "mappings": {name: _performance(part) for name, part in by_mapping(scored).items()},
    }


def follows_option(scored: ScoreTable) -> Results | None:
    """Where no answer is right: how often the unsteered model picks the same option under two mappings."""
    task = scored.plan.dataset.task
    if not task.own_options or task.target_is_true:
        return None
    agreement, chance = np.zeros((2, len(scored)))
    chosen = scored.chosen(UNSTEERED)
    for rows in _letterings(scored):
        agreement[rows] = np.mean([chosen[one] @ chosen[other] for one, other in combinations(rows, 2)])
        chance[rows] = 1 / len(scored.trials[rows[0]].item.options)
    return {
        "agreement": scored.per_pair(agreement, kind="share"),
        "above_chance": scored.per_pair(agreement - chance, kind="level").but(bounds=(-1, 1)),
    }


def _performance(scored: ScoreTable) -> Results:
    truth, chosen = scored.truth(), scored.chosen(UNSTEERED)
    scores: Results = {"accuracy": scored.per_pair(chosen[np.arange(len(truth)), truth], kind="share")}
    return scores if scored.plan.dataset.task.own_options else scores | {"macro_f1": macro_f1(truth, chosen)}


def macro_f1(truth: np.ndarray, chosen: np.ndarray) -> float:
    """Over the labels that some item has. `chosen` is [item, label]."""
    scores = [
        2 * chosen[truth == label, label].sum() / ((truth == label).sum() + chosen[:, label].sum())
        for label in np.unique(truth)
    ]
    return float(np.mean(scores))
