"""A stand-in for a model, whose response to a steer is known exactly.

A steer's first three numbers push toward "positive" and away from "negative": by meaning, by identifier index
(last against first), and by row (last against first). Each adds exactly its own size to that effect.
"""

import re
import zlib
from contextlib import nullcontext
from unittest import mock

import numpy as np
import pandas as pd
from scipy.special import log_softmax

import steeraudit as sa
from steeraudit.backends.limits import NO_LIMITS
from steeraudit.engine.requests import Score

LABELS = ("negative", "neutral", "positive")
OPTION_ROW = re.compile(r"^(\w+)(?:\. | means )(\w+)", re.MULTILINE)


def sentences(groups=100, labels=LABELS):
    rows = [(f"Case {g} is <{label}>.", label, f"g{g}") for g in range(groups) for label in labels]
    return pd.DataFrame(rows, columns=["text", "label", "group"])


def push(meaning=0.0, identifier=0.0, row=0.0):
    vector = np.zeros(32)
    vector[:3] = meaning, identifier, row
    return sa.Steer(vector, layer=2)


class Planted:
    fingerprint, limits = "planted", NO_LIMITS

    def __init__(self, model, noise=0.0, skill=3.0):
        self.shape, self.noise, self.skill = model.shape, noise, skill
        self.asked = []

    def describe(self):
        return {"name": "planted", "revision": None, "dtype": "float32", "device": "cpu", "path": "shared"}

    def run(self, requests, done):
        self.asked += requests
        done({index: self.answer(request) for index, request in enumerate(requests)})

    def answer(self, request):
        if not isinstance(request, Score):
            return [np.ones(32, np.float32) for _ in request.variants]
        text, candidates = request.prompt.text, [c.strip() for c in request.candidates]
        rows = dict(OPTION_ROW.findall(text)) or {label: label for label in candidates}
        labels = np.array([rows[candidate] for candidate in candidates])
        places = np.array([list(rows).index(candidate) for candidate in candidates])
        indices, last = np.arange(len(candidates)), len(candidates) - 1
        ends = [(labels, "positive", "negative"), (indices, last, 0), (places, last, 0)]
        slopes = np.array([(own == up) / 2 - (own == down) / 2 for own, up, down in ends])
        # The item's own label, or the label that a comprehension question quotes.
        known = self.skill * np.array([f"<{label}>" in text or f'"{label}"' in text for label in labels])
        found = []
        for steer in request.steers:
            logits = known.astype(float)
            if steer is not None:
                random = np.random.default_rng(zlib.crc32((text + steer.digest).encode()))
                logits += steer.alpha * next(iter(steer.vectors.values()))[:3] @ slopes
                logits += self.noise * random.normal(size=len(labels))
            found.append([log_softmax(logits)] * 2)
        return np.array(found, np.float32)


def planted_audit(model, out, vector, backend=None, data=None, **options):
    """`model` lends its tokenizer and shape; the scores come from `backend`."""
    options = {
        "task": "sentiment",
        "contrast": "negative:positive",
        "test_pairs": 24,
        "wordings": 1,
    } | options
    with mock.patch("steeraudit.backends.backend.open_backend", lambda *_: nullcontext(backend or Planted(model))):
        return sa.audit(sentences() if data is None else data, model=model, out=out, vector=vector, **options)
