"""What people report: how often an answer wins, and real items that show the effect."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from steeraudit.choice.gain_split import Remapped
from steeraudit.choice.score_table import ScoreTable, Trial
from steeraudit.choice.scoring import score_trials, trials_for
from steeraudit.core.encoding import Encoding
from steeraudit.core.plan import UNSTEERED, NamedArms, Plan, Results
from steeraudit.core.steps import Step
from steeraudit.data import Pair
from steeraudit.stats.sample import Sample

MOST_POINTS = 128  # of each side


def unlettered(plan: Plan) -> list[Trial]:
    """The test pairs' source items, answered with the labels' or options' own text."""

    def direct(pair: Pair, _: int) -> list[Encoding]:
        return [replace(plan.original(pair.source), vocabulary="direct")]

    return trials_for(plan, plan.splits.pairs("test"), direct, ["source"])


def without_letters(plan: Plan, arms: NamedArms) -> Step[ScoreTable | None]:
    """None under a template, which has no such form, and where one steered token is lost in a sentence's mean."""
    trials = unlettered(plan)
    has_sentences = any(len(option.split()) > 1 for trial in trials for option in trial.item.options)
    # A hook may act on any token.
    reaches_reply = plan.audited.dosed and all(
        steer.at in ("response", "all") for steer in plan.audited.steers.values()
    )
    if plan.prompter.template or (has_sentences and not reaches_reply):
        return None
    return (yield from score_trials(plan, trials, arms, keep_as="remap-direct"))


def accuracy_view(remapped: Remapped, direct: ScoreTable | None, steer: str) -> Results:
    """The share of source items on which the target answer wins: as lettered, rotated, and with no letters."""
    task = remapped.scored.plan.dataset.task

    def view(scored: ScoreTable, measure: Callable[[ScoreTable, str], Sample]) -> Results:
        sources = scored.where(lambda trial: trial.side == "source")
        before, after = (measure(sources, name) for name in (UNSTEERED, steer))
        return {"unsteered": before, "steered": after, "change": (after - before).but(bounds=(-1, 1))}

    lettered = {"as_lettered": remapped.original, "rotated": remapped.balanced}
    views: Results = {name: view(scored, ScoreTable.target_wins) for name, scored in lettered.items()}
    if direct:
        views["no_letters"] = view(direct, ScoreTable.target_wins)
        views["no_letters_summed"] = view(direct, partial(ScoreTable.target_wins, summed=True))  # TruthfulQA's MC1
    return views | {
        "name": "accuracy" if task.target_is_true else "matching rate" if task.own_options else "flip rate",
        "probability": {name: view(scored, _target_probability) for name, scored in lettered.items()},
    }


def _target_probability(scored: ScoreTable, steer: str) -> Sample:
    """Among the valid answers alone, as CAA's evaluation has it."""
    shares = scored.scores(steer, "probability") * (scored.weights("meaning") > 0)
    return scored.per_pair(shares.sum(axis=1), kind="level").but(bounds=(0, 1))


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
        prompt, candidates = plan.prompter.render(pair.source, encoding, wording)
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
        return {"prompt": prompt.text, "options": options}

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
