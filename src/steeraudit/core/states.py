"""The model's states on pairs that a vector may be fitted on."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from steeraudit.core.context import Context, worded_for
from steeraudit.core.encoding import Encoding, cyclic_orders
from steeraudit.core.steps import Ask, Step, together
from steeraudit.engine.requests import Capture, Prompt, Tap
from steeraudit.tasks import Contrast, Pair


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
    """States [source or target, pair, tap, ...], in the extraction's wording and by default its encoding."""
    refuse_test_pairs(pairs)
    context = worded_for(context, "extraction")
    prompts = [_contrasting_prompts(context, pair, turn, encoding) for turn, pair in enumerate(pairs)]
    requests = [Capture(both[side], tuple(taps), at) for side in (0, 1) for both in prompts]
    states = np.stack((yield Ask(requests, pairs[0].split, "extracting vectors")))
    return states.reshape(2, len(pairs), *states.shape[1:])


def training_states(context: Context, taps: Sequence[Tap], **how: Any) -> Step[dict[Contrast, np.ndarray]]:
    """`pair_states` of each contrast's training pairs."""
    steps = [pair_states(context, context.splits.pairs("train", c), taps, **how) for c in context.contrasts]
    return dict(zip(context.contrasts, (yield from together(*steps)), strict=True))


def _contrasting_prompts(context: Context, pair: Pair, turn: int, encoding: Encoding | None) -> list[Prompt]:
    item = pair.source
    if not item.options:
        shown = [context.prompter.render(i, encoding or context.original(i)) for i in (item, pair.target)]
        return [Prompt(each.text, each.scenario_end) for each in shown]
    # One question, read at the letter of another answer and at the letter of the matching one.
    size = len(item.options)
    if encoding is None:
        # The target takes each letter in turn, or the vector would favour the letter that the file favours.
        shift = 0 if context.dataset.task.layout == "behavior" else (turn - item.targets[0]) % size
        encoding = Encoding.of(cyclic_orders(size)[shift])
    others, targets = context.sides(item, pair.contrast)
    text, scenario_end, candidates = context.prompter.render(item, encoding)
    options = (others[int(pair.id, 16) % len(others)], targets[0])
    return [Prompt(text + candidates[encoding.mapping[option]], scenario_end) for option in options]
