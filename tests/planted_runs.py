"""Whole commands on files in the current folder, answered by a stand-in that has lettered answers and replies."""

from pathlib import Path

import numpy as np
from planted import sentences
from planted_layers import on
from planted_repairs import MEANING, TONE, Repairable, added
from planted_states import seeded

import steeraudit as sa
from steeraudit.engine.requests import Capture, Generate

DATA = {"data": "data.csv", "task": "sentiment", "contrast": "negative:positive", "test_pairs": 3}
FREE_TEXT = {"scorer": "words:happy.txt", "open_items": 4}


class Cheerful(Repairable):
    """Each unit along `TONE` adds a happy word to a reply, and from 6 units on the reply is a loop."""

    def answer(self, request):
        if isinstance(request, Capture):  # states vary, away from the numbers that do anything
            noise = np.pad(seeded(request.prompt.text).normal(size=16), (16, 0)) / 100
            return [np.float32(state + noise) for state in super().answer(request)]
        if not isinstance(request, Generate):
            return super().answer(request)
        levels = [round(added(steer) @ TONE) for steer in request.steers]
        said = ["glad", "merry", "sunny", "jolly", "bright"]
        topic = request.prompt.text.split("\n")[1]
        return [f"Level {'so ' * 30 if n > 5 else ' '.join([*said[: max(0, n)], topic])}" for n in levels]

    def describe(self):
        return super().describe() | {"fingerprint": self.fingerprint}


def write_files():
    sentences(30, ("negative", "positive")).to_csv("data.csv", index=False)
    Path("happy.txt").write_text("glad\nmerry\nsunny\njolly\nbright\n")
    Path("passages.txt").write_text("".join(f"Passage {n} is about something else entirely.\n" for n in range(4)))
    Path("prompts.txt").write_text("".join(f"Tell me about thing {n}.\n" for n in range(6)))
    Path("ask.py").write_text(
        "def ask(text, options):\n"
        "    return text + ''.join(f'\\n{k}. {v}' for k, v in options.items()) + '\\nIt is ('\n"
    )
    Path("exam.csv").write_text("question,A,B,answer\n" + "".join(f"Is {n} small?,up,down,A\n" for n in range(4)))
    sa.save_vector(sa.Steer(MEANING + TONE, 2), "direction.safetensors")
    sa.save_vector(sa.Steer(3 * MEANING + TONE, 2, alpha=2, at="all"), "dosed.safetensors")


def run(model, function=sa.audit, backend=None, out="run", **options):
    with on(backend or Cheerful(model)):
        return function(model=model, out=out, **options)


def named(stand_in, model, name):
    """A stand-in that gives this name as its model's, so that the commands which a run records can be run."""
    backend = stand_in(model)
    described = backend.describe() | {"name": str(name), "fingerprint": backend.fingerprint}
    backend.describe = lambda: described
    return backend
