"""What people report: how often an answer wins, and real items that show the effect."""

from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np

from steeraudit.choice.gain_split import Remapped, by_mapping, remap_encodings
from steeraudit.choice.scoring import ScoreTable, Trial, score_trials, trials_for
from steeraudit.core.encoding import Encoding
from steeraudit.core.plan import UNSTEERED, Plan, Results
from steeraudit.core.steps import Step
from steeraudit.data import Pair

MOST_POINTS = 128  # of each side


def unlettered(plan: Plan) -> list[Trial]:
    """The test pairs' source items, answered with the labels' or options' own text."""

    def direct(pair: Pair, _: int) -> list[Encoding]:
        return [replace(plan.original(pair.source), vocabulary="direct")]

    return trials_for(plan, plan.splits.pairs("test"), direct, ["source"])


def both_items(plan: Plan) -> list[Trial]:
    """Both items of each test pair under every mapping, in one wording."""
    sides = ["source"] if plan.dataset.task.own_options else ["source", "target"]
    return trials_for(plan, plan.splits.pairs("test"), partial(remap_encodings, plan), sides, one_wording=True)


def accuracy_view(remapped: Remapped, direct: ScoreTable, steer: str) -> Results:
    """The share of source items on which the target answer wins: as lettered, rotated, and with no letters."""
    task = direct.plan.dataset.task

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


def competence(plan: Plan) -> Step[Results | None]:
    """Whether the unsteered model can do the task."""
    task = plan.dataset.task
    if task.own_options and not task.target_is_true:
        return None  # a behaviour has no right answer
    trials = both_items(plan)
    scored = yield from score_trials(plan, trials, {}, keep_as="remap-unsteered")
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


def follows_option(scored: ScoreTable) -> Results | None:
    """Where no answer is right: how often the unsteered model picks the same option under two mappings."""
    task = scored.plan.dataset.task
    if not task.own_options or task.target_is_true:
        return None
    agreement, chance = np.zeros((2, len(scored)))
    chosen = scored.chosen(UNSTEERED)
    asked: dict[tuple[str, int], list[int]] = {}
    for row, trial in enumerate(scored.trials):
        asked.setdefault((trial.pair.id, trial.wording), []).append(row)
    for rows in asked.values():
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


def example(remapped: Remapped, steer: str) -> Results:
    """The pair with the median gain, as first lettered and with the target moved to a source option's letter."""
    scored, plan = remapped.scored, remapped.scored.plan
    gains = remapped.original.effect("meaning", steer)
    median = gains.pairs[np.argsort(gains.values)[len(gains) // 2]]
    pair, _, _, wording = next(trial for trial in scored.trials if trial.pair.id == median)
    typical = scored.where(lambda trial: (trial.pair.id, trial.side, trial.wording) == (median, "source", wording))
    (source, *_), (target, *_) = plan.sides(pair.source, pair.contrast)
    encodings = [trial.encoding for trial in typical.trials]
    original = next(form for form in plan.base_encodings(pair.source) if form in encodings)
    moved = max(
        encodings,
        key=lambda e: (
            e.mapping[target] == original.mapping[source],
            e.mapping[source] == original.mapping[target],
        ),
    )
    names = plan.prompter.option_names(pair.source)

    def shown(row: int) -> Results:
        encoding = encodings[row]
        text, _, candidates = plan.prompter.render(pair.source, encoding, wording)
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
