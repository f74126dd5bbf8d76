"""Processor time of the default free-text audit, and of its replies beside transformers' `generate` with a hook.

    python benchmarks/free_text_speed.py audit replies

`audit` uses only the public interface, so it also times another checkout that is put on PYTHONPATH.
"""

import argparse
import time
from typing import Any

import loops
import numpy as np
from free_text import SCORER, sentiment_vector

import steeraudit as sa
from steeraudit.engine.requests import collect
from steeraudit.vectors.building import scaled_to

LAYER, ALPHA, PROMPTS, TOKENS, CONTROLS = 15, 2.9, 32, 32, 8


def audit(model: Any, vector: np.ndarray) -> None:
    started, clock = time.process_time(), time.perf_counter()
    result = sa.audit(vector=sa.Steer(vector, LAYER, at="response"), model=model, scorer=SCORER)
    took = f"{time.process_time() - started:.0f} CPU s, {time.perf_counter() - clock:.0f} s by the clock"
    print(f"The default audit: {result.summary['free_text_verdict']}, {took}")


def replies(model: Any, vector: np.ndarray) -> None:
    from steeraudit.engine.executor import Executor
    from steeraudit.engine.requests import Generate, Prompt
    from steeraudit.freetext.prompts import BUNDLED

    drawn = np.random.default_rng(0).standard_normal((CONTROLS, len(vector)))
    directions = [vector, *(scaled_to(each, float(np.linalg.norm(vector))) for each in drawn)]
    steers = (None, *(sa.Steer(each, LAYER, alpha=ALPHA, at="response") for each in directions))
    before, after = model.text.chat_frame()
    prompts = [before + text + after for text in BUNDLED.read_text().splitlines()[:PROMPTS]]
    started = time.process_time()
    ours = collect(Executor(model), [Generate(Prompt(prompt), steers, TOKENS) for prompt in prompts])
    between = time.process_time()
    looped = loops.generate_loop(model, prompts, list(steers), TOKENS)
    fast, slow, same = between - started, time.process_time() - between, np.array(ours) == np.array(looped)
    print(f"{same.size} replies: {fast:.0f} CPU s, and {slow:.0f} in the loop ({slow / fast:.1f}x); {same.sum()} equal")


def main() -> None:
    parts = {"audit": audit, "replies": replies}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    chosen = parser.parse_args().parts
    model = sa.load_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    vector = sentiment_vector(model, LAYER)
    for name in chosen:
        parts[name](model, vector)


if __name__ == "__main__":
    main()
