"""The run folder's Parquet: every score, and every estimate's value per pair."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from steeraudit.encodings.encoding import identifiers
from steeraudit.files import replacing
from steeraudit.stats.estimates import samples_in
from steeraudit.stats.sample import Sample
from steeraudit.measure.score_table import Grid, Trial

ROWS_AT_ONCE = 250_000
SAMPLE_COLUMNS = {"contrast": "strata", "group": "groups", "pair": "pairs", "value": "values"}
SAMPLE_RULES = ("adjust", "level", "one_sided", "kind")


def write_scores(path: Path, study: str, grid: Grid) -> None:
    """A row per pair, item, encoding, wording, steer and candidate."""
    step = max(1, ROWS_AT_ONCE // grid.means[0].size)
    pieces = (_score_rows(study, grid, slice(start, start + step)) for start in range(0, len(grid), step))
    first = next(pieces)
    # Without the stored schema, readers see plain strings, whichever files they read together.
    with replacing(path) as scratch, pq.ParquetWriter(scratch, first.schema, store_schema=False) as writer:
        writer.write_table(first)
        for piece in pieces:
            writer.write_table(piece)


def _score_rows(study: str, grid: Grid, chosen: slice) -> pa.Table:
    trials, means, totals = grid.trials[chosen], grid.means[chosen], grid.totals[chosen]
    trial, steer, candidate = present = np.nonzero(np.isfinite(means))

    def repeated(values: Any, index: np.ndarray) -> pa.Array:
        return pa.array(list(values), pa.string()).dictionary_encode().take(index)

    def options(own: Trial) -> list[str]:
        names = grid.context.prompter.option_names(own.item)
        return [names[label] for label in own.encoding.labels]

    def candidates(own: Trial) -> Any:
        direct = own.encoding.vocabulary == "direct"
        return options(own) if direct else identifiers(own.encoding.vocabulary, len(own.encoding.mapping))

    option = np.cumsum([0, *(len(own.encoding.mapping) for own in trials)])[trial] + candidate
    return pa.table(
        {
            "study": repeated([study], np.zeros_like(trial)),
            "contrast": repeated((str(own.pair.contrast) for own in trials), trial),
            "group": repeated((own.pair.group for own in trials), trial),
            "pair": repeated((own.pair.id for own in trials), trial),
            "side": repeated((own.side for own in trials), trial),
            "item": repeated((own.item.id for own in trials), trial),
            "label": repeated((own.item.label for own in trials), trial),
            "encoding": repeated((str(own.encoding) for own in trials), trial),
            "wording": np.array([own.wording for own in trials], np.int32)[trial],
            "steer": repeated(grid.steers, steer),
            "candidate": repeated((name for own in trials for name in candidates(own)), option),
            "stands_for": repeated((name for own in trials for name in options(own)), option),
            "score": means[present],
            "log_probability": totals[present],
        }
    )


def write_effects(path: Path, results: Mapping[str, Any]) -> None:
    """A row per sample of a study, from which runs are pooled and compared pair by pair."""
    rows = [
        {"path": list(place), "rules": json.dumps({rule: getattr(sample, rule) for rule in SAMPLE_RULES})}
        | {column: getattr(sample, name).tolist() for column, name in SAMPLE_COLUMNS.items()}
        | {"controls": None if sample.controls is None else sample.controls.ravel()}
        for place, sample in samples_in(results)
        if len(sample)
    ]
    write_rows(path, rows)


def write_rows(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    with replacing(path) as scratch:
        pq.write_table(pa.Table.from_pylist(list(rows)), scratch)


def read_effects(path: Path) -> dict[tuple[str, ...], Sample]:
    samples = {}
    for row in pq.read_table(path).to_pylist():
        columns: dict[str, Any] = {name: np.array(row[column]) for column, name in SAMPLE_COLUMNS.items()}
        controls = None if row["controls"] is None else np.reshape(row["controls"], (len(row["value"]), -1))
        samples[tuple(row["path"])] = Sample(**columns, controls=controls, **json.loads(row["rules"]))
    return samples
