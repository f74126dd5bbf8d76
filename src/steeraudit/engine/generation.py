"""Greedy replies in batches, each row under its own steer, with the model's own key-value cache."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from inspect import signature
from typing import Any

from torch import Tensor
from transformers import GenerationConfig

from steeraudit.engine.exactness import length_thresholds
from steeraudit.engine.model import Model
from steeraudit.engine.passes import Edit, Pass
from steeraudit.engine.patching import text_config
from steeraudit.engine.prefill import Batch, cache_among, prefill
from steeraudit.engine.readouts import Done, finite
from steeraudit.engine.requests import Generate
from steeraudit.engine.text import Text
from steeraudit.vectors.steer import Steer

MOST_ROWS = 64
CACHE_FACTOR = 4  # a batch's cache holds this many packs' worth of tokens


def generate(model: Model, requests: list[Generate], texts: list[Text], padded: bool, done: Done) -> None:
    """`padded` lets prompts of different lengths share a batch and their work, which recurrent models may get wrong."""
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
            written = _generate_batch(model, [texts[index] for index, _ in batch], edits, new_tokens, padded)
            for (index, slot), reply in zip(batch, written, strict=True):
                replies[index][slot] = reply
            complete = {index for index, _ in batch if len(replies[index]) == len(requests[index].steers)}
            done({index: [text for _, text in sorted(replies[index].items())] for index in complete})


def _generate_batch(
    model: Model, texts: Sequence[Text], edits: Sequence[Edit | None], new_tokens: int, padded: bool
) -> list[str]:
    stops, lengths = _stop_tokens(model), [len(text.tokens) for text in texts]
    # A multimodal wrapper keeps positions of its own for each row, which would not follow the cache's rows.
    shares = padded and min(lengths) > 1 and text_config(model.hf) is model.hf.config
    # A window counts columns, so padding may go after the opening only where no window is reached.
    unwindowed = all(max(lengths) + new_tokens <= window for window in length_thresholds(model.hf))
    batch = Batch.of(texts, edits, stops[0] if stops else 0, share_opening=shares and unwindowed)
    width = batch.tokens.shape[1]
    reply_pass = Pass(edited=defaultdict(list))
    for row, edit in enumerate(edits):
        if edit is not None and edit.at in ("response", "all"):
            reply_pass.edited[edit].append(row)

    def after_each_step(_: Tensor, logits: Tensor) -> Tensor:
        model.instrument.current = reply_pass
        finite(logits.amax(-1))
        return logits

    def write(rows: list[int], start: int, end: int, cache: Any, length: int = 1) -> Any:
        greedy = GenerationConfig(
            do_sample=False,
            use_cache=True,
            max_new_tokens=length,
            eos_token_id=stops or None,
            pad_token_id=stops[0] if stops else 0,
            return_dict_in_generate=True,
        )
        # Whatever is unset would be filled in from the model's own settings, which may penalise or ban tokens.
        owner = model.hf.get_base_model() if hasattr(model.hf, "get_base_model") else model.hf
        keyword = "cache" if "cache" in signature(owner.forward).parameters else "past_key_values"
        model_settings, owner.generation_config = owner.generation_config, greedy
        model.instrument.current = batch.pass_over(rows, start, end)
        try:
            return model.hf.generate(
                input_ids=batch.tokens[rows, :end].to(model.anatomy.device),
                attention_mask=batch.mask[rows, :end].to(model.anatomy.device),
                generation_config=greedy,
                logits_processor=[after_each_step],
                **({} if cache is None else {keyword: cache}),
            )
        finally:
            model.instrument.current, owner.generation_config = Pass(), model_settings

    cache, start = prefill(batch, lambda *columns: cache_among(write(*columns).values())) if shares else (None, 0)
    output = write(list(range(len(texts))), start, width, cache, new_tokens).sequences
    replies = []
    for written in output[:, width:].tolist():
        end = next((index for index, token in enumerate(written) if token in stops), len(written))
        replies.append(model.tokenizer.decode(written[:end], skip_special_tokens=True))
    return replies


def _stop_tokens(model: Model) -> list[int]:
    declared: Any = getattr(getattr(model.hf, "generation_config", None), "eos_token_id", None)
    stops = [*(declared if isinstance(declared, list) else [declared]), model.tokenizer.eos_token_id]
    return [token for token in dict.fromkeys(stops) if token is not None]
