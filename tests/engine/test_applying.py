"""`apply` around transformers' own `generate`, and `sa.generate`, against one token at a time with a plain hook."""

import copy
from contextlib import nullcontext

import pytest
import torch
import transformers
from engine.test_generation import PROMPTS
from shrinking import shrunk_model
from tiny import naive_log_probabilities, naive_tokens, random_vector, steering_hooks, tiny_model, tiny_tokenizer

import steeraudit as sa
from steeraudit.engine.executor import Executor
from steeraudit.engine.requests import Capture, Prompt, Tap, collect

STEER = sa.Steer(random_vector(1), layer=1, alpha=2, at="response")
GREEDY = {"max_new_tokens": 4, "do_sample": False, "eos_token_id": None, "pad_token_id": 0}


def left_padded(tokenizer, prompts=PROMPTS):
    return tokenizer(prompts, padding=True, padding_side="left", return_tensors="pt", return_token_type_ids=False)


def expected(hf, tokenizer, steer, prompts=PROMPTS):
    return [naive_tokens(hf, tokenizer, prompt, steer, 4, stops=()) for prompt in prompts]


def untouched(hf):
    return not any(
        m._forward_hooks or m._forward_pre_hooks or {"forward", "generate", "init_continuous_batching"} & set(vars(m))
        for m in hf.modules()
    )


@pytest.mark.parametrize(
    "options", [{}, {"use_cache": False}, {"cache_implementation": "static"}, {"prefill_chunk_size": 4}]
)
def test_each_position_in_a_left_padded_batch(tokenizer, options):
    hf, written = tiny_model(), []
    for steer in (STEER.replace(at=at) for at in ("answer", "response", "all", 2)):
        with sa.apply(hf, steer):
            written.append(hf.generate(**left_padded(tokenizer), **GREEDY, **options)[:, -4:].tolist())
        assert written[-1] == expected(hf, tokenizer, steer)
    assert len({str(tokens) for tokens in written}) == 4
    assert untouched(hf)


@pytest.mark.parametrize("family", ["gpt2", "mistral-window", "lfm2", "mamba", "gemma4-e2b"])
def test_other_kinds_of_cache(tokenizer, family):
    hf, steer, prompts = tiny_model(family), STEER.replace(at="answer", alpha=4), PROMPTS[1:2]
    with sa.apply(hf, steer):
        written = [hf.generate(left_padded(tokenizer, prompts).input_ids, **GREEDY)[:, -4:].tolist() for _ in range(2)]
    assert written == [expected(hf, tokenizer, steer, prompts)] * 2


def test_a_pipeline_beams_an_adapter_and_a_loop_of_ones_own(model, tokenizer):
    import peft

    hf, ids, steer = model.hf, left_padded(tokenizer, PROMPTS[:1]).input_ids, STEER.replace(op="clamp", alpha=9)
    [tokens] = expected(hf, tokenizer, steer, PROMPTS[:1])
    pipeline = transformers.pipeline("text-generation", tiny_model(), tokenizer=tokenizer)
    with sa.apply(pipeline.model, steer):
        [piped] = pipeline(PROMPTS[0], return_tensors=True, **GREEDY)
    assert piped["generated_token_ids"][-4:] == tokens
    adapted = peft.get_peft_model(tiny_model(), peft.LoraConfig(task_type="CAUSAL_LM", target_modules=["q_proj"]))
    with sa.apply(adapted, steer):
        assert adapted.generate(ids, **GREEDY)[0, -4:].tolist() == tokens
    with steering_hooks(hf, steer, lambda _: slice(-1, None)):
        beams = hf.generate(**left_padded(tokenizer), **GREEDY, num_beams=2)
    once = steer.replace(at="answer")
    with sa.apply(model, steer):
        assert torch.equal(hf.generate(**left_padded(tokenizer), **GREEDY, num_beams=2), beams)
    with sa.apply(model, once), torch.no_grad():
        first = hf(ids)
        second = hf(torch.tensor([[7]]), **{name: first[name] for name in first.keys() - {"logits"}}).logits[0, -1]
    table = naive_log_probabilities(hf, [*ids[0].tolist(), 7], ids.shape[1] - 1, once)
    torch.testing.assert_close(
        torch.stack([first.logits[0, -1], second]).log_softmax(-1), table[-2:], atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("at", ["answer", "response", "all", -2])
def test_gemma_4_is_steered_in_the_blocks_that_keep_only_the_last_token(tokenizer, at):
    hf, steer = tiny_model("gemma4-e2b"), sa.Steer({0: random_vector(1), 2: random_vector(2)}, alpha=4, at=at)
    with sa.apply(hf, steer):
        written = hf.generate(**left_padded(tokenizer), **GREEDY)[:, -4:].tolist()
    assert written == expected(hf, tokenizer, steer) != expected(hf, tokenizer, None)


def test_ablating_everywhere(tokenizer):
    hf, steer = tiny_model(), sa.Steer(random_vector(1), "everywhere")
    with sa.apply(hf, steer):
        written = hf.generate(**left_padded(tokenizer), **GREEDY)[:, -4:].tolist()
    assert written == expected(hf, tokenizer, steer) != expected(hf, tokenizer, None)


def test_states_that_are_captured_under_ablation_everywhere_lack_the_direction(model):
    steer, taps = sa.Steer(random_vector(1), "everywhere"), (Tap(0), Tap(2, "everywhere"), Tap(2), Tap(3))
    requests = [Capture(Prompt(PROMPTS[1]), taps)]
    [unsteered] = collect(Executor(model), requests)
    with sa.apply(model, steer):
        [ablated] = collect(Executor(model), requests)
    with steering_hooks(model.hf, steer, lambda _: slice(None)):
        [hooked] = collect(Executor(model), requests)
    assert ablated == pytest.approx(hooked, abs=1e-4)
    assert abs(ablated @ steer.vectors[0]).max() < 1e-3 < abs(unsteered @ steer.vectors[0]).min()
    assert (unsteered[1] == unsteered[2]).all()


@pytest.mark.parametrize("at", ["answer", "response", 2])
def test_a_model_that_drafts_for_itself_and_the_model_inside_the_model(tokenizer, at):
    hf, steer, ids = tiny_model(), STEER.replace(at=at), left_padded(tokenizer, PROMPTS[:1]).input_ids
    with sa.apply(hf, steer), torch.no_grad():
        drafted = hf.generate(ids, **GREEDY, assistant_early_exit=2)[:, -4:].tolist()
        inner = hf.lm_head(hf.model(ids).last_hidden_state)[0].log_softmax(-1)
        with pytest.raises(sa.InputError, match="called alone"):
            hf.model.layers[0](torch.ones(1, 3, 32))
    assert drafted == expected(hf, tokenizer, steer, PROMPTS[:1])
    table = naive_log_probabilities(hf, ids[0].tolist(), ids.shape[1] - 1, steer)
    torch.testing.assert_close(inner, table, atol=1e-4, rtol=0)


@pytest.mark.parametrize("inside", [False, True])
@pytest.mark.parametrize("at", ["answer", "response", "all", 2])
def test_a_prefix_cache_is_used_only_if_it_is_steered_as_the_whole_prompt_would_be(tokenizer, at, inside):
    hf, steer, ids = tiny_model(), STEER.replace(at=at), left_padded(tokenizer, PROMPTS[1:2]).input_ids
    with sa.apply(hf, steer) if inside else nullcontext(), torch.no_grad():
        output = hf(ids[:, :5])
    cached = {name: copy.deepcopy(output[name]) for name in output.keys() - {"logits"}}
    right = inside == (at in ("all", 2))
    with sa.apply(hf, steer), nullcontext() if right else pytest.raises(sa.InputError, match="cache holds tokens"):
        written = hf.generate(ids, attention_mask=torch.ones_like(ids), **cached, **GREEDY)[:, -4:].tolist()
        assert written == expected(tiny_model(), tokenizer, steer, PROMPTS[1:2])


def test_a_forward_pass_after_an_unsteered_cache_ends_the_prompt(tokenizer):
    hf, ids = tiny_model(), left_padded(tokenizer, PROMPTS[1:2]).input_ids
    with torch.no_grad():
        output = hf(ids[:, :5])
        with sa.apply(hf, STEER):
            logits = hf(ids[:, 5:], **{name: output[name] for name in output.keys() - {"logits"}}).logits
    table = naive_log_probabilities(hf, ids[0].tolist(), ids.shape[1] - 1, STEER)
    torch.testing.assert_close(logits[0].log_softmax(-1), table[5:], atol=1e-4, rtol=0)


def test_a_loop_of_ones_own_with_a_state_that_is_no_cache(tokenizer):
    hf, steer, ids = shrunk_model("rwkv"), STEER.replace(at="answer"), tokenizer(PROMPTS[0]).input_ids
    with sa.apply(hf, steer), torch.no_grad():
        logits = hf(torch.tensor([[7]]), state=hf(torch.tensor([ids]), use_cache=True).state).logits[0, -1]
    table = naive_log_probabilities(hf, [*ids, 7], len(ids) - 1, steer)
    torch.testing.assert_close(logits.log_softmax(-1), table[-1], atol=1e-4, rtol=0)


def test_calls_that_mix_sequences_are_refused(tokenizer):
    hf, ids = tiny_model(), left_padded(tokenizer, PROMPTS[:1]).input_ids
    for call in (
        lambda: hf.generate_batch(ids.tolist()),
        lambda: hf.generate(ids, **GREEDY, cache_implementation="paged"),
        lambda: hf.generate(ids, **GREEDY, guidance_scale=2.0),
        lambda: hf(ids[:, :4], position_ids=torch.tensor([[0, 1, 0, 1]])),
    ):
        with sa.apply(hf, STEER), pytest.raises(sa.InputError, match="cannot find the tokens at='response'"):
            call()
    assert untouched(hf)


def test_nothing_is_left_behind_after_an_error_and_misuse_is_explained(model):
    with pytest.raises(ZeroDivisionError), sa.apply(model, STEER):
        _ = 1 / 0
    assert untouched(model.hf)
    for target, steer, message in [
        ("a name", STEER, "needs a model"),
        (model, random_vector(1), "must be a Steer"),
        (model, sa.Steer(random_vector(1, 8), layer=1), "size is 8"),
    ]:
        with pytest.raises(sa.InputError, match=message), sa.apply(target, steer):
            pass
    with pytest.raises(sa.InputError, match="outside the `with`"), sa.apply(model, STEER):
        sa.score(model, PROMPTS, [" good film"])
    with pytest.raises(sa.InputError, match="list of strings"):
        sa.generate(model, PROMPTS[0])


def test_generate_equals_transformers_under_a_plain_hook(model, tokenizer):
    def plain(ids):
        with steering_hooks(model.hf, STEER, lambda _: slice(-1, None)):
            written = model.hf.generate(torch.tensor([ids]), max_new_tokens=6, do_sample=False)[0, len(ids) :]
        return tokenizer.decode(written, skip_special_tokens=True).removesuffix("\ufffd")  # half a character

    chats = [[{"role": "user", "content": prompt}] for prompt in PROMPTS]
    templated = [tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"] for chat in chats]
    replies = sa.generate(model, PROMPTS, steer=STEER, max_new_tokens=6)
    assert replies == list(map(plain, templated)) != sa.generate(model, PROMPTS, max_new_tokens=6)
    with sa.apply(model, STEER):
        assert sa.generate(model, PROMPTS, max_new_tokens=6) == replies
    final = [plain(tokenizer(prompt).input_ids) for prompt in PROMPTS]
    assert sa.generate(model, PROMPTS, STEER, 6, chat=False) == final
    assert sa.generate(sa.load_model(model.hf, tiny_tokenizer(chat=False)), PROMPTS, STEER, 6) == final


def test_a_steer_goes_to_its_file_and_back(tmp_path, caplog):
    sa.save_vector(STEER, tmp_path / "mine.safetensors")
    assert sa.load_vector(tmp_path / "mine.safetensors").digest == STEER.digest
    sa.save_vector(STEER.replace(at="all"), tmp_path / "mine.gguf")
    assert "multiplied by 2" in caplog.text
    assert sa.load_vector(tmp_path / "mine.gguf", layer=1, alpha=3).vectors[1] == pytest.approx(2 * STEER.vectors[1])
    with pytest.raises(sa.InputError, match="a Steer and then a path"):
        sa.save_vector(tmp_path / "mine.gguf", STEER)
