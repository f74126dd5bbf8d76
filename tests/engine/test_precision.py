"""16-bit arithmetic and quantised weights."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from planted import Planted, planted_audit, push, sentences
from tiny import naive_scores, offloaded, random_vector, tiny_model
from torch.overrides import TorchFunctionMode
from transformers.integrations.mxfp4 import Mxfp4GptOssExperts

import steeraudit as sa
from steeraudit.engine.executor import Executor
from steeraudit.engine.footprint import Footprint
from steeraudit.engine.requests import Gradient, Prompt, collect

PROMPTS = ["Is it good? Answer:", "Is it good or is it bad? Answer:", "It was. Answer:"]
STEERS = [None, sa.Steer(random_vector(1), layer=1)]
SMALL = {"task": "sentiment", "contrast": "negative:positive", "test_pairs": 2, "wordings": 1}


@pytest.mark.parametrize("family", ["llama", "granite", "gemma2", "lfm2", "offloaded"])
def test_margins_are_not_rounded_by_a_bfloat16_output_layer(tokenizer, family, tmp_path):
    hf = tiny_model(family.replace("offloaded", "llama"), tie_word_embeddings=False).to(torch.bfloat16)
    weight = hf.lm_head.weight.data.mul_(8)  # logits as large as a real model's
    if family == "offloaded":
        hf.save_pretrained(tmp_path / "model")
        hf = offloaded(tmp_path / "model", tmp_path)
    model, seen = sa.load_model(hf, tokenizer), []
    hf.lm_head.forward = lambda state, forward=hf.lm_head.forward: seen.append(state) or forward(state)
    [[[first, second]]] = sa.score(model, PROMPTS[:1], [" A", " B"])
    tokens = [tokenizer(letter).input_ids[-1] for letter in (" A", " B")]
    logits = weight[tokens].float() @ seen[-1].float().flatten() / getattr(hf.config, "logits_scaling", 1)
    logits = 3 * (logits / 3).tanh() if family == "gemma2" else logits
    assert first - second == pytest.approx(float(logits[0] - logits[1]), abs=2e-5)


def test_a_tie_goes_to_no_letter(model, tmp_path):
    summary = planted_audit(model, tmp_path, push(identifier=1), Planted(model, skill=0), controls=2).summary
    remap = summary["studies"]["remap"]
    assert [each["accuracy"]["value"] for each in remap["unsteered"]["mappings"].values()] == pytest.approx([1 / 3] * 6)
    assert remap["accuracy"]["as_lettered"]["unsteered"]["value"] == pytest.approx(1 / 3)


def test_in_bfloat16_a_change_that_does_nothing_is_refused_and_a_weak_one_is_not(tokenizer, tmp_path):
    model = sa.load_model(tiny_model().to(torch.bfloat16), tokenizer)

    def audit(name, **change):
        return sa.audit(sentences(12), model=model, out=tmp_path / name, space=True, **SMALL, **change)

    with pytest.raises(sa.InputError, match="changed no score"):
        audit("idle", interventions={"idle": lambda _: nullcontext()})
    with pytest.raises(sa.InputError, match="changed no score"):
        audit("rounded-away", vector=sa.Steer(random_vector(1), layer=1, alpha=1e-9, at="all"))
    assert audit("weak", vector=sa.Steer(random_vector(1), layer=1, alpha=0.01)).summary["model"]["numerical_noise"]


@pytest.fixture(scope="module")
def outlying(tmp_path_factory, tokenizer):
    """A saved model with activations past 6, which bitsandbytes treats apart, as real models have."""
    pytest.importorskip("bitsandbytes")
    hf, folder = tiny_model(hidden_size=64, intermediate_size=64), tmp_path_factory.mktemp("outlying")
    for block in hf.model.layers:
        block.post_attention_layernorm.weight.data[::4] = 3
    hf.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def with_weights_of(quantised, folder):
    """The saved model in float32, with each matrix as bitsandbytes rounded it."""
    rounded = transformers.AutoModelForCausalLM.from_pretrained(folder)
    for name, weight in rounded.model.layers.named_parameters():
        if weight.ndim == 2:
            stored = quantised.model.layers.get_parameter(name)
            if stored.dtype == torch.int8:
                restored, steps = (
                    stored.data * stored.SCB[:, None] / 127,
                    200 if quantised.dtype == torch.float32 else 100,
                )
            else:
                layer = quantised.model.layers.get_submodule(name.removesuffix(".weight"))
                restored, steps = layer(torch.eye(weight.shape[1], dtype=torch.bfloat16)).T.float(), 6
            assert (restored - weight).abs().max() < weight.abs().max() / steps
            weight.data = restored
    return rounded


def test_with_8_bit_weights_a_score_does_not_depend_on_its_batch(outlying, tokenizer):
    config = transformers.BitsAndBytesConfig(load_in_8bit=True)
    hf = transformers.AutoModelForCausalLM.from_pretrained(outlying, quantization_config=config, device_map="cpu")
    model, steers = sa.load_model(hf, tokenizer), [None, sa.Steer(random_vector(1, 64), layer=1)]
    assert (model.dtype, model.fallback) == ("float32 with 8-bit weights", None)
    expected = naive_scores(with_weights_of(hf, outlying), tokenizer, PROMPTS, [" A"], steers)
    np.testing.assert_allclose(sa.score(model, PROMPTS, [" A"], steers), expected, atol=1e-4)
    hf(torch.tensor([[1, 50]]))  # after which bitsandbytes keeps its scales elsewhere
    np.testing.assert_allclose(sa.score(model, PROMPTS, [" A"], steers), expected, atol=1e-4)


def test_gradients_through_8_bit_weights_keep_no_copy_of_them(outlying):
    model, kept = sa.load_model(outlying, device="cpu", dtype="8bit"), set()
    request = Gradient(Prompt(PROMPTS[0]), (" A",), sa.Steer(random_vector(1, 64), layer=0), ((1.0,),))
    with torch.autograd.graph.saved_tensors_hooks(lambda saved: kept.add(saved.shape) or saved, lambda saved: saved):
        collect(Executor(model), [request])
    shape = model.hf.model.layers[1].mlp.up_proj.weight.shape
    assert kept and not kept & {shape, shape[::-1]}


@pytest.mark.parametrize("bits", [4, 8])
def test_a_model_loads_in_a_few_bits_and_says_so(outlying, bits):
    model, whole = sa.load_model(outlying, device="cpu", dtype=f"{bits}bit"), sa.load_model(outlying, device="cpu")
    assert (model.dtype, model.fallback) == (f"bfloat16 with {bits}-bit weights", None)
    assert model.fingerprint() == model.fingerprint() != whole.fingerprint()
    # Against the same rounded weights in float32, so that only bfloat16's arithmetic differs.
    rounded = with_weights_of(model.hf, outlying)
    steers = [None, sa.Steer(random_vector(1, 64), layer=1)]
    ours, unrounded = (sa.score(each, PROMPTS, list("ABCDEFGH"), steers) for each in (model, whole))
    expected = naive_scores(rounded, model.tokenizer, PROMPTS, list("ABCDEFGH"), steers)
    gaps = [np.sqrt(np.mean((scores - expected) ** 2)) / expected.std() for scores in (ours, unrounded)]
    assert gaps[0] < 8 * torch.finfo(torch.bfloat16).eps
    assert bits == 8 or gaps[1] > 4 * gaps[0]  # so weights that were not rounded to 4 bits would fail


def test_8_bit_weights_are_not_copied_into_float32(outlying):
    model, largest = sa.load_model(outlying, device="cpu", dtype="8bit"), [0]

    class Watching(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            result = func(*args, **kwargs or {})
            if isinstance(result, torch.Tensor) and result.dtype == torch.float32:
                largest.append(result.numel())
            return result

    layer = model.hf.model.layers[0].mlp.up_proj
    with model.running(), Watching():
        layer(torch.ones(1, 1, 64, dtype=torch.bfloat16))
    assert max(largest) <= 64


@pytest.mark.parametrize("dtype", ["4bit", "8bit"])
def test_experts_that_are_not_quantised_are_reported_and_counted(outlying, tokenizer, tmp_path, dtype):
    hf = tiny_model("qwen3-moe", hidden_size=64, moe_intermediate_size=64).to(torch.bfloat16)
    hf.save_pretrained(tmp_path)
    model = sa.load_model(tmp_path, tokenizer, device="cpu", dtype=dtype)
    assert model.dtype == f"bfloat16 with {dtype[0]}-bit weights outside its experts, which are in bfloat16"
    predicted = Footprint.of(hf.config, "cpu", dtype)
    assert predicted.weight_bytes == sum(weight.nbytes for weight in model.hf.parameters())
    assert Footprint.of(model.hf.config, "cpu", "bfloat16") == predicted  # as for one that is saved quantised
    assert predicted.fused_bytes == 4 * 4 * 3 * 64 * 64 * 2
    assert "do not quantise its experts" in replace(predicted, whole_bytes=1e18).shortage()


def test_gradients_go_through_bitsandbytes_and_are_refused_where_a_layer_has_no_backward_pass(outlying, tokenizer):
    def gradient(model, size):
        steer = sa.Steer(random_vector(1, size), layer=1)
        return collect(Executor(model), [Gradient(Prompt(PROMPTS[0]), (" A",), steer, ((1.0,),))])[0][0, 1:]

    for dtype in ("4bit", "8bit"):
        model = sa.load_model(outlying, device="cpu", dtype=dtype)
        ours, expected = (
            gradient(model, 64),
            gradient(sa.load_model(with_weights_of(model.hf, outlying), tokenizer), 64),
        )
        assert np.linalg.norm(ours - expected) < 8 * torch.finfo(torch.bfloat16).eps * np.linalg.norm(expected)
    layer = model.hf.model.layers[3].mlp.act_fn
    layer.forward = lambda x, forward=layer.forward: forward(x).detach()
    with pytest.raises(sa.InputError, match="no backward pass"):
        gradient(model, 64)
    model = sa.load_model(tiny_model("gpt-oss"), tokenizer)
    with torch.device("meta"):  # its kernels need a GPU, and the refusal comes before they would run
        model.hf.model.layers[3].mlp.experts = Mxfp4GptOssExperts(model.hf.config)
    with pytest.raises(sa.InputError, match=r"Mxfp4GptOssExperts.*no backward pass"):
        gradient(model, 32)


def test_a_quantised_model_under_peft_is_not_taken_for_float32(outlying, tokenizer):
    import peft

    hf = peft.prepare_model_for_kbit_training(
        sa.load_model(outlying, dtype="4bit").hf, use_gradient_checkpointing=False
    )
    hf = peft.get_peft_model(hf, peft.LoraConfig(target_modules=["q_proj"], task_type="CAUSAL_LM"))
    model = sa.load_model(hf, tokenizer)
    assert hf.dtype == torch.float32
    assert (model.dtype, model.shape.low_precision, model.fallback) == ("bfloat16 with 4-bit weights", True, None)


def test_a_missing_bitsandbytes_is_named(outlying, tmp_path, monkeypatch):
    quantised = sa.load_model(outlying, device="cpu", dtype="8bit")
    quantised.hf.save_pretrained(tmp_path)
    quantised.tokenizer.save_pretrained(tmp_path)
    monkeypatch.setattr("steeraudit.engine.loading.find_spec", lambda _: None)
    monkeypatch.setattr("transformers.quantizers.quantizer_bnb_8bit.is_bitsandbytes_available", lambda *_: False)
    for folder, dtype in ((outlying, "4bit"), (tmp_path, None)):
        with pytest.raises(sa.InputError, match=r"pip install .*bitsandbytes"):
            sa.load_model(folder, dtype=dtype)
