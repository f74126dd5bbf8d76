"""Greedy replies in batches, each row under its own steer, with the model's own key-value cache."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig

from steeraudit.engine.model import Model
from steeraudit.engine.passes import Edit, Pass
from steeraudit.engine.readouts import Done, finite
from steeraudit.engine.requests import Generate
from steeraudit.engine.text import Text
from steeraudit.vectors.steer import Steer

MOST_ROWS = 64
CACHE_FACTOR = 4  # a batch's cache holds this many packs' worth of tokens


def generate(model: Model, requests: list[Generate], texts: list[Text], padded: bool, done: Done) -> None:
    """`padded` lets prompts of different lengths share a batch, which recurrent models may get wrong."""
    edit_of = cache(lambda steer: Edit.of(steer) if isinstance(steer, Steer) else None)
    alike: dict[tuple[int, int], list[tuple[int, int]]] = defaultdict(list)
    for index in sorted(range(len(requests)), key=lambda index: len(texts[index].tokens)):
        request, length = requests[index], len(texts[index].tokens)
        model.text.check_length(length + request.max_new_tokens - 1, request.prompt)
        alike[request.max_new_tokens, 0 if padded else length] += [(index, slot) for slot in range(len(request.steers))]
    replies: list[dict[int, str]] = [{} for _ in requests]
    for (new_tokens, _), rows in alike.items():
        longest = len(texts[rows[-1][0]].tokens) + new_tokens
        size = max(1, min(MOST_ROWS, CACHE_FACTOR * model.budget.pack_rows // longest))
        for start in range(0, len(rows), size):
            batch = rows[start : start + size]
            edits = [edit_of(requests[index].steers[slot]) for index, slot in batch]
            written = _generate_batch(model, [texts[index] for index, _ in batch], edits, new_tokens)
            for (index, slot), reply in zip(batch, written, strict=True):
                replies[index][slot] = reply
            complete = {index for index, _ in batch if len(replies[index]) == len(requests[index].steers)}
            done({index: [text for _, text in sorted(replies[index].items())] for index in complete})


def _generate_batch(model: Model, texts: Sequence[Text], edits: Sequence[Edit | None], new_tokens: int) -> list[str]:
    stops = _stop_tokens(model)
    width = max(len(text.tokens) for text in texts)
    tokens = torch.full((len(texts), width), stops[0] if stops else 0)
    mask = torch.zeros_like(tokens)
    prompt_pass, reply_pass = Pass(edited=defaultdict(list)), Pass(edited=defaultdict(list))
    for row, (text, edit) in enumerate(zip(texts, edits, strict=True)):
        padding = width - len(text.tokens)
        tokens[row, padding:], mask[row, padding:] = torch.tensor(text.tokens), 1
        if edit is not None:
            prompt_pass.edited[edit] += [row * width + padding + index for index in text.span(edit.at)]
            if edit.at in ("response", "all"):
                reply_pass.edited[edit].append(row)

    def after_each_step(_: Tensor, logits: Tensor) -> Tensor:
        model.instrument.current = reply_pass
        finite(logits.amax(-1))
        return logits

    greedy = GenerationConfig(
        do_sample=False,
        use_cache=True,
        max_new_tokens=new_tokens,
        eos_token_id=stops or None,
        pad_token_id=stops[0] if stops else 0,
    )
    device = model.anatomy.device
    # Whatever is unset would be filled in from the model's own settings, which may penalise or ban tokens.
    owner = model.hf.get_base_model() if hasattr(model.hf, "get_base_model") else model.hf
    model_settings, owner.generation_config = owner.generation_config, greedy
    model.instrument.current = prompt_pass
    try:
        output = model.hf.generate(
            input_ids=tokens.to(device),
            attention_mask=mask.to(device),
            generation_config=greedy,
            logits_processor=[after_each_step],
        )
    finally:
        model.instrument.current, owner.generation_config = Pass(), model_settings
    replies = []
    for written in output[:, width:].tolist():
        end = next((index for index, token in enumerate(written) if token in stops), len(written))
        replies.append(model.tokenizer.decode(written[:end], skip_special_tokens=True))
    return replies


def _stop_tokens(model: Model) -> list[int]:
    declared: Any = getattr(getattr(model.hf, "generation_config", None), "eos_token_id", None)
    stops = [*(declared if isinstance(declared, list) else [declared]), model.tokenizer.eos_token_id]
    return [token for token in dict.fromkeys(stops) if token is not None]
