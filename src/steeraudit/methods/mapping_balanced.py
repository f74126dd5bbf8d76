"""Two vectors to set beside CAA, at its norm, dose and tokens: mapping-balanced and label cue."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from steeraudit.encodings.encoding import Encoding
from steeraudit.engine.requests import Capture, Prompt, Tap
from steeraudit.methods.caa import default_layers, pair_states, training_states
from steeraudit.measure.context import Context, Steers
from steeraudit.measure.gain_split import balanced_encodings
from steeraudit.measure.asking import Ask, NotApplicable, Step, together
from steeraudit.tasks import Contrast, Pair, fill
from steeraudit.vectors.building import mean_difference, scaled_to
from steeraudit.vectors.steer import Steer


class Balanced(NamedTuple):
    steers: Steers
    raw_norms: dict[Contrast, float]  # before rescaling to CAA's


def balanced_differences(context: Context, layers: Sequence[int]) -> Step[dict[Contrast, np.ndarray]]:
    """[layer, hidden], not rescaled: CAA averaged over mappings. It needs no `context.audited`."""
    steps = [_balanced_difference(context, contrast, layers) for contrast in context.contrasts]
    return dict(zip(context.contrasts, (yield from together(*steps)), strict=True))


def balanced_vectors(context: Context, layers: Sequence[int] | None = None) -> Step[Balanced]:
    """At the audited CAA vector's layers, or at `layers` with the norm that CAA has there."""
    caa = _audited_caa(context)
    if layers is None:
        differences = yield from balanced_differences(context, _layers(caa))
    else:
        layers = sorted(layers)
        differences, states = yield from together(
            balanced_differences(context, layers), training_states(context, [Tap(layer) for layer in layers])
        )
        caa = {
            contrast: steer.replace(vectors=dict(zip(layers, mean_difference(*states[contrast]), strict=True)))
            for contrast, steer in caa.items()
        }
    steers = {c: _at_norm_of(caa[c], differences[c], "mapping-balanced") for c in caa}
    if layers is None:
        context.keeper.keep_vectors("balanced", steers, {c: context.splits.pairs("train", c) for c in steers})
    return Balanced(steers, {c: float(np.linalg.norm(own)) for c, own in differences.items()})


def label_cue_vectors(context: Context) -> Step[Steers]:
    """The difference between two prompts that only state the target or the source label."""
    caa = _audited_caa(context)
    if context.dataset.task.own_options:
        raise NotApplicable("items that bring their own options have no label to state")
    prompter, labels = context.prompter, context.dataset.labels
    taps = tuple(Tap(layer) for layer in _layers(caa))
    cues = [prompter.wrap([fill(prompter.phrasing.label_cue, {"label": label})])[0] for label in labels]
    requests = [Capture(Prompt(cue + prompter.phrasing.answer_cue), taps) for cue in cues]
    states = dict(zip(labels, (yield Ask(requests, "train", "extracting vectors")), strict=True))
    steers = {c: _at_norm_of(caa[c], states[c.target].astype(np.float64) - states[c.source], "label-cue") for c in caa}
    context.keeper.keep_vectors("label-cue", steers, dict.fromkeys(steers, ()))
    return steers


def prefetch_balanced(context: Context) -> Step[None]:
    """A training item's mappings share its text, so they cost least in the passes that build CAA."""
    if context.settings.method != "iti":
        yield from balanced_differences(context, sorted(default_layers(context)))


def _balanced_difference(context: Context, contrast: Contrast, layers: Sequence[int]) -> Step[np.ndarray]:
    pairs, size = context.splits.pairs("train", contrast), len(context.dataset.labels)
    # Pairs differ in their mappings where the subset rotates, or where items have their own options.
    shares: dict[Encoding, dict[Pair, float]] = {}
    for turn, pair in enumerate(pairs):
        encodings = balanced_encodings(pair, turn, size)
        for encoding in encodings:
            shares.setdefault(encoding, {})[pair] = 1 / (len(encodings) * len(pairs))
    taps = [Tap(layer) for layer in layers]
    states = yield from together(*(pair_states(context, list(own), taps, e) for e, own in shares.items()))
    parts = [
        np.tensordot(list(own.values()), targets.astype(np.float64) - sources, axes=1)
        for own, (sources, targets) in zip(shares.values(), states, strict=True)
    ]
    return np.sum(parts, axis=0)


def _audited_caa(context: Context) -> Steers:
    if context.audited.name != "caa":
        raise NotApplicable("it needs a CAA vector built in this run")
    return context.audited.steers


def _layers(steers: Steers) -> tuple[int, ...]:
    return next(iter(steers.values())).layers


def _at_norm_of(caa: Steer, differences: Iterable[np.ndarray], name: str) -> Steer:
    """Layer by layer, so that no layer gets a larger dose than CAA gives it."""
    layers = zip(caa.vectors.items(), differences, strict=True)
    steer = caa.replace(vectors={k: scaled_to(new, float(np.linalg.norm(old))) for (k, old), new in layers})
    if not steer.norm:
        raise NotApplicable(f"the {name} vector is zero")
    return steer
