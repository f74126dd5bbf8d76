"""Files in which a row, a key or a mark decides what the steer is."""

import json

import gguf
import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import steeraudit as sa
from steeraudit.vectors.formats import containers, describe_vector

ROWS = np.random.default_rng(0).normal(size=(5, 8)).astype(np.float32)
TENSORS = torch.tensor(ROWS)


@pytest.fixture
def small_limit(monkeypatch):
    """Real SAEs are far over the size limit, and so are these tests' matrices."""
    monkeypatch.setattr(containers, "MAX_FILE_BYTES", 3000)
    return np.random.default_rng(1).normal(size=(300, 8)).astype(np.float32)


def same(steer, vector, layer, **options):
    return steer.digest == sa.Steer(vector, layer, **options).digest


@pytest.mark.parametrize(
    ("name", "config", "key", "layer"),
    [
        ("cfg.json", {"hook_name": "blocks.2.hook_resid_pre"}, "W_dec", 1),
        ("cfg.json", {"hook_point": "blocks.2.hook_resid_post"}, "W_dec", 2),
        ("cfg.json", {"metadata": {"hook_name": "blocks.3.hook_resid_post"}}, "W_dec", 3),
        ("config.json", {"hf_hook_point_out": "model.layers.3.output"}, "w_dec", 3),
    ],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_an_sae_feature_is_a_row_of_its_decoder(tmp_path, small_limit, name, config, key, layer, dtype):
    decoder, path = torch.tensor(small_limit).to(dtype), tmp_path / "sae_weights.safetensors"
    save_file({key: decoder, "W_enc": -decoder.T.contiguous()}, path)
    (tmp_path / name).write_text(json.dumps(config))
    with pytest.raises(sa.InputError, match=r"300 SAE features. Choose --row from 0 to 299"):
        sa.load_vector(path)
    shown = describe_vector(path)
    assert (shown["hidden_size"], shown["layers"], len(shown["needs"])) == (8, {}, 1)
    steer = sa.load_vector(path, row=299)
    assert same(steer, decoder[299], layer, at="all") and not steer.has_dose


@pytest.mark.parametrize(
    "config",
    [
        {"hook_name": "blocks.2.hook_mlp_out"},
        {"hook_name": "blocks.0.hook_resid_pre"},
        {"hook_name": "blocks.2.hook_resid_post", "hook_name_out": "blocks.3.hook_mlp_out"},
    ],
)
def test_an_sae_elsewhere_than_on_a_blocks_output_is_refused(tmp_path, config):
    save_file({"W_dec": TENSORS}, tmp_path / "sae.safetensors")
    (tmp_path / "cfg.json").write_text(json.dumps(config))
    with pytest.raises(sa.InputError, match="not a layer's output"):
        sa.load_vector(tmp_path / "sae.safetensors", row=1, layer=2)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", "CF")
def test_gemma_scope_needs_a_feature_and_a_layer(tmp_path, small_limit, save, order):
    save(path := tmp_path / "params.npz", W_enc=-small_limit.T, W_dec=small_limit.copy(order))
    (tmp_path / "cfg.json").write_text(json.dumps({"hook_name": "blocks.1.hook_resid_post"}))  # another SAE's
    row, layer = describe_vector(path)["needs"]
    assert "--row" in row and "--layer" in layer
    assert same(sa.load_vector(path, row=7, layer=2), small_limit[7], 2, at="all")


def test_axbench_concepts_are_never_taken_for_layers(tmp_path, small_limit):
    torch.save(torch.tensor(small_limit), path := tmp_path / "DiffMean_weight.pt")
    for blocks in (299, 300):
        with pytest.raises(sa.InputError, match=r"AxBench concepts. Choose --row"):
            sa.load_vector(path, layer=2, at="all", blocks=blocks)
    assert same(sa.load_vector(path, row=3, layer=2, blocks=300), small_limit[3], 2, at="all")
    (tmp_path / "config.json").write_text(json.dumps({"layer": 10, "component": "res"}))
    assert same(sa.load_vector(path, row=3), small_limit[3], 10, at="all")


@pytest.mark.parametrize("saved", [{"axis": TENSORS, "metadata": {}}, {"vector": TENSORS, "type": "mean", "role": "x"}])
def test_assistant_axis_has_a_row_for_each_block(tmp_path, saved):
    torch.save(saved, path := tmp_path / "v.pt")
    assert same(sa.load_vector(path, layer=3, blocks=5), ROWS[3], 3, at="all")
    assert same(sa.load_vector(path, layer=3, at="all", format="hidden-directions"), ROWS[3], 3, at="all")
    assert same(sa.load_vector(path, row=3, layer="everywhere"), ROWS[3], "everywhere")
    for options, message in [({}, "Choose --layer"), ({"layer": 1, "blocks": 4}, "model of 5 layers")]:
        with pytest.raises(sa.InputError, match=message):
            sa.load_vector(path, **options)


def test_row_is_refused_where_it_could_pick_no_vector(tmp_path):
    sa.save_vector(sa.Steer(ROWS, 1, site="heads"), tmp_path / "v.safetensors")
    sa.save_vector(sa.Steer(dict(enumerate(ROWS))), tmp_path / "v.npy")
    sources = [(tmp_path / "v.safetensors", None), (tmp_path / "v.npy", None), (ROWS, "hidden-directions")]
    for source, format in [*sources, ({1: ROWS[0]}, None), (ROWS[0], None)]:
        with pytest.raises(sa.InputError, match="--layer picks"):
            sa.load_vector(source, row=0, layer=1, format=format)


@pytest.mark.parametrize(
    "saved", [TENSORS[0][:, None], ROWS[0], ROWS[0].astype(">f8"), {2: ROWS[0]}, np.asfortranarray(ROWS)]
)
def test_a_column_and_numpy_arrays_saved_by_torch(tmp_path, saved):
    torch.save(saved, tmp_path / "v.pt")
    row = 0 if np.shape(saved) == ROWS.shape else None
    assert same(sa.load_vector(tmp_path / "v.pt", layer=2, row=row), ROWS[0], 2)


def test_a_numpy_array_of_objects_saved_by_torch_is_refused(tmp_path):
    torch.save(np.array([1.0, None]), tmp_path / "v.pt")
    with pytest.raises(sa.InputError, match="not of numbers"):
        sa.load_vector(tmp_path / "v.pt", layer=2)


def test_pyvene_names_the_layer_and_the_part_in_the_files_name(tmp_path):
    def load(part, weights):
        torch.save(weights, path := tmp_path / f"intkey_layer_2_comp_{part}_unit_pos_nunit_1#0.bin")
        return sa.load_vector(path)

    assert same(load("block_output", {"bias": TENSORS[0], "embed_dim": torch.tensor(8)}), ROWS[0], 2)
    for part, weights in [("mlp_output", {}), ("block_output", {"weight": TENSORS})]:
        with pytest.raises(sa.InputError, match="only a bias on a layer's output"):
            load(part, {"bias": TENSORS[0], **weights})


def control_vector(path, **keys):
    writer = gguf.GGUFWriter(path, "controlvector")
    for key, value in keys.items():
        writer.add_key_value(f"glp.{key}", value, gguf.GGUFValueType.get_type(value))
    writer.add_tensor("direction.1", ROWS[0])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def test_a_gguf_has_its_dose_and_a_projection_is_ablated(tmp_path):
    assert sa.load_vector(control_vector(tmp_path / "plain.gguf")).has_dose
    keys = {"mode": "project", "alpha_default": 0.5, "rank": 1, "hook_point": "residual_stream_post_layer"}
    steer = sa.load_vector(control_vector(tmp_path / "v.gguf", **keys))
    assert same(steer, ROWS[0], 1, alpha=0.5, at="all", op="ablate")


@pytest.mark.parametrize(
    "keys", [{"hook_point": "ffn_out_pre_residual"}, {"rank": 2}, {"mode": "scale"}, {"layer_scales": "1:0.5"}]
)
def test_a_projection_that_is_not_our_ablation_is_refused_by_name(tmp_path, keys):
    with pytest.raises(sa.InputError, match=f"glp.{next(iter(keys))}"):
        sa.load_vector(control_vector(tmp_path / "v.gguf", **{"mode": "project", **keys}))


def test_one_of_several_arrays_is_picked_by_its_name(tmp_path):
    rows, path = torch.arange(24.0).reshape(3, 8), tmp_path / "means.pt"
    torch.save({"unit": rows[0], "calm": {"mean": rows, "count": 5}}, path)
    with pytest.raises(sa.InputError, match=r"It holds 'unit' \[8], 'calm.mean' \[3, 8]. Pick one.*means.pt#unit"):
        sa.load_vector(path)
    with pytest.raises(sa.InputError, match="no array called 'calm'"):
        sa.load_vector(f"{path}#calm")
    picked = sa.load_vector(f"{path}#calm.mean", blocks=3, layer=2, at="all")
    assert picked.vectors[2].tolist() == rows[2].tolist() and picked.file == path


@pytest.mark.parametrize(("blocks", "row"), [(4, 2), (3, 3)])
def test_a_matrix_in_safetensors_is_read_as_in_a_pt_file(tmp_path, blocks, row):
    save_file({"directions": (rows := torch.arange(32.0).reshape(4, 8))}, path := tmp_path / "a.safetensors")
    assert sa.load_vector(path, blocks=blocks, layer=2, at="all").vectors[2].tolist() == rows[row].tolist()
