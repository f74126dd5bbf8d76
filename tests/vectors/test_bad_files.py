"""Whatever a file holds, reading it ends quickly, in a steer or an `InputError`."""

import json
import pickle
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from steeraudit.errors import InputError
from steeraudit.vectors.formats import describe_vector, load_vector, save_vector
from steeraudit.vectors.formats.containers import MAX_FILE_BYTES, NPY_RECORD
from steeraudit.vectors.formats.registry import FORMATS
from steeraudit.vectors.steer import Steer

SUFFIXES = [".safetensors", ".gguf", ".pt", ".npy", ".svec"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds a sound file of each kind."""
    folder = tmp_path_factory.mktemp("sound")
    for suffix in SUFFIXES[:-1]:
        save_vector(Steer(np.arange(8), layer=2, at="all"), folder / f"sound{suffix}")
    (folder / "sound.svec").write_text(json.dumps({"directions": {"3": list(range(8))}}))
    return folder


def assert_read_or_refused(source, **options):
    try:
        json.dumps(describe_vector(source, **options), allow_nan=False)
        assert np.isfinite(load_vector(source, **options).norm)
    except InputError as error:
        assert str(error).isprintable()


@pytest.mark.parametrize("suffix", SUFFIXES)
@given(edits=st.lists(st.tuples(st.integers(0, 2000), st.integers(0, 255)), min_size=1, max_size=6))
def test_changed_bytes(folder, suffix, edits):
    data = bytearray((folder / f"sound{suffix}").read_bytes())
    for place, byte in edits:
        data[place % len(data)] = byte
    (folder / f"changed{suffix}").write_bytes(data)
    assert_read_or_refused(folder / f"changed{suffix}", layer=[2])


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_file_cut_short_is_refused(folder, suffix):
    data = (folder / f"sound{suffix}").read_bytes()
    assert load_vector(folder / f"sound{suffix}", layer=[2]).size == 8
    # Cut exactly before our record, a .npy file is a whole plain one.
    for length in {*range(0, len(data), len(data) // 25), len(data) - 1} - {data.find(NPY_RECORD)}:
        (folder / f"short{suffix}").write_bytes(data[:length])
        with pytest.raises(InputError):
            load_vector(folder / f"short{suffix}", layer=[2])


KEYS = ["directions", "layer_activations", "layer_type", "explained_variances", "model_type", "layers.2", "2"]
KEYS += ["W_dec", "axis"]
HOOK_KEYS = ["steering_vector", "steering_coefficient", "action", "bias"]
ARRAYS = [
    torch.ones(4),
    torch.ones(1, 4),
    torch.ones(3, 4),
    torch.ones(2, 3, 4),
    torch.ones(0),
    torch.ones(()),
]
ARRAYS += [torch.ones(4).bool(), torch.ones(4).cfloat(), torch.ones(4).to_sparse(), np.array(["a", "b"])]
leaves = st.sampled_from([*ARRAYS, None, 10**400]) | st.floats() | st.integers() | st.text(max_size=3)
keys = st.sampled_from(KEYS + HOOK_KEYS) | st.integers(-4, 4) | st.text(max_size=2)
nested = st.recursive(
    leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3), max_leaves=5
)
by_layer = st.dictionaries(st.integers(-4, 4), nested, min_size=1, max_size=2)
hooks = st.fixed_dictionaries({"steering_vector": leaves}, optional=dict.fromkeys(HOOK_KEYS[1:], nested))


@given(
    value=nested.filter(lambda value: not isinstance(value, str))
    | st.dictionaries(st.sampled_from(KEYS), by_layer | hooks, min_size=1, max_size=2),
    n_blocks=st.none() | st.integers(1, 4),
    row=st.none() | st.integers(-1, 3),
)
def test_any_structure_in_any_format(value, n_blocks, row):
    for format in [None, *(format.name for format in FORMATS)]:
        assert_read_or_refused(value, blocks=n_blocks, format=format, row=row)


class Touch:
    """Creates a file when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("name", ["torch.pt", "pickle.pt", "pickle.pkl", "objects.npy"])
def test_pickles_are_refused_with_advice_and_never_run(tmp_path, name):
    path, payload = tmp_path / name, Touch(tmp_path / "ran")
    if name == "torch.pt":
        torch.save(payload, path)
    elif name == "objects.npy":
        np.save(path, np.array([payload]))
    else:
        path.write_bytes(pickle.dumps(payload))
    with pytest.raises(InputError, match="If you trust it"):
        load_vector(path, layer=[1])
    assert not payload.path.exists()


def write_large(path):
    with path.open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)


def write_zip_bomb(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("v/data.pkl", bytes(MAX_FILE_BYTES + 1))


def write_npy_header(path):
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (10**12,)})


def write_endless_gguf(path):
    one_key = b"GGUF" + struct.pack("<IQQQ", 3, 0, 1, 1) + b"k"
    path.write_bytes(one_key + struct.pack("<IIQ", 9, 0, 2**60))  # an array of that many bytes


def write_shared_lists(path):
    value = [1.0] * 1000
    for _ in range(4):
        value = [value] * 1000
    torch.save(value, path)


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("v.gguf", write_large, "over the limit"),
        ("v.pt", write_zip_bomb, "over the limit"),
        ("v.pt", write_shared_lists, "over the limit"),
        ("v.pt", lambda path: torch.save(torch.ones(1).expand(10**12), path), "over the limit"),
        ("v.npy", write_npy_header, "cut short"),
        ("v.gguf", write_endless_gguf, "header"),
        ("v.svec", lambda path: path.write_text("[" * 100_000), "damaged"),
        ("v.npy", lambda path: np.save(path, [1, np.nan]), "NaN"),
        ("v.pt", lambda path: path.write_text("version https://git-lfs.example/spec/v1"), "git lfs pull"),
        ("v.pt", Path.touch, "empty"),
        ("v.pt", Path.mkdir, "folder"),
        ("v.pt", lambda path: None, "no such file"),
        ("v.txt", Path.touch, "suffix"),
    ],
)
def test_the_message_names_the_file_and_the_cause(tmp_path, name, write, message):
    write(tmp_path / name)
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        load_vector(tmp_path / name, layer=[1])
