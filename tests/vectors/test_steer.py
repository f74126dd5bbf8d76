"""What a `Steer` knows beside its vectors: its dose, its provenance, and whether it acts everywhere."""

import json

import numpy as np
import pytest
import torch
from safetensors import safe_open

import steeraudit as sa
from steeraudit.vectors.building import random_control
from steeraudit.vectors.formats import Provenance, load_vector, save_vector

ROWS = np.random.default_rng(0).normal(size=(3, 8)).astype(np.float32)
PROVENANCE = Provenance("org/model", "caa", ("bad", "good"), ("bad", "good"), ("t1", "t2"))


def test_a_steer_has_a_dose_once_one_is_chosen():
    bare, dosed = sa.Steer(ROWS[0], 2), sa.Steer(ROWS[0], 2, alpha=1)
    assert (bare.has_dose, dosed.has_dose, bare.digest) == (False, True, dosed.digest)
    assert [each.replace(at="all").has_dose for each in (bare, dosed)] == [False, True]
    assert [load_vector(each).has_dose for each in (bare, dosed, {2: ROWS[0]})] == [False, True, False]
    assert bare.replace(alpha=1).has_dose and load_vector(bare, alpha=1).has_dose
    assert not load_vector(dosed, op="clamp").has_dose


@pytest.mark.parametrize("name", ["v.safetensors", "v.gguf"])
@pytest.mark.parametrize("alpha", [None, 1, 8])
def test_a_file_keeps_whether_there_is_a_dose_and_the_provenance(tmp_path, name, alpha):
    save_vector(sa.Steer(ROWS[0], 2, alpha, "all").replace(provenance=PROVENANCE), tmp_path / "first.safetensors")
    sa.save_vector(sa.load_vector(tmp_path / "first.safetensors").replace(at="all"), tmp_path / name)
    for source in (tmp_path / name, sa.load_vector(tmp_path / name)):
        loaded = load_vector(source)
        assert (loaded.has_dose, loaded.provenance) == (alpha is not None, PROVENANCE)


def test_everywhere_is_an_ablation_at_all_tokens_of_every_block():
    steer = sa.Steer(ROWS[0], "everywhere")
    assert (steer.site, steer.op, steer.at) == ("everywhere", "ablate", "all")
    assert steer.on_blocks(3).digest == sa.Steer(dict.fromkeys(range(3), ROWS[0]), site="everywhere").digest
    assert steer.on_blocks(3).digest == sa.load_vector(ROWS[0], layer="everywhere", blocks=3).digest
    assert steer.digest != sa.Steer(ROWS[0], 0, at="all", op="ablate").digest
    control = random_control(steer.on_blocks(3), seed=1)
    np.testing.assert_allclose(control.vectors[0], control.vectors[2], atol=1e-6)
    assert sa.load_vector(steer.on_blocks(3), layer=1).digest == sa.Steer(ROWS[0], 1, at="all", op="ablate").digest


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sa.Steer(ROWS[0], "everywhere", op="add"), "Only an ablation"),
        (lambda: sa.load_vector(ROWS[0], layer="everywhere", op="clamp"), "Only an ablation"),
        (lambda: sa.Steer(ROWS[0], 2, site="everywhere"), "each layer"),
        (lambda: sa.Steer(dict(enumerate(ROWS)), site="everywhere").on_blocks(4), "the model has 4"),
        (lambda: sa.load_vector(ROWS, layer="everywhere"), "--row"),
    ],
)
def test_what_cannot_act_everywhere(make, message):
    with pytest.raises(sa.InputError, match=message):
        make()


def test_everywhere_is_saved_in_a_version_of_its_own(tmp_path):
    steer = sa.Steer(ROWS[0], "everywhere", alpha=0.5)
    sa.save_vector(steer, tmp_path / "v.safetensors")
    assert sa.load_vector(tmp_path / "v.safetensors").digest == steer.digest
    with safe_open(tmp_path / "v.safetensors", "np") as file:
        assert file.metadata()["format"] == "1.2"


def test_refusal_directions_file_is_ablated_everywhere_unless_a_layer_is_named(tmp_path):
    torch.save(torch.tensor(ROWS[0]), path := tmp_path / "direction.pt")
    (tmp_path / "direction_metadata.json").write_text(json.dumps({"pos": -1, "layer": 3}))
    assert sa.load_vector(path, op="ablate").digest == sa.Steer(ROWS[0], "everywhere").digest
    assert sa.load_vector(path, op="ablate", layer=1).digest == sa.Steer(ROWS[0], 1, at="all", op="ablate").digest
    assert sa.load_vector(path).digest == sa.Steer(ROWS[0], 2, at="all").digest


def test_a_row_of_a_matrix_is_a_vector():
    assert sa.load_vector(ROWS, row=2, layer=1, blocks=3).digest == sa.Steer(ROWS[2], 1).digest
    with pytest.raises(sa.InputError, match="--row from 0 to 2"):
        sa.load_vector(ROWS, row=3, layer=1)
