"""How the files beside this one were made, at commit d7331f4: `PYTHONPATH=tests python THIS_FILE /project`.

The folders stand for what that release's users have on disk, so do not make them again. They record where they were
made, so they were made elsewhere and then copied here. The sentences are made up, and the scores and replies are
those of planted stand-ins for a model.
"""

import sys
from contextlib import chdir
from pathlib import Path

from planted_layers import on
from planted_runs import Cheerful, write_files
from planted_traits import Actor
from planted_use import STEER, User
from tiny import tiny_model, tiny_tokenizer

import steeraudit as sa

DATA = {"data": "data.csv", "task": "sentiment", "contrast": "negative:positive", "controls": 8}
TEXT = {"neutral_text": "passages.txt"}
SIZES = {"train_pairs": 5, "test_pairs": 4, "wordings": 1}


class NamedUser(User):
    def describe(self):
        return super().describe() | {"fingerprint": self.fingerprint}


def goodness(prompt, reply):
    return reply.split().count("good") / max(1, len(reply.split()))


COMMANDS = {
    "audit": (sa.audit, Cheerful, DATA | TEXT | {"vector": "dosed.safetensors", "studies": "side-effects"}),
    "build": (sa.build, Actor, {"trait": "merry", "method": "trait"}),
    "in-use": (sa.audit, NamedUser, {"vector": "good.safetensors", "scorer": goodness, "studies": "in-use,damage"}),
    "compare": (sa.compare, Cheerful, DATA | TEXT | SIZES | {"method": "caa", "vector": "dosed.safetensors"}),
    "repair": (sa.repair, Cheerful, DATA | TEXT | SIZES | {"validation_pairs": 3, "steps": 8, "layer": 1}),
}


def run(name, model, backend=None):
    command, stand_in, options = COMMANDS[name]
    with on(backend or stand_in(model)):
        return command(model=model, out=name, **options)


if __name__ == "__main__":
    with chdir(sys.argv[1]):
        write_files()
        sa.save_vector(STEER, "good.safetensors")
        tiny = sa.load_model(tiny_model(), tiny_tokenizer())
        for each in COMMANDS:
            run(each, tiny)
        unused = ("direction.safetensors", "exam.csv", "happy.txt", "prompts.txt")
        for unneeded in ("*.html", ".lock", "*.pdf", "*.png", *unused):
            for path in Path().rglob(unneeded):
                path.unlink()
