"""`score`: candidates' log-probabilities under some steers, with no study or run folder."""

from collections.abc import Sequence

import numpy as np

from steeraudit.engine.model import Model
from steeraudit.engine.requests import Prompt, Score
from steeraudit.errors import InputError
from steeraudit.runtime.backend import collect, open_given
from steeraudit.vectors.steer import Steer


def score(
    model: Model | str,
    prompts: Sequence[str],
    candidates: Sequence[str],
    steers: Sequence[Steer | None] = (None,),
) -> np.ndarray:
    """Mean token log-probabilities, as a float32 array [prompt, steer, candidate]. A steer of None is unsteered.

    Prompts are final text: no chat template is applied. They are tokenised as `tokenizer(prompt)` does, except
    that a BOS is never doubled. `model` is from `load_model`, or "NAME@URL" for a vLLM server.
    """
    for name, strings in (("prompts", prompts), ("candidates", candidates)):
        if isinstance(strings, str) or not all(isinstance(string, str) for string in strings):
            raise InputError(f"`{name}` must be a list of strings.")
    if isinstance(steers, Steer) or not all(steer is None or isinstance(steer, Steer) for steer in steers):
        raise InputError("`steers` must be a list of Steer objects, with None for unsteered.")
    shape = (len(prompts), len(steers), len(candidates))
    if 0 in shape:
        return np.empty(shape, np.float32)
    requests = [Score(Prompt(text), tuple(candidates), tuple(steers)) for text in prompts]
    with open_given(model, "score") as backend:
        return np.stack([rows[:, 0] for rows in collect(backend, requests)])
