"""Scoring pairs under encodings and steers."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

import numpy as np

from steeraudit.choice.score_rows import reasoning_rows, score_rows
from steeraudit.choice.score_table import MIRRORED, ScoreTable, Trial
from steeraudit.core.encoding import Encoding
from steeraudit.core.plan import UNSTEERED, NamedArms, Plan
from steeraudit.core.steps import Ask, Step
from steeraudit.core.thinking import BEFORE_CUE, Thinker, Thought, kept_on
from steeraudit.data import Contrast, Pair, Split
from steeraudit.engine.requests import Score
from steeraudit.vectors.steer import Steer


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
    arms: NamedArms,
    keep_as: str | None = None,
    keep_from: int | None = None,
) -> Step[ScoreTable]:
    """Score each trial unsteered and under the arms. `keep_as` names its file in the run's scores."""

    @cache
    def by_nudge(contrast: Contrast, mirrored: bool) -> dict[str, tuple[list[int], tuple]]:
        """An instruction changes the prompt, so it is a request of its own."""
        changes = [None, *(by_contrast[contrast] for by_contrast in arms.values())]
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
                prompt, candidates = prompter.render(trial.item, trial.encoding, trial.wording, nudge)
                yield row, places, Score(prompt, candidates, steers, keep_from)

    split = "test" if any(trial.pair.split == "test" for trial in trials) else trials[0].pair.split
    thinker = plan.thinker
    prompter = thinker.prompter(plan.prompter, BEFORE_CUE) if thinker else plan.prompter
    asked, failed = list(parts()), None
    thoughts: dict[tuple[int, int], Thought] = {}
    if thinker:
        asked, thoughts = yield from _after_reasoning(thinker, asked, split)
        failed = np.reshape([thoughts[cell].failed for cell in sorted(thoughts)], (len(trials), -1))
    results = yield Ask([request for *_, request in asked], split, f"scoring {split} pairs")
    widest = max(len(trial.encoding.mapping) for trial in trials)
    scores = np.full((len(trials), 1 + len(arms), 2, widest), -np.inf, np.float32)
    for (row, places, request), result in zip(asked, results, strict=True):
        scores[row, places, :, : len(request.candidates)] = result
    scored = ScoreTable(plan, tuple(trials), (UNSTEERED, *arms), scores[:, :, 0], scores[:, :, 1], None, failed)
    if keep_as:
        plan.keeper.keep_scores(keep_as, score_rows(keep_as, scored))
        if thoughts:
            plan.keeper.keep_table(f"{keep_as}-reasoning", list(reasoning_rows(scored, thoughts)))
    return scored


def _after_reasoning(
    thinker: Thinker, asked: Sequence[tuple[int, list[int], Score]], split: Split
) -> Step[tuple[list[tuple[int, list[int], Score]], dict[tuple[int, int], Thought]]]:
    """Each steer's answer follows its own reasoning, so each gets its own request. Thoughts are by trial and steer."""
    each = [
        (row, *both, request) for row, places, request in asked for both in zip(places, request.steers, strict=True)
    ]
    written = yield Ask([thinker.request(request.prompt, steer) for *_, steer, request in each], split, "reasoning")
    after, thoughts = [], {}
    for (row, place, steer, request), [text] in zip(each, written, strict=True):
        thought = thoughts[row, place] = thinker.read(text)
        after.append(
            (row, [place], Score(thinker.after(request.prompt, thought), request.candidates, (kept_on(steer),)))
        )
    return after, thoughts


def mirrored_sides(plan: Plan) -> tuple[str, str] | None:
    """The sides of trials under --mirrored. None, for the usual ones, also where there is nothing to subtract."""
    settings, changes = plan.settings, plan.audited.changes.values()
    added = all(isinstance(change, Steer) and change.op == "add" for change in changes)
    has_target_items = plan.both_items and not plan.dataset.task.own_options
    return ("source", MIRRORED) if settings.mirrored and added and has_target_items else None
