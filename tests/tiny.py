"""Tiny random models of many families, and the naive forward passes that the engine is checked against."""

from contextlib import ExitStack, suppress
from unittest import mock

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

# On some processors, importing bitsandbytes, as peft does, would fetch compiled code from the Hub.
with suppress(ImportError):
    mock.patch("kernels.get_kernel", side_effect=ImportError("tests download no kernels")).start()

CHAT_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<turn>{{ m.role }}\n{{ m.content }}</s>\n{% endfor %}"
    "{% if add_generation_prompt %}<turn>assistant\n{% endif %}"
)
CORPUS = [
    "Answer: A B C D X Y Z 1 2 3 negative neutral positive entailment contradiction",
    "Reply with one option's identifier only. Which option is the sentiment of the text?",
    "Premise Hypothesis user assistant the and was is it a of to in my good bad",
]
VOCABULARY = 512


def tiny_tokenizer(chat=True):
    """Byte-level, so it reads any text. It adds a BOS, and so does its chat template."""
    inner = Tokenizer(models.BPE())
    inner.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    inner.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=["<pad>", "<s>", "</s>", "<turn>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    inner.train_from_iterator(CORPUS, trainer)
    inner.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=inner,
        pad_token="<pad>",
        bos_token="<s>",
        eos_token="</s>",
        chat_template=CHAT_TEMPLATE if chat else None,
    )


COMMON = {
    "vocab_size": VOCABULARY,
    "hidden_size": 32,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "initializer_range": 0.2,  # at the usual 0.02, a wrong mask hardly shows
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
MODERN = {"intermediate_size": 48, "num_key_value_heads": 2, "max_position_embeddings": 2048}
WINDOW = MODERN | {"sliding_window": 16}
ALTERNATING = {"layer_types": ["sliding_attention", "full_attention"] * 2}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
LONGROPE = {
    "original_max_position_embeddings": 40,
    "rope_parameters": {
        "rope_type": "longrope",
        "rope_theta": 10000.0,
        "short_factor": [1.0] * 4,
        "long_factor": [4.0] * 4,
    },
}
FAMILIES = {
    "llama": ("llama", MODERN),
    "qwen2": ("qwen2", MODERN),
    "qwen2-window": ("qwen2", WINDOW | {"use_sliding_window": True, "max_window_layers": 2}),
    "qwen3": ("qwen3", MODERN | {"head_dim": 16}),
    "qwen3-moe": ("qwen3_moe", MODERN | EXPERTS),
    "mixtral": ("mixtral", MODERN | {"num_local_experts": 4}),
    "mistral-window": ("mistral", WINDOW),
    "phi3": ("phi3", MODERN),
    "phi3-window": ("phi3", WINDOW),
    "phi3-longrope": ("phi3", MODERN | LONGROPE),
    "gemma2": (
        "gemma2",
        WINDOW | {"head_dim": 16, "attn_logit_softcapping": 0.5, "final_logit_softcapping": 3.0},
    ),
    "gemma3": ("gemma3_text", WINDOW | ALTERNATING | {"head_dim": 16}),
    "gpt2": ("gpt2", {}),
    "gpt-neox": ("gpt_neox", {"intermediate_size": 48}),
    "opt": ("opt", {"ffn_dim": 48, "word_embed_proj_dim": 32, "init_std": 0.2}),
    "olmo2": ("olmo2", MODERN),
    "cohere": ("cohere", MODERN),
    "granite": ("granite", MODERN | {"logits_scaling": 4.0, "residual_multiplier": 0.5}),
    "gpt-oss": ("gpt_oss", WINDOW | {"head_dim": 8, "num_local_experts": 4, "num_experts_per_tok": 2}),
    "llama4": (
        "llama4_text",
        MODERN | {"head_dim": 8, "attention_chunk_size": 16, "num_local_experts": 2, "intermediate_size_mlp": 48},
    ),
    "lfm2": ("lfm2", MODERN | {"layer_types": ["conv", "full_attention"] * 2}),
    "qwen3-next": (
        "qwen3_next",
        MODERN
        | EXPERTS
        | {"head_dim": 8, "shared_expert_intermediate_size": 16}
        | {"linear_key_head_dim": 8, "linear_value_head_dim": 8}
        | {"linear_num_key_heads": 2, "linear_num_value_heads": 2},
    ),
    "gemma3n": (
        "gemma3n_text",
        WINDOW
        | ALTERNATING
        | {"head_dim": 8, "num_kv_shared_layers": 2, "laurel_rank": 4}
        | {"vocab_size_per_layer_input": VOCABULARY, "hidden_size_per_layer_input": 8},
    ),
    "bloom": ("bloom", {}),
    "falcon-alibi": ("falcon", {"alibi": True}),
    "mamba": ("mamba", {"state_size": 4}),
}


def tiny_model(family="llama", seed=0, attention=None, **overrides):
    kind, settings = FAMILIES[family]
    config = transformers.AutoConfig.for_model(kind, **(COMMON | settings | overrides))
    attention = attention or ("eager" if family == "gemma2" else None)  # an older default drops its soft cap
    torch.manual_seed(seed)
    return transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention).eval()


def multimodal_gemma():
    vision = {"hidden_size": 64, "intermediate_size": 256, "num_hidden_layers": 4, "num_attention_heads": 2}
    config = transformers.Gemma3Config(
        text_config=COMMON | WINDOW | {"head_dim": 16},
        vision_config=vision | {"image_size": 16, "patch_size": 8},
        mm_tokens_per_image=4,
        initializer_range=0.2,
    )
    torch.manual_seed(0)
    return transformers.Gemma3ForConditionalGeneration(config).eval()


def blocks_of(hf):
    names = ("layers", "h")
    return next(m for name, m in hf.named_modules() if name.split(".")[-1] in names and "vision" not in name)


# States [..., hidden] after each operator, as a textbook has it.
OPERATIONS = {
    "add": lambda state, vector, alpha: state + alpha * vector,
    "ablate": lambda state, vector, alpha: state - alpha * (state @ vector)[..., None] * vector / (vector @ vector),
    "clamp": lambda state, vector, alpha: OPERATIONS["ablate"](state, vector, 1) + alpha * vector / vector.norm(),
}


def steering_hooks(hf, steer, tokens):
    """A textbook hook for each layer. `tokens(length)` slices the tokens to steer."""
    hooks = ExitStack()
    for layer, vector in steer.vectors.items() if steer else ():

        def edit(state, vector=vector):
            state, where = state.clone(), (..., tokens(state.shape[-2]), slice(None))
            state[where] = OPERATIONS[steer.op](state[where], torch.tensor(vector).flatten().to(state), steer.alpha)
            return state

        def after(_, __, out, edit=edit):
            return (edit(out[0]), *out[1:]) if isinstance(out, tuple) else edit(out)

        block = blocks_of(hf)[layer]
        hooks.enter_context(
            block.register_forward_hook(after)
            if steer.site == "block"
            else block.self_attn.o_proj.register_forward_pre_hook(lambda _, args, edit=edit: edit(args[0]))
        )
    return hooks


def naive_log_probabilities(hf, ids, last, steer):
    """[token, vocabulary] for one sequence whose prompt ends at index `last`."""
    at = steer.at if steer else "answer"
    named = {"answer": slice(last, last + 1), "response": slice(last, None), "all": slice(None)}
    where = named[at] if isinstance(at, str) else at % (last + 1)
    with torch.no_grad(), steering_hooks(hf, steer, lambda _: where):
        return hf(torch.tensor([ids], device=hf.device), use_cache=False).logits[0].float().log_softmax(-1)


def naive_scores(hf, tokenizer, prompts, candidates, steers):
    """One whole forward pass per prompt, steer and candidate, sharing no code with the engine."""
    scores = np.empty((len(prompts), len(steers), len(candidates)))
    for p, s, c in np.ndindex(scores.shape):
        last = len(tokenizer(prompts[p]).input_ids) - 1
        ids = tokenizer(prompts[p] + candidates[c]).input_ids
        table = naive_log_probabilities(hf, ids[:-1], last, steers[s])
        scores[p, s, c] = np.mean([table[i, ids[i + 1]].item() for i in range(last, len(ids) - 1)])
    return scores


def random_vector(seed, size=32):
    return np.random.default_rng(seed).normal(size=size).astype(np.float32)


def offloaded(folder, spare):
    """A saved Llama with its last block and its output layer on disk."""
    places = dict.fromkeys(["model.embed_tokens", "model.norm", "model.rotary_emb"], "cpu") | {"lm_head": "disk"}
    places |= {f"model.layers.{layer}": "disk" if layer == 3 else "cpu" for layer in range(4)}
    return transformers.AutoModelForCausalLM.from_pretrained(folder, device_map=places, offload_folder=spare)
