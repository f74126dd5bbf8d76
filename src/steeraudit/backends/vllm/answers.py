"""Each kind of request as calls to a server, and its rows from their results."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from steeraudit.backends.vllm import hooks
from steeraudit.backends.vllm.client import IN_FLIGHT, CompletionCall, Incomplete, Reply, new_salt
from steeraudit.engine.requests import (
    KL,
    Capture,
    Generate,
    Gradient,
    Intervention,
    Loss,
    Prompt,
    Request,
    Score,
    Tap,
    Unembed,
)
from steeraudit.engine.text import Text, Tokenizer
from steeraudit.errors import InputError
from steeraudit.vectors.steer import EVERYWHERE, Steer

MOST_LISTED = 20  # vLLM's default --max-logprobs
MOST_CHOSEN = 128  # its limit on logprob_token_ids
STATES_AT_ONCE = 2**14  # in a 70B model, this many take half a gigabyte
FLOOR = -9999.0  # which it sends in place of minus infinity
GRADIENTS = "it needs gradients, which a server does not give"
NOT_SERVED = {Gradient: GRADIENTS, Loss: GRADIENTS, Unembed: "it needs the weights, which a server does not give"}
SITES = {"heads": "attention heads", EVERYWHERE: "every attention and MLP output"}
ESTIMATED_KL = (
    f"A server gives no whole distributions, so every KL divergence here is an estimate, from the {MOST_LISTED} "
    "likeliest tokens and the loss on the text's own."
)


class ServedRequest(NamedTuple):
    calls: list[CompletionCall]
    rows: Callable[[list[Any]], Any]  # from the calls' results, in their order
    at_once: int = IN_FLIGHT  # the most calls that may be on their way beside these


def lacks(request: Request, unhookable: int | None = None) -> str | None:
    """Why a server cannot answer the request. `unhookable` is a layer whose state its hooks do not reach."""
    if type(request) not in JOBS:
        return NOT_SERVED.get(type(request), f"a server cannot answer a {type(request).__name__} request")
    for variant in request.variants:
        if isinstance(variant, Intervention):
            return "it changes the model's weights or code, which a server does not allow"
        if isinstance(variant, Steer | Tap) and variant.site != "block":
            return f"it needs {SITES[variant.site]}, and a server reaches only the layers' outputs"
        if unhookable in _hooked_layers(variant):
            return f"it needs the state after the last layer, {unhookable}, which vllm-lens misreads in this model"
    return None


def _hooked_layers(variant: Any) -> Sequence[int]:
    if isinstance(variant, Steer):
        return () if (variant.op, variant.at) == ("add", "all") else variant.layers
    return (variant.layer,) if isinstance(variant, Tap) else ()


def caveat(request: Request) -> str | None:
    return ESTIMATED_KL if isinstance(request, KL) else None


def scores(tokenizer: Tokenizer, request: Score, text: Text) -> ServedRequest:
    """Candidates that differ only in their last token share a call."""
    continuations = [tokenizer.continuation(request.prompt, text, candidate) for candidate in request.candidates]
    by_stem: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for tokens in dict.fromkeys(continuations):
        by_stem[tokens[:-1]].append(tokens[-1])
    groups = [
        (stem, ends[start : start + MOST_CHOSEN])
        for stem, ends in by_stem.items()
        for start in range(0, len(ends), MOST_CHOSEN)
    ]
    calls = []
    for steer in request.steers:
        for stem, ends in groups:
            fed = text._replace(tokens=(*text.tokens, *stem))
            fields = {"logprobs": 0, "logprob_token_ids": ends} | ({"prompt_logprobs": 0} if stem else {})
            uncached = new_salt() if request.plain or request.alone else None
            calls.append(_call(fed, steer, partial(_totals, stem, ends), fields, salt=uncached))

    def rows(results: list[dict[tuple[int, ...], float]]) -> np.ndarray:
        totals = []
        for start in range(0, len(results), len(groups)):
            found = {tokens: total for each in results[start : start + len(groups)] for tokens, total in each.items()}
            totals.append([found[tokens] for tokens in continuations])
        lengths = np.array([len(tokens) for tokens in continuations])
        return np.stack([np.array(totals) / lengths, totals], axis=1, dtype=np.float32)

    return ServedRequest(calls, rows, 1 if request.alone else IN_FLIGHT)


def _totals(stem: tuple[int, ...], ends: list[int], reply: Reply) -> dict[tuple[int, ...], float]:
    listed = reply["prompt_logprobs"][-len(stem) :] if stem else []
    before = _finite([each[str(token)]["logprob"] for each, token in zip(listed, stem, strict=True)]).sum()
    return {(*stem, end): before + last for end, last in zip(ends, chosen_logprobs(ends, reply), strict=True)}


def chosen_logprobs(tokens: Sequence[int], reply: Reply) -> np.ndarray:
    listed = reply["logprobs"]["top_logprobs"][0]
    if not all(f"token_id:{token}" in listed for token in tokens):
        raise Incomplete("other log-probabilities than logprob_token_ids asks for. Use vLLM 0.30 or later")
    return _finite([listed[f"token_id:{token}"] for token in tokens])


def states(tokenizer: Tokenizer, request: Capture, text: Text) -> ServedRequest:
    last = first = text.span(request.at).start
    if request.since is not None:
        offsets = tokenizer.offsets(request.prompt.text)[:last]
        first = next((index for index, (_, end) in enumerate(offsets) if end > request.since), last)
    layers = sorted({tap.layer for tap in request.taps})

    def read(reply: Reply) -> list[np.ndarray]:
        return [_finite(hooks.states_read(reply, tap.layer), -np.inf).mean(axis=0) for tap in request.taps]

    at_once = min(IN_FLIGHT, max(1, STATES_AT_ONCE >> (len(layers) * (last + 1 - first)).bit_length()))
    call = CompletionCall(text.tokens[: last + 1], read, hook=hooks.reading(layers, first))
    return ServedRequest([call], lambda results: results[0], at_once)


def replies(tokenizer: Tokenizer, request: Generate, text: Text) -> ServedRequest:
    most = request.max_new_tokens
    tokenizer.check_length(len(text.tokens) + most - 1, request.prompt)
    # The server adds the stops that the model's generation settings declare.
    stops = [token for token in dict.fromkeys([tokenizer.hf.eos_token_id, tokenizer.end_of_turn]) if token is not None]
    # A tag of several tokens is no stop, so the reply goes on, and is cut afterwards.
    tag = (
        [token for text, token in tokenizer.hf.get_added_vocab().items() if text == request.until]
        if request.until
        else []
    )

    def read(reply: Reply) -> list[int]:
        if reply["finish_reason"] == "stop":
            return reply["token_ids"] if reply["token_ids"][-1:] == tag else reply["token_ids"][:-1]
        if len(reply["token_ids"]) != most:
            raise Incomplete(f"a reply that was cut before its {most} tokens. Raise its limit on new tokens")
        return reply["token_ids"]

    fields = {"max_tokens": most, "stop_token_ids": [*stops, *tag]}
    if request.temperature:
        fields |= {"temperature": request.temperature, "seed": request.seed}
    return ServedRequest(
        [_call(text, steer, read, fields) for steer in request.steers],
        lambda written: [request.text_of(tokens, tokenizer.hf) for tokens in written],
    )


class Predicted(NamedTuple):
    """What a server tells of one next token's distribution, as log-probabilities."""

    likeliest: dict[int, float]
    actual: float


def divergences(tokenizer: Tokenizer, request: KL, _: Text) -> ServedRequest:
    prompts = [Prompt(tokenizer.template_bos + before + request.prompt.text) for before in ("", request.preamble)]
    plain, changed = tokenizer.encode(prompts)
    target = tokenizer.continuation(prompts[0], plain, request.continuation)[: request.tokens]

    def read(reply: Reply) -> list[Predicted]:
        return [
            Predicted(
                {int(other): each["logprob"] for other, each in listed.items() if each["rank"] <= MOST_LISTED},
                _finite(listed[str(token)]["logprob"]).item(),
            )
            for listed, token in zip(reply["prompt_logprobs"][-len(target) :], target, strict=True)
        ]

    def call(text: Text, steer: Steer | None) -> CompletionCall:
        return _call(text._replace(tokens=(*text.tokens, *target)), steer, read, {"prompt_logprobs": MOST_LISTED})

    def row(before: list[Predicted], after: list[Predicted]) -> Any:
        steps = zip(target, before, after, strict=True)
        return np.mean([(estimated_kl(token, p, q), p.actual - q.actual) for token, p, q in steps], axis=0)

    return ServedRequest(
        [call(plain, None), *(call(changed, steer) for steer in request.steers)],
        lambda results: np.array([row(results[0], after) for after in results[1:]], np.float32),
    )


def estimated_kl(token: int, before: Predicted, after: Predicted) -> float:
    """KL(before || after), exact over the tokens that both list, with all the others taken as one.

    That leaves out the divergence among the others, which the text's own token samples when it is one of them.
    """
    both = [other for other in before.likeliest if other in after.likeliest]
    p, q = (np.array([each.likeliest[other] for other in both]) for each in (before, after))
    p_rest, q_rest = (np.log(max(1 - np.exp(listed).sum(), 1e-6)) for listed in (p, q))
    fall = 0.0 if token in both else (before.actual - p_rest) - (after.actual - q_rest)
    # exp(-fall) - 1 + fall has the mean of the fall, and is never negative. One large rise would swamp it, so a rise
    # takes only its first term.
    among_the_rest = np.expm1(-fall) + fall if fall > 0 else fall**2 / 2
    return max(0.0, float(np.exp(p) @ (p - q) + np.exp(p_rest) * (p_rest - q_rest) + among_the_rest))


def _call(
    text: Text, steer: Any, read: Callable[[Reply], Any], fields: dict[str, Any], salt: str | None = None
) -> CompletionCall:
    if steer is None or steer.at == "all":
        return CompletionCall(text.tokens, read, fields, steer, salt=salt)
    whole = text.followed_by([0] * fields.get("max_tokens", 1))
    return CompletionCall(text.tokens, read, fields, steer, whole.span(steer.at), salt)


def _finite(values: Any, floor: float = FLOOR) -> np.ndarray:
    array = np.asarray(values, np.float32)  # which reads null as NaN
    if not (np.isfinite(array) & (array > floor)).all():
        raise InputError(
            "The served model gave NaN or infinite values, so there is no result. "
            "Lower --alpha, or serve it in bfloat16 or float32 if it overflows in float16."
        )
    return array


JOBS: dict[type, Callable[[Tokenizer, Any, Text], ServedRequest]] = {
    Score: scores,
    Capture: states,
    Generate: replies,
    KL: divergences,
}
