"""Reading a reply from the states that were saved while it was written, against whole unsteered passes."""

from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from every_family import naive_reading, read_again
from tiny import random_vector, spelling_tokenizer, steering_hooks, tiny_model

import steeraudit as sa
from steeraudit.engine.executor import Executor
from steeraudit.engine.patching import wrapped
from steeraudit.engine.requests import Generate, Intervention, Prompt, collect

PROMPTS = ["Is it good?", "Which film was forgotten?"]
STEER = sa.Steer(random_vector(1), layer=1, alpha=4, at="response")


def write(executor, steers, length=6, prompts=PROMPTS):
    replies = collect(executor, [Generate(Prompt(text), tuple(steers), length) for text in prompts])
    return [(text, reply.split()) for text, row in zip(prompts, replies, strict=True) for reply in row]


def tokens_by_block(executor, written):
    """How many tokens the first and the third block run on. The reading must equal the naive one."""
    blocks, counts = executor.model.hf.model.layers, Counter()

    def counted(block, forward, states):
        counts[block] += states.shape[1]
        return forward(states)

    with wrapped(blocks[0].mlp, partial(counted, 0)), wrapped(blocks[2].mlp, partial(counted, 2)):
        found = read_again(executor, written)
    np.testing.assert_allclose(found, naive_reading(executor.model, written), atol=1e-4)
    return counts[0], counts[2]


@pytest.fixture
def executor(tokenizer):
    return Executor(sa.load_model(tiny_model(), spelling_tokenizer(tokenizer)))


@pytest.mark.parametrize("family", ["llama", "gpt2", "gemma2", "gemma4-e2b"])
def test_replies_under_any_steer_are_read_as_the_unsteered_model_reads_them(family, tokenizer):
    model = sa.load_model(tiny_model(family), spelling_tokenizer(tokenizer))
    executor = Executor(model)
    ending = sa.Steer(model.unembedding(2), 3, alpha=1000, at="response")  # these rows soon leave the batch
    everywhere, band = sa.Steer(random_vector(2), "everywhere"), sa.Steer({0: random_vector(3), 2: random_vector(4)})
    written = write(executor, [None, ending, STEER, ending, STEER.replace(at="all"), ending, everywhere, band])
    (text, reply), *_ = written
    # Beside them: the start of a reply, one that leaves it, and one after another prompt.
    written += [(text, reply[:3]), (text, [*reply[:2], "7", *reply[3:]]), (PROMPTS[1], reply)]
    np.testing.assert_allclose(read_again(executor, written), naive_reading(model, written), atol=1e-4)


def test_a_reply_is_not_run_again_below_its_steer(executor):
    [plain, steered] = write(executor, [None, STEER], prompts=PROMPTS[:1])
    opening = len(executor.model.tokenizer(PROMPTS[0]).input_ids) - 1
    assert plain != steered
    assert tokens_by_block(executor, [plain]) == (opening, opening)
    assert tokens_by_block(executor, [steered]) == (opening, opening + 6)
    assert tokens_by_block(Executor(executor.model), [steered]) == (opening + 6, opening + 6)


def test_nothing_is_saved_of_a_changed_model(executor):
    @contextmanager
    def hooked(hf):
        with steering_hooks(hf, STEER, lambda _: slice(None)):
            yield

    written = write(executor, [Intervention("hook", hooked)])
    assert tokens_by_block(executor, written) == tokens_by_block(Executor(executor.model), written)


def test_the_oldest_replies_make_room(executor):
    model = executor.model
    model.budget = replace(model.budget, kept_bytes=16 * 6 * 32 * 4)  # the states of one reply
    executor = Executor(model)
    old, new = (write(executor, [None], prompts=[text]) for text in PROMPTS)
    assert tokens_by_block(executor, old) == tokens_by_block(Executor(model), old)
    assert tokens_by_block(executor, new) < tokens_by_block(Executor(model), new)
