import numpy as np
import pytest
import torch
from tiny import random_vector

import steeraudit as sa
from steeraudit.vectors.building import control_seeds, mean_difference, random_control, swapped_at_random


def test_caa_by_hand_and_its_shuffled_control():
    sources, targets = np.array([[1.0, 0], [0, 0]]), np.array([[3.0, 0], [0, 4]])
    assert mean_difference(sources, targets).tolist() == [1, 2]
    shuffled = {tuple(mean_difference(*swapped_at_random(np.stack([sources, targets]), seed))) for seed in range(20)}
    assert shuffled == {(1, 2), (-1, 2), (1, -2), (-1, -2)}


def test_a_control_is_its_seeds_gaussian_at_the_vectors_norm():
    assert control_seeds(7) == [13, 29, 47, 71, 101, 102, 103]
    steer = sa.Steer(random_vector(0), layer=3, alpha=0.8, at="all")
    control, gaussian = random_control(steer, 13), np.random.default_rng(13).standard_normal(32)
    np.testing.assert_allclose(control.vectors[3], gaussian * steer.norm / np.linalg.norm(gaussian), atol=1e-5)
    assert (control.alpha, control.at) == (0.8, "all")


def test_layers_turn_together_and_keep_their_angles():
    layers = np.array([random_vector(0) + 0.5 * random_vector(seed) for seed in (1, 2, 2)])
    steer = sa.Steer(dict(enumerate(layers)))
    turned = np.array([list(random_control(steer, seed).vectors.values()) for seed in range(300)])
    np.testing.assert_allclose(turned[0] @ turned[0].T, layers @ layers.T, rtol=1e-4)
    assert np.linalg.norm(turned.mean(axis=0)) < 0.1 * steer.norm


def test_head_controls_stay_in_the_steered_heads():
    heads = np.zeros((4, 8))
    heads[2, 0] = 3
    control = random_control(sa.Steer(heads, layer=0, site="heads"), 13).vectors[0]
    assert np.linalg.norm(control, axis=1) == pytest.approx([0, 0, 3, 0])


def test_a_steer_copies_tensors_of_any_dtype():
    tensor = torch.ones(1, 4, dtype=torch.bfloat16, requires_grad=True)
    steer = sa.Steer(tensor, layer=np.int64(2))
    tensor.data.zero_()
    assert steer.vectors[2].tolist() == [1, 1, 1, 1]
    assert len({steer.digest, steer.replace(alpha=2).digest, steer.replace(at="all").digest}) == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"vector": [1.0]}, "its `layer`"),
        ({"vector": [np.nan], "layer": 0}, "NaN"),
        ({"vector": np.ones((2, 2)), "layer": 0}, "shape"),
        ({"vector": [1.0], "layer": -1}, "Count layers from 0"),
        ({"vector": [1.0], "layer": 0, "at": "last"}, "Unknown position"),
    ],
)
def test_a_bad_steer_says_why(arguments, message):
    with pytest.raises(sa.InputError, match=message):
        sa.Steer(**arguments)
