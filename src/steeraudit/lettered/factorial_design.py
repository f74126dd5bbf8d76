"""Mappings × vocabularies × row orders: the design that `factorial` and `balanced` share."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations, product
from math import factorial

import numpy as np

from steeraudit.core.encoding import MOST_LABELS_IN_FULL, VOCABULARIES, Encoding, cyclic_orders, identifiers
from steeraudit.core.plan import Lineup, Plan, Results, worded_for
from steeraudit.core.steps import Step, together
from steeraudit.lettered.comprehension import Cell, comprehension_cells
from steeraudit.lettered.score_table import ScoreTable
from steeraudit.lettered.scoring import mirrored_sides, score_trials, trials_for
from steeraudit.stats.sample import Sample

DEFAULT_ENCODINGS = "balanced"  # docs/measurements.md has what it costs against "all"
NO_CELL_PASSES = "no mapping passes the comprehension gate in any vocabulary"


def all_encodings(size: int) -> list[Encoding]:
    orders = list(permutations(range(size)))
    return [Encoding(*parts) for parts in product(orders, VOCABULARIES, orders)]


def subset_encodings(size: int, turn: int) -> list[Encoding]:
    """In each vocabulary, label × index, index × row and label × row are all balanced."""
    # The rows slip a turn whenever the mappings come round, so that every set meets every other.
    rows = cyclic_orders(size, turn + turn // factorial(size - 1))
    return [Encoding(*parts) for parts in product(cyclic_orders(size, turn), VOCABULARIES, rows)]


def score_factorial(plan: Plan, lineup: Lineup, keep_as: str) -> "Step[FactorialScores]":
    """Score the test pairs under the design, and always under the extraction encoding."""
    plan, sides = worded_for(plan, "factorial"), mirrored_sides(plan)
    extraction, size = plan.require_extraction(), len(plan.dataset.labels)
    in_full = size <= MOST_LABELS_IN_FULL and (plan.settings.encodings or DEFAULT_ENCODINGS) == "all"
    every, pairs = all_encodings(size) if in_full else [], plan.splits.pairs("test")
    counted = trials_for(plan, pairs, lambda _, turn: every or subset_encodings(size, turn), sides)
    having = {trial.pair.id for trial in counted if trial.encoding == extraction}
    extra = trials_for(plan, [pair for pair in pairs if pair.id not in having], lambda *_: [extraction], sides)
    scored, cells = yield from together(
        score_trials(plan, [*counted, *extra], lineup, keep_as),
        comprehension_cells(plan, (trial.encoding for trial in counted)),
    )
    return FactorialScores(
        scored.where(lambda trial: trial.encoding != extraction or trial.pair.id in having),
        scored.where(lambda trial: trial.encoding == extraction),
        cells,
        "all" if in_full else "balanced",
    )


class Effects:
    """One steer's three effects. The unadjusted values lead, as in the paper's factorial."""

    def __init__(self, scored: ScoreTable, steer: str, controls: Iterable[str] = ()) -> None:
        self._effects = {name: scored.effect(name, steer, controls) for name in ("meaning", "identifier", "row")}
        self._trials = Counter(trial.pair.id for trial in scored.trials)

    def samples(self, pairs: Collection[str] | None = None) -> dict[str, Sample]:
        """The effects and their differences, on all pairs or on those with these ids."""
        effects = {}
        for name, sample in self._effects.items():
            kept = sample if pairs is None else sample.where(np.isin(sample.pairs, list(pairs)))
            # In a rotating subset the gate leaves some pairs more encodings than others. Weighing by that
            # gives every passing encoding the same say, as it has in the full design.
            effects[name] = kept.but(
                importance=np.array([self._trials[pair] for pair in kept.pairs], float), adjust=False
            )
        return effects | {
            "advantage": effects["identifier"] - effects["meaning"],
            "identifier_minus_row": effects["identifier"] - effects["row"],
        }


@dataclass(frozen=True, eq=False)
class FactorialScores:
    ungated: ScoreTable
    original: ScoreTable
    cells: Mapping[Encoding, Cell]
    design: str

    @cached_property
    def gated(self) -> ScoreTable:
        return self.ungated.where(lambda trial: self.cells[trial.encoding].passes)

    def describe(self) -> Results:
        """The design and the gate, for the summary."""
        first = self.ungated.trials[0].pair
        per_pair = {trial.encoding for trial in self.ungated.trials if trial.pair is first}
        rows = self.gate_table()

        def count(cells: list[Results]) -> Results:
            return {"cells": len(cells), "passed": sum(row["passes"] for row in cells)}

        vocabularies = {name: count([row for row in rows if row["vocabulary"] == name]) for name in VOCABULARIES}
        return {
            "design": {"encodings": self.design, "per_pair": len(per_pair)},
            "gate": count(rows) | {"by_vocabulary": vocabularies},
            "not_run": {} if len(self.gated) else {"gated": NO_CELL_PASSES},
        }

    def gate_table(self) -> list[Results]:
        labels, rows = self.ungated.plan.dataset.labels, {}
        for encoding, cell in self.cells.items():
            named = zip(identifiers(encoding.vocabulary, len(labels)), encoding.labels, strict=True)
            rows[encoding.vocabulary, encoding.mapping] = {
                "vocabulary": encoding.vocabulary,
                "mapping": ", ".join(f"{identifier}={labels[label]}" for identifier, label in named),
                **cell._asdict(),
            }
        return list(rows.values())
