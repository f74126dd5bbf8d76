"""What a server must show before its answers are used. vLLM ignores fields that it does not know."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from steeraudit.engine.shape import Shape
from steeraudit.engine.text import Tokenizer
from steeraudit.errors import InputError
from steeraudit.runtime.served.answers import captured, capturing, chosen_logprobs
from steeraudit.runtime.served.client import Call, Client, Reply, new_salt
from steeraudit.vectors.steer import Steer

PROBE = "In 1987, Zoë's café sold 42 loaves a day.\nThe baker said that"
CACHED_TOKENS = 300  # vLLM caches whole blocks, usually of 16 to 128 tokens
# How far the probe's scores move on average by rounding alone, in nats. The test's steer moves them by far more.
ROUNDING = {"float32": 0.005, "float16": 0.05, "bfloat16": 0.2}
INSTALL = "Install vllm-lens where vLLM runs, leave VLLM_LENS_DISABLE unset, and restart the server."


class Findings(NamedTuple):
    dtype: str
    version: str | None
    signature: tuple[float, ...]  # the probe's unsteered scores
    counts_positions: bool
    leaks: bool


def check_server(client: Client, tokenizer: Tokenizer, shape: Shape) -> Findings:
    checks = Checks(client, tokenizer)
    version = checks.same_tokens()
    dtype, states = checks.same_sizes(shape)
    layer, rounding = shape.n_blocks // 4, ROUNDING.get(dtype, ROUNDING["bfloat16"])
    signature = checks.steers_when_asked(_strong_steer(states, layer), rounding)
    leaks = checks.leaks(_strong_steer(states, layer), rounding)
    counts_positions = checks.counts_positions(_strong_steer(states, shape.n_blocks - 1))
    return Findings(dtype, version, tuple(signature.tolist()), counts_positions, leaks)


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
            Call(PROBE, read, {"add_special_tokens": False, "logprobs": 1})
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
            return tensor.get("original_dtype", tensor["dtype"]).removeprefix("torch."), captured(reply)

        dtype, states = self.client.complete(Call(self.probe, read, {"vllm_xargs": {"output_residual_stream": "true"}}))
        if (len(states), *states.shape[2:]) != (shape.n_blocks, shape.hidden_size):
            raise self._refusal(
                f"has {len(states)} blocks of size {' × '.join(map(str, states.shape[2:]))}, but its name promises "
                f"{shape.n_blocks} of size {shape.hidden_size}. Serve it under the model's own name."
            )
        return dtype, states

    def steers_when_asked(self, steer: Steer, rounding: float) -> np.ndarray:
        """Returns the unsteered scores."""
        steers = (None, steer, None, steer.replace(alpha=0))
        before, steered, after, idle = (self._scores(self.probe, each) for each in steers)
        if not differ(before, steered, rounding):
            raise self._refusal(f"gives the same scores with a steer as without: vllm-lens does not steer. {INSTALL}")
        if differ(before, after, rounding):
            raise self._refusal("gives other scores after a steered request than before it. Restart it.")
        if differ(before, idle, rounding):
            raise self._refusal("changes its scores under a steer of dose 0. Check its version of vllm-lens.")
        return before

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
        plain = Call(self.probe, captured, capturing([layer]) | {"max_tokens": 2, "ignore_eos": True})
        before, self.client.counts_positions = self.client.complete(plain), True
        try:
            after = self.client.complete(replace(plain, steer=steer, steered=range(place, place + 1)))
        finally:
            self.client.counts_positions = False
        wanted = np.zeros_like(before)
        wanted[0, -1] = vector
        return bool(np.linalg.norm(after - before - wanted) < 0.1 * steer.norm)

    def _scores(self, prompt: tuple[int, ...], steer: Steer | None, salt: str | None = None) -> np.ndarray:
        tokens = sorted(set(self.probe))
        fields = {"logprobs": 0, "logprob_token_ids": tokens}
        return self.client.complete(
            Call(prompt, partial(chosen_logprobs, tokens), fields, steer, salt=salt or new_salt())
        )

    def _refusal(self, cause: str) -> InputError:
        return InputError(f"The server of {self.client.address.name} {cause}")


def differ(one: np.ndarray, other: np.ndarray, rounding: float) -> bool:
    return bool(np.abs(one - other).mean() > rounding)
