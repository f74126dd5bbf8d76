"""Tiny random models of many families, and the naive forward passes that the engine is checked against."""

import re
from contextlib import ExitStack, suppress
from unittest import SkipTest, mock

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
OTHER_SENSES = re.compile("vision|visual|audio|image|vqmodel")


def tiny_tokenizer(chat=True, corpus=CORPUS, size=VOCABULARY):
    """Byte-level, so it reads any text. It adds a BOS, and so does its chat template."""
    inner = Tokenizer(models.BPE())
    inner.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    inner.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=["<pad>", "<s>", "</s>", "<turn>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    inner.train_from_iterator(corpus, trainer)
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
GEMMA4 = WINDOW | ALTERNATING | {"head_dim": 8, "global_head_dim": 16, "vocab_size_per_layer_input": VOCABULARY}
LINEAR = {
    "head_dim": 8,
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 2,
}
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
    "qwen3-next": ("qwen3_next", MODERN | EXPERTS | LINEAR | {"shared_expert_intermediate_size": 16}),
    "gemma3n": (
        "gemma3n_text",
        WINDOW
        | ALTERNATING
        | {"head_dim": 8, "num_kv_shared_layers": 2, "laurel_rank": 4}
        | {"vocab_size_per_layer_input": VOCABULARY, "hidden_size_per_layer_input": 8},
    ),
    "gemma4": (
        "gemma4_text",
        GEMMA4 | {"hidden_size_per_layer_input": 0, "attention_k_eq_v": True, "num_global_key_value_heads": 2},
    ),
    "gemma4-e2b": ("gemma4_text", GEMMA4 | {"hidden_size_per_layer_input": 8, "num_kv_shared_layers": 2}),
    "qwen3.5": ("qwen3_5_text", MODERN | LINEAR | {"layer_types": ["linear_attention", "full_attention"] * 2}),
    "qwen4": (
        "qwen4_text",
        MODERN
        | LINEAR
        | {"layer_types": ["linear_attention", "indexed_attention"] * 2, "hc_lowrank": 8, "indexer_head_dim": 8},
    ),
    "bloom": ("bloom", {}),
    "falcon-alibi": ("falcon", {"alibi": True}),
    "mamba": ("mamba", {"state_size": 4}),
}


def config_class(kind):
    if kind not in transformers.CONFIG_MAPPING:
        raise SkipTest(f"{kind} came after transformers {transformers.__version__}")
    return transformers.CONFIG_MAPPING[kind]


def tiny_model(family="llama", seed=0, attention=None, **overrides):
    kind, settings = FAMILIES[family]
    config = config_class(kind)(**(COMMON | settings | overrides))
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
    lists = [
        m for name, m in hf.named_modules() if isinstance(m, torch.nn.ModuleList) and not OTHER_SENSES.search(name)
    ]
    return max(lists, key=lambda blocks: sum(weight.numel() for weight in blocks.parameters()))


# States [..., hidden] after each operator, as a textbook has it.
OPERATIONS = {
    "add": lambda state, vector, alpha: state + alpha * vector,
    "ablate": lambda state, vector, alpha: state - alpha * (state @ vector)[..., None] * vector / (vector @ vector),
    "clamp": lambda state, vector, alpha: OPERATIONS["ablate"](state, vector, 1) + alpha * vector / vector.norm(),
}


ATTENTIONS_AND_MLPS = (
    *("self_attn", "attn", "attention", "self_attention", "linear_attn", "conv", "mixer", "mamba"),
    *("mlp", "feed_forward", "fc2", "block_sparse_moe", "shared_mlp"),
)


def steering_hooks(hf, steer, tokens):
    """A textbook hook for each layer. `tokens(length)` slices the tokens to steer."""
    hooks = ExitStack()
    blocks = blocks_of(hf)
    for layer, vector in steer.on_blocks(len(blocks)).vectors.items() if steer else ():

        def edit(state, vector=vector):
            """Each of several residual streams is edited. Gemma 3n has them first, and other models last."""
            direction, state = torch.tensor(vector).flatten().to(state), state.clone()
            streams_first = state.ndim == 4 and len(state) > 1
            batch = state.flatten(0, 1) if streams_first else state[None] if state.ndim == 2 else state
            streams = batch.view(*batch.shape[:2], -1, len(direction))
            where = (slice(None), tokens(batch.shape[1]))
            streams[where] = OPERATIONS[steer.op](streams[where], direction, steer.alpha)
            return state

        def after(_, __, out, edit=edit):
            return (edit(out[0]), *out[1:]) if isinstance(out, tuple | list) else edit(out)

        def before(_, args, edit=edit):
            return (edit(args[0]), *args[1:])

        block = blocks[layer]
        if steer.site == "block":
            hooks.enter_context(block.register_forward_hook(after))
        elif steer.site == "heads":
            hooks.enter_context(block.self_attn.o_proj.register_forward_pre_hook(before))
        else:  # as refusal_direction ablates: each block's input, and the outputs of its attention and its MLP
            hooks.enter_context(block.register_forward_pre_hook(before))
            for name, part in block.named_children():
                if name in ATTENTIONS_AND_MLPS:
                    hooks.enter_context(part.register_forward_hook(after))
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


def naive_tokens(hf, tokenizer, prompt, steer, length, stops=(2,)):
    """A greedy reply, with a whole forward pass for each token."""
    ids = tokenizer(prompt).input_ids
    last = len(ids) - 1
    for _ in range(length):
        token = int(naive_log_probabilities(hf, ids, last, steer)[-1].argmax())
        if token in stops:
            break
        ids.append(token)
    return ids[last + 1 :]


def spelling_tokenizer(tokenizer):
    """It writes each token as its number. Decoded as text, many of a random model's bytes would look alike."""

    class Spelled(type(tokenizer)):
        def decode(self, tokens, **_):
            return " ".join(map(str, tokens))

    return Spelled(tokenizer_object=tokenizer.backend_tokenizer, bos_token="<s>", eos_token="</s>")


def random_vector(seed, size=32):
    return np.random.default_rng(seed).normal(size=size).astype(np.float32)


def offloaded(folder, spare):
    """A saved Llama with its last block and its output layer on disk."""
    places = dict.fromkeys(["model.embed_tokens", "model.norm", "model.rotary_emb"], "cpu") | {"lm_head": "disk"}
    places |= {f"model.layers.{layer}": "disk" if layer == 3 else "cpu" for layer in range(4)}
    return transformers.AutoModelForCausalLM.from_pretrained(folder, device_map=places, offload_folder=spare)
