"""What each written format keeps, what it refuses, and which files it may replace."""

import re
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import steeraudit as sa
from steeraudit.errors import InputError
from steeraudit.vectors.formats import Provenance, load_vector, save_vector
from steeraudit.vectors.steer import POSITIONS, Steer

ROWS = np.random.default_rng(0).normal(size=(3, 8)).astype(np.float32)
PROVENANCE = Provenance("org/model", "caa", ("bad", "good"), ("bad", "ok", "good"), ("t1", "t2"))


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
    model=st.none() | st.sampled_from(["org/model", "模型", "gpt2"]),
    contrast=st.none() | st.tuples(st.text(max_size=5), st.text(max_size=5)),
    extracted_under=st.none() | st.just("unknown") | labels,
    fitted_on=labels,
)


@given(steers(), provenances)
def test_our_format_round_trips_exactly(tmp_path_factory, steer, provenance):
    path = tmp_path_factory.getbasetemp() / "round-trip.safetensors"
    assert save_vector(steer.replace(provenance=provenance), path) == []
    loaded = load_vector(path)
    assert (loaded.digest, loaded.provenance) == (steer.digest, provenance)


def test_a_transposed_head_steer_round_trips(tmp_path):
    steer = Steer(ROWS.T, layer=1, site="heads")
    save_vector(steer, tmp_path / "v.safetensors")
    np.testing.assert_array_equal(load_vector(tmp_path / "v.safetensors").vectors[1], ROWS.T)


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
    save_vector(Steer(ROWS[0], layer=3).replace(provenance=PROVENANCE), path)
    with safe_open(path, "np") as file:
        metadata = file.metadata()
    save_file(load_file(path), tmp_path / "changed.safetensors", metadata | change)
    with pytest.raises(InputError, match=message):
        load_vector(tmp_path / "changed.safetensors")


EXPORTS = pytest.mark.parametrize(
    ("name", "format", "layers", "at"),
    [
        ("v.safetensors", None, (2, 5), "response"),
        ("v.gguf", None, (2, 5), "all"),
        ("v.npy", None, (0, 1), "response"),
        ("v.npy", None, (2,), "all"),
        ("v.pt", None, (2, 5), "response"),
        ("v.pt", "lm-eval", (2, 5), "all"),
        ("v.pt", "bipo", (2,), "all"),
        ("layer_2.pt", None, (2,), "all"),
        ("vec_layer_2_model.pt", None, (2,), "response"),
    ],
)


@EXPORTS
@pytest.mark.parametrize("alpha", [None, 1, -0.5])
def test_every_format_gives_back_the_same_steer(tmp_path, name, format, layers, at, alpha):
    steer = Steer(dict(zip(layers, ROWS, strict=False)), alpha=alpha, at=at)
    notes = " ".join(save_vector(steer.replace(provenance=PROVENANCE), tmp_path / name, format=format))
    back = load_vector(tmp_path / name, blocks=max(layers) + 1)
    assert (back.layers, back.at, back.has_dose, back.provenance) == (layers, at, alpha is not None, PROVENANCE)
    for layer in layers:
        np.testing.assert_allclose(back.alpha * back.vectors[layer], steer.alpha * steer.vectors[layer])
    assert ("multiplied by" in notes) == (back.alpha != steer.alpha)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_numpy_and_torch_pass_over_our_record(tmp_path):
    for name in ("v.npy", "layer_2.pt"):
        save_vector(Steer(ROWS[0], 2, at="all").replace(provenance=PROVENANCE), tmp_path / name)
    for mapped in (False, True):
        np.testing.assert_array_equal(np.load(tmp_path / "v.npy", "r" if mapped else None), ROWS[0])
        np.testing.assert_array_equal(torch.load(tmp_path / "layer_2.pt", weights_only=True, mmap=mapped), ROWS[0])


def test_a_pt_file_of_an_earlier_release_is_ours_and_has_its_dose(tmp_path):
    torch.save(torch.tensor(ROWS[0]), tmp_path / ".partial-layer_2.pt")
    path = (tmp_path / ".partial-layer_2.pt").rename(tmp_path / "layer_2.pt")
    assert load_vector(path).has_dose
    save_vector(Steer(ROWS[1], 2, at="all"), path)


@EXPORTS
def test_only_our_own_earlier_output_is_replaced(tmp_path, name, format, layers, at):
    steer, path = Steer(dict(zip(layers, ROWS, strict=False)), at=at), tmp_path / name
    sa.save_vector(steer.replace(alpha=2), path, format=format)
    sa.save_vector(steer, path, format=format)
    assert sa.load_vector(path).digest == steer.digest
    (tmp_path / "link").symlink_to(tmp_path)
    with pytest.raises(InputError, match="read from this file"):
        sa.save_vector(sa.load_vector(path).replace(alpha=3), tmp_path / "link" / name, format=format)

    if path.suffix == ".safetensors":
        save_file({"model.norm.weight": ROWS[0]}, path)
    elif path.suffix == ".npy":
        np.save(path, ROWS)
    elif path.suffix == ".pt":
        torch.save(torch.load(path), path)
    else:
        path.write_bytes(path.read_bytes().replace(b"steeraudit.", b"other_tool."))
    theirs = path.read_bytes()
    with pytest.raises(InputError, match="no vector that steeraudit wrote"):
        sa.save_vector(steer, path, format=format)
    assert path.read_bytes() == theirs


@EXPORTS
@pytest.mark.parametrize("model", ["/home/ada/tuned/", r"C:\Users\ada\tuned", "../ada/tuned", "tuned@http://ada/v1"])
def test_no_file_holds_a_path_an_address_or_a_groups_hash(tmp_path, name, format, layers, at, model):
    provenance = Provenance(model, "/home/ada/ours.py:fit", fitted_on=("g0123456789abcdef", "t0123456789abcdef"))
    path = tmp_path / "ada" / name
    save_vector(Steer(dict(zip(layers, ROWS, strict=False)), at=at).replace(provenance=provenance), path, format=format)
    assert not re.search(rb"\bada\b", path.read_bytes())
    assert load_vector(path).provenance == Provenance("tuned", "ours.py:fit", fitted_on=("t0123456789abcdef",))


def test_a_gguf_has_zeros_for_the_other_blocks_which_repeng_may_wrap(tmp_path):
    steer = Steer(ROWS[1], 2, at="all", provenance=Provenance("org/model", model_type="llama", n_blocks=4))
    assert save_vector(steer, tmp_path / "v.gguf") == []
    reader = gguf.GGUFReader(tmp_path / "v.gguf")
    assert {tensor.name: tensor.data.tolist() for tensor in reader.tensors} == {
        "direction.1": [0] * 8,
        "direction.2": ROWS[1].tolist(),
        "direction.3": [0] * 8,
    }
    assert reader.fields["controlvector.model_hint"].contents() == "llama"


def test_the_model_may_be_given_by_its_folder_or_loaded(tmp_path, model, model_folder):
    for named in (model_folder, model, model.hf):
        sa.save_vector(Steer(np.ones(32), 1, at="all"), tmp_path / "v.gguf", model=named)
        name = Path(model_folder).name if named is model_folder else None
        assert sa.load_vector(tmp_path / "v.gguf").provenance == Provenance(name, model_type="llama", n_blocks=4)
    with pytest.raises(InputError, match="layers are 0-3"):
        sa.save_vector(Steer(ROWS[0], 4, at="all"), tmp_path / "v.gguf", model=model)


def test_a_gguf_for_nemotron_h_steers_only_feed_forward_blocks(tmp_path):
    transformers.NemotronHConfig(hybrid_override_pattern="-*-", hidden_size=8).save_pretrained(tmp_path)
    with pytest.raises(InputError, match=r"feed-forward.*Give --layer 2,"):
        sa.save_vector(Steer({1: ROWS[0], 2: ROWS[1]}, at="all"), tmp_path / "v.gguf", model=tmp_path)
    sa.save_vector(Steer(ROWS[1], 2, at="all"), tmp_path / "v.gguf", model=tmp_path)


@pytest.mark.parametrize(
    ("family", "key"),
    [(None, "layers.3"), ("gpt2", "h.3"), ("gemma3", "language_model.layers.3"), ("opt", "decoder.layers.3")],
)
def test_lm_eval_keys_name_the_blocks_within_the_base_model(tmp_path, family, key):
    steer = Steer(ROWS[0], 3, alpha=2, at="all")
    notes = save_vector(steer.replace(provenance=Provenance(model_type=family)), tmp_path / "v.pt", format="lm-eval")
    assert bool(notes) == (family is None)
    hook = torch.load(tmp_path / "v.pt", weights_only=True)[key]
    assert hook.pop("steering_vector").tolist() == ROWS[0].tolist()
    assert hook == {"steering_coefficient": 2, "action": "add"}
    assert sa.load_vector(tmp_path / "v.pt").digest == steer.digest


@pytest.mark.parametrize(
    ("name", "steer", "format", "message"),
    [
        ("v.gguf", Steer(ROWS[0], 0, at="all"), None, "layer 0"),
        ("v.gguf", Steer(dict(enumerate(ROWS)), at="all"), None, "layer 0. Give --layer 1-2"),
        ("v.gguf", Steer(ROWS[0], 1), None, "Give --at all"),
        ("v.pt", Steer(ROWS[0], 1, at="response"), "lm-eval", "Give --at all"),
        ("vec_layer_1_m.pt", Steer(ROWS[0], 1, at="all"), None, "Give --at response"),
        ("v.gguf", Steer(ROWS[0], 1, at="all", provenance=Provenance(model_type="plamo2")), None, "ignores"),
        ("v.gguf", Steer(ROWS[0], 1, at="all", provenance=Provenance(model_type="nemotron_h")), None, "--model"),
        ("v.gguf", Steer(ROWS, 1, site="heads"), None, "attention heads"),
        ("v.gguf", Steer(ROWS[0], 1), "lm-eval", "--to"),
        ("v.npy", Steer(ROWS[0], 1, alpha=1e300), None, "infinity"),
        ("v.svec", Steer(ROWS[0], 1), None, "suffix"),
        ("layer_4.pt", Steer(ROWS[0], 1, at="all"), None, "layer_1.pt"),
        ("layer_1.pt", Steer({1: ROWS[0], 2: ROWS[1]}, at="all"), None, "one layer a file"),
    ],
)
def test_a_steer_that_the_format_cannot_hold_is_refused(tmp_path, name, steer, format, message):
    with pytest.raises(InputError, match=message):
        save_vector(steer, tmp_path / name, format=format)
    assert not list(tmp_path.iterdir())


def test_an_unwritable_path(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot be written"):
        save_vector(Steer(ROWS[0], 1), tmp_path / "file" / "v.pt")


@pytest.mark.parametrize(("op", "version"), [("add", "1"), ("ablate", "1.1"), ("clamp", "1.1")])
def test_only_an_addition_is_saved_in_the_version_that_knows_no_operator(tmp_path, op, version):
    steer, path = Steer(ROWS[0], layer=3, alpha=0.5, op=op), tmp_path / "v.safetensors"
    save_vector(steer, path)
    assert load_vector(path).digest == load_vector(steer).digest == steer.digest
    with safe_open(path, "np") as file:
        assert file.metadata()["format"] == version


def test_a_files_dose_is_not_carried_over_to_another_operator():
    steer = Steer(ROWS[0], layer=3, alpha=8)
    assert [load_vector(steer, op=op).alpha for op in ("add", "ablate")] == [8, 1]


@pytest.mark.parametrize("name", ["v.gguf", "v.pt", "v.npy", "layer_3.pt"])
def test_other_tools_formats_take_only_additions(tmp_path, name):
    with pytest.raises(InputError, match="its operator is 'ablate'"):
        save_vector(Steer(ROWS[0], layer=3, op="ablate"), tmp_path / name)
    assert not list(tmp_path.iterdir())
