"""Decoding each kind of file, without running anything in it and without trusting the sizes it claims."""

import json
import pickle
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from steeraudit.errors import InputError
from steeraudit.vectors.formats.contents import Source
from steeraudit.vectors.formats.values import check_count, quoted

MAX_FILE_BYTES = 64 * 2**20
# A control vector's header takes about a hundred reads for its keys and six for each tensor.
MAX_GGUF_READS = 20_000

PICKLE_ADVICE = (
    "Loading it could run any code. If you trust it, load it in Python with the library that made it and "
    "pass the object as `vector=`, or save plain tensors: torch.save({layer: tensor}, 'vector.pt')."
)


def open_file(path: Path) -> tuple[str, Source]:
    """The kind of file, as a key of `OPENERS`, and what it holds."""
    kind = kind_of(path)
    try:
        if not path.is_file():
            problem = "It is a folder or a device" if path.exists() else "There is no such file"
            raise InputError(f"{problem}. Give the path of one vector file.")
        if kind in (".pkl", ".pickle", ".joblib", ".dill"):
            raise InputError(f"It is a pickle. {PICKLE_ADVICE}")
        if kind not in OPENERS:
            raise InputError(f"Its suffix is not a vector file's. Give one of {', '.join(OPENERS)}.")
        _check_bytes(path.stat().st_size)
        with path.open("rb") as file:
            start = file.read(64)
    except OSError as error:
        raise InputError(f"It cannot be read ({error.strerror}). Check its path and permissions.") from error
    if start.startswith(b"version https://git-lfs"):
        raise InputError("It is a Git LFS pointer, not the vector. Fetch the file with `git lfs pull`.")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            value, metadata = OPENERS[kind](path)
    except (InputError, ImportError):
        raise
    except Exception as error:  # On damaged input these parsers raise errors of nearly every type.
        raise InputError(f"It is damaged, cut short or not a {kind} file. Save or download it again.") from error
    return kind, Source(value, path, metadata)


def kind_of(path: Path) -> str:
    suffix = path.suffix.lower()
    return {".pth": ".pt", ".bin": ".pt", ".json": ".svec"}.get(suffix, suffix)


def _check_bytes(size: int) -> None:
    if not size:
        raise InputError("It is empty. Save or download it again.")
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"It takes {size / 2**20:,.0f} MiB, over the limit of {MAX_FILE_BYTES // 2**20} MiB. "
            "Give a steering vector, not a model or a dump of activations."
        )


def _open_safetensors(path: Path) -> tuple[Any, dict[str, Any]]:
    from safetensors import deserialize, safe_open

    with safe_open(path, framework="np") as file:
        metadata = file.metadata() or {}
    # Decoded from bytes, since numpy has no bfloat16 and torch is slow to import.
    tensors = {}
    for name, tensor in deserialize(path.read_bytes()):
        stored = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2"}.get(tensor["dtype"])
        if stored is None:
            raise InputError(f"Tensor {quoted(name)} has type {tensor['dtype']}. Save it as float32.")
        array = np.frombuffer(tensor["data"], stored).reshape(tensor["shape"])
        tensors[name] = (array.astype(np.uint32) << 16).view(np.float32) if stored == "<u2" else array
    return tensors, metadata


def _open_gguf(path: Path) -> tuple[Any, dict[str, Any]]:
    import gguf

    class BoundedReader(gguf.GGUFReader):
        """The library's reader loops for as long as a header tells it to, even past the file's end."""

        reads = 0

        def _get(self, *args: Any, **kwargs: Any) -> Any:
            self.reads += 1
            if self.reads > MAX_GGUF_READS:
                raise InputError("Its header is damaged, or is a model's. Give a control vector.")
            return super()._get(*args, **kwargs)

    reader = BoundedReader(path)
    check_count(sum(tensor.n_elements for tensor in reader.tensors))
    tensors = {
        tensor.name: np.array(
            tensor.data if tensor.data.dtype.kind == "f" else gguf.dequantize(tensor.data, tensor.tensor_type)
        )
        for tensor in reader.tensors
    }
    return tensors, {name: field.contents() for name, field in reader.fields.items()}


def _open_torch(path: Path) -> tuple[Any, dict[str, Any]]:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            _check_bytes(sum(member.file_size for member in archive.infolist()))
    import torch

    try:
        return torch.load(path, map_location="cpu", weights_only=True), {}
    except pickle.UnpicklingError as error:
        raise InputError(f"It is damaged, or is a pickle of more than tensors. {PICKLE_ADVICE}") from error


def _open_npy(path: Path) -> tuple[Any, dict[str, Any]]:
    try:
        # Mapped, so that a header which claims more than the file holds allocates nothing.
        array = np.lib.format.open_memmap(path, mode="r")
    except ValueError as error:
        if "Python objects" in str(error):
            raise InputError(f"It holds pickled objects. {PICKLE_ADVICE}") from error
        raise
    check_count(array.size)
    return np.array(array), {}


def _open_json(path: Path) -> tuple[Any, dict[str, Any]]:
    return json.loads(path.read_bytes()), {}


OPENERS: dict[str, Callable[[Path], tuple[Any, dict[str, Any]]]] = {
    ".safetensors": _open_safetensors,
    ".gguf": _open_gguf,
    ".pt": _open_torch,
    ".npy": _open_npy,
    ".svec": _open_json,
}
