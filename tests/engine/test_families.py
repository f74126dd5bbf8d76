"""Every family gives the naive scores, and takes the path that the docs say."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from packaging.version import Version
from shrinking import shrunk_model
from tiny import COMMON, FAMILIES, MODERN, multimodal_gemma, naive_scores, random_vector, tiny_model

import steeraudit as sa
from steeraudit.engine.executor import Executor
from steeraudit.engine.requests import Capture, Prompt, Tap, collect
from steeraudit.engine.shape import Shape

CACHED = {"lfm2", "qwen3-next", "qwen3.5", "qwen4", "bloom", "falcon-alibi", "mamba", "gemma3n"}
# On both sides of the windows (16) and of the longrope switch (40).
PROMPTS = [
    "Is it good? Answer:",
    "Which film was quickly forgotten? Answer:",
    "Which film was quickly forgotten by everybody who saw it? A. good B. bad Answer:",
    "Which film was quickly forgotten by everybody who saw it? A. bad B. good Answer:",
]
CANDIDATES = [" A", " B", " maybe so"]
STEERS = [
    None,
    sa.Steer(random_vector(1), layer=2, alpha=0.8),
    sa.Steer(random_vector(2), layer=1, at="response"),
    sa.Steer({0: random_vector(3), 3: random_vector(4)}, at="all", alpha=0.5),
]


def assert_naive(hf, tokenizer, steers=STEERS):
    model = sa.load_model(hf, tokenizer)
    model.budget = replace(model.budget, pass_rows=24)  # several passes, each reading the earlier ones' keys
    scores = sa.score(model, PROMPTS, CANDIDATES, steers)
    np.testing.assert_allclose(scores, naive_scores(hf, tokenizer, PROMPTS, CANDIDATES, steers), atol=1e-4)
    assert np.abs(scores[:, 1:] - scores[:, :1]).max(axis=(0, 2)).min() > 1e-3
    return model


@pytest.mark.parametrize("family", FAMILIES)
def test_family_matches_naive_passes(family, tokenizer, caplog):
    model = assert_naive(tiny_model(family), tokenizer)
    assert model.path == ("cached" if family in CACHED else "shared"), model.fallback
    assert "plain path" not in caplog.text


@pytest.mark.parametrize("family", ["llama", "gpt2", "mistral-window"])
def test_eager_attention_gets_an_additive_mask(family, tokenizer):
    assert assert_naive(tiny_model(family, attention="eager"), tokenizer).fallback is None


@pytest.mark.parametrize("family", ["llama", "qwen3", "gemma2"])
def test_head_steers_with_grouped_queries_and_odd_head_sizes(family, tokenizer):
    shape = (4, 8 if family == "llama" else 16)
    steers = [
        None,
        sa.Steer({0: random_vector(1, shape), 2: random_vector(2, shape)}, site="heads"),
        sa.Steer(random_vector(3, shape), layer=3, at="response", site="heads"),
    ]
    assert assert_naive(tiny_model(family), tokenizer, steers).fallback is None


def test_attention_soft_cap_survives_a_model_set_to_sdpa(tokenizer):
    expected = naive_scores(tiny_model("gemma2", attention="eager"), tokenizer, PROMPTS, CANDIDATES, STEERS)
    uncapped = tiny_model("gemma2", attention="eager", attn_logit_softcapping=None)
    assert np.abs(expected - naive_scores(uncapped, tokenizer, PROMPTS, CANDIDATES, STEERS)).max() > 1e-3
    hf = tiny_model("gemma2", attention="eager")
    hf.config._attn_implementation = "sdpa"
    scores = sa.score(sa.load_model(hf, tokenizer), PROMPTS, CANDIDATES, STEERS)
    np.testing.assert_allclose(scores, expected, atol=1e-4)
    assert hf.config._attn_implementation == "sdpa"


def test_blocks_inside_a_multimodal_wrapper(tokenizer):
    assert assert_naive(multimodal_gemma(), tokenizer).fallback is None


def test_peft_adapter_in_memory_and_from_its_folder(tokenizer, model_folder, tmp_path):
    import peft

    lora = peft.LoraConfig(target_modules=["q_proj", "o_proj"], init_lora_weights=False, task_type="CAUSAL_LM")
    hf = peft.get_peft_model(transformers.AutoModelForCausalLM.from_pretrained(model_folder), lora).eval()
    steers = [*STEERS, sa.Steer(random_vector(5, (4, 8)), layer=1, site="heads")]
    model = assert_naive(hf, tokenizer, steers)
    assert model.fallback is None
    hf.save_pretrained(tmp_path)
    reloaded = sa.score(sa.load_model(tmp_path), PROMPTS, CANDIDATES, steers)
    np.testing.assert_allclose(reloaded, sa.score(model, PROMPTS, CANDIDATES, steers), atol=1e-4)


def test_device_map_with_offloaded_blocks(tokenizer, model_folder, tmp_path):
    places = {f"model.layers.{i}": "disk" if i % 2 else "cpu" for i in range(4)}
    places |= dict.fromkeys(["model.embed_tokens", "model.norm", "model.rotary_emb", "lm_head"], "cpu")
    hf = transformers.AutoModelForCausalLM.from_pretrained(model_folder, device_map=places, offload_folder=tmp_path)
    assert assert_naive(hf, tokenizer).fallback is None


class Leaky(torch.nn.Module):
    """A family that nobody has seen: from `start` on, each row's output mixes in the row before it."""

    def __init__(self, inner, start):
        super().__init__()
        self.inner, self.start = inner, start

    def forward(self, x):
        leak = torch.nn.functional.pad(x, (0, 0, 1, -1))
        return self.inner(x) + leak * (torch.arange(x.shape[1]) >= self.start)[:, None]


@pytest.mark.parametrize("start", [0, 30])
def test_unknown_family_falls_back_on_load_or_when_a_text_crosses_its_window(start, tokenizer, caplog):
    config = transformers.LlamaConfig(**COMMON, **MODERN, leak_window=30)
    torch.manual_seed(0)
    hf = transformers.LlamaForCausalLM(config).eval()
    hf.model.layers[0].mlp = Leaky(hf.model.layers[0].mlp, start)
    model = sa.load_model(hf, tokenizer)
    assert (model.fallback is None) == (start > 0)
    scores = sa.score(model, PROMPTS, CANDIDATES, STEERS)
    assert "off by" in model.fallback
    assert model.path == "plain" and "plain path" in caplog.text
    np.testing.assert_allclose(scores, naive_scores(hf, tokenizer, PROMPTS, CANDIDATES, STEERS), atol=1e-4)


def test_gemma_4_has_heads_of_two_sizes(tokenizer):
    hf = tiny_model("gemma4", layer_types=["sliding_attention"] * 3 + ["full_attention"])
    model = assert_naive(hf, tokenizer, [None, sa.Steer(random_vector(1, (4, 8)), layer=2, site="heads")])
    assert model.shape == Shape(4, 32, 4, 8, (0, 1, 2))
    if Version(transformers.__version__) >= Version("5.15"):  # before which only the loaded model shows that
        assert Shape.from_config(hf.config) == model.shape
    with pytest.raises(sa.InputError, match=r"another size.*\[0, 1, 2\]"):
        sa.score(model, PROMPTS, CANDIDATES, [sa.Steer(random_vector(1, (4, 16)), layer=3, site="heads")])


def test_gemma_4_inside_its_wrapper_takes_the_shared_path(tokenizer):
    assert assert_naive(shrunk_model("gemma4_unified"), tokenizer, STEERS[:2]).path == "shared"


def test_streams_that_lie_side_by_side_are_read_as_their_mean(tokenizer):
    model, seen = sa.load_model(tiny_model("qwen4"), tokenizer), []
    assert model.shape.hidden_size == Shape.from_config(model.hf.config).hidden_size == 32
    with model.hf.model.layers[1].register_forward_hook(lambda _, __, state: seen.append(state)), torch.no_grad():
        model.hf(torch.tensor([tokenizer(PROMPTS[0]).input_ids]))
    [[state]] = collect(Executor(model), [Capture(Prompt(PROMPTS[0]), (Tap(1),))])
    np.testing.assert_allclose(state, seen[0][0, -1].view(4, 32).mean(0), atol=1e-5)


def test_a_model_that_looks_ahead_is_refused(tokenizer):
    with pytest.raises(sa.InputError, match="depend on later tokens"):
        sa.load_model(tiny_model("gemma3", use_bidirectional_attention=True), tokenizer)


@pytest.mark.parametrize("family", ["llama", "gpt2", "opt", "gemma2", "gpt-oss", "gemma4-e2b", "qwen3.5", "mamba"])
def test_ablating_everywhere_equals_hooks_on_every_input_attention_and_mlp(family, tokenizer):
    everywhere = sa.Steer(random_vector(1), "everywhere")
    by_block = everywhere.replace(vectors={layer: random_vector(layer) for layer in range(4)}, alpha=0.5, at="response")
    assert_naive(tiny_model(family), tokenizer, [None, everywhere, by_block])
