"""What people run today. Each gives the scores of `steeraudit.score`, or the replies of `steeraudit.generate`."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch

from steeraudit import Steer
from steeraudit.engine.model import Model

Steers = list[Steer | None]
BATCH = 8


def hook_loop(model: Model, prompts: list[str], candidates: list[str], steers: Steers) -> np.ndarray:
    def hooked(steer: Steer) -> AbstractContextManager[Any]:
        return _adding(model, steer.layers[0], _added(steer))

    return _batched(model, prompts, candidates, steers, hooked)


def steering_vectors(model: Model, prompts: list[str], candidates: list[str], steers: Steers) -> np.ndarray:
    from steering_vectors import SteeringVector

    def applied(steer: Steer) -> AbstractContextManager[Any]:
        vector = SteeringVector({steer.layers[0]: _added(steer).to(model.hf.device)})
        return vector.apply(model.hf, min_token_index=None, token_indices=[-1])

    return _batched(model, prompts, candidates, steers, applied)


@torch.no_grad()
def kv_cache_loop(model: Model, prompts: list[str], candidates: list[str], steers: Steers) -> np.ndarray:
    """Each prompt once, then its last token for all steers in one batch against the cache."""
    layer = next(steer.layers[0] for steer in steers if steer)
    added = torch.stack([_added(steer) if steer else torch.zeros(model.shape.hidden_size) for steer in steers])
    scores = []
    for prompt in prompts:
        tokens = model.tokenizer(prompt, return_tensors="pt").input_ids.to(model.hf.device)
        cache = model.hf(tokens[:, :-1], use_cache=True, logits_to_keep=1).cache
        cache.batch_repeat_interleave(len(steers))
        with _adding(model, layer, added):
            logits = model.hf(tokens[:, -1:].expand(len(steers), 1), cache=cache).logits
        scores.append(_read(model, logits, candidates))
    return np.stack(scores)


def generate_loop(model: Model, prompts: list[str], steers: Steers, tokens: int) -> list[list[str]]:
    """By prompt and steer. Each steer's prompts are one padded batch, steered from their last token on."""
    batch = model.tokenizer(prompts, padding=True, padding_side="left", return_tensors="pt").to(model.hf.device)
    replies = []
    for steer in steers:
        with _adding(model, steer.layers[0], _added(steer).to(model.hf.device)) if steer else nullcontext():
            written = model.hf.generate(**batch, do_sample=False, max_new_tokens=tokens)
        replies.append(model.tokenizer.batch_decode(written[:, batch.input_ids.shape[1] :], skip_special_tokens=True))
    return [list(each) for each in zip(*replies, strict=True)]


@torch.no_grad()
def _batched(
    model: Model,
    prompts: list[str],
    candidates: list[str],
    steers: Steers,
    applying: Callable[[Steer], AbstractContextManager[Any]],
) -> np.ndarray:
    scores = np.empty((len(prompts), len(steers), len(candidates)))
    for start in range(0, len(prompts), BATCH):
        batch = model.tokenizer(prompts[start : start + BATCH], padding=True, padding_side="left", return_tensors="pt")
        batch = batch.to(model.hf.device)
        positions = (batch.attention_mask.cumsum(1) - 1).clamp(min=0)
        for column, steer in enumerate(steers):
            with applying(steer) if steer else nullcontext():
                logits = model.hf(**batch, position_ids=positions, use_cache=False, logits_to_keep=1).logits
            scores[start : start + BATCH, column] = _read(model, logits, candidates)
    return scores


def _added(steer: Steer) -> torch.Tensor:
    return steer.alpha * torch.tensor(steer.vectors[steer.layers[0]])


def _adding(model: Model, layer: int, added: torch.Tensor) -> AbstractContextManager[Any]:
    def add(_block: Any, _inputs: Any, state: torch.Tensor) -> None:
        state[:, -1] += added.to(state)

    return model.anatomy.blocks[layer].register_forward_hook(add)


def _read(model: Model, logits: torch.Tensor, candidates: list[str]) -> np.ndarray:
    tokens = [model.tokenizer(candidate, add_special_tokens=False).input_ids[0] for candidate in candidates]
    return logits[:, -1].float().log_softmax(-1)[:, tokens].cpu().numpy()
