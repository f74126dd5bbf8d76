import numpy as np
import pytest
import torch
import transformers
from scipy.special import expit

from steeraudit.core.settings import Settings
from steeraudit.errors import InputError
from steeraudit.freetext.records import _sameness
from steeraudit.freetext.scorers import chosen_scorers
from steeraudit.workflows.free_text import NO_DATA


def scorer(name):
    return chosen_scorers(Settings(scorer=name), NO_DATA)[0]


def test_words_are_whole_in_any_case_and_script(tmp_path):
    (tmp_path / "words.csv").write_text('Happy, "over the moon"\r\ndelight*\n\n嬉しい\n:)\nhappy', "utf-16")
    replies = ["HAPPY, happy!", "unhappy", "Delighted, over\nthe moon :)", "とても嬉しいです", ""]
    words = scorer(f"words:{tmp_path / 'words.csv'}")
    assert (words.score([("happy?", reply) for reply in replies]), words.bounds) == ([1, 0, 3, 1, 0], (0, 5))
    (tmp_path / "empty.txt").write_text(",\n*")
    with pytest.raises(InputError, match="no words"):
        scorer(f"words:{tmp_path / 'empty.txt'}")


@pytest.mark.parametrize("problem", [None, "multi_label_classification"])
def test_a_classifier_equals_transformers_pipeline(tmp_path, tokenizer, problem):
    sizes = {"vocab_size": 512, "dim": 16, "hidden_dim": 16, "n_layers": 1, "n_heads": 2, "initializer_range": 0.5}
    config = transformers.DistilBertConfig(**sizes, id2label={0: "SAD", 1: "GLAD", 2: "LABEL_2"}, problem_type=problem)
    torch.manual_seed(0)
    transformers.DistilBertForSequenceClassification(config).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    replies = ["good", "it was a bad option in my text"]
    piped = transformers.pipeline("text-classification", str(tmp_path), top_k=None)(replies)
    glad = scorer(f"classifier:{tmp_path}:glad")
    scores = glad.score([("", reply) for reply in [*replies, "", "bad " * 900]])
    assert expit(scores[:2]) == pytest.approx(
        [each["score"] for row in piped for each in row if each["label"] == "GLAD"], abs=1e-5
    )
    assert "glad" in glad.instruction(True) and scorer(f"classifier:{tmp_path}:LABEL_2").instruction(True) is None
    with pytest.raises(InputError, match='one of "SAD", "GLAD"'):
        scorer(f"classifier:{tmp_path}:happy")


def test_a_language_model_is_no_classifier(model_folder):
    with pytest.raises(InputError, match="not a text classifier"):
        scorer(f"classifier:{model_folder}:LABEL_1")


def test_a_judge_that_gives_nearly_every_reply_one_score_draws_a_warning():
    assert _sameness("It", np.array([7] * 55 + [2, np.nan]), "Weak.") == ["It gave 55 of 56 replies a 7. Weak."]
    assert _sameness("It", np.array([7] * 48 + [2] * 8), "Weak.") == []
