"""`factorial`: mappings × vocabularies × row orders, which parts the letter from the row. `balanced` shares the design.

In `remap` the letter C is always in the third row, so a push on one looks like a push on the other. The factorial has
108 encodings for three labels. It needs one set of labels and a known extraction encoding.

The comprehension gate: for each cell, a mapping in a vocabulary, the unsteered model is asked with no scenario which
identifier stands for each label, in three wordings. The cell passes if `--comprehension` of the answers are right and
every label's margin is positive. Passing cells need not be balanced, so a pure letter push can show as gated meaning.
The ungated effects attribute a gain, and the gated ones check that misreading does not explain them.

The competence subsets are the pairs whose two items the unsteered model gets right: under the `extraction_mapping`,
under `all_mappings`, and the `confident_half` of those by their lowest score for a right answer.

Ours: the adjusted values; a tie is a wrong answer; competence is judged in the first wording with A/B/C; and the
balanced subset, of K cyclic mappings × K cyclic row orders × 3 vocabularies. In it every label takes every index and
row equally often, so pure pushes separate exactly. It rotates from pair to pair, so interactions average out. Above
three labels it is always used.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations, product
from math import factorial

import numpy as np

from steeraudit.choice.comprehension import Understanding, competent_pairs, comprehension_cells
from steeraudit.choice.score_table import ScoreTable
from steeraudit.choice.scoring import mirrored_sides, score_trials, trials_for
from steeraudit.core.encoding import MOST_LABELS_IN_FULL, VOCABULARIES, Encoding, cyclic_orders, identifiers
from steeraudit.core.plan import NamedArms, Plan, Results, Study, worded_for
from steeraudit.core.steps import Step, together
from steeraudit.features.paper.summary import Factorial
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


def score_factorial(plan: Plan, arms: NamedArms, keep_as: str) -> "Step[FactorialScores]":
    """Score the test pairs under the design, and always under the extraction encoding."""
    plan, sides = worded_for(plan, "factorial"), mirrored_sides(plan)
    extraction, size = plan.require_extraction(), len(plan.dataset.labels)
    in_full = size <= MOST_LABELS_IN_FULL and (plan.settings.encodings or DEFAULT_ENCODINGS) == "all"
    every, pairs = all_encodings(size) if in_full else [], plan.splits.pairs("test")
    counted = trials_for(plan, pairs, lambda _, turn: every or subset_encodings(size, turn), sides)
    having = {trial.pair.id for trial in counted if trial.encoding == extraction}
    extra = trials_for(plan, [pair for pair in pairs if pair.id not in having], lambda *_: [extraction], sides)
    scored, cells = yield from together(
        score_trials(plan, [*counted, *extra], arms, keep_as),
        comprehension_cells(plan, (trial.encoding for trial in counted)),
    )
    return FactorialScores(
        scored.where(lambda trial: trial.encoding != extraction or trial.pair.id in having),
        scored.where(lambda trial: trial.encoding == extraction),
        cells,
        "all" if in_full else "balanced",
    )


class FactorialSamples:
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
    cells: Mapping[Encoding, Understanding]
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


def run(plan: Plan) -> Step[Results]:
    name, controls = plan.audited.name, plan.random_controls(plan.audited.steers)
    design, competent = yield from together(
        score_factorial(plan, {name: plan.audited.changes, **controls}, keep_as="factorial"),
        competent_pairs(plan, keep_as="factorial-unsteered"),
    )
    plan.keeper.keep_table("factorial-gate", design.gate_table())
    results = design.describe()
    original, competence = design.original, {}
    for subset, pairs in competent.items():
        inside = np.array([trial.pair.id in pairs for trial in original.trials], float)
        competence[subset] = {"share": original.per_pair(inside, kind="share")}
        if len({trial.pair.group for trial in original.trials if trial.pair.id in pairs}) < 2:
            results["not_run"][f"competence.{subset}"] = "its pairs come from fewer than two groups"

    def describe(scored: ScoreTable) -> tuple[Results, Results]:
        effects = FactorialSamples(scored, name, controls)
        whole = effects.samples() | by_vocabulary(scored, name, controls)
        return whole, {subset: effects.samples(pairs) for subset, pairs in competent.items()}

    ungated, subsets = describe(design.ungated)
    for subset, samples in subsets.items():
        competence[subset] |= samples
    if len(design.gated):
        results["gated"], subsets = describe(design.gated)
        for subset, samples in subsets.items():
            if f"competence.{subset}" not in results["not_run"]:
                competence[subset]["gated"] = samples
    gain = original.effect("meaning", name, controls).but(adjust=False)
    return {"gain": gain, **ungated, **results, "competence": competence}


def by_vocabulary(scored: ScoreTable, steer: str, controls: Iterable[str]) -> Results:
    """The three effects in each vocabulary that was scored."""
    parts = scored.grouped(lambda trial: trial.encoding.vocabulary)
    samples = {name: FactorialSamples(parts[name], steer, controls).samples() for name in VOCABULARIES if name in parts}
    return {
        f"{effect}_by_vocabulary": {name: effects[effect] for name, effects in samples.items()}
        for effect in ("meaning", "identifier", "row")
    }


def conclude(study: Factorial) -> list[str]:
    if study.get("gate", {}).get("passed") != 0:
        return []
    return [f"The factorial has no gated results, since {NO_CELL_PASSES}: the model misreads the options."]


STUDY = Study(run, conclude, options=("encodings", "comprehension"), result=Factorial)
