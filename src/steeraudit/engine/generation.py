"""Replies in batches, each row under its own steer, with the model's own cache.

A steer that starts at the reply leaves the prompt as it is, so one pass over it serves every such steer.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import compress, takewhile
from math import ceil
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import GenerationConfig

from steeraudit.engine.passes import Edit, Instrument, Job, Pass, named_cache
from steeraudit.engine.patching import attention_named, overridden, text_config, unwrapped
from steeraudit.engine.plain import batch_pass
from steeraudit.engine.readouts import Done, edit_maker, finite
from steeraudit.engine.reply_cache import ONE_TOKEN, make_room
from steeraudit.engine.reply_prompts import Batch, ReplyPrompts
from steeraudit.engine.reply_states import Recording
from steeraudit.engine.requests import Generate
from steeraudit.engine.sampling import GREEDY, Ending, Sampler
from steeraudit.engine.shape import longrope_switch
from steeraudit.engine.text import Text, Tokenizer

MOST_ROWS = 256
DROPPED_AT = 0.25  # the share of a batch's replies that must have ended, since dropping their rows copies the cache
COPYING_EXPERTS = "_optimize_model_for_decode"  # by which some versions give each row a copy of its experts on a GPU

Watch = Callable[[Tensor], Any]  # is shown each step's logits, [row, vocabulary]
Deliver = Callable[[dict[int, list[int]]], None]  # is given the tokens of the replies that have ended, by row


class Batching(NamedTuple):
    """The shortcuts that replies are written with. Not every model gets each of them right."""

    cached: bool = True  # without it, each token takes a pass over the whole text
    padded: bool = False  # prompts of different lengths share a batch
    shares_prompts: bool = False  # a prompt is computed once for the steers that leave it alone
    on_trie: bool = False  # and so is each prefix that prompts have in common


OWN_WAY, UNCACHED = Batching(), Batching(cached=False)
BATCHINGS = (Batching(True, True, True, True), Batching(True, True, True), Batching(True, True), OWN_WAY, UNCACHED)


def replies(
    prompts: ReplyPrompts,
    tokenizer: Tokenizer,
    batching: Batching,
    requests: list[Generate],
    texts: list[Text],
    done: Done,
) -> None:
    """The requests all ask for one number of new tokens, at one temperature."""
    instrument, budget = prompts.path.instrument, prompts.path.budget
    edit_of, stops, new_tokens = edit_maker(), _stop_tokens(instrument.hf, tokenizer), requests[0].max_new_tokens
    switch = longrope_switch(instrument.hf.config)
    alike: dict[tuple[Batching, int], list[tuple[int, int]]] = defaultdict(list)
    for index in sorted(range(len(requests)), key=lambda index: len(texts[index].tokens)):
        request, length, way = requests[index], len(texts[index].tokens), batching
        tokenizer.check_length(length + new_tokens - 1, request.prompt)
        if switch and length + new_tokens - 1 > switch:  # what was cached before the switch is wrong after it
            way = UNCACHED if length <= switch else min(OWN_WAY, batching)
        alike[way, 0 if way.padded else length] += [(index, slot) for slot in range(len(request.steers))]
    found: list[dict[int, str]] = [{} for _ in requests]

    def deliver(batch: Sequence[tuple[int, int]], written: dict[int, list[int]]) -> None:
        for row, tokens in written.items():
            index, slot = batch[row]
            found[index][slot] = requests[index].text_of(tokens, tokenizer.hf)
        indices = {batch[row][0] for row in written}
        complete = (index for index in indices if len(found[index]) == len(requests[index].steers))
        done({index: [text for _, text in sorted(found[index].items())] for index in complete})

    for (way, _), rows in alike.items():
        longest = len(texts[rows[-1][0]].tokens) + new_tokens
        most = max(1, min(MOST_ROWS, budget.reply_rows_now(instrument.anatomy.device) // longest))
        size = ceil(len(rows) / ceil(len(rows) / most))
        for start in range(0, len(rows), size):
            batch = rows[start : start + size]
            edits = [edit_of(requests[index].steers[slot]) for index, slot in batch]
            asked = [requests[index] for index, _ in batch]
            sampler = Sampler(asked[0].temperature, [each.seed for each in asked], _ending(asked, tokenizer, stops))
            chosen = [texts[index] for index, _ in batch]
            write(prompts, chosen, edits, new_tokens, stops, way, partial(deliver, batch), sampler=sampler)


def _ending(rows: Sequence[Generate], tokenizer: Tokenizer, stops: list[int]) -> Ending | None:
    def is_reached(row: int, written: Tensor) -> bool:
        until = rows[row].until  # it has at most a token for each byte
        return bool(until) and until in rows[row].text_of(written[-len(until.encode()) :].tolist(), tokenizer.hf)

    return Ending(is_reached, stops[0]) if stops and any(request.until for request in rows) else None


def _stop_tokens(hf: Any, tokenizer: Tokenizer) -> list[int]:
    declared: Any = getattr(getattr(hf, "generation_config", None), "eos_token_id", None)
    stops = [*(declared if isinstance(declared, list) else [declared]), tokenizer.hf.eos_token_id]
    return [token for token in dict.fromkeys([*stops, tokenizer.end_of_turn]) if token is not None]


def write(
    prompts: ReplyPrompts,
    texts: Sequence[Text],
    edits: Sequence[Edit | None],
    new_tokens: int,
    stops: list[int],
    batching: Batching,
    deliver: Deliver,
    watch: Watch = lambda logits: finite(logits.amax(-1)),
    sampler: Sampler = GREEDY,
) -> None:
    """Each text's reply under its edit, up to the first of `stops`. Short ones do not wait for the longest."""

    def until_stop(written: dict[int, list[int]]) -> None:
        deliver({row: list(takewhile(lambda token: token not in stops, tokens)) for row, tokens in written.items()})

    instrument = prompts.path.instrument
    if batching.cached:
        is_slow = instrument.anatomy.device.type == "cpu" and text_config(instrument.hf)._attn_implementation == "sdpa"
        with attention_named(instrument.hf, ONE_TOKEN) if batching.on_trie and is_slow else nullcontext():
            _with_cache(prompts, texts, edits, new_tokens, stops, batching, until_stop, watch, sampler)
    else:
        until_stop(dict(enumerate(_without_cache(instrument, texts, edits, new_tokens, stops, watch, sampler))))


def _without_cache(
    instrument: Instrument,
    texts: Sequence[Text],
    edits: Sequence[Edit | None],
    new_tokens: int,
    stops: list[int],
    watch: Watch,
    sampler: Sampler,
) -> list[list[int]]:
    written: list[list[int]] = [[] for _ in texts]
    while len(written[0]) < new_tokens and not all(set(stops) & set(tokens) for tokens in written):
        parts = zip(texts, written, edits, strict=True)
        jobs = [Job(text._replace(tokens=(*text.tokens, *tokens)), [edit]) for text, tokens, edit in parts]
        plan, _ = batch_pass(jobs, [(row, 0) for row in range(len(jobs))])
        width = len(jobs[0].text.tokens)
        plan.read = range(width - 1, len(jobs) * width, width)
        logits = instrument.run(plan, torch.tensor([job.text.tokens for job in jobs]))
        watch(logits)
        chosen = sampler(logits, range(len(jobs)), torch.tensor(written, dtype=torch.long)).argmax(-1)
        for tokens, token in zip(written, chosen.tolist(), strict=True):
            tokens.append(token)
    return written


def _with_cache(
    prompts: ReplyPrompts,
    texts: Sequence[Text],
    edits: Sequence[Edit | None],
    new_tokens: int,
    stops: list[int],
    batching: Batching,
    deliver: Deliver,
    watch: Watch,
    sampler: Sampler,
) -> None:
    instrument, pad = prompts.path.instrument, stops[0] if stops else 0
    hf, owner, batch = instrument.hf, unwrapped(instrument.hf), Batch.of(texts, edits, pad)
    width, keyword = batch.tokens.shape[1], ""
    latest = instrument.anatomy.latest_start if batching.on_trie else 0
    blocks = [min(edit.first_block, latest) if edit else latest for edit in edits]
    recording = Recording(blocks, instrument.anatomy.device)

    def generate(batch: Batch, rows: list[int], start: int, end: int, cache: Any, length: int, *pause: Any) -> Any:
        def after_each_step(tokens: Tensor, logits: Tensor) -> Tensor:
            recording.take(instrument.current, rows, tokens.shape[1] - width)
            instrument.current = reply_pass
            watch(logits)
            is_writing = end >= width  # an earlier end only fills the cache
            return sampler(logits, rows, tokens[:, width:]) if is_writing else logits

        greedy = GenerationConfig(
            do_sample=False,
            use_cache=True,
            max_new_tokens=length,
            eos_token_id=stops or None,
            pad_token_id=pad,
            return_dict_in_generate=True,
        )
        # Whatever is unset would be filled in from the model's own settings, which may penalise or ban tokens.
        own_ways = overridden(owner, generation_config=greedy, **{COPYING_EXPERTS: nullcontext})
        instrument.current = recording.tapping(batch.pass_over(rows, start, end), rows)
        reply_pass = recording.tapping(batch.reply_pass(rows), rows)
        try:
            with own_ways:
                return hf.generate(
                    input_ids=batch.tokens[rows, :end].to(instrument.anatomy.device),
                    attention_mask=batch.mask[rows, :end].to(instrument.anatomy.device),
                    generation_config=greedy,
                    logits_processor=[after_each_step],
                    stopping_criteria=list(pause),
                    **({} if cache is None else {keyword: cache}),
                )
        finally:
            instrument.current = Pass()

    def finished(tokens: Tensor) -> Tensor:
        return torch.isin(tokens[:, width:], tokens.new_tensor(stops)).any(-1)

    def many_finished(tokens: Tensor, *_: Any, **__: Any) -> Tensor:
        return (finished(tokens).float().mean() >= DROPPED_AT).expand(len(tokens))

    rows, last = list(range(len(texts))), width + new_tokens
    if not (batching.shares_prompts and min(len(text.tokens) for text in texts) > 1):
        return deliver(dict(enumerate(generate(batch, rows, 0, width, None, new_tokens).sequences[:, width:].tolist())))
    start = width - 1
    if batching.on_trie:
        grouped = text_config(hf)._attn_implementation == ONE_TOKEN
        keyword, cache = instrument.cache_keyword, prompts.cache(texts, edits, grouped)
    else:
        distinct, places = batch.distinct()
        keyword, cache = named_cache(generate(batch, distinct, 0, start, None, 1))
        if cache is None:
            raise NotImplementedError("it returns no cache that can be copied")
        cache.reorder_cache(torch.tensor(places))
    make_room(cache)
    written: list[list[int]] = [[] for _ in texts]
    while True:  # each round ends when enough replies have, and the next goes on without their rows
        output = generate(batch, rows, start, start + 1, cache, last - start - 1, many_finished)
        tokens, (_, cache) = output.sequences.cpu(), named_cache(output)
        for row, reply in zip(rows, tokens[:, width:].tolist(), strict=True):
            written[row] = reply
        has_ended = finished(tokens) | (tokens.shape[1] == last)
        deliver({row: written[row] for row in compress(rows, has_ended.tolist())})
        if not len(going := (~has_ended).nonzero().flatten()):
            return prompts.path.written.keep(texts, written, recording)
        cache.reorder_cache(going)
        batch, start = batch.continued(rows, tokens), tokens.shape[1] - 1
        rows = [rows[place] for place in going.tolist()]
