"""The gain split: gain = meaning + identifier + remainder."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from steeraudit.choice.scoring import Scale, ScoreTable, Trial, score_trials, trials_for
from steeraudit.core.encoding import MOST_LABELS_IN_FULL, Encoding, cyclic_orders, identifiers, mappings
from steeraudit.core.plan import NamedArms, Plan, Results
from steeraudit.core.steps import Step, together
from steeraudit.data import Pair
from steeraudit.errors import InputError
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
    steps = [score_trials(plan, [*counted, *(t for t in original if _key(t) not in keys)], arms, keep_as)]
    if plan.extraction is None:
        if not (calibration := plan.splits.pairs("validation")):
            raise InputError("Finding the pushed letter needs non-test items. Raise --validation-pairs.")
        steps.append(score_trials(plan, trials_for(plan, calibration, balanced, one_wording=True), arms))
    scored, *calibrated = yield from together(*steps)
    return Remapped(scored, scored.where(lambda trial: _key(trial) in keys), *calibrated)


def _key(trial: Trial) -> tuple[str, Encoding]:
    return trial.pair.id, trial.encoding


@dataclass(frozen=True, eq=False)
class Remapped:
    scored: ScoreTable
    balanced: ScoreTable
    # Non-test items, where there is no extraction encoding to name the letters.
    calibration: ScoreTable | None = None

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
        if self.calibration is None:
            identifier = self.balanced.effect("identifier", steer, controls)
            rest = {"remainder": self._remainder(gain - meaning - identifier)}
        else:
            identifier, rest = (
                self._largest_push(self.calibration, [steer, *controls]),
                {"beyond_meaning": gain - meaning},
            )
        parts = {
            "gain": gain,
            "meaning": meaning.but(level=self.scored.plan.verdict_level),
            "identifier": identifier.but(level=self.scored.plan.verdict_level),
        }
        return {name: sample.but(kind=kind) for name, sample in (parts | rest).items()}

    def per_mapping(self, steer: str, controls: Iterable[str] = (), scale: Scale = "log") -> Results:
        table = {}
        for name, scored in self.by_mapping.items():
            row = table[name] = {"meaning": scored.effect("meaning", steer, controls, scale)}
            if self.calibration is None:
                row["identifier"] = scored.effect("identifier", steer, controls, scale)
                row["advantage"] = row["identifier"] - row["meaning"]
        return table

    def _remainder(self, sample: Sample) -> Sample:
        if len(self.scored.plan.dataset.labels) > 2:
            return sample
        # With two labels it is 0 by algebra, and rounding error should not be tested as an effect.
        return sample.mapped(np.zeros_like)

    def _largest_push(self, calibration: ScoreTable, steers: Sequence[str]) -> Sample:
        """Each steer's push between the two letters that it moved furthest apart on the calibration items."""
        sizes = {trial.pair.id: len(trial.encoding.mapping) for trial in calibration.trials}
        letters = int(np.quantile(list(sizes.values()), 1 - COMMON_SHARE, method="lower"))
        picking, testing = (
            scored.where(lambda trial: len(trial.encoding.mapping) >= letters)
            for scored in (calibration, self.balanced)
        )
        if len({trial.pair.group for trial in testing.trials}) < 2:
            letters, picking, testing = 2, calibration, self.balanced
        pushes = []
        for steer in steers:
            moved = [picking.per_pair(column).mean() for column in picking.change(steer).T[:letters]]
            change = testing.change(steer)
            pushes.append(change[:, np.argmax(moved)] - change[:, np.argmin(moved)])
        return testing.per_pair(*pushes).but(one_sided=True)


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
