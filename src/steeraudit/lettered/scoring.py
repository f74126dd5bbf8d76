"""Scoring pairs under encodings and steers."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from steeraudit.core.encoding import Encoding, identifiers
from steeraudit.core.plan import UNSTEERED, Lineup, Plan
from steeraudit.core.steps import Ask, Step
from steeraudit.core.thinking import Thinker, kept_on, thinker_for
from steeraudit.engine.requests import Prompt, Score
from steeraudit.lettered.score_table import MIRRORED, ScoreTable, Trial
from steeraudit.tasks import Contrast, Pair, Split
from steeraudit.vectors.steer import Steer

ROWS_AT_ONCE = 65_000


def trials_for(
    plan: Plan,
    pairs: Iterable[Pair],
    encodings: Callable[[Pair, int], Iterable[Encoding]],
    sides: Sequence[str] | None = None,
    one_wording: bool = False,
) -> list[Trial]:
    """`encodings(pair, turn)` is given the pair's place in its contrast, for subsets that rotate."""
    both = plan.both_items and not plan.dataset.task.own_options
    turns: dict[Contrast, int] = {}
    trials: list[Trial] = []
    for pair in pairs:
        turn = turns[pair.contrast] = turns.get(pair.contrast, -1) + 1
        trials += [
            Trial(pair, side, encoding, wording)
            for encoding in dict.fromkeys(encodings(pair, turn))
            for side in sides or ("source", "target")[: 1 + both]
            for wording in plan.wordings_of(pair)[: 1 if one_wording else None]
        ]
    return trials


def score_trials(
    plan: Plan,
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
                text, scenario_end, candidates = prompter.render(trial.item, trial.encoding, trial.wording, nudge)
                yield row, places, Score(Prompt(text, scenario_end), candidates, steers, keep_from)

    split = "test" if any(trial.pair.split == "test" for trial in trials) else trials[0].pair.split
    thinker = (yield from thinker_for(plan.prompter, plan.tokenizer, split, "\n")) if plan.thinking else None
    prompter = thinker.prompter if thinker else plan.prompter
    asked, failed = list(parts()), None
    if thinker:
        asked, failed = yield from _after_reasoning(thinker, asked, split, (len(trials), 1 + len(lineup)))
    results = yield Ask([request for *_, request in asked], split, f"scoring {split} pairs")
    widest = max(len(trial.encoding.mapping) for trial in trials)
    scores = np.full((len(trials), 1 + len(lineup), 2, widest), -np.inf, np.float32)
    for (row, places, request), result in zip(asked, results, strict=True):
        scores[row, places, :, : len(request.candidates)] = result
    scored = ScoreTable(plan, tuple(trials), (UNSTEERED, *lineup), scores[:, :, 0], scores[:, :, 1], None, failed)
    if keep_as:
        plan.keeper.keep_scores(keep_as, score_rows(keep_as, scored))
    return scored


def _after_reasoning(
    thinker: Thinker, asked: Sequence[tuple[int, list[int], Score]], split: Split, shape: tuple[int, int]
) -> Step[tuple[list[tuple[int, list[int], Score]], np.ndarray]]:
    """Each steer's answer follows its own reasoning, so each gets its own request. Also marks failed reasoning."""
    each = [
        (row, *both, request) for row, places, request in asked for both in zip(places, request.steers, strict=True)
    ]
    written = yield Ask([thinker.request(request.prompt, steer) for *_, steer, request in each], split, "reasoning")
    after, failed = [], np.zeros(shape, bool)
    for (row, place, steer, request), [text] in zip(each, written, strict=True):
        thought = thinker.read(text)
        failed[row, place] = thought.failed
        after.append(
            (row, [place], Score(thinker.after(request.prompt, thought), request.candidates, (kept_on(steer),)))
        )
    return after, failed


def mirrored_sides(plan: Plan) -> tuple[str, str] | None:
    """The sides of trials under --mirrored. None, for the usual ones, also where there is nothing to subtract."""
    settings, changes = plan.settings, plan.audited.changes.values()
    added = all(isinstance(change, Steer) and change.op == "add" for change in changes)
    has_target_items = plan.both_items and not plan.dataset.task.own_options
    return ("source", MIRRORED) if settings.mirrored and added and has_target_items else None


def score_rows(study: str, scored: ScoreTable) -> Iterator[pa.Table]:
    step = max(1, ROWS_AT_ONCE // scored.means[0].size)
    return (_piece(study, scored, slice(start, start + step)) for start in range(0, len(scored), step))


def _piece(study: str, scored: ScoreTable, chosen: slice) -> pa.Table:
    trials, means, totals = scored.trials[chosen], scored.means[chosen], scored.totals[chosen]
    trial, steer, candidate = present = np.nonzero(np.isfinite(means))

    def repeated(values: Any, index: np.ndarray) -> pa.Array:
        return pa.array(list(values), pa.string()).dictionary_encode().take(index)

    def options(each: Trial) -> list[str]:
        names = scored.plan.prompter.option_names(each.item)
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
