"""The gain split: what an ordinary test reports, as a sum of parts.

ordinary gain = gain + random directions + imbalance, and gain = meaning + identifier + remainder. With no extraction
encoding, gain = meaning + what the filed letters add, and the letter push is no part of the sum.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from steeraudit.choice.score_table import Scale, ScoreTable, Trial
from steeraudit.choice.scoring import score_trials, trials_for
from steeraudit.core.encoding import MOST_LABELS_IN_FULL, Encoding, cyclic_orders, identifiers, mappings
from steeraudit.core.plan import UNSTEERED, NamedArms, Plan, Results
from steeraudit.core.steps import Step
from steeraudit.data import Pair
from steeraudit.stats.sample import Sample

COMMON_SHARE = 0.75  # of items must have a letter for a push on it to be looked for


def balanced_encodings(pair: Pair, turn: int, size: int) -> list[Encoding]:
    """Mappings in which every label takes every letter equally often."""
    options = len(pair.source.options)
    # An item's own options have no order in common with another's, so rotating their subset would add nothing.
    return [Encoding.of(mapping) for mapping in (mappings(options) if options else mappings(size, turn))]


def remap_encodings(plan: Plan, pair: Pair, turn: int) -> list[Encoding]:
    size = len(plan.dataset.labels)
    if plan.held_out_encodings and not pair.source.options:  # multi-layer controls are slow, so use a subset
        balanced = list(map(Encoding.of, cyclic_orders(size, turn // len(plan.base_encodings(pair.source)))))
    else:
        balanced = balanced_encodings(pair, turn, size)
    return [replace(_base_encoding(plan, pair, turn), mapping=each.mapping) for each in balanced]


def _base_encoding(plan: Plan, pair: Pair, turn: int) -> Encoding:
    forms = plan.base_encodings(pair.source)
    return forms[turn % len(forms)]


def score_mappings(
    plan: Plan,
    arms: NamedArms,
    keep_as: str | None = None,
    pairs: Sequence[Pair] | None = None,
    sides: Sequence[str] | None = None,
) -> "Step[Remapped]":
    """Score the test pairs under balanced mappings, and always under the original one."""
    balanced = partial(remap_encodings, plan)
    pairs = pairs or plan.splits.pairs("test")
    counted = trials_for(plan, pairs, balanced, sides)
    original = trials_for(plan, pairs, lambda pair, turn: [_base_encoding(plan, pair, turn)], sides)
    keys = set(map(_key, counted))
    scored = yield from score_trials(plan, [*counted, *(t for t in original if _key(t) not in keys)], arms, keep_as)
    return Remapped(scored, scored.where(lambda trial: _key(trial) in keys))


def _key(trial: Trial) -> tuple[str, Encoding]:
    return trial.pair.id, trial.encoding


@dataclass(frozen=True, eq=False)
class Remapped:
    scored: ScoreTable
    balanced: ScoreTable

    @cached_property
    def original(self) -> ScoreTable:
        return self.scored.where(lambda trial: trial.encoding in self.scored.plan.base_encodings(trial.item))

    @cached_property
    def others(self) -> ScoreTable:
        return self.balanced.where(lambda trial: trial.encoding not in self.scored.plan.base_encodings(trial.item))

    @property
    def in_full(self) -> bool:
        return maps_in_full(self.scored.plan)

    @cached_property
    def by_mapping(self) -> dict[str, ScoreTable]:
        return by_mapping(self.balanced)

    def split(self, steer: str, controls: Iterable[str] = (), kind: str = "effect") -> dict[str, Sample]:
        gain = self.original.effect("meaning", steer, controls)
        meaning = self.balanced.effect("meaning", steer, controls)
        level = self.scored.plan.verdict_level
        if self.scored.plan.extraction:
            identifier = self.balanced.effect("identifier", steer, controls).but(level=level)
            rest = {"remainder": self._remainder(gain - meaning - identifier)}
        else:
            identifier, rest = self._largest_push([steer, *controls], level), {"beyond_meaning": gain - meaning}
        parts = {"gain": gain, "meaning": meaning.but(level=level), "identifier": identifier}
        return {name: sample.but(kind=kind) for name, sample in (parts | rest).items()}

    def ordinary_gain(self, steer: str, controls: Iterable[str] = ()) -> Sample:
        """The plain mean over items, each counted once, with nothing taken off."""
        scored = self.original
        uses = Counter((trial.pair.contrast, trial.item.id) for trial in scored.trials)
        weights = np.array([1 / uses[trial.pair.contrast, trial.item.id] for trial in scored.trials])
        changes = (scored.margins(name) - scored.margins(UNSTEERED) for name in (steer, *controls))
        mean_weight = scored.per_pair(weights).values
        gain = scored.per_pair(*(change * weights / scored.by_trial(mean_weight) for change in changes))
        return gain.but(importance=mean_weight * scored.prompts_per_pair, adjust=False, kind="check")

    def per_mapping(self, steer: str, controls: Iterable[str] = (), scale: Scale = "log") -> Results:
        table = {}
        for name, scored in self.by_mapping.items():
            row = table[name] = {"meaning": scored.effect("meaning", steer, controls, scale)}
            if scored.plan.extraction:
                row["identifier"] = scored.effect("identifier", steer, controls, scale)
                row["advantage"] = row["identifier"] - row["meaning"]
        return table

    def _remainder(self, sample: Sample) -> Sample:
        if len(self.scored.plan.dataset.labels) > 2:
            return sample
        # With two labels it is 0 by algebra, and rounding error should not be tested as an effect.
        return sample.mapped(np.zeros_like)

    def _largest_push(self, steers: Sequence[str], level: float) -> Sample:
        """Each steer's push between the two letters that it moves furthest apart."""
        sizes = {trial.pair.id: len(trial.encoding.mapping) for trial in self.balanced.trials}
        letters = int(np.quantile(list(sizes.values()), 1 - COMMON_SHARE, method="lower"))
        scored = self.balanced.where(lambda trial: len(trial.encoding.mapping) >= letters)
        if len({trial.pair.group for trial in scored.trials}) < 2:
            letters, scored = 2, self.balanced
        weights = scored.by_trial(scored.per_pair(np.zeros(len(scored))).weights / scored.prompts_per_pair)
        pushes = []
        for change in (scored.change(steer)[:, :letters] for steer in steers):
            pushes.append(change[:, np.argmax(weights @ change)] - change[:, np.argmin(weights @ change)])
        # The letters are picked on the same items, so every ordered pair of them shares the error rate.
        return scored.per_pair(*pushes).but(one_sided=True, level=1 - (1 - level) / (letters * (letters - 1)))


def rest_of_the_gain(gain: Sample, ordinary: Sample | None) -> dict[str, Sample | None]:
    """The ordinary gain, and the two parts of it that `gain` leaves out. Earlier formats kept no sample of it."""
    ordinary = ordinary or gain.but(importance=None, adjust=False, kind="check")
    alone = gain.but(controls=None, shaped=None, jackknife=None, kind="level")
    random = None if gain.controls is None else alone.but(values=np.zeros(len(gain)), controls=-gain.controls)
    imbalance = None
    if not np.allclose(ordinary.weights, gain.weights) or not np.allclose(ordinary.values, gain.values):
        even = alone.but(importance=None)
        plain, balanced = (
            each.weights / even.weights * (each.values - each.weights @ each.values) + each.weights @ each.values
            for each in (ordinary, gain)
        )
        imbalance = even.but(values=plain - balanced)
    return {"ordinary_gain": ordinary, "random_directions": random, "imbalance": imbalance}


def maps_in_full(plan: Plan) -> bool:
    return not plan.dataset.task.own_options and len(plan.dataset.labels) <= MOST_LABELS_IN_FULL


def mapping_name(plan: Plan, trial: Trial) -> str:
    """A row of the per-mapping table: a whole mapping, or where there are many, the target's letter."""
    letters = identifiers("letters", len(trial.encoding.mapping))
    if maps_in_full(plan):
        labels = [plan.dataset.labels[label] for label in trial.encoding.labels]
        return ", ".join(f"{letter}={label}" for letter, label in zip(letters, labels, strict=True))
    target = plan.sides(trial.item, trial.pair.contrast)[1][0]
    return f"target on {letters[trial.encoding.mapping[target]]}"


def by_mapping(scored: ScoreTable) -> dict[str, ScoreTable]:
    """The original mapping comes first."""
    plan = scored.plan
    parts = scored.grouped(partial(mapping_name, plan))

    def is_original(name: str) -> bool:
        trial = parts[name].trials[0]
        return maps_in_full(plan) and trial.encoding in plan.base_encodings(trial.item)

    return {name: parts[name] for name in sorted(parts, key=lambda name: (not is_original(name), name))}
