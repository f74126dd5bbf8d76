"""A 16-bit checkpoint that stays so in memory, beside the same one loaded whole in float32."""

import copy
import pickle

import numpy as np
import pytest
import torch
from tiny import random_vector, tiny_model

import steeraudit as sa
from steeraudit.engine import footprint, widening
from steeraudit.engine.executor import Executor
from steeraudit.engine.requests import Generate, Gradient, Prompt, Score, Unembed, collect

PROMPT, CANDIDATES, STEER = Prompt("Is it good? Answer:"), (" A", " maybe so"), sa.Steer(random_vector(1), layer=1)
TOKENS = torch.arange(5, 12)[None]


@pytest.fixture
def both(tmp_path, tokenizer, monkeypatch):
    def load(hf):
        hf.save_pretrained(tmp_path / "saved")
        whole = sa.load_model(tmp_path / "saved", tokenizer)
        monkeypatch.setattr(footprint, "PLENTIFUL", 0)
        monkeypatch.setattr(widening, "PIECE_BYTES", 1)  # so that the output layer has several pieces
        return whole, sa.load_model(tmp_path / "saved", tokenizer)

    return load


def held_bytes(model):
    return sum(getattr(weight, "held", weight).nbytes for weight in model.hf.parameters())


def answers(model):
    numbers = [Score(PROMPT, CANDIDATES, (None, STEER)), Gradient(PROMPT, CANDIDATES, STEER, ((1.0, -1.0),))]
    *rows, replies = collect(Executor(model), [*numbers, Unembed(PROMPT, CANDIDATES), Generate(PROMPT, (STEER,), 4)])
    return np.concatenate([np.ravel(each) for each in rows]), replies


@pytest.mark.parametrize(
    ("family", "dtype"),
    [("qwen2", torch.float16), *((name, torch.bfloat16) for name in ("gemma3", "qwen3-moe", "gpt2", "mamba"))],
)
def test_the_answers_and_the_fingerprint_are_those_of_float32(both, family, dtype):
    whole, narrow = both(tiny_model(family).to(dtype))
    (expected, replies), (numbers, same_replies) = answers(whole), answers(narrow)
    np.testing.assert_allclose(numbers, expected, atol=2e-5)
    assert (same_replies, narrow.fingerprints(), narrow.path) == (replies, whole.fingerprints(), whole.path)
    assert narrow.dtype == "float32" and held_bytes(narrow) < held_bytes(whole)


def test_work_leaves_it_at_the_size_that_was_foretold(both):
    whole, narrow = both(tiny_model().bfloat16())
    answers(narrow), narrow.fingerprint()
    foretold = footprint.Footprint.of(tiny_model().bfloat16().config.from_pretrained(narrow.name), "cpu", "float32")
    assert held_bytes(narrow) == foretold.weight_bytes < 0.51 * held_bytes(whole)


def test_a_matrix_that_is_stored_in_float32_is_not_rounded(both):
    hf, exact = tiny_model().bfloat16(), torch.randn(512, 32)
    hf.lm_head.weight.data = exact
    assert torch.equal(both(hf)[1].hf.lm_head.weight, exact)


def edited(hf, folder):
    with torch.inference_mode():
        hf.model.layers[1].mlp.down_proj.weight.data[3] += 1e-3  # which 16 bits would round
    return hf


def trained(hf, folder):
    hf(TOKENS, labels=TOKENS).loss.backward()
    torch.optim.SGD(hf.parameters(), 0.1).step()
    return hf


def saved(hf, folder):
    hf.save_pretrained(folder)
    return type(hf).from_pretrained(folder)


def copied(hf, folder):
    edited(copy.deepcopy(hf), folder)
    return copy.deepcopy(hf)


def pickled(hf, folder):
    hf.lm_head = pickle.loads(pickle.dumps(hf.lm_head))
    return hf


@pytest.mark.parametrize("use", [edited, trained, saved, copied, pickled, lambda hf, _: hf.double()])
def test_a_user_may_do_with_it_what_they_would_with_any_model(both, tmp_path, use):
    used = [use(model.hf, tmp_path / str(n)) for n, model in enumerate(both(tiny_model().bfloat16()))]
    with torch.no_grad():
        torch.testing.assert_close(*(hf(TOKENS).logits for hf in used))
