"""The mean difference over an item's own tokens, or over those of its wanted and unwanted replies.

No option or letter has been read by then, so none can get into the vector.
"""

import numpy as np

from steeraudit.core.context import Audited, Context, Method
from steeraudit.core.steps import Ask, Step, together
from steeraudit.engine.requests import Capture, Prompt, Tap
from steeraudit.methods.directions import default_layers, with_controls
from steeraudit.tasks import Contrast, Item, Pair
from steeraudit.vectors.building import mean_difference


def fit(context: Context) -> Step[Audited]:
    taps = tuple(Tap(layer) for layer in default_layers(context))

    def states_of(contrast: Contrast) -> Step[np.ndarray]:
        pairs = context.splits.pairs("train", contrast)
        requests = [_capture(context, pair, side, taps) for side in (0, 1) for pair in pairs]
        states = np.stack((yield Ask(requests, "train", "extracting vectors")))
        return states.reshape(2, len(pairs), *states.shape[1:])

    states = yield from together(*map(states_of, context.contrasts))
    by_contrast = dict(zip(context.contrasts, states, strict=True))
    return with_controls("token-mean", mean_difference, context, by_contrast, "all")


def _capture(context: Context, pair: Pair, side: int, taps: tuple[Tap, ...]) -> Capture:
    prompter, item = context.prompter, (pair.source, pair.target)[side]
    history, message = _message(context, item)
    if not item.options:
        text, end, _ = prompter.render(item, context.original(item))
        return Capture(Prompt(text, end), taps, "scenario", since=end - len(prompter.as_text(message)))
    others, targets = context.sides(item, pair.contrast)
    reply = item.options[(others[int(pair.id, 16) % len(others)], targets[0])[side]]
    asked, _ = prompter.wrap([message], history=history)
    return Capture(Prompt(asked + prompter.as_text(reply)), taps, since=len(asked))


def _message(context: Context, item: Item) -> tuple[tuple, str]:
    """The turns before the user's last message, and that message."""
    if item.turns and context.prompter.chat_frame:
        return item.turns[:-1], item.turns[-1].content
    return (), item.text


METHOD = Method(fit)
