"""Each tool's layout gives the layers and tokens that the tool itself would steer."""

import json
from types import SimpleNamespace

import gguf
import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from steeraudit.errors import InputError
from steeraudit.vectors.formats import format_layers, load_vector, parse_layers
from steeraudit.vectors.steer import Steer

ROWS = np.random.default_rng(0).normal(size=(5, 8)).astype(np.float32)
TENSORS = torch.tensor(ROWS)


def rows_of(loaded):
    """{block: index of the row of ROWS that is added there}."""
    return {layer: ROWS.tolist().index(vector.tolist()) for layer, vector in loaded.vectors.items()}


@pytest.fixture
def saved(tmp_path):
    def save(value, name="vector.pt"):
        path = tmp_path / name
        if path.suffix in (".svec", ".json"):
            path.write_text(json.dumps(value))
        elif path.suffix == ".npy":
            np.save(path, value)
        else:
            torch.save(value, path)
        return path

    return save


@pytest.mark.parametrize(
    ("name", "format", "at", "model"),
    [
        ("vec_layer_3_my_model.pt", "caa", "response", "my_model"),
        ("layer_3.pt", "easyedit", "all", None),
        ("vec_ep20_layer3.pt", "bipo", "all", None),
    ],
)
def test_the_layer_in_a_file_name(saved, name, format, at, model):
    loaded = load_vector(saved(TENSORS[1], name))
    assert (loaded.reading.format, loaded.at, loaded.provenance.model) == (format, at, model)
    assert rows_of(loaded) == {3: 1}
    moved = load_vector(saved(TENSORS[1], name), layer=[2])
    assert rows_of(moved) == {2: 1}
    assert any("elsewhere" in note for note in moved.reading.notes)


def test_a_renamed_caa_file_keeps_its_tokens_when_its_format_is_named(saved):
    loaded = load_vector(saved(TENSORS[1]), layer=[3], format="caa")
    assert (rows_of(loaded), loaded.at) == ({3: 1}, "response")


@pytest.mark.parametrize("name", ["task_layer-10.npy", "steer_layer_10.pt"])
def test_a_bare_vector_needs_its_layer_whatever_its_name_hints(saved, name):
    path = saved(ROWS[0] if name.endswith(".npy") else TENSORS[0], name)
    with pytest.raises(InputError, match="--layer"):
        load_vector(path)
    loaded = load_vector(path, layer=[2, 3])
    assert (rows_of(loaded), loaded.at, loaded.alpha) == ({2: 0, 3: 0}, "answer", 1)
    assert any("--at answer" in note for note in loaded.reading.notes)


def test_gguf_layers_are_zero_based_and_layer_count_is_ignored(tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "v.gguf", "controlvector")
    writer.add_uint32("controlvector.layer_count", 2)
    writer.add_tensor("direction.0", ROWS[0])
    writer.add_tensor("direction.7", ROWS[1])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    loaded = load_vector(tmp_path / "v.gguf")
    assert (rows_of(loaded), loaded.at) == ({0: 0, 7: 1}, "all")
    assert rows_of(load_vector(tmp_path / "v.gguf", layer=[7])) == {7: 1}
    with pytest.raises(InputError, match=r"no vector for layer 6.*from 0,7"):
        load_vector(tmp_path / "v.gguf", layer=[6, 7])


def test_activation_steering_adds_at_block_inputs(saved):
    fields = {"directions": {k: ROWS[k].tolist() for k in (0, 1, 3)}, "explained_variances": {0: 0.2}}
    for source in (saved(fields, "v.svec"), saved(fields, "v.json"), SimpleNamespace(**fields)):
        loaded = load_vector(source)
        assert (loaded.reading.format, rows_of(loaded), loaded.at) == (
            "activation-steering",
            {0: 1, 2: 3},
            "all",
        )
        assert any("embeddings" in note for note in loaded.reading.notes)


def test_json_that_two_tools_could_have_written_needs_its_format(saved):
    path = saved({"directions": {3: ROWS[1].tolist()}}, "v.json")
    with pytest.raises(InputError, match="--vector-format"):
        load_vector(path)
    assert rows_of(load_vector(path, format="repeng")) == {3: 1}
    assert rows_of(load_vector(path, format="activation_steering")) == {2: 1}


def test_aisteer360_steers_one_block_output(saved):
    path = saved({"directions": {k: [ROWS[k].tolist()] for k in (1, 3)}, "explained_variances": {}}, "v.svec")
    with pytest.raises(InputError, match="--layer from 1,3"):
        load_vector(path)
    loaded = load_vector(path, layer=[3])
    assert (loaded.reading.format, rows_of(loaded), loaded.at) == ("aisteer360", {3: 3}, "response")
    assert rows_of(load_vector(path, layer=[2], format="activation-steering")) == {2: 3}


@pytest.mark.parametrize(("fields", "message"), [({"num_heads": 5}, "ITI"), ({}, "5 directions")])
def test_aisteer360_vectors_that_are_not_one_direction_are_refused(saved, fields, message):
    with pytest.raises(InputError, match=message):
        load_vector(saved({"directions": {1: ROWS.tolist()}, **fields}, "v.svec"))


@pytest.mark.parametrize(
    ("options", "format", "row"),
    [
        ({"blocks": 4}, "persona-vectors", 3),
        ({"blocks": 5}, "hidden-directions", 2),
        ({"format": "persona-vectors"}, "persona-vectors", 3),
        ({"format": "hidden-directions"}, "hidden-directions", 2),
    ],
)
def test_a_matrix_is_placed_by_the_block_count_or_its_format(saved, options, format, row):
    path = saved(TENSORS)
    loaded = load_vector(path, layer=[2], at="response", **options)
    assert (loaded.reading.format, rows_of(loaded)) == (format, {2: row})
    with pytest.raises(InputError, match="--at"):
        load_vector(path, layer=[2], **options)
    with pytest.raises(InputError, match="--layer"):
        load_vector(path, at="all", **options)


@pytest.mark.parametrize("options", [{}, {"blocks": 9}, {"blocks": 5, "format": "persona-vectors"}])
def test_a_matrix_that_fits_no_known_layout_is_not_guessed(saved, options):
    with pytest.raises(InputError, match="--vector-format"):
        load_vector(saved(TENSORS), layer=[2], at="all", **options)


def test_persona_vectors_are_known_by_name(saved):
    assert rows_of(load_vector(saved(TENSORS, "evil_response_avg_diff.pt"), layer=[0], at="all")) == {0: 1}


def test_steering_vectors_negative_layers_need_the_block_count():
    vector = SimpleNamespace(layer_activations={-1: TENSORS[0], 1: TENSORS[1]}, layer_type="decoder_block")
    loaded = load_vector(vector, blocks=6)
    assert (rows_of(loaded), loaded.at) == ({1: 1, 5: 0}, "all")
    for n_blocks, message in [(None, "--blocks"), (2, "same layer")]:
        with pytest.raises(InputError, match=message):
            load_vector(vector, blocks=n_blocks)
    vector.layer_type = "mlp"
    with pytest.raises(InputError, match="'mlp'"):
        load_vector(vector, blocks=6)


def test_repeng_objects():
    loaded = load_vector(SimpleNamespace(model_type="llama", directions={1: ROWS[0], 2: ROWS[4]}), alpha=-2)
    assert (loaded.reading.format, rows_of(loaded)) == ("repeng", {1: 0, 2: 4})
    assert (loaded.at, loaded.alpha) == ("all", -2)


def hook(row, coefficient=3.0, **fields):
    return {"steering_vector": TENSORS[row], "steering_coefficient": coefficient, "action": "add", **fields}


def test_lm_eval_coefficients_become_the_dose(saved):
    path = saved({"layers.2": hook(0, bias=None), "layers.4": hook(1, torch.tensor(3.0))})
    loaded = load_vector(path)
    assert (rows_of(loaded), loaded.alpha, loaded.at) == ({2: 0, 4: 1}, 3, "all")
    assert load_vector(path, alpha=0.5).alpha == 0.5
    mixed = load_vector(saved({"h.2": hook(0), "h.4": hook(1, -1)}))
    np.testing.assert_allclose([mixed.alpha * mixed.vectors[k] for k in (2, 4)], [3 * ROWS[0], -ROWS[1]])


@pytest.mark.parametrize(
    "hooks",
    [{"layers.2.mlp": hook(0)}, {"layers.2": hook(0, action="clamp")}, {"layers.2": hook(0, head_index=0)}],
)
def test_lm_eval_hooks_that_are_not_a_block_addition_are_refused(saved, hooks):
    with pytest.raises(InputError, match="interventions="):
        load_vector(saved(hooks))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_tensors_of_any_float_type(saved, tmp_path, dtype):
    tensor = TENSORS[:1].to(dtype)
    save_file({"direction": tensor}, tmp_path / "v.safetensors")
    for source in (tmp_path / "v.safetensors", saved(tensor), tensor.clone().requires_grad_()):
        np.testing.assert_array_equal(load_vector(source, layer=[1]).vectors[1], tensor[0].float())


def test_options_override_a_steer():
    steer = Steer({1: ROWS[0], 2: ROWS[1]}, alpha=0.5, at="response")
    assert load_vector(steer).digest == steer.digest
    loaded = load_vector(steer, layer=[2], alpha=0.0, at="all")
    assert (rows_of(loaded), loaded.alpha, loaded.at) == ({2: 1}, 0, "all")
    assert any("steers nothing" in note for note in loaded.reading.notes)
    with pytest.raises(InputError, match="layers are 0-1"):
        load_vector(steer, blocks=2)


@pytest.mark.parametrize(("text", "layers"), [("17", (17,)), ("10-12", (10, 11, 12)), ("0,3-4", (0, 3, 4))])
def test_layer_text(text, layers):
    assert parse_layers(text) == layers
    assert format_layers(layers) == text


@pytest.mark.parametrize("text", ["", "x", "-1", "5-3", "1,", "1.5", "0-9999", "9" * 5000, "²"])
def test_bad_layer_text(text):
    with pytest.raises(InputError, match="10-14"):
        parse_layers(text)


def test_a_published_svec_moves_down_one_layer(public_data):
    path = public_data / "vectors" / "junk-healthy.svec"
    directions = json.loads(path.read_text())["directions"]
    np.testing.assert_allclose(load_vector(path, layer=[14]).vectors[14], directions["15"], rtol=1e-6)


def test_refusal_direction_names_a_blocks_input_in_a_file_beside_it(saved):
    path = saved(TENSORS[1].double(), "direction.pt")
    assert load_vector(path, layer=[2]).reading.format == "plain"
    saved({"pos": -1, "layer": 3}, "direction_metadata.json")
    loaded = load_vector(path)
    assert (loaded.reading.format, rows_of(loaded), loaded.at) == ("refusal-direction", {2: 1}, "all")
    assert rows_of(load_vector(path, layer=[0, 1])) == {0: 1, 1: 1}
    for layer, message in [(0, "Give --layer"), ("late", "not a layer number")]:
        saved({"pos": -1, "layer": layer}, "direction_metadata.json")
        with pytest.raises(InputError, match=message):
            load_vector(path)


def test_latents(saved):
    document = {"layer_vectors": {"1": ROWS[0].tolist(), "3": ROWS[2].tolist()}, "metadata": {"model": "gpt2"}}
    loaded = load_vector(saved(document, "formal.json"))
    assert (rows_of(loaded), loaded.at, loaded.provenance.model) == ({1: 0, 3: 2}, "all", "gpt2")
