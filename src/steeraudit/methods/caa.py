"""Contrastive activation addition: the mean difference between target and source states."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from steeraudit.encodings.encoding import Encoding, cyclic_orders
from steeraudit.engine.requests import Capture, Prompt, Tap
from steeraudit.measure.context import Audited, Context
from steeraudit.measure.asking import Ask, Step, together
from steeraudit.tasks import Contrast, Pair
from steeraudit.vectors.building import control_seeds, mean_difference, shuffled_difference
from steeraudit.vectors.steer import Steer

DEFAULT_DEPTH = 0.75
DEFAULT_ALPHA = 0.8


def default_layers(context: Context) -> tuple[int, ...]:
    return context.settings.layer or (context.shape.layer_at(DEFAULT_DEPTH),)


def refuse_test_pairs(pairs: Sequence[Pair]) -> None:
    if any(pair.split == "test" for pair in pairs):
        raise RuntimeError("Test pairs must never reach a fit. Please report this fault.")


def pair_states(
    context: Context,
    pairs: Sequence[Pair],
    taps: Sequence[Tap],
    encoding: Encoding | None = None,
    at: str = "answer",
) -> Step[np.ndarray]:
    """States [source or target, pair, tap, ...], in the first wording and by default the extraction encoding."""
    refuse_test_pairs(pairs)
    prompts = [_contrasting_prompts(context, pair, turn, encoding) for turn, pair in enumerate(pairs)]
    requests = [Capture(both[side], tuple(taps), at) for side in (0, 1) for both in prompts]
    states = np.stack((yield Ask(requests, pairs[0].split, "extracting vectors")))
    return states.reshape(2, len(pairs), *states.shape[1:])


def training_states(context: Context, taps: Sequence[Tap], **how: Any) -> Step[dict[Contrast, np.ndarray]]:
    """`pair_states` of each contrast's training pairs."""
    steps = [pair_states(context, context.splits.pairs("train", c), taps, **how) for c in context.contrasts]
    return dict(zip(context.contrasts, (yield from together(*steps)), strict=True))


def fit_caa(context: Context) -> Step[Audited]:
    settings, layers = context.settings, default_layers(context)
    own_options = context.dataset.task.own_options
    states = yield from training_states(context, [Tap(layer) for layer in layers])

    def steer(vectors: np.ndarray) -> Steer:
        return Steer(
            dict(zip(layers, vectors, strict=True)),
            # For items with their own options, the published protocol's dose and tokens.
            alpha=settings.alpha or (1.0 if own_options else DEFAULT_ALPHA),
            at=settings.at or ("response" if own_options else "answer"),
        )

    shuffled = {
        f"shuffled-{seed}": {c: steer(shuffled_difference(own[0], own[1], seed)) for c, own in states.items()}
        for seed in control_seeds(settings.shuffled_controls)
    }
    steers = {contrast: steer(mean_difference(*own)) for contrast, own in states.items()}
    context.keeper.keep_vectors("caa", steers, {c: context.splits.pairs("train", c) for c in steers})
    return Audited("caa", steers, shuffled)


def _contrasting_prompts(context: Context, pair: Pair, turn: int, encoding: Encoding | None) -> list[Prompt]:
    item = pair.source
    if not item.options:
        shown = [context.prompter.render(i, encoding or context.original(i)) for i in (item, pair.target)]
        return [Prompt(each.text, each.scenario_end) for each in shown]
    # One question, read at the letter of another answer and at the letter of the matching one.
    size = len(item.options)
    if encoding is None:
        # A file that always lists the true answer first would otherwise give a vector for the letter A.
        shift = turn % size if context.dataset.task.target_is_true else 0
        encoding = Encoding.of(cyclic_orders(size)[shift])
    others, targets = context.sides(item, pair.contrast)
    text, scenario_end, candidates = context.prompter.render(item, encoding)
    options = (others[int(pair.id, 16) % len(others)], targets[0])
    return [Prompt(text + candidates[encoding.mapping[option]], scenario_end) for option in options]
