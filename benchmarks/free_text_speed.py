"""Processor time of the default free-text audit, and of its replies beside transformers' `generate` with a hook.

    python benchmarks/free_text_speed.py audit replies

`audit` uses only the public interface, so it also times another checkout that is put on PYTHONPATH.
"""

import argparse
import time
from typing import Any

import numpy as np
import torch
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


def hook_loop(model: Any, prompts: list[str], push: np.ndarray) -> list[str]:
    """All the prompts in one padded batch, steered from their last token on."""

    def add(block: Any, inputs: Any, output: torch.Tensor) -> None:
        output[:, -1] += torch.from_numpy(push).to(output)

    batch = model.tokenizer(prompts, padding=True, padding_side="left", return_tensors="pt")
    with model.hf.base_model.layers[LAYER].register_forward_hook(add):
        tokens = model.hf.generate(**batch, do_sample=False, max_new_tokens=TOKENS)
    return model.tokenizer.batch_decode(tokens[:, batch["input_ids"].shape[1] :], skip_special_tokens=True)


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
    looped = [hook_loop(model, prompts, ALPHA * each) for each in (0 * vector, *directions)]
    fast, slow, same = between - started, time.process_time() - between, np.array(ours) == np.array(looped).T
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
