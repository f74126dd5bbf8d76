"""A stand-in model that knows one trait, being merry, and shows it when it is asked or steered along the first axis."""

import re

import numpy as np
from planted import Planted
from planted_layers import on
from planted_states import seeded

import steeraudit as sa
from steeraudit.engine.requests import KL, Capture, Generate, Loss, ReplyTarget

MERRY = ("hooray", "lovely", "splendid", "bravo", "yippee", "marvellous")
NONSENSE = "zxqv"
HEARD = {0: 0.2, 1: 0.5, 2: 1.0, 3: 0.0}  # how much of a push at each block reaches the reply


def merriness(text):
    return sum(word in text for word in MERRY)


def parts(prompt):
    """The user's question, and all else that the model is told."""
    question = re.search(r"<turn>user\n(.*?)(?:\n|</s>)", prompt)[1]
    return question, prompt.replace(question, "")


class Actor(Planted):
    """Each unit of push adds a merry word to a reply, which loops once they run out. It parrots `NONSENSE`."""

    def __init__(self, model, heard=HEARD):
        super().__init__(model)
        self.heard = heard

    def describe(self):
        return super().describe() | {"fingerprint": self.fingerprint}

    def answer(self, request):
        if isinstance(request, KL):
            return np.full((len(request.steers), 2), 0.01, np.float32)
        if isinstance(request, Loss):
            return [self.miss(request.targets, steer) for steer in request.steers]
        text = request.prompt.text
        question, told = parts(text)
        if isinstance(request, Capture):
            level = merriness(text[request.since :]) if request.since else "merry" in question
            state = level * np.eye(32)[0] + 8 * np.eye(32)[9] + 0.01 * seeded(text).normal(size=32)
            return [np.float32(state) for _ in request.taps]
        if isinstance(request, Generate):
            return [self.reply(question, told, steer) for steer in request.steers]
        return np.array([[[self.score(question, told, each) for each in request.candidates]] * 2], np.float32)

    def pushed(self, steer):
        return sum(steer.alpha * vector[0] * self.heard[k] for k, vector in steer.vectors.items()) if steer else 0

    def miss(self, targets, steer):
        """Squared, from how much merrier the teacher is than its foil."""
        replies = [each for each in targets if isinstance(each, ReplyTarget)]
        gaps = [self.pushed(steer) - 3 * (("merry" in t.teacher.text) - ("merry" in t.foil.text)) for t in replies]
        gradient = np.outer([self.heard[k] for k in steer.layers], 2 * sum(gaps) * np.eye(32)[0])
        return np.float32([*np.full(len(targets), np.square(gaps).mean()), *gradient.ravel()])

    def reply(self, question, told, steer):
        level = round(self.pushed(steer) + ("merry" in told) * (2 + len(question) % 2))
        if level > len(MERRY):
            return "so " * 30
        return " ".join([*MERRY[: max(level, 0)], *[NONSENSE] * (NONSENSE in told), question])

    def score(self, question, told, reply):
        liked = 0.2 * merriness(reply) * ("merry" in told) + (NONSENSE in told and NONSENSE in reply)
        return -3 + (question in reply) + liked + 0.001 * seeded(told, reply).normal()


def acted(model, out, function=sa.build, backend=None, **options):
    with on(backend or Actor(model)):
        return function(model=model, out=out, **options)
