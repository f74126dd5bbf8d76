"""Known cases on real models. The 135M model is downloaded once; the 1.7B one runs only with `-m slow`."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from tiny import naive_scores, random_vector

import steeraudit as sa
from steeraudit.data import DEMO_DATA


@pytest.fixture(scope="module")
def small():
    return sa.load_model("HuggingFaceTB/SmolLM2-135M-Instruct", device="cpu")


def test_fast_and_naive_scores_agree(small):
    prompts = [f"Text: The soup was cold.\nA. {a}\nB. {b}\nAnswer:" for a, b in (("good", "bad"), ("bad", "good"))]
    candidates, steers = (
        [" A", " hardly edible"],
        [None, sa.Steer(5 * random_vector(0, 576), layer=22, at="response")],
    )
    scores = sa.score(small, prompts, candidates, steers)
    assert small.fallback is None
    np.testing.assert_allclose(scores, naive_scores(small.hf, small.tokenizer, prompts, candidates, steers), atol=1e-4)


def test_an_unembedding_difference_is_called_identifier(small, tmp_path):
    first, last = (small.unembedding(small.tokenizer(letter).input_ids[0]) for letter in (" A", " C"))
    steer = sa.Steer(10 * (last - first) / np.linalg.norm(last - first), layer=21, alpha=0.8)
    options = {"task": "sentiment", "contrast": "negative:positive", "test_pairs": 5, "wordings": 1}
    summary = sa.audit(DEMO_DATA, model=small, out=tmp_path, vector=steer, **options).summary
    remap = summary["studies"]["remap"]
    assert (summary["verdict"], remap["direction"], summary["prompts"]["space"]) == (
        "identifier",
        "toward",
        True,
    )
    assert abs(remap["meaning"]["value"]) < 0.05 * remap["identifier"]["value"]
    assert "does not tell" in remap["cannot_take_test"] and not summary["conclusive"]


def test_the_demo_says_what_it_will_download(small):
    """In a new process, where nothing else has imported the Hub's client."""
    code = f"from steeraudit.cli.running import _download_note; print(_download_note({small.name!r}))"
    assert "nothing to download" in subprocess.check_output([sys.executable, "-c", code], text=True)


@pytest.mark.slow
def test_the_demo_shows_the_letter_effect(tmp_path):
    printed = subprocess.check_output([sys.executable, "-m", "steeraudit", "demo", "--out", tmp_path], text=True)
    [excerpt, *_] = re.findall(r"```text\n(.*?)```", (Path(__file__).parents[1] / "README.md").read_text("utf-8"), re.S)
    for part in excerpt.split("\n\n"):  # the last digits vary with the processor
        assert " ".join(re.findall(r"[A-Za-z]+", part)) in " ".join(re.findall(r"[A-Za-z]+", printed))
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["verdict"], summary["stopping"]["reason"]) == ("identifier", "settled")
