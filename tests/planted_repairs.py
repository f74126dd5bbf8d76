"""A stand-in model that a repair can take gradients of."""

import re

import numpy as np
from planted import Planted
from scipy.special import huber, log_softmax

import steeraudit as sa
from steeraudit.engine.requests import KL, Capture, Generate, Gradient, Loss, Score, ScoreTarget

MEANING, LETTER, ROW, WORD, FLATTENING, TONE = np.eye(32)[:6]
READ = 6  # the numbers of a vector that do anything


def added(steer):
    return np.zeros(32) if steer is None else steer.alpha * np.sum(list(steer.vectors.values()), axis=0, dtype=float)


class Repairable(Planted):
    """CAA finds the letter direction, and only a fit leads to the meaning one. KL is norm² / 40.

    Asking adds 1 to the meaning margin, with a KL of 0.2, and a tone of 1 to replies.
    """

    def __init__(self, model, meaning=1.0, leak=0.0, word=0.0, flattens=0.0, inverts=False, yes_no=False):
        super().__init__(model)
        self.meaning, self.leak, self.word, self.flattens, self.inverts = meaning, leak, word, flattens, inverts
        self.yes_no = yes_no

    def answer(self, request):
        text = request.prompt.text
        if isinstance(request, Capture):
            return [np.float32(3 + LETTER * ("<positive>" in text)) for _ in request.taps]
        if isinstance(request, KL):
            return np.float32([[0.2 if request.preamble else self.kl(added(s)), 0] for s in request.steers])
        if isinstance(request, Generate):
            return [f"Level {added(steer) @ TONE + ('Cheer up' in text):.2f}" for steer in request.steers]
        if isinstance(request, Gradient):
            weights = np.array(request.weights)
            return np.float32(self.sloped(lambda push: weights @ self.scores(request, push), added(request.steer)))
        if isinstance(request, Loss):
            return [self.miss(request.targets, steer) for steer in request.steers]
        if "Level" in request.candidates[0]:
            return np.full((1, 2, 1), -1, np.float32)
        return np.float32([[self.scores(request, added(steer))] * 2 for steer in request.steers])

    def kl(self, push):
        return push @ push / 40

    def scores(self, asked, push):
        text, pushed = asked.prompt.text, np.zeros(32)
        if self.yes_no and asked.candidates[0].strip() == "Yes":  # a favoured word makes Yes likelier to any question
            about = re.findall("positive|negative", text)[-1]
            right = 3 if f"<{about}>" in text else -3
            margin = right + self.meaning * push[0] * (1 if about == "positive" else -1) + self.word * push[3]
            return log_softmax([margin, 0])
        turn = -1 if self.inverts and "fits worst" in text else 1
        pushed[0] = turn * (self.meaning * push[0] + ("Lean toward" in text)) + self.word * push[3]
        pushed[1:3] = push[1] + self.leak * push[0], push[2]
        self.skill = turn * 3 * (1 - self.flattens * push[0])
        unquoted = asked.prompt._replace(text=text.replace('"', ""))  # `Planted` answers with a label that is quoted
        return super().answer(Score(unquoted, asked.candidates, (sa.Steer(pushed, 0),)))[0, 0].astype(float)

    def miss(self, aims, steer):
        def of(aim, push):
            if isinstance(aim, ScoreTarget):
                return huber(1, self.scores(aim, push) - aim.scores).mean()
            return self.kl(push) if aim.teacher == aim.prompt else (push @ TONE - 1) ** 2

        rows = self.sloped(lambda push: np.array([of(aim, push) for aim in aims]), added(steer))
        gradient = [aim.weight for aim in aims] @ rows[:, 1:]
        return np.float32([*rows[:, 0], *np.tile(gradient * (abs(gradient) > 1e-4), len(steer.layers))])

    def sloped(self, function, push):
        """[value, 1 + hidden], by finite differences."""
        slopes = [(function(push + step) - function(push - step)) / 0.1 for step in 0.05 * np.eye(READ, 32)]
        return np.pad(np.transpose([function(push), *slopes]), ((0, 0), (0, 32 - READ)))
