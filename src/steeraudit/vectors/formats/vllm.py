"""The request fields with which vllm-lens steers a vLLM server."""

import base64
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from steeraudit.errors import InputError
from steeraudit.vectors.formats.contents import Contents, Export, Format, Source, Writer
from steeraudit.vectors.formats.values import by_layer, check_count
from steeraudit.vectors.steer import Steer

FIELD = "apply_steering_vectors"
SALT_NOTE = (
    "Send its vllm_xargs with each request, and a cache_salt that no unsteered request uses. Without the salt, a "
    "server that caches prefixes gives steered states to later unsteered requests."
)


def steering_fields(steer: Steer, positions: Sequence[int] | None = None) -> dict[str, str]:
    """The `vllm_xargs` that add the steer at these token positions, or else at every token."""
    vectors = np.stack(list(steer.vectors.values()))
    entry: dict[str, Any] = {"layer_indices": list(steer.layers), "scale": steer.alpha}
    if positions is not None:
        vectors = np.repeat(vectors[:, None], len(positions), axis=1)
        entry["position_indices"] = list(positions)
    return {FIELD: json.dumps([entry | {"activations": _encoded(vectors)}])}


def _encoded(array: np.ndarray) -> dict[str, Any]:
    import pyarrow as pa

    data = pa.compress(array.astype("<f4").tobytes(), "zstd", asbytes=True)
    return {"data": base64.b64encode(data).decode(), "dtype": "float32", "shape": array.shape, "compression": "zstd"}


def decoded(tensor: Mapping[str, Any]) -> np.ndarray:
    """A tensor as vllm-lens writes it in JSON, in float32."""
    import pyarrow as pa

    data, dtype, shape = base64.b64decode(tensor["data"]), np.dtype(tensor["dtype"]), tensor["shape"]
    if tensor.get("compression") == "zstd":
        try:
            data = pa.decompress(data, int(np.prod(shape)) * dtype.itemsize, "zstd", asbytes=True)
        except OSError as error:
            raise ValueError("the tensor is cut short") from error
    array = np.frombuffer(data, dtype).reshape(shape)
    if tensor.get("original_dtype") == "torch.bfloat16":  # sent as integers, which are the upper half of a float32
        return (array.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return array.astype(np.float32)


def _recognises(source: Source) -> bool:
    fields = source.get("vllm_xargs")
    return isinstance(fields, Mapping) and FIELD in fields


def _read(source: Source) -> Contents:
    try:
        [entry] = json.loads(source.get("vllm_xargs")[FIELD])
        check_count(int(np.prod(entry["activations"]["shape"], dtype=float)))
        vectors, alpha = decoded(entry["activations"]), float(entry.get("scale", 1))
        layers = dict(zip(entry["layer_indices"], vectors, strict=True))
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"Its {FIELD} is damaged, or holds several steers. Save the vector again.") from error
    if vectors.ndim != 2 or entry.get("norm_match"):
        raise InputError("It sets positions or norm_match, so it does not add one fixed vector to every token.")
    return Contents(by_layer(layers), at="all", alpha=alpha, is_whole=True)


def _write(path: Path, export: Export) -> list[str]:
    path.write_text(json.dumps({"vllm_xargs": steering_fields(export.steer), "steeraudit": export.record}, indent=2))
    return [SALT_NOTE]


# Only every token: other positions depend on each prompt's length, and vllm-lens 1.3 miscounts them in a reply.
FORMAT = Format("vllm", (".svec",), _recognises, _read, Writer((".json",), _write, keeps=("dose",), at="all"))
