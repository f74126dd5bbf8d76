"""Batched generation against one prompt at a time, with a plain hook and no cache."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from shrinking import shrunk_model
from tiny import naive_tokens, random_vector, spelling_tokenizer, steering_hooks, tiny_model, tiny_tokenizer

import steeraudit as sa
from steeraudit.engine.executor import Executor
from steeraudit.engine.generation import Batching
from steeraudit.engine.patching import wrapped
from steeraudit.engine.reply_cache import GroupedLayer
from steeraudit.engine.requests import Generate, Intervention, Prompt, collect
from steeraudit.errors import InputError

PROMPTS = ["Is it good?", "Which film was forgotten?", "Was it bad?"]
STEER = sa.Steer(random_vector(1), layer=1, alpha=2, at="response")
STEERS = (None, STEER, sa.Steer({0: random_vector(2), 2: random_vector(3)}, alpha=-1, at="all"))


def naive(hf, tokenizer, steers, length, prompts=PROMPTS, stops=(2,)):
    written = [[naive_tokens(hf, tokenizer, p, steer, length, stops) for steer in steers] for p in prompts]
    return [[tokenizer.decode(tokens, skip_special_tokens=True) for tokens in row] for row in written]


def batched(model, steers, length, prompts=PROMPTS):
    return collect(Executor(model), [Generate(Prompt(prompt), tuple(steers), length) for prompt in prompts])


@pytest.fixture(scope="module")
def spelled(tokenizer):
    return spelling_tokenizer(tokenizer)


@pytest.mark.parametrize(
    "family", ["llama", "gpt2", "gemma2", "opt", "qwen3-moe", "lfm2", "bloom", "mamba", "qwen3.5", "gemma4-e2b"]
)
def test_batches_equal_one_at_a_time(family, spelled):
    hf, fed = tiny_model(family), []
    model, steers = sa.load_model(hf, spelled), (*STEERS, sa.Steer(random_vector(4), "everywhere"))
    with wrapped(hf.get_input_embeddings(), lambda embed, tokens: fed.append(len(tokens)) or embed(tokens)):
        replies = batched(model, steers, 4)
    assert replies == naive(hf, spelled, steers, 4)
    assert any(len(set(row)) > 1 for row in replies)
    assert fed[-1] == len(PROMPTS) * len(steers)  # prompts of three lengths are one batch


@pytest.mark.parametrize(("family", "cached"), [("bart", True), ("roberta", False)])
def test_a_model_that_gets_padding_or_its_cache_wrong_does_without(family, cached, spelled):
    hf = shrunk_model(family)
    model = sa.load_model(hf, spelled)
    assert batched(model, STEERS, 3) == naive(hf, spelled, STEERS, 3)
    assert model.batchings.left[0] == Batching(cached)


def test_a_reply_that_passes_the_switch_of_longrope(spelled):
    hf, prompts = tiny_model("phi3-longrope"), ["1" * 37, "2" * 45, "3"]
    assert batched(sa.load_model(hf, spelled), STEERS, 6, prompts) == naive(hf, spelled, STEERS, 6, prompts)


@pytest.mark.parametrize("after_reply", ["<turn>\n", ""])
def test_a_reply_ends_at_the_templates_end_of_turn_though_it_is_no_eos(after_reply):
    tokenizer = tiny_tokenizer()
    tokenizer.chat_template = (
        "{% for m in messages %}<turn>{{ m.role }}: {{ m.content }}" + after_reply + "{% endfor %}"
    )
    model = sa.load_model(tiny_model(), tokenizer)
    ending = sa.Steer(model.unembedding(tokenizer.convert_tokens_to_ids("<turn>")), layer=3, alpha=1000)
    assert batched(model, [ending], 4) == [[""]] * 3
    tokenizer.chat_template = "{% for m in messages %}{{ m.content }}\n\nUser:{% endfor %}"  # plain text ends no reply
    assert sa.load_model(tiny_model(), tokenizer).text.end_of_turn is None


def test_steers_share_the_part_of_a_prompt_that_they_leave_alone(spelled):
    model, fed = sa.load_model(tiny_model(), spelled), []
    prompts = [f"It was the text of the option in my text. {prompt}" for prompt in PROMPTS]
    steers = (*STEERS, STEER.replace(alpha=-2), STEER.replace(at=2), STEER.replace(at=-3))
    batched(model, [None], 1)  # the model's first reply is preceded by a check of its cache
    with wrapped(model.hf.get_input_embeddings(), lambda embed, tokens: fed.append(tokens.numel()) or embed(tokens)):
        replies = batched(model, steers, 3, prompts)
    assert replies == naive(model.hf, spelled, steers, 3, prompts)
    ids = [spelled(prompt).input_ids for prompt in prompts]
    prefixes = {tuple(each[:end]) for each in ids for end in range(1, len(each))}
    # Unsteered and under the steer on every token; from the third token on; and two tokens of each prompt.
    assert fed == [2 * len(prefixes) + len(prefixes) - 2 + 2 * 3, *[6 * 3] * 3]


def test_rows_read_one_copy_of_their_prompt_however_many_it_has(spelled, monkeypatch):
    model, held = sa.load_model(tiny_model(), spelled), []
    ending = sa.Steer(model.unembedding(2), 3, alpha=1000, at="response")  # these rows soon leave the batch
    many = (ending, *(sa.Steer(random_vector(seed), 1, alpha=2, at="response") for seed in range(6)), ending, ending)
    asked = dict(zip([*PROMPTS, "Why?"], [many, (None,), (STEER,), (ending,)], strict=True))

    def update(layer, keys, *args, update=GroupedLayer.update, **options):
        held.append((len(layer.prompt_values), len(keys)))
        return update(layer, keys, *args, **options)

    batched(model, [None], 1)
    monkeypatch.setattr(GroupedLayer, "update", update)
    replies = collect(Executor(model), [Generate(Prompt(prompt), steers, 20) for prompt, steers in asked.items()])
    assert replies == [naive(model.hf, spelled, steers, 20, [prompt])[0] for prompt, steers in asked.items()]
    assert list(dict.fromkeys(held))[:2] == [(5, 12), (5, 8)]  # the nine rows of the first prompt are two groups


def test_a_short_reply_is_given_before_the_rest_of_its_batch_is_written(spelled):
    model, events = sa.load_model(tiny_model(), spelled), []
    ending = sa.Steer(model.unembedding(2), 3, alpha=1000, at="response")
    requests = [Generate(Prompt(prompt), (steer,), 20) for prompt, steer in zip(PROMPTS, (None, ending), strict=False)]
    batched(model, [None], 1)
    with wrapped(model.hf.get_input_embeddings(), lambda embed, tokens: events.append("pass") or embed(tokens)):
        Executor(model).run(requests, events.extend)
    assert events == ["pass"] * 2 + [1] + ["pass"] * 19 + [0]


def test_small_batches_single_token_steers_and_head_steers(spelled):
    model = sa.load_model(tiny_model(), spelled)
    model.budget = replace(model.budget, reply_rows=64)  # so that one prompt's steers fall in two batches
    heads = sa.Steer(random_vector(4, (4, 8)), layer=1, alpha=3, at="response", site="heads")
    steers = [STEER, STEER.replace(at="answer"), STEER.replace(at=2), heads]
    replies = batched(model, steers, 5)
    assert replies == naive(model.hf, spelled, steers, 5)
    assert any(len(set(row)) == len(steers) for row in replies)


def test_multiplier_zero_is_the_unsteered_model_and_the_first_token_is_steered(spelled):
    model = sa.load_model(tiny_model(), spelled)
    toward_77 = sa.Steer(model.unembedding(77), layer=3, alpha=1000, at="response")
    for unsteered, zero, pushed in batched(model, [None, STEER.replace(alpha=0), toward_77], 4):
        assert zero == unsteered
        assert pushed == "77 77 77 77"
        assert not unsteered.startswith("77 ")


def test_each_row_stops_alone_and_the_models_own_settings_are_ignored(spelled):
    hf = tiny_model()
    first, second, third = naive_tokens(hf, spelled, PROMPTS[0], None, 3)
    settings = hf.generation_config
    settings.update(do_sample=True, repetition_penalty=5.0, suppress_tokens=[first], min_new_tokens=5)
    settings.update(eos_token_id=[2, third], return_dict_in_generate=True)
    replies = batched(sa.load_model(hf, spelled), STEERS, 6)
    assert replies == naive(hf, spelled, STEERS, 6, stops=(2, third))
    assert replies[0][0] == f"{first} {second}"
    assert max(len(reply.split()) for row in replies for reply in row) == 6
    assert hf.generation_config is settings


def test_an_intervention_changes_the_reply_as_its_hook_does(spelled):
    model = sa.load_model(tiny_model(), spelled)

    @contextmanager
    def hooked(hf):
        with steering_hooks(hf, STEER, lambda _: slice(None)):
            yield

    expected = naive(model.hf, spelled, [STEER.replace(at="all")], 4)
    assert batched(model, [Intervention("hook", hooked)], 4) == expected != batched(model, [None], 4)


def test_replies_that_cannot_fit_or_that_overflow_are_refused(model):
    with pytest.raises(InputError, match="context holds 2,048"):
        batched(model, [None], 2048)
    with pytest.raises(InputError, match="NaN or infinite"):
        batched(model, [sa.Steer(np.full(32, 1e38), layer=1, alpha=100, at="response")], 2)


@pytest.mark.parametrize("family", ["llama", "gemma2", "qwen3.5"])
def test_rows_that_have_finished_are_dropped_and_the_rest_stay_steered(family, spelled):
    hf, fed = tiny_model(family), []
    steers = (*STEERS, STEER.replace(at="answer"))
    hf.generation_config.eos_token_id = stops = [naive_tokens(hf, spelled, p, None, 2, ())[1] for p in PROMPTS]
    model = sa.load_model(hf, spelled)
    with wrapped(hf.get_input_embeddings(), lambda embed, tokens: fed.append(len(tokens)) or embed(tokens)):
        replies = batched(model, steers, 7)
    assert replies == naive(hf, spelled, steers, 7, stops=(2, *stops))
    assert fed[-7] == len(PROMPTS) * len(steers) > fed[-1]


def in_turns(model, executor, steers, prompts):
    """The replies, and how many tokens were fed for them."""
    fed = []
    with wrapped(model.hf.get_input_embeddings(), lambda embed, tokens: fed.append(tokens.numel()) or embed(tokens)):
        replies = collect(executor, [Generate(Prompt(prompt), steers, 3, in_turns=True) for prompt in prompts])
    return replies, sum(fed)


TURNS = [
    ["Which film was forgotten? " * 4, "Is it good? " * 6],
    ["Which film was forgotten? " * 4 + "Was it bad?", "Is it good? " * 5 + "Why?", "Was it?"],
]


@pytest.mark.parametrize("family", ["llama", "gpt2", "gemma2", "lfm2"])
def test_a_turn_that_goes_on_from_the_last_ones_cache_equals_one_at_a_time(family, spelled):
    hf = tiny_model(family)
    model, steers = sa.load_model(hf, spelled), (*STEERS, STEER.replace(at=2), STEER.replace(at=-3))
    executor = Executor(model)
    for prompts in (*TURNS, TURNS[1]):
        assert in_turns(model, executor, steers, prompts)[0] == naive(hf, spelled, steers, 3, prompts)


def test_only_what_is_new_in_a_turn_is_computed_unless_there_is_no_room(spelled):
    model = sa.load_model(tiny_model(), spelled)
    first, second = [TURNS[0][0]], [TURNS[1][0]]
    known = len(spelled(first[0].strip()).input_ids)

    def cost_of_the_second():
        executor = Executor(model)
        in_turns(model, executor, STEERS, first)
        return in_turns(model, executor, STEERS, second)[1]

    kept = cost_of_the_second()
    model.budget = replace(model.budget, kept_bytes=0)
    assert cost_of_the_second() - kept == 2 * known  # the prompt as it is, and under the steer on every token
