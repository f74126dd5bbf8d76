"""A comparison's figures over seeds and cells: each steer's mean, and the paired tests between steers."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple, get_args

import numpy as np

from steeraudit.core.standing import ROUNDING
from steeraudit.errors import InputError
from steeraudit.results.compared_rows import Entry
from steeraudit.stats.averaging import Term, total
from steeraudit.stats.comparisons import shared_pairs
from steeraudit.summary.comparison import ASKING, Difference, Measure, Row
from steeraudit.summary.estimate import is_estimate

FAMILY_ERROR = 0.05
Cell = dict[str, list[Entry]]  # by steer, an entry for each seed
CLAIMS = ("follows_meaning", "changes_generation")


class Test(NamedTuple):
    cells: Sequence[Cell]
    steer: str
    less: str
    measure: Measure


def measures_of(cells: Sequence[Cell], steer: str) -> list[Measure]:
    """Those that the steer has in every cell, under every seed. The first is the one that its row is about."""
    entries = [entry for cell in cells for entry in cell.get(steer, ())]
    everywhere = all(steer in cell for cell in cells)
    return [each for each in get_args(Measure) if everywhere and all(each in entry.samples for entry in entries)]


def mean_row(cells: Sequence[Cell], steer: str) -> Row:
    """Seeds weigh equally within a cell, and cells weigh equally."""
    weighted = [(1 / len(cells) / len(cell[steer]), entry) for cell in cells for entry in cell[steer]]
    rows: list[Any] = [entry.row for _, entry in weighted]
    measures = measures_of(cells, steer)
    lacks = {"lacks_training_noise": any(_lacks_training_noise(cell[steer], measures[0]) for cell in cells)}
    if len(rows) == 1:
        return rows[0] | lacks
    mean: Any = {"steer": steer, "pairs": sum(row["pairs"] for row in rows), **lacks}
    for key in (key for key in rows[0] if key not in mean and all(key in row for row in rows)):
        if is_estimate(rows[0][key]):  # the mean of the limits is as wide as if the runs shared all their noise
            ends = {end: [row[key][end] for row in rows] for end in ("value", "low", "high")}
            mean[key] = {end: float(np.dot([weight for weight, _ in weighted], each)) for end, each in ends.items()}
        elif all(row[key] == rows[0][key] for row in rows):
            mean[key] = rows[0][key]
        elif key == "inconclusive":
            mean[key] = sorted({verdict for row in rows for verdict in row[key]})
        elif key in CLAIMS:
            mean[key] = "not_supported" if any(row[key] == "not_supported" for row in rows) else "not_tested"
    for measure in measures:
        terms = [entry.term(weight, measure) for weight, entry in weighted]
        value, margin, _ = total(terms, 0.95, _needs_seeds([entry for _, entry in weighted], measure))
        mean[measure] = {"value": value, "low": value - margin, "high": value + margin}
    if len(cells) == 1:
        mean |= {"folder": rows[0]["folder"], "seeds": rows}
    return mean


def tests_among(cells: Sequence[Cell], focus: str | None) -> Iterator[Test]:
    """The focus against each other steer; or with none, every two."""
    steers = list(cells[0])
    pairs = [(focus, other) for other in steers if other != focus] if focus else list(combinations(steers, 2))
    for measure in get_args(Measure):
        for steer, less in pairs:
            if measure in measures_of(cells, steer) and measure in measures_of(cells, less):
                yield Test(cells, steer, less, measure)


def difference(test: Test, count: int) -> Difference:
    """Bonferroni-corrected for `count` tests, so that the interval, the p-value and `stands` always agree."""
    cells, steer, less, measure = test
    terms: list[Term] = []
    entries: list[Entry] = []
    lacks = False
    for cell in cells:
        paired = [(one, other) for one in cell[steer] for other in cell[less] if one.row["seed"] == other.row["seed"]]
        if not paired:
            one, other = cell[steer][0], cell[less][0]
            raise InputError(
                f"{one.run.folder} and {other.run.folder} cannot be compared, since they differ in seed, and so in "
                f"their test pairs. To match the first, rerun the second with --seed {one.row['seed']}."
            )
        for one, other in paired:
            left, right = shared_pairs(one.samples[measure], other.samples[measure])
            if len(set(left.groups)) < 2:
                raise InputError(
                    f"{one.run.folder} and {other.run.folder} share too few test pairs to be compared. "
                    "Rerun both into new folders, with the same --seed and --fitted-on."
                )
            weight = 1 / len(cells) / len(paired)
            terms += [one.term(weight, measure, left), other.term(-weight, measure, right)]
            entries += [one, other]
        lacks |= any(_lacks_training_noise(side, measure) for side in zip(*paired, strict=True))
    value, margin, p = total(terms, 1 - FAMILY_ERROR / count, _needs_seeds(entries, measure))
    p = p if abs(value) > ROUNDING else 1.0
    return {
        "steer": steer,
        "less": less,
        "measure": measure,
        "value": value,
        "low": value - margin,
        "high": value + margin,
        "p": p,
        "p_corrected": min(1.0, p * count),
        "stands": p * count < FAMILY_ERROR,
        "pairs": sum(len(term.sample) for term in terms) // 2,
        "lacks_training_noise": lacks,
    }


def _needs_seeds(entries: Sequence[Entry], measure: Measure) -> bool:
    """Free text has no refits, and no refit repeats a sweep's choice of layer and dose."""
    return any(
        entry.is_built and (entry.samples[measure].refits is None or entry.member.match == "best") for entry in entries
    )


def _lacks_training_noise(seeds: Sequence[Entry], measure: Measure) -> bool:
    first = seeds[0]
    measured = first.samples[measure].refits is not None or len({entry.fitted_on for entry in seeds}) > 1
    return first.row["steer"] != ASKING and not measured
