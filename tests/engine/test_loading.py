"""Checkpoints that are not whole are refused, and a model that is handed in is traced to its commit."""

import json
import shutil
from unittest import mock

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from tiny import multimodal_gemma, tiny_model

import steeraudit as sa

UP = "model.layers.1.mlp.up_proj"


def edited(file, change):
    save_file(change(load_file(file)), file, {"format": "pt"})


def without(part):
    return lambda weights: {name: weight for name, weight in weights.items() if part not in name}


@pytest.fixture
def folder(model_folder, tmp_path):
    return shutil.copytree(model_folder, tmp_path / "model")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (without(UP), rf"lacks 1 weight \({UP}.weight\)"),
        (without("lm_head"), r"lacks 1 weight \(lm_head.weight\)"),
        (lambda weights: {f"module.{name}": w for name, w in weights.items()}, r"lacks 39 weights.*\(module\.lm_head"),
        (lambda weights: weights | {f"{UP}.weight": torch.ones(3, 3)}, "in another size"),
        (lambda weights: weights | {f"{UP}.bias": torch.ones(48)}, rf"{UP}.bias\) that its configuration leaves out"),
    ],
)
def test_missing_renamed_resized_and_dropped_weights_are_refused(folder, change, message):
    edited(folder / "model.safetensors", change)
    with pytest.raises(sa.InputError, match=message):
        sa.load_model(folder)


@pytest.mark.parametrize("part", ["layers.1.block_sparse_moe.experts.2.", "experts.2.w1", "embed_tokens"])
def test_a_missing_expert_or_tied_table_is_refused(tokenizer, tmp_path, part):
    tiny_model("mixtral", tie_word_embeddings=True).save_pretrained(tmp_path)
    sa.load_model(tmp_path, tokenizer)
    edited(tmp_path / "model.safetensors", without(part))
    with pytest.raises(sa.InputError, match="Cannot load the model"):
        sa.load_model(tmp_path, tokenizer)


def test_weights_that_text_never_meets_may_be_absent_or_spare(folder, model, tmp_path):
    edited(folder / "model.safetensors", lambda weights: weights | {"v_head.summary.weight": torch.ones(1, 32)})
    assert sa.load_model(folder).fingerprint() == model.fingerprint()
    multimodal_gemma().save_pretrained(tmp_path)
    edited(tmp_path / "model.safetensors", without("vision_tower"))
    assert sa.load_model(tmp_path, model.tokenizer).shape.n_blocks == 4


@pytest.mark.parametrize("damaged", ["model/model.safetensors", "adapter/adapter_model.safetensors"])
def test_an_adapter_and_its_base_must_both_be_whole(folder, tokenizer, tmp_path, damaged):
    import peft

    lora = peft.LoraConfig(target_modules=["up_proj"], init_lora_weights=False)
    base = transformers.AutoModelForCausalLM.from_pretrained(folder)
    peft.get_peft_model(base, lora).save_pretrained(tmp_path / "adapter")
    in_one_step = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "adapter", dtype="bfloat16")
    ours = sa.load_model(tmp_path / "adapter", dtype="bfloat16")
    assert ours.fingerprint() == sa.load_model(in_one_step, tokenizer).fingerprint()
    edited(tmp_path / damaged, without(UP))
    with pytest.raises(sa.InputError, match=f"{damaged.split('/')[0]}': it lacks"):
        sa.load_model(tmp_path / "adapter")


def test_so_must_a_base_that_has_its_adapter_in_the_same_folder(folder):
    import peft

    base = transformers.AutoModelForCausalLM.from_pretrained(folder)
    peft.get_peft_model(base, peft.LoraConfig(target_modules=["q_proj"])).save_pretrained(folder)
    assert sa.load_model(folder).hf.peft_config
    edited(folder / "model.safetensors", without(UP))
    with pytest.raises(sa.InputError, match="it lacks 1 weight"):
        sa.load_model(folder)


@pytest.mark.parametrize("file", ["model.safetensors", "pytorch_model.bin"])
@pytest.mark.parametrize("kept", [0, 5000, -10])
def test_weights_that_are_cut_short_are_named(folder, file, kept):
    if file.endswith(".bin"):
        torch.save(load_file(folder / "model.safetensors"), folder / file)
        (folder / "model.safetensors").unlink()
    (folder / file).write_bytes((folder / file).read_bytes()[:kept])
    with pytest.raises(sa.InputError, match="cut short"):
        sa.load_model(folder)


@pytest.mark.parametrize("family", ["llama", "gpt2", "qwen2", "gemma2"])
@pytest.mark.parametrize("kept", [None, "tokenizer_config.json"])
def test_missing_tokenizer_files_are_named(model_folder, tmp_path, family, kept):
    tiny_model(family).config.save_pretrained(tmp_path)
    if kept:
        shutil.copy(f"{model_folder}/{kept}", tmp_path)
    with pytest.raises(sa.InputError, match=r"(?s)Cannot load the tokenizer.*save_pretrained"):
        sa.load_model(tmp_path)


def test_a_reply_keeps_its_spaces_whatever_the_tokenizers_files_say(folder):
    settings = folder / "tokenizer_config.json"
    tidies = ("clean_up_tokenization_spaces", "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output")
    settings.write_text(json.dumps(json.loads(settings.read_text()) | dict.fromkeys(tidies, True)))
    tokenizer = sa.load_model(folder).tokenizer
    assert tokenizer.decode(tokenizer.encode("Oui ! Et vous ?"), skip_special_tokens=True) == "Oui ! Et vous ?"


def test_a_gated_model_names_offline_mode(model_folder):
    refusal = OSError("You are trying to access a gated repo.\nMake sure to have access to it.")
    with (
        mock.patch("transformers.utils.find_adapter_config_file", side_effect=refusal),
        pytest.raises(sa.InputError, match=r"licence.*hf auth login.*HF_HUB_OFFLINE=1"),
    ):
        sa.load_model(model_folder)
