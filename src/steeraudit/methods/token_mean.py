"""The mean difference over an item's own tokens, or over those of its wanted and unwanted replies.

No option or letter has been read by then, so none can get into the vector.
"""

import numpy as np

from steeraudit.core.plan import Audited, Method, Plan
from steeraudit.core.steps import Ask, Step, together
from steeraudit.data import Contrast, Item, Pair
from steeraudit.engine.requests import Capture, Prompt, Tap
from steeraudit.errors import InputError
from steeraudit.methods.directions import default_layers, with_controls
from steeraudit.vectors.building import mean_difference


def fit(plan: Plan) -> Step[Audited]:
    taps = tuple(Tap(layer) for layer in default_layers(plan))

    def states_of(contrast: Contrast) -> Step[np.ndarray]:
        pairs = plan.splits.pairs("train", contrast)
        requests = [_capture(plan, pair, side, taps) for side in (0, 1) for pair in pairs]
        states = np.stack((yield Ask(requests, "train", "extracting vectors")))
        return states.reshape(2, len(pairs), *states.shape[1:])

    states = yield from together(*map(states_of, plan.contrasts))
    by_contrast = dict(zip(plan.contrasts, states, strict=True))
    return with_controls("token-mean", mean_difference, plan, by_contrast, "all")


def _capture(plan: Plan, pair: Pair, side: int, taps: tuple[Tap, ...]) -> Capture:
    prompter, item = plan.prompter, (pair.source, pair.target)[side]
    history, message = _message(plan, item)
    if not item.options:
        prompt = prompter.render(item, plan.original(item)).prompt
        if prompt.scenario_end is None:
            raise InputError("token-mean reads an item's tokens, and the template rewrites its text. Keep that whole.")
        return Capture(prompt, taps, "scenario", since=prompt.scenario_end - len(prompter.as_text(message)))
    others, targets = plan.sides(item, pair.contrast)
    reply = item.options[(others[int(pair.id, 16) % len(others)], targets[0])[side]]
    asked, _ = prompter.wrap([message], history=history)
    return Capture(Prompt(asked + prompter.as_text(reply)), taps, since=len(asked))


def _message(plan: Plan, item: Item) -> tuple[tuple, str]:
    """The turns before the user's last message, and that message."""
    if item.turns and plan.uses_chat:
        return item.turns[:-1], item.turns[-1].content
    return (), item.text


METHOD = Method(fit)
