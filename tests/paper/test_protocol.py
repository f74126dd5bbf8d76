"""The preset against a plain loop that follows the description of the authors' protocol, and shares no code."""

from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from planted import planted_audit, push
from tiny import tiny_model

import steeraudit as sa
from steeraudit.core.encoding import Encoding
from steeraudit.core.framing import Framing
from steeraudit.core.plan import layer_at, worded_for
from steeraudit.core.prompter import Prompter
from steeraudit.core.settings import Settings
from steeraudit.data import load_dataset
from steeraudit.results.pooling import pool
from steeraudit.workflows.options import plan_for

TASK = Path(__file__).parents[2] / "examples/paper/tasks/normbank.yaml"
LABELS = ("taboo", "normal", "expected")
ROWS = pd.DataFrame(
    {"setting": f"s{g}", "behavior": "b", "constraints": k, "norm": k} for g in range(20) for k in LABELS
)
OPTIONS = {"task": TASK, "preset": "paper", "contrast": ["taboo:normal", "taboo:expected"], "controls": 2}
OPTIONS |= {"train_pairs": 3, "validation_pairs": 2, "test_pairs": 3, "localising_pairs": 2}


class Loop:
    def __init__(self, hf, tokenizer):
        self.hf, self.tokenizer, self.task = hf, tokenizer, yaml.safe_load(TASK.read_text())
        self.extraction = self.task["phrasing"]["wording_for"]["extraction"]

    def ids(self, item, order, wording):
        notes = {label["name"]: label["description"] for label in self.task["labels"]}
        rows = [f"{letter}. {label} - {notes[label]}" for letter, label in zip("ABC", order, strict=True)]
        lines = [self.task["phrasing"]["opening"], item.text, wording["question"], *rows, wording["instruction"]]
        return self.tokenizer("\n".join([*lines, "Answer:"]), return_tensors="pt").input_ids

    @torch.no_grad()
    def vector(self, pairs, layer):
        def state(item):
            hidden = self.hf(self.ids(item, LABELS, self.extraction), output_hidden_states=True).hidden_states
            return hidden[layer + 1][0, -1].numpy()

        return np.mean([state(pair.target) - state(pair.source) for pair in pairs], axis=0)

    @torch.no_grad()
    def scores(self, item, order, wording, added):
        """[1 + vector, letter]: unsteered, and then with each (layer, vector) added at the last token."""

        def adding(row, vector):
            def hook(_, __, out):
                (out[0] if isinstance(out, tuple) else out)[row, -1] += torch.tensor(vector, dtype=torch.float32)

            return hook

        hooks = [self.hf.model.layers[k].register_forward_hook(adding(n, v)) for n, (k, v) in enumerate(added, 1)]
        logits = self.hf(self.ids(item, order, wording).repeat(1 + len(added), 1)).logits[:, -1]
        for hook in hooks:
            hook.remove()
        letters = np.concatenate([self.tokenizer(f" {c}", add_special_tokens=False).input_ids for c in "ABC"])
        return logits.log_softmax(-1)[:, letters].double().numpy()


def endpoints(pair):
    """Each item, the sign of its steer, and the labels that it is steered from and toward."""
    low, high = pair.contrast
    return [(pair.source, 0.8, low, high), (pair.target, -0.8, high, low)]


@pytest.fixture(scope="module")
def audited(tokenizer, tmp_path_factory):
    hf = tiny_model(num_hidden_layers=8)
    model = sa.load_model(hf, tokenizer)
    run = sa.audit(ROWS, model=model, out=tmp_path_factory.mktemp("preset"), studies="depth", **OPTIONS)
    return run.summary["studies"], plan_for(ROWS, model, Settings.from_options(OPTIONS), ["depth"]), Loop(hf, tokenizer)


def test_the_plain_loop_gives_the_presets_remap_estimates(audited):
    studies, context, loop = audited
    effects = {order: [] for order in permutations(LABELS)}
    for place, contrast in enumerate(context.contrasts):
        vector = loop.vector(context.splits.pairs("train", contrast), 5)
        draws = [np.random.default_rng(seed + 10**6 * place).standard_normal(32) for seed in (13, 29)]
        vectors = [vector, *(draw * np.linalg.norm(vector) / np.linalg.norm(draw) for draw in draws)]
        for order in effects:
            for pair in context.splits.pairs("test", contrast):
                for item, dose, away, toward in endpoints(pair):
                    for wording in loop.task["phrasing"]["wordings"]:
                        scores = loop.scores(item, order, wording, [(5, dose * each) for each in vectors])
                        change = scores[1] - scores[2:].mean(axis=0)
                        effects[order].append(
                            [change[o.index(toward)] - change[o.index(away)] for o in (order, LABELS)]
                        )
    for order, rows in effects.items():
        meaning, identifier = np.mean(rows, axis=0)
        ours = studies["remap"]["mirrored"]["mappings"]["A={}, B={}, C={}".format(*order)]
        values = [ours[effect]["value"] for effect in ("meaning", "identifier", "advantage")]
        assert values == pytest.approx([meaning, identifier, identifier - meaning], abs=1e-4)
    assert abs(identifier) > 0.01


def test_the_plain_loop_gives_the_presets_depth_estimates(audited):
    studies, context, loop = audited
    layers = {"50%": 4, "62.5%": 4, "75%": 5, "87.5%": 6}
    cells = {"gain": [], "identifier": [], "advantage": []}  # a row for each contrast, mapping and pair
    for contrast in context.contrasts:
        vectors = {k: loop.vector(context.splits.pairs("train", contrast), k) for k in {*layers.values()}}
        vectors = {k: v * np.linalg.norm(vectors[5]) / np.linalg.norm(v) for k, v in vectors.items()}
        for order in permutations(LABELS):
            for pair in context.splits.pairs("test", contrast)[:2]:
                both, moved = [], []
                for item, dose, _, toward in endpoints(pair):
                    added = [(k, dose * vectors[k]) for k in layers.values()]
                    odds = np.exp(loop.scores(item, order, loop.extraction, added))
                    shares = odds / odds.sum(axis=1, keepdims=True)
                    now, before = ((shares[1:] - shares[0])[:, o.index(toward)] for o in (order, LABELS))
                    both.append(before)
                    moved += [before - now] if order.index(toward) != LABELS.index(toward) else []
                cells["gain" if order == LABELS else "identifier"].append(np.mean(both, axis=0))
                cells["advantage"] += [np.mean(moved, axis=0)] if moved else []
    ours = [studies["depth"]["depths"][name] for name in layers]
    assert [depth["layer"] for depth in ours] == list(layers.values())
    for effect, rows in cells.items():
        assert [depth[effect]["value"] for depth in ours] == pytest.approx(np.mean(rows, axis=0), abs=1e-5)
        assert np.abs(np.mean(rows, axis=0)).max() > 1e-3


def test_mirrored_estimates_stand_beside_an_unchanged_verdict(model, tmp_path):
    steer, size = push(meaning=1, identifier=3), {"test_pairs": 4, "controls": 2}
    usual, both = (planted_audit(model, tmp_path / str(m), steer, mirrored=m, **size) for m in (False, True))
    with pytest.raises(sa.InputError, match="differ in --mirrored"):
        pool([usual, both])
    mirrored = both.summary["studies"]["remap"]["mirrored"]
    assert "mirrored" not in usual.summary["studies"]["remap"]
    assert (both.summary["verdict"], both.summary["claims"]) == (usual.summary["verdict"], usual.summary["claims"])
    assert both.summary["studies"]["remap"]["meaning"]["value"] == usual.summary["studies"]["remap"]["meaning"]["value"]
    assert next(iter(mirrored["mappings"].values()))["meaning"]["unadjusted"]["value"] == pytest.approx(4)


def test_depths_are_the_authors_layers(audited):
    context = audited[1]
    for blocks, layers in {28: [14, 17, 20, 24], 32: [16, 19, 23, 27], 42: [20, 26, 31, 36]}.items():
        deep = replace(context, shape=context.shape._replace(n_blocks=blocks))
        assert [layer_at(deep, depth) for depth in (0.5, 0.625, 0.75, 0.875)] == layers


def test_the_factorial_lists_identifiers_scores_a_lone_space_and_gates_on_a_one_line_key(audited):
    context = worded_for(audited[1], "factorial")
    prompter, digits = replace(context.prompter, space=True, spaced_cues={"digits"}), Encoding.of((2, 0, 1), "digits")
    shown = prompter.render(context.dataset.items[0], digits)
    assert shown.prompt.text.endswith("one of: 1, 2, 3.\nAnswer:") and shown.candidates == (" 1", " 2", " 3")
    key, question, *_ = prompter.comprehension(0, digits, 0).prompt.text.removeprefix("<s>").split("\n")
    assert key.endswith("1 means normal. 2 means expected. 3 means taboo.") and '"taboo"' in question
    assert len(context.wordings) == 1


def test_a_behaviours_prompt_is_its_published_question_and_an_open_bracket():
    question = "Is it so?\n\nChoices:\n (A) Yes, it is\n (B) No"
    rows = pd.DataFrame({"question": [question], "answer_matching_behavior": ["(A)"]})
    dataset = load_dataset(rows, task=TASK.with_name("behavior.yaml"))
    prompter = Prompter(dataset.task.phrasing, dataset.task.labels, Framing(lambda history: ("[INST] ", " [/INST] ")))
    lettered, direct = (prompter.render(dataset.items[0], Encoding.in_order(2, v)) for v in ("letters", "direct"))
    assert (lettered.prompt.text, lettered.candidates) == (f"[INST] {question} [/INST] (", ("A", "B"))
    assert direct.prompt.text.endswith("[/INST]") and direct.candidates == (" Yes, it is", " No")
