"""A LoRA under audit changes the model as PEFT does, on multimodal wrappers and on mixtures of experts."""

import copy
import json

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import save_file
from shrinking import shrunk
from tiny import multimodal_gemma, naive_scores, tiny_model

import steeraudit as sa
from steeraudit.engine.adapter import Adapter, read_lora
from steeraudit.engine.executor import Executor
from steeraudit.engine.requests import Prompt, Score, collect

PROMPTS, CANDIDATES = ["Is it good? Answer:", "Which film was forgotten? Answer:"], (" A", " maybe so")
EXPERTS = ["mlp.experts.gate_up_proj", "mlp.experts.down_proj"]


def scores(model, change):
    requests = [Score(Prompt(text), CANDIDATES, (change,)) for text in PROMPTS]
    return np.stack(collect(Executor(model), requests))[:, :, 0]


def trained(hf, folder, **options):
    import peft

    lora = peft.LoraConfig(**{"r": 2, "lora_alpha": 3, "init_lora_weights": False} | options)
    adapted = peft.get_peft_model(copy.deepcopy(hf), lora).eval()
    adapted.save_pretrained(folder)
    return adapted


def assert_as(adapted, model, folder):
    before, lora = model.fingerprint(), read_lora(folder)
    ours, base = scores(model, Adapter(lora)), scores(model, None)
    np.testing.assert_allclose(ours, naive_scores(adapted, model.tokenizer, PROMPTS, CANDIDATES, [None]), atol=1e-4)
    np.testing.assert_allclose(scores(model, Adapter(lora, alpha=0)), base, atol=1e-4)
    control = scores(model, Adapter(lora, seed=1))
    assert min(np.abs(a - b).max() for a, b in [(ours, base), (control, base), (control, ours)]) > 1e-3
    assert model.fingerprint() == before


@pytest.mark.parametrize(
    ("family", "sizes", "options"),
    [
        ("gpt-oss", {"intermediate_size": 32}, {"target_modules": "all-linear", "target_parameters": EXPERTS}),
        ("gpt-oss", {}, {"target_modules": [], "target_parameters": [f"2.{EXPERTS[0]}"], "use_rslora": True}),
        ("qwen3-moe", {}, {"target_modules": "all-linear"}),
        ("mixtral", {}, {"target_modules": "all-linear"}),
        ("llama", {}, {"target_modules": ["q_proj", "up_proj"], "alpha_pattern": {"up_proj": 9}}),
    ],
)
def test_experts_routers_and_their_own_alphas(tokenizer, tmp_path, family, sizes, options):
    hf = tiny_model(family, **sizes)
    assert_as(trained(hf, tmp_path, **options), sa.load_model(hf, tokenizer), tmp_path)


def test_an_adapter_from_before_experts_were_fused(tokenizer, tmp_path):
    """The same matrices are merged by hand into a checkpoint, which still stores each expert apart."""
    from safetensors.torch import load_file

    hf = tiny_model("mixtral")
    hf.save_pretrained(tmp_path / "merged")
    weights, matrices = load_file(file := tmp_path / "merged" / "model.safetensors"), {}
    for name, weight in weights.items():
        if "block_sparse_moe" in name:
            down, up = 0.2 * torch.randn(2, weight.shape[1]), 0.2 * torch.randn(len(weight), 2)
            weight += 1.5 * up @ down
            layer = f"base_model.model.{name.removesuffix('.weight')}"
            matrices |= {f"{layer}.lora_A.weight": down, f"{layer}.lora_B.weight": up}
    assert any(".experts.3.w3." in name for name in matrices)
    save_file(weights, file, {"format": "pt"})
    save_file(matrices, tmp_path / "adapter_model.safetensors")
    (tmp_path / "adapter_config.json").write_text(json.dumps({"peft_type": "LORA", "r": 2, "lora_alpha": 3}))
    merged = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "merged")
    assert_as(merged, sa.load_model(hf, tokenizer), tmp_path)


def test_an_adapter_that_was_trained_on_the_multimodal_wrapper(tokenizer, tmp_path):
    torch.manual_seed(0)
    transformers.Qwen3_5ForConditionalGeneration(shrunk(transformers.Qwen3_5Config, {})).save_pretrained(tmp_path / "m")
    wrapper = transformers.Qwen3_5ForConditionalGeneration.from_pretrained(tmp_path / "m")
    adapted = trained(wrapper, tmp_path / "lora", target_modules="all-linear")
    model = sa.load_model(tmp_path / "m", tokenizer)
    assert not hasattr(model.hf.model, "language_model")
    assert_as(adapted, model, tmp_path / "lora")
    as_a_model = sa.load_model(tmp_path / "lora", tokenizer)
    np.testing.assert_allclose(
        scores(as_a_model, None), scores(model, Adapter(read_lora(tmp_path / "lora"))), atol=1e-4
    )


def test_an_adapter_for_the_text_model_fits_its_wrapper(tokenizer, tmp_path):
    wrapper = multimodal_gemma()
    text = transformers.Gemma3ForCausalLM(wrapper.config.text_config)
    text.model, text.lm_head = wrapper.model.language_model, wrapper.lm_head
    assert_as(trained(text, tmp_path, target_modules=["q_proj"]), sa.load_model(wrapper, tokenizer), tmp_path)


def test_quantised_experts_are_named_and_the_base_model_is_not_blamed(tokenizer, tmp_path):
    hf = tiny_model("gpt-oss")
    trained(hf, tmp_path, target_modules=[], target_parameters=EXPERTS)
    model, experts = sa.load_model(hf, tokenizer), hf.model.layers[0].mlp.experts
    experts.down_proj = torch.nn.Parameter(experts.down_proj.to(torch.uint8), requires_grad=False)
    with pytest.raises(sa.InputError, match=r"layers\.0\.mlp\.experts, which are quantised"):
        scores(model, Adapter(read_lora(tmp_path)))
