"""Checks on the numbers, layer keys and text found in a vector file."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from numbers import Integral
from typing import Any, Literal

import numpy as np

from steeraudit.errors import InputError
from steeraudit.vectors.steer import EVERYWHERE

MAX_DEPTH, MOST_LISTED = 4, 12  # of named arrays
MAX_LAYERS = 1024
MAX_HIDDEN_SIZE = 2**17
MAX_NUMBERS = 2**24


@dataclass(frozen=True)
class StoredMatrix:
    """A matrix that stays in its file, since only one row of it is wanted and an SAE can take gigabytes."""

    shape: tuple[int, ...]
    read_row: Callable[[int], Any]


def is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) or hasattr(value, "detach")


def is_matrix(value: Any) -> bool:
    return (is_array(value) or isinstance(value, StoredMatrix)) and len(value.shape) == 2 and min(value.shape) > 1


def only_array(value: Any) -> Any:
    """A dict's one array, whatever scalars and text lie beside it; None if it has not one. Anything else as it is."""
    if not isinstance(value, Mapping):
        return value
    arrays = [each for each in value.values() if is_array(each) and len(each.shape)]
    return arrays[0] if len(arrays) == 1 else None


def named_arrays(value: Any, prefix: str = "") -> dict[str, Any]:
    """The arrays in a dict, and in the dicts inside it, by their keys joined with dots."""
    found: dict[str, Any] = {}
    for key, part in value.items() if isinstance(value, Mapping) and prefix.count(".") < MAX_DEPTH else ():
        found |= (
            {f"{prefix}{key}": part} if is_array(part) and len(part.shape) else named_arrays(part, f"{prefix}{key}.")
        )
    return found


def array_listing(arrays: Mapping[str, Any]) -> str:
    shown = [f"{quoted(name)} {list(array.shape)}" for name, array in islice(arrays.items(), MOST_LISTED)]
    return ", ".join(shown) + (f" and {len(arrays) - len(shown):,} more" if len(arrays) > len(shown) else "")


def check_count(count: int) -> None:
    if count > MAX_NUMBERS:
        raise InputError(
            f"It holds {count:,} numbers, over the limit of {MAX_NUMBERS:,}. "
            "Give a steering vector, not a model or a dump of activations. --row picks one row of a matrix."
        )


def as_floats(value: Any) -> np.ndarray:
    """A finite float32 array from a tensor, an array or nested lists."""
    try:
        if hasattr(value, "detach"):
            # Counted first: a strided view can describe terabytes in a few bytes.
            check_count(value.numel())
            value = value.detach().cpu()
            value = (value.float() if value.is_floating_point() else value).numpy()
        elif isinstance(value, list | tuple):
            check_count(_nested_count(value))
            value = np.array(value, dtype=np.float64)
        array = np.asarray(value)
    except InputError:
        raise
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise InputError("A vector is not a dense array of numbers. Give a tensor or array.") from error
    if array.dtype.kind not in "fiu" or not array.ndim or not array.size:
        raise InputError("A vector is empty or is not an array of real numbers. Give a tensor or array.")
    check_count(array.size)
    with np.errstate(over="ignore", invalid="ignore"):
        array = array.astype(np.float32)
    if not np.isfinite(array).all():
        raise InputError("A vector holds NaN or infinity. Build it again, in float32 if it overflowed.")
    return array


def as_rows(value: Any) -> np.ndarray:
    """[rows, hidden size], without the axes of length one that batching leaves behind."""
    array = as_floats(value)
    if array.ndim == 2 and array.shape[1] == 1:  # a column
        array = array.T
    if sum(length > 1 for length in array.shape[:-1]) > 1 or not 1 < array.shape[-1] <= MAX_HIDDEN_SIZE:
        raise InputError(f"An array has shape {list(array.shape)}. Give [hidden size] or [layers, hidden size].")
    rows = array.reshape(-1, array.shape[-1])
    if len(rows) > MAX_LAYERS:
        raise InputError(f"An array has {len(rows):,} rows. Pick the vector with --row N.")
    return rows


def one_row(matrix: Any, row: int) -> np.ndarray:
    """The row that --row picks."""
    if isinstance(matrix, list | tuple):
        matrix = as_floats(matrix)
    if not (is_array(matrix) or isinstance(matrix, StoredMatrix)) or len(matrix.shape) != 2:
        raise InputError("It holds no matrix for --row to pick from. Leave that out; --layer picks layers.")
    if not 0 <= row < matrix.shape[0]:
        raise InputError(f"It has no row {row}. Choose --row from 0 to {matrix.shape[0] - 1}.")
    return as_vector(matrix.read_row(row) if isinstance(matrix, StoredMatrix) else matrix[row])


def as_vector(value: Any) -> np.ndarray:
    rows = as_rows(value)
    if len(rows) > 1:
        raise InputError(f"A layer has {len(rows)} directions. Save the one that is to be added, alone.")
    return rows[0]


def is_layer(key: Any) -> bool:
    if isinstance(key, str):
        return re.fullmatch(r"-?[0-9]{1,4}", key) is not None and abs(int(key)) <= MAX_LAYERS
    return isinstance(key, Integral) and not isinstance(key, bool) and abs(int(key)) <= MAX_LAYERS


def by_layer(vectors: Any) -> dict[int, np.ndarray]:
    """{layer: vector}, from a mapping whose keys are whole numbers or their text."""
    if not isinstance(vectors, Mapping) or not vectors:
        raise InputError("It holds no vectors by layer. Give at least one {layer: vector}.")
    layers: dict[int, np.ndarray] = {}
    count = 0
    for key, value in vectors.items():
        if not is_layer(key):
            raise InputError(f"{quoted(key)} is not a layer. Use whole numbers, up to {MAX_LAYERS:,}.")
        if int(key) in layers:
            raise InputError(f"Layer {int(key)} is given twice. Keep one vector a layer.")
        layers[int(key)] = as_vector(value)
        count += layers[int(key)].size
        check_count(count)
    if len({vector.size for vector in layers.values()}) > 1:
        raise InputError("Its layers differ in size. Give vectors from one model.")
    return dict(sorted(layers.items()))


def outputs_of_previous_blocks(inputs: Mapping[int, np.ndarray]) -> tuple[dict[int, np.ndarray], list[str]]:
    """Renumber vectors that a tool adds to layers' inputs, with notes that say so."""
    layers = {layer - 1: vector for layer, vector in inputs.items() if layer != 0}
    if not layers:
        raise InputError("It steers only the embeddings, which are no layer's output. Give a later layer.")
    notes = ["Its tool steers the input of layer k, so that is layer k-1 here, also for --layer."]
    if 0 in inputs:
        notes.append("Its tool's layer 0 is the embeddings, which are no layer's output, and is left out.")
    return layers, notes


def text_or_none(value: Any) -> str | None:
    return value if isinstance(value, str) and value else None


def quoted(value: Any) -> str:
    """A short, harmless rendering of something found in a file."""
    if isinstance(value, str):
        return repr(value if len(value) <= 60 else value[:60] + "…")
    if value is None or isinstance(value, float) or (isinstance(value, int) and abs(value) < 10**18):
        return repr(value)
    return f"a {type(value).__name__}"


def parse_layers(text: str) -> tuple[int, ...] | Literal["everywhere"]:
    """The layers named by "17", "10-14" (both ends included) or "3,5", in order, or "everywhere"."""
    if text.strip().lower() == EVERYWHERE:
        return EVERYWHERE
    layers: set[int] = set()
    for part in text.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,4})\s*(?:[-–]\s*([0-9]{1,4})\s*)?", part)
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (1, 0)
        if not first <= last <= MAX_LAYERS:
            raise InputError(
                f"--layer {quoted(text)} is not a layer or a range of layers. Count from 0 and write 17, 10-14 or 3,5."
            )
        layers.update(range(first, last + 1))
    return tuple(sorted(layers))


def format_layers(layers: Iterable[int] | Literal["everywhere"]) -> str:
    """The inverse of `parse_layers`."""
    if isinstance(layers, str):
        return layers
    runs: list[list[int]] = []
    for layer in sorted(layers):
        if runs and 0 <= runs[-1][-1] == layer - 1:
            runs[-1].append(layer)
        else:
            runs.append([layer])
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _nested_count(value: Any) -> int:
    """How many numbers nested lists claim to hold. A pickle can nest one list in itself, or many times."""
    count = 1
    for _ in range(8):
        if not isinstance(value, list | tuple) or not value:
            return count * math.prod(getattr(value, "shape", ()))
        count *= len(value)
        value = value[0]
    raise InputError("A vector is nested too deeply. Give a flat list of numbers.")
