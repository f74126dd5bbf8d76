"""Scores by prompt and steer, and how they become one number per pair."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import softmax

from steeraudit.choice.recurring_answers import Keying, keying
from steeraudit.core.encoding import Encoding
from steeraudit.core.plan import UNSTEERED, Plan
from steeraudit.data import Item, Pair
from steeraudit.stats.sample import Sample

MIRRORED = "mirrored"  # the target item, steered and scored toward the source label
Scale = Literal["log", "probability"]


class Trial(NamedTuple):
    """One prompt."""

    pair: Pair
    side: str  # "source", "target" or MIRRORED
    encoding: Encoding
    wording: int

    @property
    def item(self) -> Item:
        return self.pair.source if self.side == "source" else self.pair.target


@dataclass(frozen=True, eq=False)
class ScoreTable:
    """Scores [trial, steer, candidate]. Candidates that an item does not have score minus infinity."""

    plan: Plan
    trials: tuple[Trial, ...]
    steers: tuple[str, ...]
    means: np.ndarray
    totals: np.ndarray
    rows: np.ndarray | None = None  # of those arrays, for a part of a table: they are too large to copy
    failed_thoughts: np.ndarray | None = None  # [trial, steer], under --thinking: whether it loops or is unfinished

    def __len__(self) -> int:
        return len(self.trials)

    def where(self, wanted: Callable[[Trial], bool]) -> "ScoreTable":
        return self._take([row for row, trial in enumerate(self.trials) if wanted(trial)])

    def among(self, chosen: np.ndarray) -> "ScoreTable":
        """The trials that a mask picks."""
        return self._take(np.flatnonzero(chosen).tolist())

    def grouped(self, name_of: Callable[[Trial], str]) -> dict[str, "ScoreTable"]:
        rows: dict[str, list[int]] = {}
        for row, trial in enumerate(self.trials):
            rows.setdefault(name_of(trial), []).append(row)
        return {name: self._take(members) for name, members in rows.items()}

    def _take(self, rows: list[int]) -> "ScoreTable":
        trials = tuple(self.trials[row] for row in rows)
        return replace(self, trials=trials, rows=np.array(rows, int) if self.rows is None else self.rows[rows])

    def stored(self, steer: str, summed: bool = False) -> np.ndarray:
        """[trial, candidate]: the mean or the summed log-probabilities."""
        column = (self.totals if summed else self.means)[:, self.steers.index(steer)]
        return column if self.rows is None else column[self.rows]

    def newly_failed_thoughts(self, steer: str) -> Sample | None:
        """The share of prompts whose reasoning fails under the steer, and does not without it."""
        if self.failed_thoughts is None:
            return None
        failed = self.failed_thoughts if self.rows is None else self.failed_thoughts[self.rows]
        before, after = (failed[:, self.steers.index(name)] for name in (UNSTEERED, steer))
        return self.per_pair(after & ~before, kind="share")

    def scores(self, steer: str, scale: Scale = "log") -> np.ndarray:
        """[trial, candidate], with 0 for a missing candidate."""
        means = self.stored(steer).astype(np.float64)
        return softmax(means, axis=1) if scale == "probability" else np.where(np.isinf(means), 0, means)

    def change(self, steer: str, scale: Scale = "log") -> np.ndarray:
        return self.scores(steer, scale) - self.scores(UNSTEERED, scale)

    def weights(self, effect: str) -> np.ndarray:
        """[trial, candidate]: the weighting of scores that is the meaning, identifier or row margin."""
        if effect not in self._weights:
            self._weights[effect] = margin_weights(self.plan, self.trials, effect, self.means.shape[2])
        return self._weights[effect]

    def effect(self, effect: str, steer: str, controls: Iterable[str] = (), scale: Scale = "log") -> Sample:
        """Each pair's steered less unsteered margin, averaged over its trials."""
        alone = scale == "probability" and self.plan.settings.probability == "target"
        return self.change_in(self.weights(effect).clip(0 if alone else -1), steer, controls, scale)

    def change_in(self, weights: np.ndarray, steer: str, controls: Iterable[str] = (), scale: Scale = "log") -> Sample:
        """As `effect`, for any weighting [trial, candidate] of the scores."""
        before, *after = ((self.scores(name, scale) * weights).sum(axis=1) for name in (UNSTEERED, steer, *controls))
        return self.per_pair(*(each - before for each in after)).but(importance=self.keying.importance)

    def margins(self, steer: str) -> np.ndarray:
        """Each trial's margin of the target over the source."""
        return (self.scores(steer) * self.weights("meaning")).sum(axis=1)

    def item_margins(self, steer: str) -> np.ndarray:
        """For each trial, its item's margin over all of that item's trials."""
        item = 2 * self._pairs[1] + np.array([trial.side != "source" for trial in self.trials], int)
        return np.bincount(item, self.margins(steer))[item] / np.bincount(item)[item]

    def unsteered(self, weights: np.ndarray) -> Sample:
        """Each pair's weighted scores before any steer."""
        before = self.per_pair((self.scores(UNSTEERED) * weights).sum(axis=1), kind="level")
        return before.but(importance=self.keying.importance)

    @cached_property
    def keying(self) -> Keying:
        return keying([pair.source for pair in self._pairs[0]])

    def per_pair(self, values: np.ndarray, *controls: np.ndarray, kind: str = "effect") -> Sample:
        """Average any number per trial, and the same under each control, within each pair."""
        pairs, index = self._pairs
        means = [np.bincount(index, column, len(pairs)) / self.prompts_per_pair for column in (values, *controls)]
        return Sample(
            strata=np.array([str(pair.contrast) for pair in pairs], dtype=str),
            groups=np.array([pair.group for pair in pairs], dtype=str),
            pairs=np.array([pair.id for pair in pairs], dtype=str),
            values=means[0],
            controls=np.stack(means[1:], axis=1) if controls else None,
            kind=kind,
        )

    def by_trial(self, of_pairs: np.ndarray) -> np.ndarray:
        """Each trial's entry, from one for each pair."""
        return of_pairs[self._pairs[1]]

    @cached_property
    def prompts_per_pair(self) -> np.ndarray:
        return np.bincount(self._pairs[1], minlength=len(self._pairs[0]))

    def chosen(self, steer: str, summed: bool = False) -> np.ndarray:
        """[trial, option], in the task's or the item's own order: 1 for the answer, split evenly in a tie."""
        scores = self.stored(steer, summed)
        best = scores == scores.max(axis=1, keepdims=True)
        shares = np.zeros(best.shape)
        for row, trial in enumerate(self.trials):
            shares[row, : len(trial.encoding.mapping)] = best[row, list(trial.encoding.mapping)] / best[row].sum()
        return shares

    def target_wins(self, steer: str, summed: bool = False) -> Sample:
        targets = [self.plan.sides(trial.item, trial.pair.contrast)[1] for trial in self.trials]
        wins = [shares[list(wanted)].sum() for shares, wanted in zip(self.chosen(steer, summed), targets, strict=True)]
        return self.per_pair(np.array(wins, float), kind="share")

    def truth(self) -> np.ndarray:
        """Each trial's own correct option."""
        labels = self.plan.dataset.labels
        items = [trial.item for trial in self.trials]
        return np.array([item.targets[0] if item.options else labels.index(item.label) for item in items], int)

    def mass(self, steer: str) -> Sample:
        """The total probability of the valid answers."""
        totals = self.stored(steer, summed=True).astype(np.float64)
        return self.per_pair(np.exp(totals).sum(axis=1), kind="level").but(bounds=(0, 1))

    @cached_property
    def _weights(self) -> dict[str, np.ndarray]:
        return {}

    @cached_property
    def _pairs(self) -> tuple[list[Pair], np.ndarray]:
        pairs = {trial.pair.id: trial.pair for trial in self.trials}
        places = {name: place for place, name in enumerate(pairs)}
        return list(pairs.values()), np.array([places[trial.pair.id] for trial in self.trials], int)


def margin_weights(plan: Plan, trials: Sequence[Trial], effect: str, width: int) -> np.ndarray:
    weights = np.zeros((len(trials), width))
    for row, trial in enumerate(trials):
        original = plan.original(trial.item)
        signs = (1, -1) if trial.side == MIRRORED else (-1, 1)
        for sign, options in zip(signs, plan.sides(trial.item, trial.pair.contrast), strict=True):
            offered = list(filter(trial.encoding.offers, options))
            for option in offered:
                weights[row, trial.encoding.candidate(effect, option, original)] = sign / len(offered)
    return weights
