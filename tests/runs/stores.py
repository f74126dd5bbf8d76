"""The keys of the results that a run folder holds, and of those that a model was asked for."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from steeraudit.engine.requests import variant_key


def stored_keys(folder):
    stored = set()
    for path in Path(folder).rglob("results.sqlite"):
        with closing(sqlite3.connect(path)) as store:
            rows = store.execute("SELECT subject, variants FROM results").fetchall()
        stored |= {(subject, variant) for subject, variants in rows for variant in json.loads(variants)}
    return stored


def asked_keys(backend):
    return {(request.subject(), variant_key(variant)) for request in backend.asked for variant in request.variants}
