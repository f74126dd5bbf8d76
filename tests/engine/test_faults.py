"""One test for each way in which steering code is known to go wrong."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tiny import naive_scores, random_vector, tiny_model, tiny_tokenizer

import steeraudit as sa
from steeraudit.backends.in_process import InProcess
from steeraudit.engine.executor import Executor
from steeraudit.engine.model import SHARED
from steeraudit.engine.requests import Capture, Generate, Gradient, Prompt, Score, Tap, collect
from steeraudit.engine.trie import Trie, packs, tile

PROMPTS = ["Is it good? Answer:", "Is it good or is it bad? Answer:", "It was. Answer:"]
CANDIDATES = [" A", " B", " maybe so"]
STEER = sa.Steer(random_vector(1), layer=1)


def scores_on(model, plain, steers, prompts=PROMPTS):
    requests = [Score(Prompt(text), tuple(CANDIDATES), tuple(steers), plain=plain) for text in prompts]
    return np.stack(collect(Executor(model), requests))[:, :, 0]


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("at", ["answer", "response", "all", 0, 3, -2])
@pytest.mark.parametrize("layer", [0, 2, 3])
def test_each_position_and_layer_matches_a_textbook_hook(model, plain, at, layer):
    steers = [sa.Steer(random_vector(1), layer=layer, at=at), None]
    expected = naive_scores(model.hf, model.tokenizer, PROMPTS, CANDIDATES, steers)
    np.testing.assert_allclose(scores_on(model, plain, steers), expected, atol=1e-4)


def test_the_steered_token_is_not_off_by_one(model):
    steers = [None, STEER, STEER.replace(at=-1), STEER.replace(at=-2), STEER.replace(at="response")]
    none, answer, last, before, response = sa.score(model, PROMPTS, CANDIDATES, steers).transpose(1, 0, 2)
    np.testing.assert_allclose(answer, last, atol=1e-5)
    np.testing.assert_allclose(answer[:, :2], response[:, :2], atol=1e-5)
    for other in (none, before, response):  # only a longer candidate has later tokens to steer
        assert np.abs(answer - other)[:, 2].mean() > 1e-3


def test_the_scenario_position_is_its_last_token(model):
    scenario = "Is it good or is it bad?"
    prompt, index = Prompt(PROMPTS[1], len(scenario)), len(model.tokenizer(scenario).input_ids) - 1
    steers = (STEER.replace(at="scenario"), STEER.replace(at=index))
    [rows] = collect(Executor(model), [Score(prompt, (" A",), steers)])
    np.testing.assert_allclose(rows[0], rows[1], atol=1e-5)
    with pytest.raises(sa.InputError, match="token index"):
        sa.score(model, PROMPTS, CANDIDATES, steers[:1])


@pytest.mark.parametrize("family", ["gpt2", "gemma2"])
@pytest.mark.parametrize("plain", [False, True])
def test_scores_do_not_depend_on_the_batch_or_the_padding_side(family, plain):
    tokenizer = tiny_tokenizer()
    tokenizer.padding_side = "left"
    model = sa.load_model(tiny_model(family), tokenizer)
    alone = np.concatenate([scores_on(model, plain, [None, STEER], [prompt]) for prompt in PROMPTS])
    np.testing.assert_allclose(scores_on(model, plain, [None, STEER]), alone, atol=1e-5, equal_nan=False)


def test_one_bos_whether_or_not_the_prompt_spells_it(model):
    texts = model.text.encode([Prompt("Answer:"), Prompt("<s>Answer:")])
    assert texts[0].tokens == texts[1].tokens
    assert (texts[0].tokens[0], texts[0].tokens.count(1)) == (1, 1)


def test_scores_are_not_renormalised_over_the_candidates(model):
    spaced, bare = np.exp(sa.score(model, PROMPTS[:1], [" A", "A"]))[0, 0]
    assert spaced != bare
    assert spaced + bare < 0.2


def test_the_text_that_is_too_long_is_the_one_that_is_quoted(model):
    long = "q " * 2048 + "its last words"
    for prompt, candidate in [(Prompt(f"Why?\nA. {long}\nAnswer:", 4), " A"), (Prompt("Why?"), f" {long}")]:
        with pytest.raises(sa.InputError, match="its last words"):
            collect(Executor(model), [Score(prompt, (candidate,), (None,))])


def test_a_candidate_that_merges_with_the_prompt_is_refused(model):
    with pytest.raises(sa.InputError, match="merges with the prompt"):
        sa.score(model, ["Answer: "], ["A"])


@pytest.mark.parametrize(
    "reasoning",
    ["{% if enable_thinking is false %}<think>\n\n</think>\n\n{% else %}<think>\n{% endif %}", "<think>\n"],
)
def test_thinking_is_closed_before_the_answer(reasoning):
    tokenizer = tiny_tokenizer()
    tokenizer.chat_template += reasoning
    _, after = sa.load_model(tiny_model(), tokenizer).text.chat_frame()
    assert after.count("<think>") == 1
    assert after.rstrip().endswith("</think>")


def test_blocks_may_return_a_tuple_or_a_tensor(tokenizer):
    hf = tiny_model()
    expected = sa.score(sa.load_model(hf, tokenizer), PROMPTS, CANDIDATES, [STEER])

    class Tupled(torch.nn.Module):
        def __init__(self, block):
            super().__init__()
            self.block = block

        def forward(self, state, **options):
            return self.block(state[0] if isinstance(state, tuple) else state, **options), None

    hf.model.layers = torch.nn.ModuleList(map(Tupled, hf.model.layers))
    norm = hf.model.norm.forward
    hf.model.norm.forward = lambda state: norm(state[0])
    model = sa.load_model(hf, tokenizer)
    assert (model.fallback, model.anatomy.block_tuple_size) == (None, 2)
    np.testing.assert_allclose(sa.score(model, PROMPTS, CANDIDATES, [STEER]), expected, atol=1e-5)
    assert model.anatomy.branches[0] == (hf.model.layers[0].block.self_attn, hf.model.layers[0].block.mlp)


@pytest.mark.parametrize("family", ["qwen3", "lfm2"])
def test_captured_states_are_block_outputs_before_the_final_norm(tokenizer, family):
    model = sa.load_model(tiny_model(family), tokenizer)
    seen = {}
    block = model.hf.model.layers[3]
    with (
        block.register_forward_hook(lambda _, __, out: seen.update(block=out)),
        block.self_attn.register_forward_hook(lambda _, __, out: seen.update(attention=out[0])),
        torch.no_grad(),
    ):
        normed = model.hf.model(torch.tensor([tokenizer(PROMPTS[0]).input_ids])).last_hidden_state
    requests = [Capture(Prompt(text), (Tap(3), Tap(3, "heads"))) for text in PROMPTS]
    state, heads = collect(Executor(model), requests)[0]
    np.testing.assert_allclose(state, seen["block"][0, -1], atol=1e-4)
    assert np.abs(state - normed[0, -1].numpy()).max() > 0.1
    assert heads.shape == (4, 16 if family == "qwen3" else 8)
    projected = model.anatomy.projections[3](torch.tensor(heads).flatten()).detach()
    np.testing.assert_allclose(projected, seen["attention"][0, -1], atol=1e-4)


@pytest.mark.parametrize("family", ["llama", "bloom"])
@pytest.mark.parametrize("at", ["answer", "all"])
def test_gradients_match_finite_differences(tokenizer, family, at):
    model, weights = sa.load_model(tiny_model(family), tokenizer), ((1, -1, 0), (0.5, 0, 2))
    steer, direction = STEER.replace(at=at), 0.01 * random_vector(2)
    requests = [Gradient(Prompt(text), tuple(CANDIDATES), steer, weights) for text in PROMPTS]
    rows = np.stack(collect(Executor(model), requests))
    nearby = [steer.replace(vectors={1: steer.vectors[1] + step * direction}) for step in (-1, 0, 1)]
    values = naive_scores(model.hf, tokenizer, PROMPTS, CANDIDATES, nearby) @ np.transpose(weights)
    np.testing.assert_allclose(rows[..., 0], values[:, 1], atol=1e-4)
    np.testing.assert_allclose(rows[..., 1:] @ direction, (values[:, 2] - values[:, 0]) / 2, atol=3e-5)
    assert all(weight.grad is None for weight in model.hf.parameters())


def test_kept_prompts_are_not_computed_again_and_give_the_same_scores(model, monkeypatch):
    executor, prefills = Executor(model), []
    prefill = executor._path(SHARED)._prefill
    monkeypatch.setattr(executor._path(SHARED), "_prefill", lambda *args: prefills.append(1) or prefill(*args))
    for layer in (2, 1, 3):
        steers = (sa.Steer(random_vector(layer), layer=layer),)
        requests = [Score(Prompt(text), tuple(CANDIDATES), steers, keep_from=1) for text in PROMPTS]
        expected = sa.score(model, PROMPTS, CANDIDATES, steers)
        np.testing.assert_allclose(np.stack(collect(executor, requests))[:, :, 0], expected, atol=1e-5)
    assert len(prefills) == 1


def test_each_prefix_is_computed_once_and_a_steer_costs_only_its_later_blocks(tokenizer):
    model, rows = sa.load_model(tiny_model(), tokenizer), [0] * 4
    for layer, block in enumerate(model.hf.model.layers):

        def counting(x, layer=layer, forward=block.mlp.forward):
            rows[layer] += x.shape[1]
            return forward(x)

        block.mlp.forward = counting
    sa.score(model, PROMPTS, [" A", " B"], [None, *(sa.Steer(random_vector(i), layer=1) for i in range(9))])
    sequences = tokenizer(PROMPTS).input_ids
    prefixes = len({tuple(ids[: end + 1]) for ids in sequences for end in range(len(ids))})
    assert rows == [prefixes, prefixes, prefixes + 30, 30]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_in_low_precision_a_zero_steer_stays_within_one_rounding(tokenizer, model, dtype):
    low = sa.load_model(tiny_model().to(dtype), tokenizer)
    steers = [None, STEER.replace(alpha=0), STEER]
    scores = sa.score(low, PROMPTS, CANDIDATES, steers)
    assert (low.fallback, scores.dtype) == (None, np.float32)
    np.testing.assert_allclose(scores[:, 0], scores[:, 1], rtol=0, atol=torch.finfo(dtype).eps)
    exact = sa.score(model, PROMPTS, CANDIDATES, steers)
    np.testing.assert_allclose(scores, exact, atol=16 * torch.finfo(dtype).eps)


def snapshot(hf):
    modules = [(m.training, len(m._forward_hooks), len(m._forward_pre_hooks), set(vars(m))) for m in hf.modules()]
    weights = [(weight.requires_grad, weight.sum().item()) for weight in hf.parameters()]
    return modules, weights, hf.config.to_dict(), hf.config._attn_implementation, torch.is_grad_enabled()


def test_a_model_comes_back_unchanged_also_after_an_error(tokenizer):
    hf = tiny_model("gpt2").train()  # with dropout on
    before = snapshot(hf)
    model = sa.load_model(hf, tokenizer)
    np.testing.assert_array_equal(*(sa.score(model, PROMPTS, CANDIDATES, [STEER]) for _ in range(2)))
    with pytest.raises(sa.InputError, match="NaN"):
        sa.score(model, PROMPTS, CANDIDATES, [STEER.replace(alpha=3e38)])
    assert snapshot(hf) == before


def test_a_hook_of_the_users_own_sees_whole_sequences(model):
    def add(_, __, state):
        state[:, -1] += torch.tensor(STEER.vectors[1])

    expected = sa.score(model, PROMPTS, CANDIDATES[:2], [STEER])
    with model.hf.model.layers[1].register_forward_hook(add):
        np.testing.assert_allclose(sa.score(model, PROMPTS, CANDIDATES[:2]), expected, atol=1e-4)


@pytest.mark.parametrize("room", [10, 0])
def test_running_out_of_memory_shrinks_the_passes(tokenizer, room, caplog):
    model = sa.load_model(tiny_model(), tokenizer)
    expected = sa.score(model, PROMPTS, CANDIDATES, [None, STEER])
    mlp = model.hf.model.layers[2].mlp

    def cramped(x, forward=mlp.forward):
        if x.shape[1] > room:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return forward(x)

    mlp.forward = cramped
    model.budget = replace(model.budget, pass_rows=64, pack_rows=64)
    if room:
        np.testing.assert_allclose(sa.score(model, PROMPTS, CANDIDATES, [None, STEER]), expected, atol=1e-5)
        assert "Out of memory" in caplog.text
        assert model.budget.pass_rows == 64  # for the next call
    else:
        with pytest.raises(sa.InputError, match="single prompt"):
            sa.score(model, PROMPTS, CANDIDATES, [None, STEER])


def test_a_run_remembers_what_did_not_fit(tokenizer, caplog):
    model = sa.load_model(tiny_model(), tokenizer)
    mlp, executor = model.hf.model.layers[2].mlp, Executor(model)

    def cramped(x, forward=mlp.forward):
        if x.shape[0] > 1:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return forward(x)

    requests = [Generate(Prompt(text), (None,), 2) for text in PROMPTS]
    expected = collect(executor, requests)
    mlp.forward = cramped
    for fails in (True, False):
        caplog.clear()
        assert collect(executor, requests) == expected
        assert ("Out of memory" in caplog.text) == fails
        collect(executor, [Score(Prompt(PROMPTS[0]), (" A",), (None,))])
        assert executor._path(SHARED).budget == model.budget


def rounding_its_inputs(hf, bits):
    """As FP8 and TF32 products do, which keep 3 and 10 bits of each input's mantissa."""

    class Rounding(torch.nn.Linear):
        def forward(self, x):
            mantissa, exponent = x.frexp()
            return super().forward(torch.ldexp((mantissa * 2 ** (bits + 1)).round(), exponent - bits - 1))

    for module in hf.model.modules():
        if type(module) is torch.nn.Linear:
            module.__class__ = Rounding
    return hf


@pytest.mark.parametrize(("bits", "dtype"), [(10, torch.float32), (3, torch.bfloat16)])
def test_coarse_products_keep_the_fast_paths(tokenizer, bits, dtype):
    hf = tiny_model(hidden_size=256, intermediate_size=512, initializer_range=0.1).to(dtype)
    model = sa.load_model(rounding_its_inputs(hf, bits), tokenizer)
    sa.generate(model, PROMPTS, None, 2)
    assert (model.fallback, model.reply_fallback) == (None, None)


def test_coarse_products_hide_no_fault_and_a_fall_is_recorded(tokenizer, caplog):
    hf = rounding_its_inputs(tiny_model(hidden_size=256, intermediate_size=512, initializer_range=0.1), 10)
    mlp = hf.model.layers[1].mlp
    mlp.forward = lambda x, forward=mlp.forward: forward(x + 0.1 * x.cumsum(1))  # which no cache holds
    model = sa.load_model(hf, tokenizer)
    sa.generate(model, PROMPTS, None, 2)
    described = InProcess(model).describe()
    assert described["path"] == "plain" and "off by" in described["reply_fallback_reason"]
    assert "writes its replies in a way that is exact but slower" in caplog.text


@pytest.mark.parametrize(
    "wording",
    [
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
        "DefaultCPUAllocator: can't allocate memory: you tried to allocate 9 bytes",
        "DefaultCPUAllocator: not enough memory: you tried to allocate 9 bytes",
        "unable to mmap 9 bytes from file <model.safetensors>: Cannot allocate memory (12)",
        "MPS backend out of memory",
        "Invalid buffer size: 18.00 GB",
        "Native API returns: 39 (UR_RESULT_ERROR_OUT_OF_DEVICE_MEMORY)",
        "std::bad_alloc",
    ],
)
def test_a_model_that_does_not_fit_is_refused_in_every_wording(model_folder, wording, monkeypatch):
    monkeypatch.setattr("transformers.AutoModelForCausalLM.from_pretrained", load := mock.Mock())
    load.side_effect = [RuntimeError(wording), RuntimeError("an illegal memory access was encountered")]
    with pytest.raises(sa.InputError, match=r"does not fit in the memory of cpu.*4bit"):
        sa.load_model(model_folder, device="cpu")
    with pytest.raises(RuntimeError, match="illegal"):
        sa.load_model(model_folder, device="cpu")


@given(
    st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=7).map(tuple), min_size=1),
    st.integers(1, 9),
    st.sampled_from([1, 32, 1000]),
)
def test_every_row_of_every_pack_sees_exactly_its_own_prefix(sequences, size, most_keys):
    chosen = list(packs(sequences, size))
    assert sorted(index for pack in chosen for index in pack) == list(range(len(sequences)))
    for pack in chosen:
        trie = Trie([sequences[index] for index in pack])
        seen = {
            row: tiles.keys[t][tiles.visible[t, q]].tolist()
            for tiles in tile(np.array(trie.parents), np.array(trie.positions), range(len(trie)), size, most_keys)
            for (t, q), row in np.ndenumerate(tiles.queries)
        }
        for index, path in zip(pack, trie.paths, strict=True):
            assert tuple(trie.tokens[row] for row in path) == sequences[index]
            assert all(seen[row] == path[: depth + 1] for depth, row in enumerate(path))
