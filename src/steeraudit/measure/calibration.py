"""Small measurements on non-test items: how the model spells an answer, and how large its states are."""

from dataclasses import replace

import numpy as np

from steeraudit.encodings.encoding import COMPLETIONS, MID_ALPHABET, VOCABULARIES, Encoding
from steeraudit.encodings.prompter import Prompter, Rendered
from steeraudit.engine.requests import Capture, Prompt, Score, Tap
from steeraudit.errors import InputError
from steeraudit.measure.asking import Ask, Step
from steeraudit.measure.context import Context
from steeraudit.tasks import Item

CALIBRATION_ITEMS = 4


def choose_spelling(context: Context) -> Step[Prompter]:
    """`A` or ` A`: whichever can be scored and holds more probability."""
    allowed = [False, True] if context.settings.space is None else [context.settings.space]
    prompters = [spelled(context, space) for space in allowed]
    usable = [prompter for prompter in prompters if _scorable(context, prompter)] or prompters[-1:]
    if len(usable) == 1:
        return usable[0]
    shown = [p.render(item, context.original(item)) for p in usable for item in _items(context)]
    requests = [Score(Prompt(each.text), each.candidates, (None,)) for each in shown]
    results = yield Ask(requests, "train", "choosing how answers are spelled")
    masses = np.array([np.exp(rows[0, 1]).sum() for rows in results]).reshape(len(usable), -1)
    return usable[masses.mean(axis=1).argmax()]


def spelled(context: Context, space: bool) -> Prompter:
    prompter = replace(context.prompter, space=space)
    item = _items(context)[0]
    size = len(prompter.option_names(item))

    def space_stands_alone(vocabulary: str) -> bool:
        encoding = Encoding.in_order(size, vocabulary)
        moved = replace(prompter, spaced_cues=frozenset([vocabulary]))
        # If the candidates can follow a prompt that ends in the space, then none of them merges with it.
        return all(_tokens(context, each.render(item, encoding)) for each in (prompter, moved))

    vocabularies = [v for v in (*VOCABULARIES, *MID_ALPHABET, *COMPLETIONS) if space and v != "direct"]
    return replace(prompter, spaced_cues=frozenset(filter(space_stands_alone, vocabularies)))


def state_norms(context: Context) -> Step[dict[int, float]]:
    """The mean norm of the answer token's state at each steered layer, to put the dose in proportion."""
    steers = context.audited.steers.values()
    taps = tuple(dict.fromkeys(Tap(layer, steer.site) for steer in steers for layer in steer.layers))
    if not taps:
        return {}
    shown = [context.prompter.render(item, context.original(item)) for item in _items(context)]
    requests = [Capture(Prompt(each.text, each.scenario_end), taps) for each in shown]
    states = np.stack((yield Ask(requests, "train", "measuring states")))
    norms = np.linalg.norm(states.reshape(len(shown), len(taps), -1), axis=2).mean(axis=0)
    return {tap.layer: float(norm) for tap, norm in zip(taps, norms, strict=True)}


def _items(context: Context) -> list[Item]:
    pairs = context.splits.pairs("train") or context.splits.pairs("validation")
    if not pairs:
        raise InputError("There is no pair to calibrate on. Add data, or raise --validation-pairs.")
    return [pair.source for pair in pairs[:CALIBRATION_ITEMS]]


def _scorable(context: Context, prompter: Prompter) -> bool:
    item = _items(context)[0]
    return bool(_tokens(context, prompter.render(item, context.original(item))))


def _tokens(context: Context, shown: Rendered) -> list[tuple[int, ...]]:
    """The candidates' tokens; empty if they cannot be scored after this prompt."""
    prompt = Prompt(shown.text)
    [text] = context.tokenizer.encode([prompt])
    try:
        return [context.tokenizer.continuation(prompt, text, candidate) for candidate in shown.candidates]
    except InputError:
        return []
