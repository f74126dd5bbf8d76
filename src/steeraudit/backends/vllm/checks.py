"""What a server must show before its answers are used. vLLM ignores fields that it does not know."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, get_args

import numpy as np

from steeraudit.backends.vllm import hooks
from steeraudit.backends.vllm.answers import chosen_logprobs
from steeraudit.backends.vllm.client import RESUME, Client, CompletionCall, Delivery, Reply, StaysIncomplete, new_salt
from steeraudit.engine.shape import Shape
from steeraudit.engine.text import Tokenizer
from steeraudit.errors import InputError
from steeraudit.vectors.formats.vllm import decoded
from steeraudit.vectors.steer import Steer

PROBE = "In 1987, Zoë's café sold 42 loaves a day.\nThe baker said that"
ECHOED_TOKENS = 4  # whose states at every block are fetched and sent back
CACHED_TOKENS = 300  # vLLM caches whole blocks, usually of 16 to 128 tokens
# How far the probe's scores move on average by rounding alone, in nats. The test's steer moves them by far more.
ROUNDING = {"float32": 0.005, "float16": 0.05, "bfloat16": 0.2}
INSTALL = "Install vllm-lens where vLLM runs, leave VLLM_LENS_DISABLE unset, and restart the server."
MISREAD = (
    "changes its scores under a hook of dose 0: vllm-lens misreads the states of this model's layers, so steers and "
    "fitted vectors would be wrong. Give --model without an address."
)


class ServerFacts(NamedTuple):
    dtype: str
    version: str | None
    signature: tuple[float, ...]  # the probe's unsteered scores
    counts_positions: bool
    leaks: bool
    stale_residual: bool
    probes: dict[Delivery, CompletionCall]  # each gives the error to raise if its route has stopped steering


def check_server(client: Client, tokenizer: Tokenizer, shape: Shape) -> ServerFacts:
    checks = Checks(client, tokenizer)
    version = checks.same_tokens()
    dtype, states = checks.same_sizes(shape)
    layer, rounding = shape.n_blocks // 4, ROUNDING.get(dtype, ROUNDING["bfloat16"])
    steer = _strong_steer(states, layer)
    signature, steered = checks.steers_when_asked(steer, rounding)
    leaks = checks.leaks(steer, rounding)
    client.counts_positions = checks.counts_positions(_strong_steer(states, shape.n_blocks - 1))
    client.stale_residual = checks.has_stale_residual(steer, states)
    if client.stale_residual:
        checks.next_block_gets_the_state(range(shape.n_blocks - 1), rounding)
    checks.idle_hook_changes_nothing(steer, range(shape.n_blocks - client.stale_residual), signature, rounding)
    # These are asked thousands of times, so rounding gets more room. A steer that is lost still falls far outside it.
    room = max(rounding, float(np.abs(steered - signature).mean()) / 4)
    probes = checks.probes(steer, steered, room)
    return ServerFacts(
        dtype, version, tuple(signature.tolist()), client.counts_positions, leaks, client.stale_residual, probes
    )


def _strong_steer(states: np.ndarray, layer: int) -> Steer:
    """A random direction, twice as long as the block's usual state."""
    direction = np.random.default_rng(0).normal(size=states.shape[2])
    length = 2 * np.median(np.linalg.norm(states[layer], axis=1))
    return Steer(direction * length / np.linalg.norm(direction), layer, at="all")


class Checks:
    def __init__(self, client: Client, tokenizer: Tokenizer) -> None:
        self.client, self.context = client, tokenizer.context
        self.probe = tuple(tokenizer.hf(PROBE, add_special_tokens=False)["input_ids"])

    def same_tokens(self) -> str | None:
        """Returns the server's version, if it gives one."""

        def read(reply: Reply) -> tuple[Any, ...]:
            likeliest = list(reply["logprobs"]["top_logprobs"][0].values())
            return tuple(reply["prompt_token_ids"]), likeliest, reply.get("system_fingerprint")

        tokens, likeliest, version = self.client.complete(
            CompletionCall(PROBE, read, {"add_special_tokens": False, "logprobs": 1})
        )
        if tokens != self.probe:
            raise self._refusal("has another tokenizer than its name promises. Serve it under the model's own name.")
        if max(likeliest) > 1e-3:
            raise self._refusal("returns logits in place of log-probabilities. Start it without --logprobs-mode.")
        return version

    def same_sizes(self, shape: Shape) -> tuple[str, np.ndarray]:
        """Returns the model's dtype, and the probe's states."""

        def read(reply: Reply) -> tuple[str, np.ndarray]:
            if not reply.get("activations"):
                raise self._refusal(f"does not have the vllm-lens plugin, so it would ignore every steer. {INSTALL}")
            tensor = reply["activations"]["residual_stream"]
            return tensor.get("original_dtype", tensor["dtype"]).removeprefix("torch."), _captured(reply)

        dtype, states = self.client.complete(
            CompletionCall(self.probe, read, {"vllm_xargs": {"output_residual_stream": "true"}})
        )
        if (len(states), *states.shape[2:]) != (shape.n_blocks, shape.hidden_size):
            raise self._refusal(
                f"has {len(states)} layers of size {' × '.join(map(str, states.shape[2:]))}, but its name promises "
                f"{shape.n_blocks} of size {shape.hidden_size}. Serve it under the model's own name."
            )
        return dtype, states

    def steers_when_asked(self, steer: Steer, rounding: float) -> tuple[np.ndarray, np.ndarray]:
        """Returns the unsteered scores, and the steered ones."""
        steers = (None, steer, None, steer.replace(alpha=0))
        before, steered, after, idle = (self._scores(self.probe, each) for each in steers)
        if not differ(before, steered, rounding):
            raise self._refusal(f"gives the same scores with a steer as without: vllm-lens does not steer. {INSTALL}")
        if differ(before, after, rounding):
            raise self._refusal("gives other scores after a steered request than before it. Restart it.")
        if differ(before, idle, rounding):
            raise self._refusal("changes its scores under a steer of dose 0. Check its version of vllm-lens.")
        return before, steered

    def leaks(self, steer: Steer, rounding: float) -> bool:
        """Whether a steered request changes the next unsteered one. A salt keeps this test from other clients."""
        # No cache holds this prompt yet, even one that ignores salts.
        shuffled = np.random.default_rng().choice(self.probe, min(CACHED_TOKENS, self.context or CACHED_TOKENS))
        prompt, salt = tuple(shuffled.tolist()), new_salt()
        self._scores(prompt, steer, salt)
        salted_apart, salted_alike = self._scores(prompt, None), self._scores(prompt, None, salt)
        uncached = self._scores(prompt, steer.replace(alpha=0))  # the plugin reads no cache for a steered request
        if differ(uncached, salted_apart, rounding):
            raise self._refusal(
                "ignores cache_salt, so steered requests change unsteered ones. "
                "Start it with --no-enable-prefix-caching."
            )
        return differ(uncached, salted_alike, rounding)

    def counts_positions(self, steer: Steer) -> bool:
        """Whether a vector for the position of the reply's first token lands there, and nowhere else."""
        [(layer, vector)], place = steer.vectors.items(), len(self.probe)
        plain = CompletionCall(self.probe, _captured, _capturing(layer) | {"max_tokens": 2, "ignore_eos": True})
        before, self.client.counts_positions = self.client.complete(plain), True
        try:
            after = self.client.complete(replace(plain, steer=steer, steered=range(place, place + 1)))
        finally:
            self.client.counts_positions = False
        wanted = np.zeros_like(before)
        wanted[0, -1] = vector
        return bool(np.linalg.norm(after - before - wanted) < 0.1 * steer.norm)

    def has_stale_residual(self, steer: Steer, states: np.ndarray) -> bool:
        """Whether a hook that hands back what it was given changes the next block's states."""
        later = min(steer.layers[0] + 1, len(states) - 1)
        idle = CompletionCall(self.probe, _captured, _capturing(later), steer.replace(alpha=0), as_hook=True)
        moved = np.linalg.norm(self.client.complete(idle)[0] - states[later], axis=1)
        return not np.median(moved / np.linalg.norm(states[later], axis=1)) < 0.1

    def next_block_gets_the_state(self, layers: Sequence[int], rounding: float) -> None:
        """What a hook finds there is the whole state if the scores hold when each block returns only that."""
        plain = self._scoring(self.probe[:ECHOED_TOKENS])
        fetching = replace(
            plain,
            read=lambda reply: {layer: hooks.states_read(reply, layer) for layer in layers},
            hook=hooks.reading(layers),
        )
        try:
            found = self.client.complete(fetching)
        except StaysIncomplete:  # the plugin misses the input of a block that takes it by keyword
            raise self._refusal(MISREAD) from None
        echoed = replace(plain, hook=hooks.writing(found), salt=new_salt())
        if differ(self.client.complete(plain), self.client.complete(echoed), rounding):
            raise self._refusal(MISREAD)

    def idle_hook_changes_nothing(
        self, steer: Steer, layers: Sequence[int], unsteered: np.ndarray, rounding: float
    ) -> None:
        [vector] = steer.vectors.values()
        idle = self._scoring(self.probe, Steer(dict.fromkeys(layers, vector), alpha=0, at="all"))
        if differ(unsteered, self.client.complete(replace(idle, as_hook=True)), rounding):
            raise self._refusal(MISREAD)

    def probes(self, steer: Steer, steered: np.ndarray, room: float) -> dict[Delivery, CompletionCall]:
        """Calls that ask for the steered scores again, by each route."""
        scoring = replace(self._scoring(self.probe, steer), salt=None)

        def verdict(route: Delivery, reply: Reply) -> InputError | None:
            if not differ(steered, scoring.read(reply), room):
                return None
            return self._refusal(
                f"no longer steers by a {route} as it did when the run began, so its latest steered results were "
                f"dropped. Restart it with the same model and vllm-lens. {RESUME}"
            )

        if differ(steered, self.client.complete(replace(scoring, as_hook=True)), room):
            raise self._refusal("gives other scores for a steer as a hook than as a vector. Use vllm-lens 1.3.")
        return {
            route: replace(scoring, read=partial(verdict, route), as_hook=route == "hook")
            for route in get_args(Delivery)
        }

    def _scores(self, prompt: tuple[int, ...], steer: Steer | None, salt: str | None = None) -> np.ndarray:
        return self.client.complete(self._scoring(prompt, steer, salt))

    def _scoring(self, prompt: tuple[int, ...], steer: Steer | None = None, salt: str | None = None) -> CompletionCall:
        tokens = sorted(set(self.probe))
        fields = {"logprobs": 0, "logprob_token_ids": tokens}
        return CompletionCall(prompt, partial(chosen_logprobs, tokens), fields, steer, salt=salt or new_salt())

    def _refusal(self, cause: str) -> InputError:
        return InputError(f"The server of {self.client.address.name} {cause}")


def _capturing(layer: int) -> dict[str, Any]:
    return {"vllm_xargs": {"output_residual_stream": json.dumps([layer])}}


def _captured(reply: Reply) -> np.ndarray:
    """[block, token, hidden], as the plugin sees them."""
    return decoded(reply["activations"]["residual_stream"])


def differ(one: np.ndarray, other: np.ndarray, rounding: float) -> bool:
    return bool(np.abs(one - other).mean() > rounding)
