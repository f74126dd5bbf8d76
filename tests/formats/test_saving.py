"""What each written format keeps, and that it says what it loses."""

import gguf
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from steeraudit.errors import InputError
from steeraudit.vectors.formats import Provenance, load_vector, save_vector
from steeraudit.vectors.steer import POSITIONS, Steer

ROWS = np.random.default_rng(0).normal(size=(3, 8)).astype(np.float32)
PROVENANCE = Provenance("org/model", "caa", ("bad", "good"), ("bad", "ok", "good"), ("g1", "g2"))


@st.composite
def steers(draw):
    site = draw(st.sampled_from(["block", "heads"]))
    vector = arrays(np.float32, (2, 3) if site == "heads" else 6, elements=st.floats(-(2**100), 2**100, width=32))
    return Steer(
        draw(st.dictionaries(st.integers(0, 200), vector, min_size=1, max_size=3)),
        alpha=draw(st.floats(allow_nan=False, allow_infinity=False)),
        at=draw(st.sampled_from(POSITIONS) | st.integers(-9, 9)),
        site=site,
    )


labels = st.lists(st.text(max_size=5), max_size=3).map(tuple)
provenances = st.builds(
    Provenance,
    model=st.none() | st.text(max_size=5),
    contrast=st.none() | st.tuples(st.text(max_size=5), st.text(max_size=5)),
    extracted_under=st.none() | st.just("unknown") | labels,
    fitted_on=labels,
)


@given(steers(), provenances)
def test_our_format_round_trips_exactly(tmp_path_factory, steer, provenance):
    path = tmp_path_factory.getbasetemp() / "round-trip.safetensors"
    assert save_vector(path, steer, provenance) == []
    loaded = load_vector(path)
    assert (loaded.steer.digest, loaded.provenance) == (steer.digest, provenance)


def test_a_transposed_head_steer_round_trips(tmp_path):
    steer = Steer(ROWS.T, layer=1, site="heads")
    save_vector(tmp_path / "v.safetensors", steer)
    np.testing.assert_array_equal(load_vector(tmp_path / "v.safetensors").steer.vectors[1], ROWS.T)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": "2"}, "format '2'.*upgrade"),
        ({"dose": "NaN"}, "'dose'"),
        ({"contrast": '["one"]'}, "'contrast'"),
        ({"layers": "[4]"}, "layers that it lists"),
        ({"positions": "{"}, "metadata"),
    ],
)
def test_our_metadata_is_checked(tmp_path, change, message):
    path = tmp_path / "v.safetensors"
    save_vector(path, Steer(ROWS[0], layer=3), PROVENANCE)
    with safe_open(path, "np") as file:
        metadata = file.metadata()
    save_file(load_file(path), tmp_path / "changed.safetensors", metadata | change)
    with pytest.raises(InputError, match=message):
        load_vector(tmp_path / "changed.safetensors")


@pytest.mark.parametrize(
    ("name", "format", "layers"),
    [
        ("v.gguf", None, (2, 5)),
        ("v.npy", None, (2, 5)),
        ("v.npy", None, (2,)),
        ("v.pt", None, (2, 5)),
        ("v.pt", "lm-eval", (2, 5)),
        ("layer_2.pt", None, (2,)),
        ("vec_layer_2_model.pt", None, (2,)),
    ],
)
def test_every_format_adds_the_same_numbers(tmp_path, name, format, layers):
    steer = Steer(dict(zip(layers, ROWS, strict=False)), alpha=-0.5, at="answer")
    warnings = " ".join(save_vector(tmp_path / name, steer, PROVENANCE, format=format))
    loaded = load_vector(tmp_path / name, layers=layers if name.endswith(".npy") else None)
    assert loaded.steer.layers == layers
    for layer in layers:
        np.testing.assert_allclose(loaded.steer.alpha * loaded.steer.vectors[layer], -0.5 * steer.vectors[layer])
    assert ("multiplied by -0.5" in warnings) == (loaded.steer.alpha == 1)
    assert ("other tokens" in warnings) == (loaded.steer.at != "answer")
    assert ("fitted on" in warnings) == (loaded.provenance != PROVENANCE)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_gguf_leaves_out_block_0_and_shifts_nothing(tmp_path):
    (warning,) = save_vector(tmp_path / "v.gguf", Steer({0: ROWS[0], 1: ROWS[1]}, at="all"))
    assert "block 0" in warning
    (tensor,) = gguf.GGUFReader(tmp_path / "v.gguf").tensors
    assert (tensor.name, tensor.tensor_type) == ("direction.1", gguf.GGMLQuantizationType.F32)
    np.testing.assert_array_equal(tensor.data, ROWS[1])


def test_lm_eval_layout(tmp_path):
    assert save_vector(tmp_path / "v.pt", Steer(ROWS[0], 3, alpha=2, at="all"), format="lm-eval") == []
    hook = torch.load(tmp_path / "v.pt", weights_only=True)["layers.3"]
    assert hook.pop("steering_vector").tolist() == ROWS[0].tolist()
    assert hook == {"steering_coefficient": 2, "action": "add"}


@pytest.mark.parametrize(
    ("name", "steer", "format", "message"),
    [
        ("v.gguf", Steer(ROWS[0], 0), None, "block 0"),
        ("v.gguf", Steer(ROWS, 1, site="heads"), None, "attention heads"),
        ("v.gguf", Steer(ROWS[0], 1), "lm-eval", "--to"),
        ("v.npy", Steer(ROWS[0], 1, alpha=1e300), None, "infinity"),
        ("v.svec", Steer(ROWS[0], 1), None, "suffix"),
        ("layer_4.pt", Steer(ROWS[0], 1), None, "layer_1.pt"),
        ("layer_1.pt", Steer({1: ROWS[0], 2: ROWS[1]}), None, "one layer a file"),
    ],
)
def test_a_refused_write_leaves_the_old_file(tmp_path, name, steer, format, message):
    (tmp_path / name).write_text("old")
    with pytest.raises(InputError, match=message):
        save_vector(tmp_path / name, steer, format=format)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_an_unwritable_path(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot be written"):
        save_vector(tmp_path / "file" / "v.pt", Steer(ROWS[0], 1))


@pytest.mark.parametrize(("op", "version"), [("add", "1"), ("ablate", "1.1"), ("clamp", "1.1")])
def test_only_an_addition_is_saved_in_the_version_that_knows_no_operator(tmp_path, op, version):
    steer, path = Steer(ROWS[0], layer=3, alpha=0.5, op=op), tmp_path / "v.safetensors"
    save_vector(path, steer)
    assert load_vector(path).steer.digest == load_vector(steer).steer.digest == steer.digest
    with safe_open(path, "np") as file:
        assert file.metadata()["format"] == version


def test_a_files_dose_is_not_carried_over_to_another_operator():
    steer = Steer(ROWS[0], layer=3, alpha=8)
    assert [load_vector(steer, op=op).steer.alpha for op in ("add", "ablate")] == [8, 1]


@pytest.mark.parametrize("name", ["v.gguf", "v.pt", "v.npy", "layer_3.pt"])
def test_other_tools_formats_take_only_additions(tmp_path, name):
    with pytest.raises(InputError, match="its operator is 'ablate'"):
        save_vector(tmp_path / name, Steer(ROWS[0], layer=3, op="ablate"))
    assert not list(tmp_path.iterdir())
