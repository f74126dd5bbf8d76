"""Every result that a model has given this run folder, so that rerunning a command is replaying it."""

import json
import sqlite3
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np


class Store:
    """Rows by subject and variant. SQLite's journal keeps it whole through a kill or a full disk."""

    def __init__(self, path: Path | str) -> None:
        self._database = sqlite3.connect(path)
        self._database.executescript(
            "CREATE TABLE IF NOT EXISTS results (subject BLOB, variants TEXT, shape TEXT, data BLOB);"
            "CREATE INDEX IF NOT EXISTS by_subject ON results (subject);"
        )
        self._last_earlier_row = self._last_row()

    @property
    def has_earlier_rows(self) -> bool:
        """Whether it held anything when it was opened."""
        return bool(self._last_earlier_row)

    def is_empty(self) -> bool:
        return self._database.execute("SELECT 1 FROM results LIMIT 1").fetchone() is None

    def get_earlier(self, subject: bytes) -> dict[str, Any]:
        return self.get(subject, self._last_earlier_row)

    def get(self, subject: bytes, last_row: int = sys.maxsize) -> dict[str, Any]:
        by_variant: dict[str, Any] = {}
        query = "SELECT variants, shape, data FROM results WHERE subject = ? AND rowid <= ?"
        for variants, shape, data in self._database.execute(query, (subject, last_row)):
            rows = np.frombuffer(data, "<f4").reshape(-1, *json.loads(shape)) if shape else json.loads(data)
            by_variant.update(zip(json.loads(variants), rows, strict=True))
        return by_variant

    def put(self, subject: bytes, rows: Mapping[str, Any]) -> None:
        """Store rows by variant. A row is a float32 array, or anything that JSON holds."""
        by_shape: dict[tuple[int, ...] | None, dict[str, Any]] = defaultdict(dict)
        for variant, row in rows.items():
            by_shape[getattr(row, "shape", None)][variant] = row
        for shape, alike in by_shape.items():
            values = list(alike.values())
            data = json.dumps(values).encode() if shape is None else np.array(values, "<f4").tobytes()
            record = (subject, json.dumps(list(alike)), "" if shape is None else json.dumps(shape), data)
            self._database.execute("INSERT INTO results VALUES (?, ?, ?, ?)", record)

    def forget(self, variant: str) -> None:
        """Drop the rows of a variant that is always asked for alone, as a judge is."""
        self._database.execute("DELETE FROM results WHERE variants = ?", (json.dumps([variant]),))
        self.commit()

    def keep_only(self, is_kept: Callable[[str], bool]) -> bool:
        """Drop every other variant's rows, with those that were stored beside them. Returns whether there were any."""
        self._database.create_function("is_kept", 1, lambda variants: all(map(is_kept, json.loads(variants))))
        dropped = self._database.execute("DELETE FROM results WHERE NOT is_kept(variants)").rowcount
        self._last_earlier_row = min(self._last_earlier_row, self._last_row())  # later rows take the freed numbers
        return bool(dropped)

    def _last_row(self) -> int:
        return self._database.execute("SELECT coalesce(max(rowid), 0) FROM results").fetchone()[0]

    def commit(self) -> None:
        self._database.commit()

    def close(self) -> None:
        try:
            self.commit()
        finally:
            self._database.close()
