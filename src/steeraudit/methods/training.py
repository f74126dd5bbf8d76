"""What a user's method is handed, how it is found and called, and what it may return."""

import random
import re
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from steeraudit.core.controls import extraction_prompts, other_and_target
from steeraudit.core.option_values import method_file, recorded_method
from steeraudit.core.plan import Plan, Workbench
from steeraudit.data import Pair
from steeraudit.errors import InputError
from steeraudit.inputs import forget_edited_modules, note_file, noting_user_code
from steeraudit.vectors.steer import Steer

if TYPE_CHECKING:
    import pandas as pd

    from steeraudit.engine.model import Model

MODULE = "steeraudit_method"  # a method file's __name__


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


def function_name(method: Any) -> str:
    name = method.rpartition(":")[2] if isinstance(method, str) else getattr(method, "__name__", "")
    return name if re.fullmatch(r"\w+", name) else "own"


def load_function(method: Any) -> Callable[[Training], Any]:
    """Run the file of FILE.py:NAME, with its own folder on the path, as Python would."""
    if not (file := method_file(method)):
        return method
    name = method.rpartition(":")[2] if not method.endswith(".py") else ""
    if not file.is_file() or not name:
        problem = "names no function" if file.is_file() else "does not exist"
        raise InputError(f"--method {file} {problem}. Give FILE.py:NAME, a Python file and a function in it.")
    if _is_being_loaded():
        raise InputError(f'{file} starts a run when it is loaded. Put that under `if __name__ == "__main__":`.')
    if (folder := str(file.resolve().parent)) not in sys.path:
        sys.path.append(folder)
    forget_edited_modules()
    note_file(file)
    with _blaming(f"Loading {file}"), noting_user_code(Path.cwd(), file.absolute().parent):
        names = runpy.run_path(str(file), run_name=MODULE)
    if not callable(function := names.get(name)):
        held = [key for key, value in names.items() if callable(value) and getattr(value, "__module__", "") == MODULE]
        raise InputError(f"{file} has no function {name!r}. It has: {', '.join(held) or 'none'}.")
    return function


def _is_being_loaded() -> bool:
    return any(frame.f_globals.get("__name__") == MODULE for frame, _ in traceback.walk_stack(None))


def call(function: Any, training: Training, plan: Plan) -> dict[str, Any]:
    """The function's vector as {"direction": ...}, or its `Steer` as the arguments that make it."""
    what = f"The method {function_name(plan.settings.method)}"
    file = method_file(recorded_method(plan.settings.method)) or Path("in memory")
    with _blaming(what), _seeded(training.seed), noting_user_code(Path.cwd(), file.absolute().parent):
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


@contextmanager
def _blaming(what: str) -> Iterator[None]:
    """A fault in the user's code is theirs to mend, so the message names its line and asks for no bug report."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:  # an exit with status 0 would pass for a gate's
        ours = str(Path(__file__).parents[1])
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [
            each
            for each in frames
            if not each.filename.startswith((ours, "<frozen")) and each.filename != runpy.__file__
        ]
        where = f" at {Path(theirs[0].filename).name}, line {theirs[0].lineno}" if theirs else ""
        raise InputError(f"{what} failed{where}: {type(error).__name__}: {error}") from error
