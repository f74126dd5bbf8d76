"""The mapping-balanced vector: CAA averaged over every mapping, at CAA's norm, dose and tokens."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from steeraudit.encodings.encoding import Encoding
from steeraudit.engine.requests import Tap
from steeraudit.measure.asking import Step, together
from steeraudit.measure.context import Context, Steers
from steeraudit.measure.gain_split import balanced_encodings
from steeraudit.measure.states import pair_states
from steeraudit.methods.caa import at_norm_of, audited_caa
from steeraudit.methods.directions import default_layers
from steeraudit.tasks import Contrast, Pair


class Balanced(NamedTuple):
    steers: Steers
    raw_norms: dict[Contrast, float]  # before rescaling to CAA's


def balanced_differences(context: Context, layers: Sequence[int]) -> Step[dict[Contrast, np.ndarray]]:
    """[layer, hidden], not rescaled: CAA averaged over mappings. It needs no `context.audited`."""
    steps = [_balanced_difference(context, contrast, layers) for contrast in context.contrasts]
    return dict(zip(context.contrasts, (yield from together(*steps)), strict=True))


def balanced_vectors(context: Context) -> Step[Balanced]:
    """At the audited CAA vector's layers and norm."""
    caa = audited_caa(context)
    differences = yield from balanced_differences(context, default_layers(context))
    steers = {c: at_norm_of(caa[c], differences[c], "mapping-balanced") for c in caa}
    context.keeper.keep_vectors("balanced", steers, {c: context.splits.pairs("train", c) for c in steers})
    return Balanced(steers, {c: float(np.linalg.norm(raw)) for c, raw in differences.items()})


def prefetch_balanced(context: Context) -> Step[None]:
    """A training item's mappings share its text, so they cost least in the passes that build CAA."""
    if context.settings.source == "caa":
        yield from balanced_differences(context, default_layers(context))


def _balanced_difference(context: Context, contrast: Contrast, layers: Sequence[int]) -> Step[np.ndarray]:
    pairs, size = context.splits.pairs("train", contrast), len(context.dataset.labels)
    # Pairs differ in their mappings where the subset rotates, or where items have their own options.
    shares: dict[Encoding, dict[Pair, float]] = {}
    for turn, pair in enumerate(pairs):
        encodings = balanced_encodings(pair, turn, size)
        for encoding in encodings:
            shares.setdefault(encoding, {})[pair] = 1 / (len(encodings) * len(pairs))
    taps = [Tap(layer) for layer in layers]
    states = yield from together(*(pair_states(context, list(by_pair), taps, e) for e, by_pair in shares.items()))
    parts = [
        np.tensordot(list(by_pair.values()), targets.astype(np.float64) - sources, axes=1)
        for by_pair, (sources, targets) in zip(shares.values(), states, strict=True)
    ]
    return np.sum(parts, axis=0)
