"""The model's states on pairs that a vector may be fitted on."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from steeraudit.core.encoding import Encoding, cyclic_orders
from steeraudit.core.plan import Plan, worded_for
from steeraudit.core.steps import Ask, Step, together
from steeraudit.engine.requests import Capture, Prompt, Tap
from steeraudit.tasks import Contrast, Pair


def refuse_test_pairs(pairs: Sequence[Pair]) -> None:
    if any(pair.split == "test" for pair in pairs):
        raise RuntimeError("Test pairs must never reach a fit. Please report this fault.")


def pair_states(
    plan: Plan,
    pairs: Sequence[Pair],
    taps: Sequence[Tap],
    encoding: Encoding | None = None,
    at: str = "answer",
) -> Step[np.ndarray]:
    """States [source or target, pair, tap, ...], in the extraction's wording and by default its encoding."""
    refuse_test_pairs(pairs)
    prompts = extraction_prompts(plan, pairs, encoding)
    requests = [Capture(both[side], tuple(taps), at) for side in (0, 1) for both in prompts]
    states = np.stack((yield Ask(requests, pairs[0].split, "extracting vectors")))
    return states.reshape(2, len(pairs), *states.shape[1:])


def training_states(plan: Plan, taps: Sequence[Tap], **how: Any) -> Step[dict[Contrast, np.ndarray]]:
    """`pair_states` of each contrast's training pairs."""
    steps = [pair_states(plan, plan.splits.pairs("train", c), taps, **how) for c in plan.contrasts]
    return dict(zip(plan.contrasts, (yield from together(*steps)), strict=True))


def extraction_prompts(plan: Plan, pairs: Sequence[Pair], encoding: Encoding | None = None) -> list[list[Prompt]]:
    """Each pair's source prompt and target prompt."""
    plan = worded_for(plan, "extraction")
    return [_contrasting_prompts(plan, pair, turn, encoding) for turn, pair in enumerate(pairs)]


def other_and_target(plan: Plan, pair: Pair) -> tuple[int, int]:
    """The two of an item's own options that a vector is fitted on."""
    others, targets = plan.sides(pair.source, pair.contrast)
    return others[int(pair.id, 16) % len(others)], targets[0]


def _contrasting_prompts(plan: Plan, pair: Pair, turn: int, encoding: Encoding | None) -> list[Prompt]:
    item = pair.source
    if not item.options:
        shown = [plan.prompter.render(i, encoding or plan.original(i)) for i in (item, pair.target)]
        return [Prompt(each.text, each.scenario_end) for each in shown]
    # One question, read at the letter of another answer and at the letter of the matching one.
    size = len(item.options)
    if encoding is None:
        # The target takes each letter in turn, or the vector would favour the letter that the file favours.
        shift = 0 if plan.dataset.task.layout == "behavior" else (turn - item.targets[0]) % size
        encoding = Encoding.of(cyclic_orders(size)[shift])
    text, scenario_end, candidates = plan.prompter.render(item, encoding)
    options = other_and_target(plan, pair)
    return [Prompt(text + candidates[encoding.mapping[option]], scenario_end) for option in options]
