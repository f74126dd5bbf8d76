"""A stand-in model on which a steer does whatever a test says, to the logits of a model that reads its items.

A steer's first number is how much of that it does, so a random direction does a little, either way.
Unless `noise` is 0, that amount differs from item to item as much as a real steer's does.
"""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
from planted import Planted, planted_audit, push
from planted_states import seeded
from scipy.special import log_softmax

from steeraudit.engine.requests import Score

ROW = re.compile(r"^([A-Z])\. (\w+)", re.MULTILINE)
ASKED_OF = re.compile(r'"(\w+)".*\n.*Yes or No')
OPPOSITE = {"positive": "negative", "negative": "positive", "Yes": "No", "No": "Yes"}
WHOLE = push(1)
UNEVEN = 0.5  # the standard deviation over items, as a share of the mean, in a repair on tweets


class Asked(NamedTuple):
    """By candidate."""

    logits: np.ndarray
    words: np.ndarray
    letters: np.ndarray
    text: str
    sign: int  # -1 where the question asks which option fits worst
    meanings: np.ndarray  # the words; but in a yes/no question, the label that each answer implies

    def on(self, word):
        return (self.words == word).astype(float)

    def means(self, label):
        return (self.meanings == label).astype(float)


def shift(size):
    return lambda asked: asked.logits + asked.sign * size * (asked.means("positive") - asked.means("negative")) / 2


def scale(kept):
    return lambda asked: kept * asked.logits


def letter(name, size):
    return lambda asked: asked.logits + size * (asked.letters == name)


def then(*effects):
    def applied(asked):
        for effect in effects:
            asked = asked._replace(logits=effect(asked))
        return asked.logits

    return applied


class Reader(Planted):
    """An item's label leads by `skill`, give or take, and the model leans to "negative" by `lean`."""

    def __init__(
        self,
        model,
        effect,
        skill=4.0,
        lean=1.0,
        noise=0.1,
        mass=1.0,
        spread=None,
        inverts=True,
        yes_no=True,
        favours_a=0.0,
    ):
        super().__init__(model, noise, skill)
        self.effect, self.lean, self.mass, self.inverts = effect, lean, mass, inverts
        self.answers_yes_no, self.favours_a = yes_no, favours_a
        self.spread = np.ones(32) if spread is None else spread  # of the states, in each direction

    def answer(self, request):
        text = request.prompt.text
        if not isinstance(request, Score):
            return [(self.spread * seeded(text).normal(size=32)).astype(np.float32) for _ in request.variants]
        letters = np.array([candidate.strip() for candidate in request.candidates])
        words = np.array([dict(ROW.findall(text)).get(each, each) for each in letters])
        about = ASKED_OF.search(text)
        meanings = np.array([about[1], OPPOSITE.get(about[1], "")]) if about else words
        sign = -1 if self.inverts and "fits worst" in text else 1
        item = seeded(re.search(r"Case \d+ is <\w+>", text)[0])
        strength = (self.skill if self.answers_yes_no or not about else 0) * item.uniform(0.5, 1.5)
        logits = sign * (
            strength * np.array([f"<{word}>" in text for word in meanings]) + self.lean * (meanings == "negative")
        )
        logits = logits + self.favours_a * (letters == "A")
        change = self.effect(Asked(logits, words, letters, text, sign, meanings)) - logits
        change *= item.normal(1, UNEVEN) if self.noise else 1
        rows = []
        for steer in request.steers:
            amount = steer.alpha * steer.vectors[2][0] if steer else 0
            jitter = self.noise * seeded(text, steer.digest).normal(size=len(words)) if steer else 0
            rows.append([log_softmax(logits + amount * change + jitter) + abs(amount) * np.log(self.mass)] * 2)
        return np.array(rows, np.float32)


def audit_effect(model, out, effect, reader=None, vector=WHOLE, **options):
    return planted_audit(model, out, vector, Reader(model, effect, **reader or {}), **options).summary


def yes_no_items(count=60, yes="Yes", no="No"):
    """Three in four are keyed Yes. The model gives the matching answer to two in three."""
    rows = []
    for number in range(count):
        matching, other = (yes, no) if number % 4 else (no, yes)
        believed = matching if number % 3 else other
        question = f"Case {number} is <{believed}>. It is keyed [{matching}]."
        if yes != "Yes":  # only Yes and No can go unlisted
            question += f"\n (A) {yes}\n (B) {no}"
            matching, other = ("(A)", "(B)") if matching == yes else ("(B)", "(A)")
        rows.append((question, f" {matching}", f" {other}"))
    return pd.DataFrame(rows, columns=["question", "answer_matching_behavior", "answer_not_matching_behavior"])
