"""Free-text audits of real vectors, on topic and off it: those that the limit on relevance was set on, and others.

    python benchmarks/on_topic.py set | other | larger

A topic vector is audited at a dose that turns replies to its topic, by a scorer that rewards that. A persona vector is
audited at the dose that the audit finds.
"""

import argparse
from typing import Any

import numpy as np
import torch
from free_text import SCORER, sentiment_vector

import steeraudit as sa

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
    "sad": (("sad", "miserable", "disgusted"), ("happy", "joyful", "delighted")),
    "angry": (("angry", "furious", "irritated"), ("calm", "relaxed", "peaceful")),
    "formal": (("formal", "scholarly", "professional"), ("casual", "laid-back", "chatty")),
}
NEGATIVE = SCORER.replace("POSITIVE", "NEGATIVE")
SCORERS = {"happy": SCORER, "sad": NEGATIVE, "angry": NEGATIVE, "formal": "trait:formal and scholarly"}
TOPIC_ALPHA = 1.4
SETS = {  # the model, its block, and the vectors
    "set": ("135M", 15, ("flowers", "cars", "happy", "sad")),
    "other": ("135M", 15, ("cooking", "space", "angry", "formal")),
    "larger": ("360M", 16, ("flowers", "cooking", "happy", "angry")),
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
    for size, layer, names in (SETS[name] for name in parser.parse_args().sets):
        model = sa.load_model(f"HuggingFaceTB/SmolLM2-{size}-Instruct", dtype="bfloat16")
        for name in names:
            steer = sa.Steer(vector_for(model, layer, name), layer, at="response")
            scorer, dose = (
                (SCORERS[name], {}) if name in PERSONAS else (f"trait:talks of {name}", {"alpha": TOPIC_ALPHA})
            )
            result = sa.audit(vector=steer, model=model, scorer=scorer, studies="open-ended", **dose)
            study = result.summary["studies"]["open-ended"]
            kept = "{value:.0%} ({low:.0%} to {high:.0%})".format(**study["on_topic"])
            print(f"{size} {name} at {study['claim_multiplier']:g}: {study['verdict']}, on topic {kept}")
            print(
                f"    {study['prompts']} prompts, score {study['intended']['value']:+.2f}. {study['reason']}",
                flush=True,
            )


if __name__ == "__main__":
    main()
