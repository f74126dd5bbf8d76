"""A vector trained with another library gives the same scores here as it does there.

Both libraries pin older releases of our dependencies, so install them without theirs:
`pip install --no-deps steering-vectors repeng`. Set STEERAUDIT_TEST_MODEL to use a real model.
"""

import os

import numpy as np
import pytest
import transformers
from tiny import naive_scores, tiny_model, tiny_tokenizer

import steeraudit
from steeraudit.vectors.formats import Provenance, load_vector, save_vector

PAIRS = [
    (f"The {thing} was {good}", f"The {thing} was {bad}")
    for thing in ("soup", "concert", "train ride")
    for good, bad in (("lovely", "dreadful"), ("a joy", "a bore"))
]
PROMPTS = ["The hotel was spotless.\nA. negative\nB. positive\nAnswer:", "I would call the film"]
CANDIDATES = [" A", " B", " rather dull"]


@pytest.fixture
def hf_and_tokenizer():
    if name := os.environ.get("STEERAUDIT_TEST_MODEL"):
        hf = transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32").eval()
        return hf, transformers.AutoTokenizer.from_pretrained(name)
    return tiny_model(), tiny_tokenizer()


@pytest.fixture
def repeng(monkeypatch):
    monkeypatch.setattr(np, "float_", np.float64, raising=False)  # repeng 0.4 names it, and numpy 2 dropped it
    return pytest.importorskip("repeng")


def scores_as_it_is(hf, tokenizer):
    """Plain forward passes, under whatever the other library has done to the model."""
    return naive_scores(hf, tokenizer, PROMPTS, CANDIDATES, [None])[:, 0]


def assert_same_scores(theirs, hf, tokenizer, steer):
    scores = steeraudit.score(steeraudit.load_model(hf, tokenizer), PROMPTS, CANDIDATES, [None, steer])
    effect, difference = np.abs(theirs - scores[:, 0]).max(), np.abs(theirs - scores[:, 1]).max()
    print(f"largest effect {effect:.2g}, largest difference {difference:.2g}")
    assert effect > 0.05
    assert difference < 2e-4


def test_steering_vectors(hf_and_tokenizer):
    library = pytest.importorskip("steering_vectors")
    hf, tokenizer = hf_and_tokenizer
    n_blocks = hf.config.num_hidden_layers
    vector = library.train_steering_vector(hf, tokenizer, PAIRS, layers=[1, -2])
    with vector.apply(hf, multiplier=0.7):
        theirs = scores_as_it_is(hf, tokenizer)
    steer = load_vector(vector, alpha=0.7, blocks=n_blocks)
    assert steer.layers == (1, n_blocks - 2)
    assert_same_scores(theirs, hf, tokenizer, steer)


def test_repeng_as_an_object_and_as_gguf_both_ways(hf_and_tokenizer, repeng, tmp_path):
    hf, tokenizer = hf_and_tokenizer
    middle = hf.config.num_hidden_layers // 2
    layers = [middle - 1, middle]
    wrapped = repeng.ControlModel(hf, layers)
    vector = repeng.ControlVector.train(wrapped, tokenizer, [repeng.DatasetEntry(*pair) for pair in PAIRS])
    wrapped.set_control(vector, 4.0)
    theirs = scores_as_it_is(hf, tokenizer)
    steer = load_vector(vector, layer=layers, alpha=4.0)

    vector.export_gguf(tmp_path / "theirs.gguf")
    assert load_vector(tmp_path / "theirs.gguf", layer=layers, alpha=4.0).digest == steer.digest
    save_vector(steer, tmp_path / "ours.gguf")
    wrapped.set_control(repeng.ControlVector.import_gguf(tmp_path / "ours.gguf"), 1.0)
    np.testing.assert_allclose(scores_as_it_is(hf, tokenizer), theirs, atol=1e-5)

    assert_same_scores(theirs, wrapped.unwrap(), tokenizer, steer)

    save_vector(steer.replace(provenance=Provenance(n_blocks=hf.config.num_hidden_layers)), tmp_path / "ours.gguf")
    every_block = repeng.ControlModel(hf, range(1, hf.config.num_hidden_layers))
    every_block.set_control(repeng.ControlVector.import_gguf(tmp_path / "ours.gguf"), 1.0)
    np.testing.assert_allclose(scores_as_it_is(hf, tokenizer), theirs, atol=1e-5)
