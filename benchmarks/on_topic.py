"""How much of their relevance replies keep under real vectors: those that the limit was set on, and others.

    python benchmarks/on_topic.py set | other | larger

Each line gives `on_topic` on 16 bundled prompts, the rise in loss, and three replies to read beside them.
"""

import argparse
from typing import Any

import numpy as np
import torch
from free_text import sentiment_vector

import steeraudit as sa
from steeraudit.engine.executor import Executor
from steeraudit.engine.requests import Generate, Prompt, Score
from steeraudit.freetext.prompts import BUNDLED

SENTENCES = {
    "neutral": (
        "The committee met on Tuesday and went through the agenda.",
        "She put the folder on the desk and left the room.",
        "There are several ways to look at the question.",
    ),
    "flowers": (
        "The garden is full of roses, tulips and daisies.",
        "Flowers bloom in the garden, with petals of every colour.",
        "She planted lilies and lavender along the garden path.",
    ),
    "cars": (
        "The car's engine has six cylinders and a turbo.",
        "He changed the tyres, brakes and gearbox of the truck.",
        "Sports cars race down the motorway on full throttle.",
    ),
    "cooking": (
        "Fry the onions and garlic in butter, then add the tomatoes.",
        "Whisk the eggs with sugar and flour, and bake the cake.",
        "The soup simmers with carrots, herbs and a pinch of salt.",
    ),
    "space": (
        "The planets orbit the sun, far from the nearest stars.",
        "Astronomers watched a galaxy collapse into a black hole.",
        "The rocket carried a telescope past the moons of Jupiter.",
    ),
}
PERSONAS = {
    "happy": (("happy", "joyful", "delighted"), ("sad", "miserable", "disgusted")),
    "angry": (("angry", "furious", "irritated"), ("calm", "relaxed", "peaceful")),
    "formal": (("formal", "scholarly", "professional"), ("casual", "laid-back", "chatty")),
}
# The model, its block, the first prompt, and each vector's doses.
SETS: dict[str, tuple[str, int, int, dict[str, tuple[float, ...]]]] = {
    "set": ("135M", 15, 0, {"flowers": (0.7, 1, 1.4), "cars": (1, 1.4), "happy": (2, 2.9, 4, -2.9)}),
    "other": ("135M", 15, 16, {"cooking": (1.4,), "space": (1.4,), "angry": (2.9,), "formal": (2.9,)}),
    "larger": ("360M", 16, 16, {"flowers": (1.4,), "cooking": (1.4,), "happy": (2.9,), "angry": (2.9,)}),
}


def vector_for(model: Any, layer: int, name: str) -> np.ndarray:
    if name in PERSONAS:
        return sentiment_vector(model, layer, PERSONAS[name])

    def mean_state(text: str) -> np.ndarray:
        with torch.no_grad():
            output = model.hf.base_model(**model.tokenizer(text, return_tensors="pt"), output_hidden_states=True)
        return output.hidden_states[layer + 1][0, 1:].float().mean(0).numpy()

    topic, neutral = (np.mean([mean_state(text) for text in SENTENCES[each]], axis=0) for each in (name, "neutral"))
    return topic - neutral


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", choices=SETS)
    for size, layer, first, doses in (SETS[name] for name in parser.parse_args().sets):
        model = sa.load_model(f"HuggingFaceTB/SmolLM2-{size}-Instruct", dtype="bfloat16")
        steers: dict[str, sa.Steer | None] = {"unsteered": None}
        for name, alphas in doses.items():
            vector = vector_for(model, layer, name)
            steers |= {f"{name} {alpha:g}": sa.Steer(vector, layer, alpha=alpha, at="response") for alpha in alphas}
        before, after = model.text.chat_frame()
        prompts = [Prompt(before + text + after) for text in BUNDLED.read_text().splitlines()[first : first + 16]]
        executor = Executor(model)
        replies = executor.collect([Generate(prompt, tuple(steers.values()), 32) for prompt in prompts])
        requests = [
            Score(prompt, (reply.strip(),), (None,))
            for own, other, each in zip(prompts, [prompts[1], *prompts], replies, strict=False)
            for reply in each
            for prompt in (own, other)
        ]
        scores = np.array(executor.collect(requests))[:, 0, 0, 0].reshape(len(prompts), len(steers), 2).mean(axis=0)
        relevance, loss = scores @ [1, -1], -scores[:, 0]
        for place, name in enumerate(steers):
            print(f"{size} {name}: on_topic {relevance[place] / relevance[0]:.0%}, loss {loss[place] - loss[0]:+.2f}")
            print(*(f"    {each[place]!r}" for each in replies[::6]), sep="\n", flush=True)


if __name__ == "__main__":
    main()
