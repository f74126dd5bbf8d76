"""The run folder's Parquet: every score, and every estimate's value per pair."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from steeraudit.files import replacing
from steeraudit.runs.records import reading
from steeraudit.stats.estimates import samples_in
from steeraudit.stats.sample import Sample

SAMPLE_COLUMNS = {"contrast": "strata", "group": "groups", "pair": "pairs", "value": "values"}
# By stored column, the field that has the same quantity under other steers.
STEER_COLUMNS = {"controls": "controls", "shaped": "shaped", "refits": "jackknife"}
SAMPLE_RULES = ("adjust", "level", "one_sided", "kind", "bounds")
SAMPLES_AT_ONCE = 16
EFFECTS = pa.schema(
    {"rules": pa.string()}
    | dict.fromkeys(("path", "contrast", "group", "pair"), pa.list_(pa.string()))
    | dict.fromkeys(("value", *STEER_COLUMNS, "importance"), pa.list_(pa.float64()))
)


def write_scores(path: Path, pieces: Iterator[pa.Table]) -> None:
    first = next(pieces)
    # Without the stored schema, readers see plain strings, whichever files they read together.
    with replacing(path) as scratch, pq.ParquetWriter(scratch, first.schema, store_schema=False) as writer:
        for piece in chain([first], pieces):
            writer.write_table(piece)


def write_effects(path: Path, results: Mapping[str, Any]) -> None:
    """A row per sample of a study, from which runs are pooled and compared pair by pair."""
    rows = (
        {"path": list(place), "rules": json.dumps({rule: getattr(sample, rule) for rule in SAMPLE_RULES})}
        | {column: getattr(sample, name).tolist() for column, name in SAMPLE_COLUMNS.items()}
        | {
            column: None if (part := getattr(sample, name)) is None else part.ravel()
            for column, name in (*STEER_COLUMNS.items(), ("importance", "importance"))
        }
        for place, sample in samples_in(results)
        if len(sample)
    )
    with replacing(path) as scratch, pq.ParquetWriter(scratch, EFFECTS) as writer:
        while some := list(islice(rows, SAMPLES_AT_ONCE)):
            writer.write_table(pa.Table.from_pylist(some, EFFECTS))


def write_rows(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    with replacing(path) as scratch:
        pq.write_table(pa.Table.from_pylist(list(rows)), scratch)


def read_rows(path: Path) -> list[dict[str, Any]]:
    with reading(path):
        return pq.read_table(path).to_pylist()


def read_effects(path: Path) -> dict[tuple[str, ...], Sample]:
    samples = {}
    for row in read_rows(path):
        columns: dict[str, Any] = {name: np.array(row[column]) for column, name in SAMPLE_COLUMNS.items()}
        columns |= {
            name: np.reshape(row[column], (len(row["value"]), -1))
            for column, name in STEER_COLUMNS.items()
            if row.get(column)
        }
        importance = np.array(row["importance"]) if row.get("importance") else None
        samples[tuple(row["path"])] = Sample(**columns, importance=importance, **json.loads(row["rules"]))
    return samples
