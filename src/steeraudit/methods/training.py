"""What a user's method is handed, how it is called, and what it may return."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from steeraudit.core.controls import extraction_prompts, other_and_target
from steeraudit.core.plan import Plan, Workbench
from steeraudit.core.user_code import function_name, running
from steeraudit.data import Pair
from steeraudit.errors import InputError
from steeraudit.vectors.steer import Steer

if TYPE_CHECKING:
    import pandas as pd

    from steeraudit.engine.model import Model


class Training:
    """The training pairs, which are all that a method sees.

        def mean_difference(training):
            return (training.target - training.source).mean(0)

    `source` and `target` are their states at the output of `layer`, as float64 tensors [pairs, hidden] on the
    CPU. `pairs` has a row for each, with its texts and the prompts at whose last token the states were read. `model` is
    what `load_model` returns. torch, NumPy and `random` have been seeded with `seed`.
    """

    def __init__(
        self, source: np.ndarray, target: np.ndarray, pairs: "pd.DataFrame", layer: int, seed: int, bench: Workbench
    ) -> None:
        import torch

        self.source, self.target = torch.tensor(source), torch.tensor(target)
        self.pairs, self.layer, self.seed = pairs, layer, seed
        self._bench, self._fingerprint = bench, None

    @property
    def model(self) -> "Model":
        model = self._bench.model()
        self._fingerprint = self._fingerprint or model.fingerprint()
        return model

    def changed_the_model(self) -> bool:
        return self._fingerprint is not None and self._fingerprint != self._bench.model().fingerprint()


def pair_table(plan: Plan, pairs: Sequence[Pair]) -> "pd.DataFrame":
    """Where items bring their own options, both sides have one text, and their answers differ."""
    import pandas as pd

    rows = []
    for pair, prompts in zip(pairs, extraction_prompts(plan, pairs), strict=True):
        options = pair.source.options
        answers = [options[option] for option in other_and_target(plan, pair)] if options else pair.contrast
        row = {"group": pair.group}
        for side, item, answer, prompt in zip(
            ("source", "target"), (pair.source, pair.target), answers, prompts, strict=True
        ):
            row |= {f"{side}_text": item.text, f"{side}_answer": answer, f"{side}_prompt": prompt.text}
        rows.append(row)
    return pd.DataFrame(rows)


def call(function: Any, training: Training, plan: Plan) -> dict[str, Any]:
    """The function's vector as {"direction": ...}, or its `Steer` as the arguments that make it."""
    what = f"The method {function_name(plan.settings.method)}"
    with running(plan.settings.method, what), _seeded(training.seed):
        returned = function(training)
    if training.changed_the_model():
        raise InputError(
            f"{what} changed the model's weights, or left a hook on it. Train only the vector, remove each hook, "
            "and load the model again."
        )
    if returned is None:
        raise InputError(f"{what} returned nothing. Return a vector of {plan.shape.hidden_size} numbers, or a Steer.")
    try:
        steer = returned if isinstance(returned, Steer) else Steer(returned, training.layer)
        plan.shape.check_steer(steer)
    except InputError as error:
        raise InputError(f"{what} returned no usable vector. {error}") from None
    if steer is not returned:
        exact = returned.detach().cpu().double() if hasattr(returned, "detach") else returned
        return {"direction": np.asarray(exact, np.float64).ravel().tolist()}
    if plan.layers and (steer.layers[0] != training.layer or (len(plan.layers) > 1 and len(steer.layers) > 1)):
        raise InputError(f"{what} steers layer {steer.layers[0]}, but was asked for {training.layer}. Use its .layer.")
    if steer.op != (plan.settings.op or "add") and steer.op != "add":
        raise InputError(f"{what} returned a Steer with op={steer.op!r}. Give --op {steer.op} too, and its --alpha.")
    vectors = {str(layer): vector.tolist() for layer, vector in steer.vectors.items()}
    return {"vectors": vectors, "alpha": steer.alpha, "at": steer.at, "site": steer.site, "op": steer.op}


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """So that a fit can be repeated. The caller's own random numbers go on as if it had not run."""
    import torch

    python, numpy = random.getstate(), np.random.get_state()
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    try:
        with torch.random.fork_rng(gpus), torch.enable_grad():
            random.seed(seed), np.random.seed(seed), torch.manual_seed(seed)
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
