"""Decoding each kind of file, without running anything in it and without trusting the sizes it claims.

Each kind that we write also has a place for our record of the steer, which other tools pass over.
"""

import io
import json
import pickle
import warnings
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from steeraudit.errors import InputError
from steeraudit.files import SCRATCH_PREFIX
from steeraudit.inputs import note_file
from steeraudit.vectors.formats.contents import Source
from steeraudit.vectors.formats.pickled_arrays import STAND_INS
from steeraudit.vectors.formats.values import MAX_HIDDEN_SIZE, StoredMatrix, check_count, quoted

MAX_FILE_BYTES = 64 * 2**20
# A control vector's header takes about a hundred reads for its keys and six for each tensor.
MAX_GGUF_READS = 20_000
# These mark the files of which one row is read, and which may therefore have any size: an SAE's, and AxBench's.
DECODER, CONCEPTS_ENDING = "W_dec", "_weight.pt"

PRODUCER = {"producer": "steeraudit"}
GGUF_PREFIX = "steeraudit."
TORCH_RECORD = "steeraudit.json"
NPY_RECORD = b"\nsteeraudit "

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
        with path.open("rb") as file:
            start = file.read(64)
    except OSError as error:
        raise InputError(f"It cannot be read ({error.strerror}). Check its path and permissions.") from error
    if not start:
        raise InputError("It is empty. Save or download it again.")
    if start.startswith(b"version https://git-lfs"):
        raise InputError("It is a Git LFS pointer, not the vector. Fetch the file with `git lfs pull`.")
    with _decoding(kind):
        value, metadata = OPENERS[kind](path)
    return kind, Source(value, path, metadata)


def json_beside(source: Source, name: str) -> Mapping[str, Any]:
    """The JSON object of this name in the source's folder, in which some tools keep the layer. Empty if none."""
    path = source.path and source.path.with_name(name)
    if not path or not path.exists():
        return {}
    note_file(path)
    try:
        value = open_file(path)[1].value
    except InputError as error:
        raise InputError(f"Its layer may be in {name}, which cannot be used. {error}") from error
    return value if isinstance(value, Mapping) else {}


def save_torch(value: Any, path: Path, record: Mapping[str, str]) -> None:
    """A .pt file is a zip archive, and torch reads only the members that it needs."""
    import torch

    # In memory, since torch reports a full disk as a RuntimeError that does not name it.
    torch.save(value, content := io.BytesIO())
    with zipfile.ZipFile(content, "a") as archive:
        folder = archive.namelist()[0].partition("/")[0]
        archive.writestr(zipfile.ZipInfo(f"{folder}/{TORCH_RECORD}"), json.dumps(record))
    path.write_bytes(content.getvalue())


def save_npy(array: np.ndarray, path: Path, record: Mapping[str, str]) -> None:
    """NumPy reads a .npy file only as far as the array's end."""
    with path.open("wb") as file:
        np.save(file, array, allow_pickle=False)
        file.write(NPY_RECORD + json.dumps(record).encode())


def kind_of(path: Path) -> str:
    suffix = path.suffix.lower()
    return {".pth": ".pt", ".bin": ".pt", ".json": ".svec"}.get(suffix, suffix)


@contextmanager
def _decoding(kind: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except (InputError, ImportError):
        raise
    except Exception as error:  # On damaged input these parsers raise errors of nearly every type.
        raise InputError(f"It is damaged, cut short or not a {kind} file. Save or download it again.") from error


def _check_bytes(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(
            f"It takes {size / 2**20:,.0f} MiB, over the limit of {MAX_FILE_BYTES // 2**20} MiB. "
            "Give a steering vector, not a model or a dump of activations."
        )


def _open_safetensors(path: Path) -> tuple[Any, dict[str, Any]]:
    from safetensors import deserialize, safe_open

    with safe_open(path, framework="np") as file:
        metadata, names = file.metadata() or {}, file.keys()
        for name in names:
            if name.lower() == DECODER.lower():
                shape = tuple(file.get_slice(name).get_shape())
                return {DECODER: StoredMatrix(shape, partial(_safetensors_row, path, name))}, metadata
    _check_bytes(path.stat().st_size)
    # Decoded from bytes, since numpy has no bfloat16 and torch is slow to import.
    tensors = {}
    for name, tensor in deserialize(path.read_bytes()):
        stored = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2"}.get(tensor["dtype"])
        if stored is None:
            raise InputError(f"Tensor {quoted(name)} has type {tensor['dtype']}. Save it as float32.")
        array = np.frombuffer(tensor["data"], stored).reshape(tensor["shape"])
        tensors[name] = (array.astype(np.uint32) << 16).view(np.float32) if stored == "<u2" else array
    return tensors, metadata


def _safetensors_row(path: Path, name: str, row: int) -> Any:
    from safetensors import safe_open

    with _decoding(".safetensors"):
        with safe_open(path, framework="np") as file:
            framework = "pt" if file.get_slice(name).get_dtype() == "BF16" else "np"
        with safe_open(path, framework=framework) as file:
            return file.get_slice(name)[row : row + 1]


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

    _check_bytes(path.stat().st_size)
    reader = BoundedReader(path)
    check_count(sum(tensor.n_elements for tensor in reader.tensors))
    tensors = {
        tensor.name: np.array(
            tensor.data if tensor.data.dtype.kind == "f" else gguf.dequantize(tensor.data, tensor.tensor_type)
        )
        for tensor in reader.tensors
    }
    fields = {name: field.contents() for name, field in reader.fields.items()}
    record = {name.removeprefix(GGUF_PREFIX): value for name, value in fields.items() if name.startswith(GGUF_PREFIX)}
    return tensors, fields | record | (PRODUCER if record else {})


def _open_torch(path: Path) -> tuple[Any, dict[str, Any]]:
    record, mapped = {}, False
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            # Mapped tensors take no memory until a row of them is read.
            members = archive.infolist()
            mapped = path.name.endswith(CONCEPTS_ENDING) and not any(member.compress_type for member in members)
            _check_bytes(sum(member.file_size for member in members if not (mapped and "/data/" in member.filename)))
            folder = archive.namelist()[0].partition("/")[0]
            if f"{folder}/{TORCH_RECORD}" in archive.namelist():
                record = dict(json.loads(archive.read(f"{folder}/{TORCH_RECORD}")))
            elif folder.startswith(SCRATCH_PREFIX):  # the name under which steeraudit 0.1 wrote it
                record = dict(PRODUCER)
    else:
        _check_bytes(path.stat().st_size)
    import torch

    try:
        with torch.serialization.safe_globals(STAND_INS):
            return torch.load(path, map_location="cpu", weights_only=True, mmap=mapped), record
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
    with path.open("rb") as file:
        file.seek(array.offset + array.nbytes)
        mark = file.read(len(NPY_RECORD))
        has_record = bool(mark) and NPY_RECORD.startswith(mark)  # a part of the mark means that the file was cut
        return array, dict(json.loads(file.read(MAX_FILE_BYTES))) if has_record else {}


def _open_npz(path: Path) -> tuple[Any, dict[str, Any]]:
    with zipfile.ZipFile(path) as archive:
        if f"{DECODER}.npy" in archive.namelist():
            with archive.open(f"{DECODER}.npy") as member:
                return {DECODER: StoredMatrix(_npy_header(member)[0], partial(_npz_row, path))}, {}
        _check_bytes(sum(member.file_size for member in archive.infolist()))
    with np.load(path, allow_pickle=False) as arrays:
        return dict(arrays), {}


def _npy_header(member: Any) -> tuple[tuple[int, ...], bool, np.dtype]:
    is_version_1 = np.lib.format.read_magic(member) == (1, 0)
    return (np.lib.format.read_array_header_1_0 if is_version_1 else np.lib.format.read_array_header_2_0)(member)


def _npz_row(path: Path, row: int) -> np.ndarray:
    with _decoding(".npz"), zipfile.ZipFile(path) as archive, archive.open(f"{DECODER}.npy") as member:
        (count, size), by_column, dtype = _npy_header(member)
        if size > MAX_HIDDEN_SIZE or dtype.kind != "f":
            raise InputError(f"Its {DECODER} is not a float matrix of [features, hidden size]. Give an SAE's weights.")
        start, numbers = member.tell(), []
        for place in range(row, count * size, count) if by_column else range(row * size, (row + 1) * size):
            member.seek(start + place * dtype.itemsize)
            numbers.append(member.read(dtype.itemsize))
        return np.frombuffer(b"".join(numbers), dtype, count=size)


def _open_json(path: Path) -> tuple[Any, dict[str, Any]]:
    _check_bytes(path.stat().st_size)
    value = json.loads(path.read_bytes())
    record = value.get("steeraudit") if isinstance(value, dict) else None
    return value, record if isinstance(record, dict) else {}


OPENERS: dict[str, Callable[[Path], tuple[Any, dict[str, Any]]]] = {
    ".safetensors": _open_safetensors,
    ".gguf": _open_gguf,
    ".pt": _open_torch,
    ".npy": _open_npy,
    ".npz": _open_npz,
    ".svec": _open_json,
}
