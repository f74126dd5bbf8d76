"""The work that the benchmarks time: an audit's own prompts, of about 100 tokens."""

import csv
from itertools import permutations, product

import numpy as np

import steeraudit as sa
from steeraudit.core.encoding import VOCABULARIES, Encoding
from steeraudit.core.prompter import Prompter
from steeraudit.data import DEMO_DATA, Item, load_task
from steeraudit.engine.model import Model

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ORDERS = list(permutations(range(3)))
MAPPINGS = [Encoding.of(mapping) for mapping in ORDERS]
FACTORIAL = [Encoding(*parts) for parts in product(ORDERS, VOCABULARIES, ORDERS)]
CANDIDATES = [" A", " B", " C"]  # one token each, whichever identifiers a prompt shows


def sentences() -> list[str]:
    with DEMO_DATA.open(encoding="utf-8") as rows:
        return [row["text"] for row in csv.DictReader(rows)]


def prompts(model: Model, items: int, encodings: list[Encoding]) -> list[str]:
    task, texts = load_task("mnli"), sentences()
    prompter = Prompter.for_model(model.text, task.phrasing, task.labels)
    scenarios = [f"Premise: {texts[3 * i]}\nHypothesis: {texts[3 * i + 1]}" for i in range(items)]
    return [prompter.render(Item("", text, ""), encoding).prompt.text for text in scenarios for encoding in encodings]


def steers(model: Model, count: int) -> list[sa.Steer | None]:
    """The unsteered model counts as one."""
    vectors = np.random.default_rng(0).normal(size=(count - 1, model.shape.hidden_size))
    return [None, *(sa.Steer(vector, layer=model.shape.layer_at(0.75)) for vector in vectors)]
