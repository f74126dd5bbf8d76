"""Every kind of classifier agrees with transformers' own pipeline."""

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from scipy.special import expit
from tiny import random_vector, tiny_tokenizer

import steeraudit as sa
from steeraudit.core.settings import Settings
from steeraudit.errors import InputError
from steeraudit.freetext.scorers.classifier import Classifier

REPLIES = ["good", "it was a bad option in my text", "it was a bad text in my option"]  # two of one length
LABELS = {"id2label": {0: "SAD", 1: "GLAD", 2: "LABEL_2"}}
BERT = {"vocab_size": 512, "dim": 16, "hidden_dim": 16, "n_layers": 1, "n_heads": 2, "initializer_range": 0.5}
GPT2 = {"vocab_size": 512, "n_embd": 16, "n_layer": 1, "n_head": 2, "n_positions": 128, "initializer_range": 0.5}
DECODER = {"vocab_size": 512, "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "head_dim": 8}
DECODER |= {"num_attention_heads": 2, "num_key_value_heads": 2, "max_position_embeddings": 128}
VISION = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 32}
KINDS = {
    "one label": ("distilbert", BERT),
    "multi-label": ("distilbert", BERT | {"problem_type": "multi_label_classification"}),
    "regression": ("distilbert", BERT | {"problem_type": "regression"}),
    "gpt2": ("gpt2", GPT2),
    "xlnet": ("xlnet", {"vocab_size": 512, "d_model": 16, "d_inner": 16, "n_layer": 1, "n_head": 2, "d_head": 8}),
    "gemma3": ("gemma3", {"text_config": DECODER, "vision_config": VISION, "mm_tokens_per_image": 4}),
    "qwen3_5": (
        "qwen3_5",
        {
            "text_config": DECODER | {"num_hidden_layers": 2, "layer_types": ["linear_attention", "full_attention"]},
            "vision_config": {"depth": 1, "hidden_size": 8, "intermediate_size": 8, "num_heads": 1},
        },
    ),
}


def saved(folder, family, options, chat=False):
    """A random classifier whose tokenizer pads on the left."""
    tokenizer = tiny_tokenizer(chat=chat)
    tokenizer.padding_side, tokenizer.pad_token = "left", tokenizer.eos_token
    config = transformers.AutoConfig.for_model(family, **options)
    config.get_text_config().pad_token_id = tokenizer.pad_token_id
    torch.manual_seed(0)
    transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def classifier(folder, label):
    return Classifier(f"{folder}:{label}", Settings(), None)


@pytest.mark.parametrize("kind", KINDS)
def test_a_classifier_equals_the_pipeline(tmp_path, kind):
    family, options = KINDS[kind]
    saved(tmp_path, family, options | LABELS)
    piped = transformers.pipeline("text-classification", str(tmp_path), top_k=None)(REPLIES)
    scores = classifier(tmp_path, "glad").score([("", reply) for reply in [*REPLIES, "", "bad " * 600]])
    theirs = [each["score"] for row in piped for each in row if each["label"] == "GLAD"]
    assert (scores[:3] if kind == "regression" else expit(scores[:3])) == pytest.approx(theirs, abs=1e-5)


def test_a_reward_model_reads_the_conversation_in_its_chat_template(tmp_path):
    saved(tmp_path, "llama", DECODER | {"num_labels": 1, "initializer_range": 0.5}, chat=True)
    pipeline = transformers.pipeline("text-classification", str(tmp_path), function_to_apply="none")
    exchanges = [("Was it good?", "good"), ("Was it a bad option?", "good")]
    chats = [[{"role": "user", "content": q}, {"role": "assistant", "content": a}] for q, a in exchanges]
    texts = pipeline.tokenizer.apply_chat_template(chats, tokenize=False)
    theirs = [each["score"] for each in pipeline(texts, add_special_tokens=False)]
    assert abs(theirs[0] - theirs[1]) > 0.01
    assert classifier(tmp_path, "LABEL_0").score(exchanges) == pytest.approx(theirs, abs=1e-5)


def test_labels_and_the_name_that_reports_show(tmp_path):
    folder = saved(tmp_path / "moods", "distilbert", BERT | LABELS)
    glad = classifier(folder, "glad")
    assert (glad.name, glad.stored_as) == ("classifier:moods:GLAD", f"classifier:{folder}:GLAD")
    assert "glad" in glad.instruction(True) and classifier(folder, "LABEL_2").instruction(True) is None
    with pytest.raises(InputError, match='one of "SAD", "GLAD"'):
        classifier(folder, "happy")


def test_a_language_model_or_a_classifier_without_its_head_is_refused(model_folder, tmp_path):
    with pytest.raises(InputError, match="not a text classifier"):
        classifier(model_folder, "LABEL_1")
    weights = saved(tmp_path, "distilbert", BERT | LABELS) / "model.safetensors"
    save_file({name: each.clone() for name, each in load_file(weights).items() if name != "classifier.weight"}, weights)
    with pytest.raises(InputError, match="lacks weights"):
        classifier(tmp_path, "GLAD").score([("", "good")])


def test_a_classifier_goes_to_the_accelerator_unless_a_device_is_named(tmp_path, monkeypatch):
    saved(tmp_path, "distilbert", BERT | LABELS)
    scorers = [Classifier(f"{tmp_path}:GLAD", Settings(device=device), None) for device in (None, "auto", "cpu")]
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    loader = transformers.AutoModelForSequenceClassification
    monkeypatch.setattr(loader, "from_pretrained", lambda *_, device_map, **__: (str(device_map), {"missing_keys": []}))
    assert [scorer._classifier for scorer in scorers] == ["cuda", "cuda", "cpu"]


def test_a_run_loads_its_classifier_once(tmp_path, model, monkeypatch):
    loader, loads = transformers.AutoModelForSequenceClassification, []
    saved(tmp_path, "distilbert", BERT | LABELS)
    load = loader.from_pretrained
    monkeypatch.setattr(loader, "from_pretrained", lambda *args, **kw: loads.append(args) or load(*args, **kw))
    steer, scorer = sa.Steer(random_vector(1), 1, at="response"), f"classifier:{tmp_path}:GLAD"
    result = sa.audit(vector=steer, model=model, scorer=scorer, open_items=2, controls=2, max_new_tokens=2)
    assert any("effect" in rung for rung in result.summary["studies"]["open-ended"]["search"]["ladder"])
    assert len(loads) == 1  # for the dose search and the test
