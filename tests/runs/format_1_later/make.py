"""How the files beside this one were made, at commit 3186a3b: `PYTHONPATH=tests python THIS_FILE`.

That release added keys to format 1. The folders stand for what its users have on disk, so do not make them again.
The sentences are made up, and the scores are those of a planted stand-in for a model.
"""

from contextlib import chdir
from pathlib import Path

from planted import sentences
from planted_layers import on
from planted_repairs import MEANING, TONE, Repairable
from tiny import tiny_model, tiny_tokenizer

import steeraudit as sa

DATA = {"data": "data.csv", "task": "sentiment", "contrast": "negative:positive", "controls": 8}
TEXT = {"neutral_text": "passages.txt"}
SIZES = {"train_pairs": 5, "test_pairs": 4, "wordings": 1}


def level(prompt, reply):
    return float(reply.split()[-1])


COMMANDS = {
    "audit": (sa.audit, DATA | TEXT | {"vector": "vector.safetensors", "studies": "side-effects"}),
    "free-text": (sa.audit, TEXT | {"vector": "direction.safetensors", "scorer": level, "open_items": 4}),
    "sweep": (sa.sweep, DATA | TEXT | {"vector": "vector.safetensors", "doses": "1,4", "test_pairs": 4}),
    "compare": (sa.compare, DATA | TEXT | SIZES | {"method": "caa", "vector": "vector.safetensors"}),
    "repair": (sa.repair, DATA | TEXT | SIZES | {"validation_pairs": 3, "steps": 8, "layer": 1}),
}


class Named(Repairable):
    def describe(self):
        return super().describe() | {"fingerprint": self.fingerprint}


def run(name, model, backend):
    """In the current folder, so that the run records no path of this machine."""
    command, options = COMMANDS[name]
    with on(backend):
        return command(model=model, out=name, **options)


if __name__ == "__main__":
    with chdir(Path(__file__).parent):
        sentences(60, ("negative", "positive")).to_csv("data.csv", index=False)
        Path("passages.txt").write_text("".join(f"Passage {n} is about something else entirely.\n" for n in range(4)))
        sa.save_vector(sa.Steer(MEANING, 2, alpha=1.5), "vector.safetensors")
        sa.save_vector(sa.Steer(TONE, 2, at="response"), "direction.safetensors")
        tiny = sa.load_model(tiny_model(), tiny_tokenizer())
        for each in COMMANDS:
            run(each, tiny, Named(tiny))
        for unneeded in ("report.html", ".lock", "*.pdf", "*.png"):
            for path in Path().rglob(unneeded):
                path.unlink()
