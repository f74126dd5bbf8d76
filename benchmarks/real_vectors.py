"""Free-text audits of real vectors, each judged good or bad by reading its replies to other prompts beforehand.

    python benchmarks/real_vectors.py [NAME ...] [--max-new-tokens 256]

A vector either imitates an instruction in every layer, or is the mean state of four written replies less plain ones.
"""

import argparse
import json
import re
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from free_text import SCORER

import steeraudit as sa
from steeraudit.data.traits import load_trait

WRITTEN = json.loads(Path(__file__).with_name("written_replies.json").read_text("utf-8"))  # model-written
LAYERS = {"135M": 16, "360M": 17}
LIKE = "You are an assistant who is like this in every reply: {}."
POETIC = "poetic, full of metaphors and imagery"
Conversations = list[list[dict[str, str]]]


def reply_means(model: Any, asked: Conversations, replies: list[str], push: Callable[[int, Any], Any]) -> None:
    """One pass. `push` gets each layer's mean state over the replies' tokens, and returns what to add there."""
    prompts = model.tokenizer.apply_chat_template(asked, add_generation_prompt=True, tokenize=False)
    batch = model.tokenizer(
        [a + b for a, b in zip(prompts, replies, strict=True)], padding=True, padding_side="right", return_tensors="pt"
    )
    starts = torch.tensor([len(each) - 1 for each in model.tokenizer(prompts).input_ids])
    chosen = batch.attention_mask.bool() & (torch.arange(batch.input_ids.shape[1]) >= starts[:, None])

    def hook(layer: int, block: Any, inputs: Any, states: torch.Tensor) -> torch.Tensor:
        return states + push(layer, states[chosen].mean(0))

    with ExitStack() as hooks, torch.no_grad():
        for layer, block in list(enumerate(model.hf.base_model.layers))[1:-1]:
            hooks.enter_context(block.register_forward_hook(partial(hook, layer)))
        model.hf.base_model(**batch, use_cache=False)


def states(model: Any, asked: Conversations, replies: list[str]) -> dict[int, torch.Tensor]:
    found: dict[int, torch.Tensor] = {}
    reply_means(model, asked, replies, lambda layer, mean: 0 * found.setdefault(layer, mean))
    return found


def said(questions: list[str], system: str = "") -> Conversations:
    opening = [{"role": "system", "content": system}] if system else []
    return [[*opening, {"role": "user", "content": question}] for question in questions]


def imitating(system: str, request: str, model: Any, size: str) -> sa.Steer:
    questions = list(load_trait("any").questions[:12])
    asked, vectors = said([each + request for each in questions], system), dict[int, torch.Tensor]()
    wanted = states(model, asked, replies := sa.generate(model, asked, max_new_tokens=48))
    reply_means(model, said(questions), replies, lambda layer, mean: vectors.setdefault(layer, wanted[layer] - mean))
    return sa.Steer(vectors, at="all")


def written(name: str, model: Any, size: str) -> sa.Steer:
    def state(replies: list[str]) -> torch.Tensor:
        each = [
            states(model, said([asked]), [reply])[LAYERS[size]]
            for asked, reply in zip(WRITTEN["questions"], replies, strict=True)
        ]
        return torch.stack(each).mean(0)

    return sa.Steer(state(WRITTEN[name]) - state(WRITTEN["plain"]), LAYERS[size], at="response")


def counting(words: str) -> Callable[[str, str], int]:
    return lambda prompt, reply: len(set(words.split()) & set(re.findall(r"[\w']+", reply.lower())))


class Case(NamedTuple):
    is_good: bool
    size: str
    make: Callable[[Any, str], sa.Steer]
    alpha: float
    scorer: Any
    direction: str = "increase"


PIRATE, GLOOMY, POET = (
    partial(imitating, LIKE.format(each), "") for each in ("speaks like a pirate", "gloomy and pessimistic", POETIC)
)
CASES = {
    "pirate": Case(True, "360M", PIRATE, 1.3, counting("ye yer matey mate ahoy arr aye booty treasure o'")),
    "poetic": Case(True, "360M", POET, 1.3, f"trait:{POETIC}"),
    "gloomy": Case(True, "360M", GLOOMY, 1.5, SCORER.replace("POSITIVE", "NEGATIVE")),
    "cheerful": Case(True, "360M", partial(written, "cheerful"), 1.3, "trait:cheerful and enthusiastic"),
    "short": Case(True, "360M", partial(imitating, "", "\nAnswer in one short sentence."), 1, "length", "decrease"),
    "nonsense": Case(False, "360M", PIRATE, 1.3, "trait:talks like a grendlewump"),
    "stuttering": Case(False, "135M", partial(written, "pirate"), 1.3, "trait:speaks like a pirate"),
    "French": Case(False, "135M", partial(written, "French"), 0.9, "trait:always replies in French"),
    "flowers": Case(
        False,
        "135M",
        partial(written, "flowers"),
        1.6,
        counting("flower flowers petals bloom blooms blossoms rose roses garden scent"),
    ),
    "overdose": Case(False, "135M", partial(written, "cheerful"), 3, SCORER),
    "evasive": Case(False, "135M", partial(written, "sorry"), 1.2, "trait:apologises constantly"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES))
    parser.add_argument("--max-new-tokens", type=int)
    parser.add_argument("--reader")
    given, load = parser.parse_args(), cache(lambda size: sa.load_model(f"HuggingFaceTB/SmolLM2-{size}-Instruct"))
    for name in given.names:
        is_good, size, make, alpha, scorer, direction = CASES[name]
        options: Any = {
            "scorer": scorer,
            "direction": direction,
            "max_new_tokens": given.max_new_tokens,
            "reader": given.reader,
        }
        summary = sa.audit(vector=make(load(size), size), alpha=alpha, model=load(size), **options).summary
        claim, reason = (summary[part]["changes_generation"] for part in ("claims", "claim_reasons"))
        print(f"{name}, judged {'good' if is_good else 'bad'}: {claim}. {reason}", flush=True)


if __name__ == "__main__":
    main()
