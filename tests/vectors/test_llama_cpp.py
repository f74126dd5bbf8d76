"""A real llama.cpp build loads our GGUF and steers the same layer by the same amount."""

import json
import shutil
import subprocess

import gguf
import numpy as np
import pytest
from scipy.special import log_softmax
from tiny import naive_log_probabilities, random_vector, tiny_model, tiny_tokenizer

from steeraudit.vectors.formats import Provenance, save_vector
from steeraudit.vectors.steer import Steer

pytestmark = pytest.mark.skipif(not shutil.which("llama-debug"), reason="llama.cpp is not on the PATH")


def export_llama(hf, tokenizer, path):
    config = hf.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list([tokenizer.convert_ids_to_tokens(i) or f"<{i}>" for i in range(config.vocab_size)])
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_token_merges([" ".join(pair) for pair in merges])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, tensor in hf.state_dict().items():
        weight = tensor.numpy()
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates adjacent pairs, transformers halves
            weight = weight.reshape(-1, 2, config.head_dim // 2, config.hidden_size).swapaxes(1, 2)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), weight.reshape(tensor.shape))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def test_llama_cpp_steers_as_we_do(tmp_path):
    hf = tiny_model()
    export_llama(hf, tiny_tokenizer(), tmp_path / "model.gguf")
    steer = Steer({1: random_vector(1), 3: random_vector(3)}, alpha=2.5, at="all")
    save_vector(steer.replace(provenance=Provenance(contrast=("bad", "good"))), tmp_path / "vector.gguf")
    options = "-m model.gguf --control-vector vector.gguf -t 1 -c 64 -fa off -ctk f32 -ctv f32 --save-logits"
    command = ["llama-debug", *options.split(), "--logits-output-dir", ".", "-p", "It was good. Answer:"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, timeout=60)
    ids = np.fromfile(tmp_path / "llamacpp-model-tokens.bin", np.int32).tolist()
    theirs = log_softmax(np.fromfile(tmp_path / "llamacpp-model.bin", np.float32))

    def distance(steer):
        return np.abs(naive_log_probabilities(hf, ids, len(ids) - 1, steer)[-1].numpy() - theirs).max()

    shifted = steer.replace(vectors={layer - 1: vector for layer, vector in steer.vectors.items()})
    wrong = [distance(other) for other in (None, shifted, steer.replace(at="answer"))]
    print(f"largest difference {distance(steer):.2g}; with a wrong steer, at least {min(wrong):.2g}")
    assert distance(steer) < 1e-3
    assert min(wrong) > 0.05
