"""A stand-in model on which each layer has an effect of its own, for searches of layers and doses."""

import re
from contextlib import nullcontext
from unittest import mock

import numpy as np
from planted import sentences
from planted_models import Named
from planted_states import seeded
from planted_steers import ROW, Asked
from scipy.special import log_softmax

from steeraudit.engine.requests import KL, Capture


class Layered(Named):
    """A steer's first number, times alpha, is how much of its layer's effect it has. KL is `damage` × norm²."""

    def __init__(self, model, effects, name="layered", noise=0.05, damage=0.01):
        super().__init__(model, name, noise=noise)
        self.effects, self.damage = effects, damage

    def answer(self, request):
        text = request.prompt.text
        if isinstance(request, KL):
            sizes = [len(request.preamble) / 10 or steer.alpha * steer.norm for steer in request.steers]
            return np.array([[self.damage * size**2, 0] for size in sizes], np.float32)
        item = re.search(r"Case \d+ is <(\w+)>", text)
        if isinstance(request, Capture):  # positive items lie 1 further along the first axis
            state = 0.1 * seeded(text).normal(size=32) + np.eye(32)[0] * (item[1] == "positive") + 10 * np.eye(32)[9]
            return [state.astype(np.float32) for _ in request.taps]
        letters = np.array([candidate.strip() for candidate in request.candidates])
        words = np.array([dict(ROW.findall(text)).get(each, each) for each in letters])
        logits = 4 * seeded(item[0]).uniform(0.5, 1.5) * (words == item[1]) + 1.0 * (words == "negative")
        asked = Asked(logits, words, letters, text, 1, words)
        rows = []
        for steer in request.steers:
            change = 0
            for layer, vector in steer.vectors.items() if steer else ():
                change = steer.alpha * vector[0] * (self.effects[layer](asked) - logits) if layer in self.effects else 0
                change = change + self.noise * seeded(text, steer.digest).normal(size=len(words))
            rows.append([log_softmax(logits + change)] * 2)
        return np.array(rows, np.float32)


def on(backend):
    return mock.patch("steeraudit.backends.backend.open_backend", lambda *_: nullcontext(backend))


def planted_call(function, model, out, backend, data=None, **options):
    sizes = {"test_pairs": 6, "controls": 8, "shuffled_controls": 0, "wordings": 1}
    options = {"task": "sentiment", "contrast": "negative:positive"} | sizes | options
    with on(backend):
        return function(sentences() if data is None else data, model=model, out=out, **options)
