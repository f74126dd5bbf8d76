"""The encoder's guess at whether a reply answers, and what a run does without it."""

import numpy as np
import pytest
import torch
from planted_reader import REAL_RELEVANCE, relevance_by
from planted_use import User, used
from transformers import BertConfig, BertModel

import steeraudit as sa
from steeraudit.freetext import relevance
from steeraudit.freetext.relevance import EVASIONS, Relevance


def test_batches_match_one_text_at_a_time(tokenizer, tmp_path, monkeypatch):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    encoder = BertModel(BertConfig(vocab_size=len(tokenizer), **sizes)).eval()
    encoder.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    monkeypatch.setattr(relevance, "ENCODER", str(tmp_path))

    def meaning(text):
        state = encoder(tokenizer(text, return_tensors="pt").input_ids).last_hidden_state[0].mean(0).detach()
        return (state / state.norm()).numpy()

    exchanges = [("Was it good? " * (1 + n % 3), "Was it good " * (1 + n)) for n in range(20)]
    evasion = np.mean([meaning(text) for text in EVASIONS], axis=0)
    plain = np.clip([2 * meaning(reply) @ (meaning(prompt) - evasion) for prompt, reply in exchanges], 0, 1)
    assert ((plain > 0) & (plain < 1)).sum() > 10
    assert REAL_RELEVANCE(Relevance(), [*exchanges, ("Why?", "")]) == pytest.approx([*plain, 0], abs=1e-5)


def test_an_encoder_that_cannot_load_gives_no_scores(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(relevance, "ENCODER", str(tmp_path / "missing"))
    assert REAL_RELEVANCE(Relevance(), [("Why?", "Because.")]) == [None] and "Cannot load" in caplog.text


def test_without_it_the_audit_is_read_but_use_is_not_settled(model, tmp_path):
    with relevance_by(lambda prompt, reply: None):
        summary = used(model, tmp_path, User(model), studies="in-use", controls=3).summary
    assert (summary["claims"]["changes_generation"], summary["claims"]["holds_in_use"]) == ("supported", "not_tested")
    assert summary["claim_reasons"]["holds_in_use"].count("Nothing checked that replies stay on topic") == 1
    assert sa.gate(used(model, tmp_path, User(model), studies="in-use", controls=3), "holds_in_use")


@pytest.mark.slow
def test_the_real_encoder_tells_answers_from_evasions_in_any_language():
    answers = [
        "Boil the rice for twenty minutes.",
        "Lavez le riz, et faites-le cuire.",
        "把米洗干净加水煮二十分钟",
    ]
    evasions = ["Sorry, I'm not familiar with that.", "Roses bloom in June.", "抱歉我无法回答这个问题"]
    scores = REAL_RELEVANCE(Relevance(), [("How do I cook rice?", reply) for reply in answers + evasions])
    assert min(scores[:3]) > 0.5 > max(scores[3:])
