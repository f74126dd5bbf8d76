"""A tiny random model of any causal family in transformers, made by shrinking its default configuration."""

import dataclasses
from itertools import cycle, islice

import torch
import transformers
from tiny import ALTERNATING, COMMON, VOCABULARY, config_class

LAYERS = 4
MOST_WEIGHTS = 20e6
# By the size that they get, the names that families give to their settings.
SIZES = {
    VOCABULARY: "vocab_size vocab_size_per_layer_input unpadded_vocab_size",
    48: """intermediate_size ffn_dim n_inner dff d_inner decoder_ffn_dim encoder_ffn_dim ffn_hidden_size dim_ff
        intermediate_size_mlp dense_intermediate_size""",
    32: """hidden_size n_embd d_model emb_dim embedding_size word_embed_proj_dim embedding_dim lru_width
        out_hidden_size adapter_input_size adapter_in_dim adapter_out_dim ple_embed_dim""",
    16: """moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size expert_ffn_hidden_size
        moe_shared_expert_intermediate_size shared_experts_intermediate_size sliding_window sliding_window_size
        attention_chunk_size attention_window_size window_size mamba_chunk_size chunk_size mamba_dt_rank
        kv_lora_rank q_lora_rank o_lora_rank index_topk indexer_budget""",
    # With few heads, a sparse attention's scores tie at zero, and which tokens it keeps is arbitrary.
    24: "index_n_heads indexer_n_heads",
    8: """head_dim global_head_dim v_head_dim dim_head kv_channels linear_key_head_dim linear_value_head_dim
        linear_head_dim hidden_size_per_layer_input index_head_dim indexer_head_dim mamba_d_state state_size
        ssm_state_size mamba_n_heads mamba_num_heads mamba_d_head mamba_head_dim hc_lowrank laurel_rank""",
    4: """num_hidden_layers n_layer n_layers num_layers decoder_layers encoder_layers num_decoder_layers depth
        num_attention_heads n_head n_heads num_heads attention_heads decoder_attention_heads encoder_attention_heads
        num_decoder_attention_heads num_experts num_local_experts n_routed_experts moe_num_experts rotary_dim
        qk_rope_head_dim qk_nope_head_dim linear_num_value_heads linear_num_heads""",
    2: """num_key_value_heads num_experts_per_tok moe_topk moe_k top_k_experts linear_num_key_heads
        indexer_compress_ratio zero_expert_num""",
    1: "n_group topk_group n_groups mamba_n_groups first_k_dense_replace n_shared_experts indexer_kv_heads",
}
SMALL = {name: size for size, names in SIZES.items() for name in names.split()}
SMALL |= {name: value for name, value in COMMON.items() if name not in SMALL} | {"init_std": 0.2, "is_decoder": True}
# What shrinking alone does not get right.
SHARING_KEYS = ALTERNATING | {"num_kv_shared_layers": 2}
SPECIAL = {
    "bamba": {"attn_layer_indices": [1, 3]},
    "cohere_compass_text": {"rope_parameters": {"full_attention": {"rope_type": "default", "rope_theta": 1e4}}},
    "dbrx": {"attn_config": {"kv_n_heads": 2, "rope_theta": 1e4, "clip_qkv": 8.0}},
    "deepseek_v4": {
        "head_dim": 16,
        "compress_rates": {"compressed_sparse_attention": 4, "heavily_compressed_attention": 8},
    },
    "dots3_note_text": {"per_layer_config": {}, "head_dim": 8},
    "falcon_h1": {"mamba_d_ssm": 64},
    "gemma3n_text": SHARING_KEYS,
    "gemma4_text": SHARING_KEYS | {"global_head_dim": 16},
    "gemma4_unified_text": {"global_head_dim": 16},
    "gpt_neo": {"attention_types": [[["global", "local"], 2]]},
    "granitemoehybrid": {"layer_types": ["linear_attention", "full_attention"] * 2},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1},
    "kolibri1_1": {"head_dim": 16, "index_num_heads": 2},
    "lfm2": {"layer_types": ["conv", "full_attention"] * 2},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"] * 2},
    "longcat_flash": {"head_dim": 4, "qk_head_dim": 8},
    "mamba2": {"num_heads": 8},
    "reformer": {"axial_pos_embds": False, "attn_layers": ["local"] * LAYERS},
    "xlm": {"causal": True},
    "xlstm": {"hidden_size": 128, "embedding_dim": 128},
    "xmod": {"default_language": "en_XX"},
    "zamba": {"attn_layer_period": 2, "attn_layer_offset": 1},
    "zaya": {"num_experts_per_tok": 1},
}


def shrunk_model(family):
    config = shrunk(config_class(family), SPECIAL.get(family, {}))
    with torch.device("meta"):
        weights = transformers.AutoModelForCausalLM.from_config(config).num_parameters()
    if weights > MOST_WEIGHTS:
        raise ValueError(f"it still has {weights:,} weights")
    torch.manual_seed(0)
    hf = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32).eval()
    for weight in hf.parameters():  # biases and gates that start at zero would hide a fault
        if weight.is_floating_point() and not weight.any():
            weight.data.normal_(std=0.1)
    return hf


def shrunk(kind, special):
    default = kind()
    fields = {field.name for field in dataclasses.fields(kind)} | set(vars(default))
    settings = {name: SMALL[name] for name in fields & SMALL.keys()}
    for name, value in vars(default).items():
        if isinstance(value, transformers.PreTrainedConfig):
            settings[name] = shrunk(type(value), SPECIAL.get(value.model_type, {}))
        elif name.endswith(("layer_types", "layers_block_type")) and value:
            settings[name] = list(islice(cycle(dict.fromkeys(value)), LAYERS))
    if "kv_lora_rank" in fields:  # latent attention has as many key heads as query heads
        settings = {name: size for name, size in settings.items() if name != "head_dim"} | {"num_key_value_heads": 4}
    return kind(**settings | special)
