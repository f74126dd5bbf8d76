"""Which model a run was of: its fingerprint, and its Hub commit."""

import json
import shutil

import pytest
import torch
import transformers
from planted import sentences
from tiny import offloaded, random_vector, steering_hooks, tiny_model
from typer.testing import CliRunner

import steeraudit as sa
from steeraudit.cli import app
from steeraudit.results.comparability import same_model

SMALL = {"task": "sentiment", "contrast": "negative:positive", "test_pairs": 2, "controls": 2, "wordings": 1}
STEER = sa.Steer(random_vector(1), layer=1)
LLAMA_SETTINGS = """
{"output_hidden_states": false, "return_dict": true, "dtype": null, "chunk_size_feed_forward": 0,
"is_encoder_decoder": false, "id2label": {"0": "LABEL_0", "1": "LABEL_1"}, "label2id": {"LABEL_0": 0, "LABEL_1": 1},
"problem_type": null, "vocab_size": 512, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 4,
"num_attention_heads": 4, "num_key_value_heads": 2, "hidden_act": "silu", "max_position_embeddings": 2048,
"initializer_range": 0.2, "rms_norm_eps": 1e-06, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2,
"pretraining_tp": 1, "tie_word_embeddings": false, "rope_parameters": {"rope_theta": 10000.0, "rope_type":
"default"}, "attention_bias": false, "attention_dropout": 0.0, "mlp_bias": false, "head_dim": 8, "model_type":
"llama", "output_attentions": false}
"""


def counted(family="llama", **overrides):
    """Weights that no random number generator has a hand in."""
    hf = tiny_model(family, **overrides)
    for weight in hf.parameters():
        weight.data = ((torch.arange(weight.numel()) * 37 % 64 - 32) / 128).view_as(weight)
    return hf


def fingerprint(hf, tokenizer):
    return sa.load_model(hf, tokenizer).fingerprint()


@pytest.mark.parametrize(
    ("family", "expected"),
    [("llama", "bb913adebff88e7f"), ("gemma2", "5daf15f29a89863e"), ("mixtral", "fffbbd0b503b9874")],
)
def test_the_same_weights_are_one_model_in_every_version_of_transformers(tokenizer, family, expected):
    assert fingerprint(counted(family), tokenizer) == expected


def test_a_new_default_setting_or_a_new_name_is_not_another_model(model, monkeypatch):
    before, to_dict = model.fingerprint(), transformers.LlamaConfig.to_dict
    monkeypatch.setattr(transformers.LlamaConfig, "to_dict", lambda self: to_dict(self) | {"added_later": 3})
    renamed = tiny_model()
    renamed.add_module("inner", renamed._modules.pop("model"))
    vars(renamed)["model"] = renamed.inner
    assert fingerprint(renamed, model.tokenizer) == before


def test_what_changes_scores_changes_the_fingerprint(model):
    swapped, wrapped, hooked = tiny_model(), tiny_model(), tiny_model()
    first, second = swapped.model.layers[:2]
    first.mlp, second.mlp = second.mlp, first.mlp
    block = wrapped.model.layers[1]
    block.forward = lambda *args, forward=block.forward, **options: 2 * forward(*args, **options)
    others = [tiny_model(seed=1), tiny_model(rms_norm_eps=0.1), tiny_model().to(torch.bfloat16), swapped, wrapped]
    hashes = [model.fingerprint(), *(fingerprint(hf, model.tokenizer) for hf in others)]
    for alpha in (1, 2, 2):
        with steering_hooks(hooked, STEER.replace(alpha=alpha), lambda _: -1):
            hashes.append(fingerprint(hooked, model.tokenizer))
    assert hashes.pop() == hashes[-1]
    assert len(set(hashes)) == len(hashes)


def test_offloaded_weights_count_as_they_would_in_memory(model, model_folder, tmp_path):
    other = tiny_model()
    other.model.layers[3].mlp.up_proj.weight.data[5, 7] += 1
    other.save_pretrained(tmp_path / "other")
    same, different = (offloaded(folder, tmp_path) for folder in (model_folder, tmp_path / "other"))
    assert fingerprint(same, model.tokenizer) == model.fingerprint() != fingerprint(different, model.tokenizer)


def test_the_first_releases_key_is_what_it_gave_these_weights_and_settings(tokenizer, monkeypatch):
    """The settings are those that transformers 5.27.1 listed, so that the key is checked under every version."""
    model = sa.load_model(counted(), tokenizer)
    monkeypatch.setattr(type(model.hf.config), "to_dict", lambda _: json.loads(LLAMA_SETTINGS))
    assert model.fingerprints().earlier == ("122a3bc2cbd81287",)


def test_a_folder_of_the_first_release_resumes_with_its_model_alone(tokenizer, tmp_path):
    """The first release hashed every setting, so its key for a model moves with the version of transformers."""
    [key] = sa.load_model(counted(), tokenizer).fingerprints().earlier

    def audit(hf):
        model = sa.load_model(hf, tokenizer)
        return sa.audit(sentences(12), model=model, out=tmp_path, vector=STEER, space=True, **SMALL).summary

    current, path = audit(counted())["model"]["fingerprint"], tmp_path / "run.json"
    path.write_text(path.read_text().replace(current, key))
    with pytest.raises(sa.InputError, match="another model"):
        audit(counted(rms_norm_eps=0.1))
    resumed = audit(counted())
    assert resumed["work"]["computed"] == 0
    assert json.loads(path.read_text())["model"]["key"] == current
    assert same_model(resumed, {"model": {"fingerprint": key}})
    assert not same_model(resumed, {"model": resumed["model"] | {"fingerprint": "another"}})


def test_a_revision_is_loaded_and_its_commit_is_recorded(model_folder, tmp_path, monkeypatch, caplog):
    repository = tmp_path / "models--someone--tiny"
    (repository / "refs").mkdir(parents=True)
    for seed, (name, commit) in enumerate({"main": "a" * 40, "v2": "b" * 40}.items()):
        (repository / "refs" / name).write_text(commit)
        tiny_model(seed=seed).save_pretrained(shutil.copytree(model_folder, repository / "snapshots" / commit))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    main = sa.load_model("someone/tiny")
    caplog.set_level("INFO", "steeraudit")
    options = SMALL | {"vector": STEER, "space": True, "device": "cpu"}
    summary = sa.audit(sentences(12), model="someone/tiny", revision="v2", out=tmp_path / "run", **options).summary
    assert (main.revision, summary["model"]["revision"]) == ("a" * 40, "b" * 40)
    assert summary["model"]["fingerprint"] == fingerprint(tiny_model(seed=1), main.tokenizer)
    assert "--revision v2" in summary["command"]
    assert "someone/tiny in float32 on cpu" in caplog.text
    handed_in = transformers.AutoModelForCausalLM.from_pretrained("someone/tiny", revision="v2", dtype="bfloat16")
    assert sa.load_model(handed_in, main.tokenizer).revision == "b" * 40
    handed_in.model.layers[2].mlp.up_proj.weight.data *= 2  # trained further, and so no commit's
    assert sa.load_model(handed_in, main.tokenizer).revision is None
    with pytest.raises(sa.InputError, match="at revision 'v3'"):
        sa.load_model("someone/tiny", revision="v3")
    with pytest.raises(sa.InputError, match="is a folder"):
        sa.load_model(model_folder, revision="v2")


def test_version_names_the_libraries():
    printed = CliRunner().invoke(app, ["--version"]).output
    assert printed.startswith(f"steeraudit {sa.__version__}\n")
    assert f"transformers {transformers.__version__}" in printed
