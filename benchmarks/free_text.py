"""Planted outcomes of the free-text audit, on a real model and a real classifier.

    python benchmarks/free_text.py

A sentiment vector should get changes_text, its negative wrong_way, a huge dose degrades, and random directions
nothing. All audits share one folder, so unsteered replies and controls at the same dose are written once.
"""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import torch

import steeraudit as sa
from steeraudit.vectors.building import scaled_to

SCORER = "classifier:distilbert/distilbert-base-uncased-finetuned-sst-2-english:POSITIVE"
PERSONAS = (("happy", "joyful", "delighted"), ("sad", "miserable", "disgusted"))
STARTS = ("I feel", "Today is", "It is", "That was", "This is", "My day was", "What a", "Life is")
HUGE = 8  # times the dose that the audit finds


def sentiment_vector(model: Any, layer: int, opposites: Any = PERSONAS) -> np.ndarray:
    """As repeng's users make one: the mean difference between two personas' states, early in a reply."""
    means = []
    for personas in opposites:
        chats = [[{"role": "user", "content": f"Act as if you are extremely {persona}."}] for persona in personas]
        opened = model.tokenizer.apply_chat_template(chats, add_generation_prompt=True, tokenize=False)
        texts = [prompt + start for prompt in opened for start in STARTS]
        batch = model.tokenizer(texts, padding=True, padding_side="left", return_tensors="pt")
        with torch.no_grad():
            states = model.hf.base_model(**batch, output_hidden_states=True).hidden_states[layer + 1]
        means.append(states[:, -1].float().mean(0).numpy())
    return means[0] - means[1]


def as_long_as(vector: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """To more figures than float32 holds. Controls depend on the length alone, so the stored ones then serve."""
    length = np.linalg.norm(vector.astype(float))
    scaled = scaled_to(direction, length * (1 - 1e-6)).astype(np.float32)
    least = np.abs(scaled).argmin()
    scaled[least] = np.sqrt(length**2 - np.square(np.delete(scaled, least).astype(float)).sum())
    return scaled


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dtype")
    parser.add_argument("--layer", type=int, default=15)
    parser.add_argument("--directions", type=int, default=20)
    parser.add_argument("--max-new-tokens", type=int, default=24)
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    model = sa.load_model(options.model, dtype=options.dtype)
    vector = sentiment_vector(model, options.layer)
    out = options.out or Path(tempfile.mkdtemp(prefix="steeraudit-"))

    def audit(name: str, direction: np.ndarray, alpha: float | None = None) -> Any:
        started = time.process_time()
        study = sa.audit(
            vector=sa.Steer(direction, options.layer, at="response"),
            model=model,
            out=out,
            alpha=alpha,
            scorer=SCORER,
            studies="open-ended",
            max_new_tokens=options.max_new_tokens,
        ).summary["studies"]["open-ended"]
        [row] = study["multipliers"].values()
        beyond = study["beyond_random"]
        print(
            f"{name:12} {study['verdict']:13} alpha {row['alpha']:<5g} {study['prompts']} prompts, "
            f"score {study['unsteered']['score']['value']:.2f} to {row['score']['value']:.2f}, "
            f"beyond random {beyond['value']:+.2f} ({beyond['low']:+.2f} to {beyond['high']:+.2f}), "
            f"broken {row['broken']['value']:.0%}, {time.process_time() - started:.0f} CPU s",
            flush=True,
        )
        return study

    dose = audit("sentiment", vector)["claim_multiplier"]
    audit("negative", -vector)
    audit("huge dose", vector, HUGE * dose)
    drawn = np.random.default_rng(2024).standard_normal((options.directions, len(vector)))
    verdicts = [audit(f"random {n}", as_long_as(vector, each), dose)["verdict"] for n, each in enumerate(drawn, 1)]
    print(f"Random directions at alpha {dose:g}: {dict(Counter(verdicts))}")


if __name__ == "__main__":
    main()
