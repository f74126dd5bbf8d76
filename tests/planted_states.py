"""`Planted` with states and gradients as well as scores, and a way to run one step without a run folder."""

import re
import zlib
from dataclasses import replace

import numpy as np
from planted import Planted, push, sentences

from steeraudit.core.settings import Settings
from steeraudit.engine.executor import Executor
from steeraudit.engine.requests import Capture, Gradient, Score, Unembed, collect
from steeraudit.workflows.options import plan_for

SIGNS = {"negative": -0.5, "neutral": 0.0, "positive": 0.5}


def seeded(*parts):
    return np.random.default_rng(zlib.crc32(repr(parts).encode()))


def label_sign(request):
    return SIGNS[re.search(r"<(negative|neutral|positive)>", request.prompt.text)[1]]


class PlantedStates(Planted):
    """`differences[layer, at]` is a positive item's state less a negative one's, and so the CAA vector."""

    def __init__(self, model, differences=None, **options):
        super().__init__(model, **options)
        self.differences = differences or {}

    def answer(self, request):
        if isinstance(request, Capture):
            return [self.state(request, tap) for tap in request.taps]
        if isinstance(request, Unembed):
            return [push(identifier=index).vectors[2] for index in range(len(request.candidates))]
        if isinstance(request, Gradient):
            # Margins are linear in the steer's first three numbers, so a whole step gives their slope.
            steers = (None, push(1), push(0, 1), push(0, 0, 1))
            scores = super().answer(Score(request.prompt, request.candidates, steers))[:, 0]
            margins = np.array(request.weights) @ scores.T
            return [np.r_[row[0], row[1:] - row[0], np.zeros(29)].astype(np.float32) for row in margins]
        return super().answer(request)

    def state(self, request, tap):
        difference = self.differences.get((tap.layer, request.at), ())
        group = re.search(r"Case (\d+)", request.prompt.text)[1]
        shared_by_pair = seeded(group).integers(-4, 5, size=32)
        own = label_sign(request) * np.pad(difference, (0, 32 - len(difference)))
        return (shared_by_pair + own).astype(np.float32)


def context_for(model, **options):
    defaults = {"task": "sentiment", "train_pairs": 3, "validation_pairs": 2, "test_pairs": 2, "wordings": 1}
    return plan_for(sentences(), model, Settings.from_options(defaults | options))


def finish(step, model, until=None):
    """What the step returns, or its first Ask on the split `until`."""
    executor, results = Executor(model), None
    try:
        while (ask := step.send(results)).split != until:
            results = collect(executor, ask.requests)
    except StopIteration as stop:
        return stop.value
    return ask


def with_other_test_pairs(context):
    def changed(pair):
        items = {side: replace(getattr(pair, side), text=f"Other {side}.") for side in ("source", "target")}
        return replace(pair, **items)

    pairs = {
        (split, contrast): tuple(map(changed, own)) if split == "test" else own
        for (split, contrast), own in context.splits._pairs.items()
    }
    return replace(context, splits=replace(context.splits, _pairs=pairs))
