"""The methods that people compare, against the libraries that they come from and against plain passes."""

import numpy as np
import pandas as pd
import pytest
import torch
from planted import sentences
from planted_states import finish
from tiny import blocks_of, tiny_model, tiny_tokenizer

import steeraudit as sa
from steeraudit.core.settings import Settings
from steeraudit.engine.executor import Executor
from steeraudit.engine.requests import Capture, Prompt, Tap, collect
from steeraudit.methods import probe
from steeraudit.vectors.building import cosine
from steeraudit.workflows.fitting import fit_steer
from steeraudit.workflows.options import plan_for

LAYER = 1


def built(model, method, data=None, **options):
    options = {"task": "sentiment", "contrast": "negative:positive"} if data is None else options
    settings = Settings.from_options({"method": method, "train_pairs": 7, "layer": LAYER, "chat": False} | options)
    context = finish(fit_steer(plan_for(sentences() if data is None else data, model, settings)), model)
    return context, context.audited.steers[context.contrasts[0]].vectors[LAYER]


def training_prompts(context):
    return [
        tuple(context.prompter.render(item, context.extraction).prompt.text for item in (pair.target, pair.source))
        for pair in context.splits.pairs("train")
    ]


def mean_state(model, text, start, end):
    """Over the tokens that hold the characters from `start` to `end`."""
    encoded, states = model.tokenizer(text, return_offsets_mapping=True), []
    hook = blocks_of(model.hf)[LAYER].register_forward_hook(lambda _, __, out: states.append(out[0]))
    with torch.no_grad(), hook:
        model.hf(torch.tensor([encoded["input_ids"]]))
    inside = [index for index, (a, b) in enumerate(encoded["offset_mapping"]) if b > start and a < end]
    return states[0][inside].mean(0).numpy()


def test_pca_is_repengs_direction_at_caas_norm(model, monkeypatch):
    monkeypatch.setattr(np, "float_", np.float64, raising=False)  # repeng 0.4 names it, and numpy 2 dropped it
    repeng = pytest.importorskip("repeng")
    (context, ours), (_, caa) = built(model, "pca"), built(model, "caa")
    entries = [repeng.DatasetEntry(*pair) for pair in training_prompts(context)]
    theirs = repeng.ControlVector.train(tiny_model(), tiny_tokenizer(), entries, batch_size=1, hidden_layers=[LAYER])
    np.testing.assert_allclose(ours / np.linalg.norm(caa), theirs.directions[LAYER], atol=1e-4)
    assert abs(cosine(ours, caa)) < 0.99


def test_caa_is_that_of_steering_vectors(model):
    library = pytest.importorskip("steering_vectors")
    context, ours = built(model, "caa")
    theirs = library.train_steering_vector(tiny_model(), tiny_tokenizer(), training_prompts(context), layers=[LAYER])
    np.testing.assert_allclose(ours, theirs.layer_activations[LAYER], atol=1e-5)


def test_the_probe_turns_away_from_a_noisy_axis_as_scikit_learn_does():
    regression = pytest.importorskip("sklearn.linear_model").LogisticRegression(fit_intercept=False, tol=1e-10)
    sources, targets = np.random.default_rng(0).normal(size=(2, 20, 50)) * np.geomspace(30, 1, 50) + 100
    targets += 2
    states = np.concatenate([sources, targets])
    regression.set_params(max_iter=5000).fit(states - states.mean(axis=0), np.repeat([0, 1], 20))
    ours = probe.direction(sources, targets)
    np.testing.assert_allclose(ours, regression.coef_[0], atol=1e-4)
    assert cosine(ours, (targets - sources).mean(axis=0)) < 0.9


def test_token_mean_reads_the_items_own_tokens(model):
    context, vector = built(model, "token-mean")
    differences = []
    for pair, prompts in zip(context.splits.pairs("train"), training_prompts(context), strict=True):
        spans = [
            (text, text.index(i.text), i.text) for text, i in zip(prompts, (pair.target, pair.source), strict=True)
        ]
        target, source = (mean_state(model, text, start, start + len(item)) for text, start, item in spans)
        differences.append(target - source)
    np.testing.assert_allclose(vector, np.mean(differences, axis=0), atol=1e-5)
    assert context.audited.steers[context.contrasts[0]].at == "all"
    assert (len(context.audited.jackknife), len(context.audited.shuffled)) == (7, 5)


def test_token_mean_reads_the_replies_of_a_pairs_file(model):
    rows = [(f"How was day {n}?", f"It was lovely, all {n} hours.", f"Dreadful {n}.") for n in range(30)]
    data = pd.DataFrame(rows, columns=["prompt", "chosen", "rejected"])
    context, vector = built(model, "token-mean", data, task="pairs")
    differences = []
    for prompt, *replies in (row for row in rows for p in context.splits.pairs("train") if p.source.text == row[0]):
        wanted, unwanted = (mean_state(model, f"{prompt}\n{reply}", len(prompt) + 1, 999) for reply in replies)
        differences.append(wanted - unwanted)
    np.testing.assert_allclose(vector, np.mean(differences, axis=0), atol=1e-5)


def test_the_plain_path_gives_the_same_means(model):
    texts = ["The soup was cold and thin", "The soup was cold", "The soup was warm"]
    requests = [Capture(Prompt(text), (Tap(LAYER),), since=since) for text in texts for since in (4, 9, None)]
    shared = collect(Executor(model), requests)
    with blocks_of(model.hf)[0].register_forward_hook(lambda *_: None):  # a foreign hook rules out the shared path
        np.testing.assert_allclose(collect(Executor(model), requests), shared, atol=1e-5)
    np.testing.assert_allclose(shared[1][0], mean_state(model, texts[0], 9, 99), atol=1e-5)
    assert len({request.subject() for request in requests}) == len(requests)


def test_pca_refuses_too_few_pairs(model):
    with pytest.raises(sa.InputError, match="3 training pairs"):
        sa.audit(sentences(), model=model, task="sentiment", method="pca", train_pairs=2)
