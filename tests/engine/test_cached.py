"""The cached path does less work than the plain one, and gives way where a model's cache is not exact."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from shrinking import shrunk_model
from tiny import naive_scores, random_vector, tiny_model

import steeraudit as sa
from steeraudit.engine.executor import Executor
from steeraudit.engine.model import CACHED
from steeraudit.engine.requests import Gradient, Prompt, collect

PROMPTS = ["Is it good? Answer:", "Is it the? Answer:", "Which film was quickly forgotten? Answer:"]
CANDIDATES = [" A", " B", " maybe so"]
STEERS = [None, *(sa.Steer(random_vector(seed), layer=1) for seed in range(9))]


@pytest.fixture(scope="module")
def hybrid(tokenizer):
    return sa.load_model(tiny_model("qwen3.5"), tokenizer)


def test_a_prompt_is_computed_once_and_a_steer_costs_one_token_of_its_later_blocks(tokenizer):
    model, rows = sa.load_model(tiny_model("qwen3.5"), tokenizer), [0] * 4
    for layer, block in enumerate(model.hf.model.layers):

        def counting(x, layer=layer, forward=block.mlp.forward):
            rows[layer] += x.shape[:2].numel()
            return forward(x)

        block.mlp.forward = counting
    sa.score(model, PROMPTS, CANDIDATES[:2], STEERS)
    tokens = sum(map(len, tokenizer(PROMPTS).input_ids))
    assert rows == [tokens, tokens, tokens + 3 * 9, tokens + 3 * 9]


@pytest.mark.parametrize("route", CACHED)
@pytest.mark.parametrize("copied_bytes", [1, 2**30])
def test_every_variant_is_exact_at_every_position_and_batch_size(hybrid, route, copied_bytes, monkeypatch):
    monkeypatch.setattr(hybrid, "route", lambda _: route)
    monkeypatch.setattr(hybrid, "budget", replace(hybrid.budget, copied_bytes=copied_bytes))
    places = [(0, "answer"), (3, "answer"), (2, "response"), (1, "all"), (1, -3), (0, 1)]
    steers = [None, *(sa.Steer(random_vector(layer), layer=layer, at=at) for layer, at in places)]
    expected = naive_scores(hybrid.hf, hybrid.tokenizer, PROMPTS[:2], CANDIDATES[1:], steers)
    np.testing.assert_allclose(sa.score(hybrid, PROMPTS[:2], CANDIDATES[1:], steers), expected, atol=1e-4)


def test_gradients_of_a_hybrid_match_finite_differences(hybrid):
    steer, direction = STEERS[1], 0.01 * random_vector(20)
    [[row]] = collect(Executor(hybrid), [Gradient(Prompt(PROMPTS[0]), (" A",), steer, ((1.0,),))])
    nearby = [steer.replace(vectors={1: steer.vectors[1] + step * direction}) for step in (-1, 1)]
    low, high = naive_scores(hybrid.hf, hybrid.tokenizer, PROMPTS[:1], [" A"], nearby).ravel()
    assert row[1:] @ direction == pytest.approx((high - low) / 2, abs=3e-5)


def test_a_state_that_is_forgotten_is_found_in_16_bits_too(tokenizer):
    """With this small a state, forgetting it moves the scores by less than bfloat16's rounding."""
    hf = tiny_model("qwen3.5", initializer_range=0.02).to(torch.bfloat16)
    for mixer in (block.linear_attn for block in hf.model.layers[::2]):

        def forgetting(hidden_states, forward=mixer.forward, layer=mixer.layer_idx, **options):
            cache = next((each for each in options.values() if hasattr(each, "layers")), None)
            if cache is not None and hidden_states.shape[1] > 1:
                for state in torch.utils._pytree.tree_leaves(cache.layers[layer].recurrent_states):
                    if state is not None:
                        state.zero_()
            return forward(hidden_states=hidden_states, **options)

        mixer.forward = forgetting
    model = sa.load_model(hf, tokenizer)
    assert model.route(20).make(model.instrument, model.budget).one_token


def test_a_limit_on_the_time_step_is_kept(tokenizer):
    hf = shrunk_model("nemotron_h")
    hf.model.layers[0].mixer.time_step_limit = (1e-3, torch.inf)  # which the check on loading never reaches
    hf.model.layers[0].mixer.dt_bias.data.fill_(5)
    model = sa.load_model(hf, tokenizer)
    hf.model.layers[0].mixer.time_step_limit = (0.0, 0.5)
    expected = naive_scores(hf, tokenizer, PROMPTS[:1], [" A"], STEERS[:2])
    np.testing.assert_allclose(sa.score(model, PROMPTS[:1], [" A"], STEERS[:2]), expected, atol=1e-4)
    assert model.path == "cached"
