"""Completions from a vLLM server: how a call is steered and salted, checked, retried, and run beside others.

The formats are those of vLLM 0.30 and vllm-lens 1.3.
"""

import base64
import inspect
import json
import logging
import pickle
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from itertools import islice
from threading import Lock
from typing import Any, TypeVar

from steeraudit.core.address import Address
from steeraudit.core.connection import Connection, ServerFault
from steeraudit.errors import InputError
from steeraudit.runtime.served import hook
from steeraudit.vectors import operators
from steeraudit.vectors.formats.vllm import steering_fields
from steeraudit.vectors.steer import Steer

log = logging.getLogger("steeraudit")
K = TypeVar("K")
Reply = dict[str, Any]  # the completion's one choice, and beside it what the plugin adds

IN_FLIGHT = 64
TIMEOUT_SECONDS, SECONDS_PER_TOKEN = 600.0, 0.5  # a completion may wait behind many others
ATTEMPTS = 3  # at a reply that arrives but is not whole. The connection retries other failures.
# Whatever is left unset, the server fills in from the model's own generation settings.
GREEDY = {"temperature": 0, "top_p": 1, "top_k": 0, "min_p": 0, "repetition_penalty": 1, "max_tokens": 1}
AS_IDS = {"return_token_ids": True, "return_tokens_as_token_ids": True}
HOOK_SOURCE = f"{inspect.getsource(operators)}\n{inspect.getsource(hook)}"


class Incomplete(Exception):
    """A reply that is not all that was asked for. The message completes "The server sent ..."."""


@dataclass(frozen=True)
class Call:
    """One completion. `read` takes the result from its reply."""

    prompt: tuple[int, ...] | str
    read: Callable[[Reply], Any]
    fields: Mapping[str, Any] = field(default_factory=dict)
    steer: Steer | None = None
    steered: range | None = None  # the positions of the steered tokens; None for all
    salt: str | None = None  # in place of the usual one


def new_salt() -> str:
    return secrets.token_hex(16)


class Client:
    def __init__(self, address: Address) -> None:
        self.address, self._connection = address, Connection(address)
        # Unsteered calls share a cache with each other, and not with other clients, who may have steered theirs.
        self._unsteered_salt = new_salt()
        # vllm-lens 1.3 counts positions from the start of each piece that the server feeds, not of the prompt.
        self.counts_positions = False
        self._first_hook = Lock()

    def close(self) -> None:
        self._connection.close()

    def models(self) -> list[dict[str, Any]]:
        try:
            cards = json.loads(self._connection.send(lambda client: client.get("/models", cast_to=str)))["data"]
            return [card for card in cards if card["id"]]
        except ServerFault as fault:
            raise InputError(f"The server of {self.address.name} does not answer: {fault}. {fault.detail}") from None
        except (LookupError, TypeError, ValueError):
            raise InputError(f"{self.address.name} lists no models. Check that the address ends in /v1.") from None

    def complete_all(self, calls: Iterable[tuple[K, Call]], at_once: int) -> Iterator[dict[K, Any]]:
        """The results by key, some at a time. After a failure, those on their way still come before its error."""
        waiting, pool = iter(calls), ThreadPoolExecutor(at_once)
        flying: dict[Future[Any], K] = {}
        failure: BaseException | None = None
        try:
            while True:
                room = 0 if failure else at_once - len(flying)
                flying |= {pool.submit(self.complete, call): key for key, call in islice(waiting, room)}
                if not flying:
                    break
                ended = {future: flying.pop(future) for future in wait(flying, return_when=FIRST_COMPLETED).done}
                failure = failure or next(filter(None, (future.exception() for future in ended)), None)
                yield {key: future.result() for future, key in ended.items() if not future.exception()}
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        if failure:
            raise failure

    def complete(self, call: Call) -> Any:
        again = "A run keeps its results so far, and the same command resumes it."
        for _ in range(ATTEMPTS):
            try:
                return self._attempt(call)
            except ServerFault as fault:
                raise InputError(f"The server of {self.address.name} failed: {fault}. {fault.detail} {again}") from None
            except Incomplete as incomplete:
                sent = str(incomplete)
        raise InputError(f"The server of {self.address.name} sent, {ATTEMPTS} times over, {sent}. {again}")

    def _attempt(self, call: Call) -> Any:
        body = self._body(call)
        options: Any = {"timeout": TIMEOUT_SECONDS + SECONDS_PER_TOKEN * (body["max_tokens"] - 1)}
        text = self._connection.send(lambda api: api.post("/completions", cast_to=str, body=body, options=options))
        try:
            whole = json.loads(text)
            reply = whole | whole["choices"][0]
            if not isinstance(call.prompt, str) and reply["prompt_token_ids"] != list(call.prompt):
                raise Incomplete("the reply to other tokens than it was given. Check that nothing shortens prompts")
            if call.steer and "apply_hooks" in body.get("vllm_xargs", ()):
                _require_hooked(reply, call.steer, len(call.prompt))
            return call.read(reply)
        except InputError:
            raise
        except (LookupError, TypeError, ValueError):
            raise Incomplete("a reply that is cut short, or is not vLLM's. Check what runs at that address") from None

    def _body(self, call: Call) -> dict[str, Any]:
        # A steered call writes its states to the prefix cache, where no other call may find them.
        salt = call.salt or (new_salt() if call.steer else self._unsteered_salt)
        body: dict[str, Any] = {"model": self.address.model, "prompt": call.prompt, "cache_salt": salt}
        body |= {**GREEDY, **AS_IDS, **call.fields}
        if not (steer := call.steer):
            return body
        if steer.op == "add" and (call.steered is None or self.counts_positions):
            steering = steering_fields(steer, call.steered)
        else:
            if self._first_hook.acquire(blocking=False):
                log.info("vllm-lens's vectors cannot express this steer, so it goes as a hook that runs on the server.")
            steering = _hook_fields(steer, call.steered or range(len(call.prompt) + body["max_tokens"]))
        return body | {"vllm_xargs": body.get("vllm_xargs", {}) | steering}


@dataclass(frozen=True)
class _Hook:
    """The plugin takes a hook as a pickle. A pickled function suits one version of Python, so this holds its text."""

    op: str
    arguments: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        names = {"__name__": "steeraudit_hook", "source": HOOK_SOURCE, "op": self.op, "arguments": self.arguments}
        return eval, ("exec(source, globals()) or steering_hook(OPERATORS[op].change, *arguments)", names)


def _hook_fields(steer: Steer, steered: range) -> dict[str, str]:
    vectors = {layer: vector.tobytes() for layer, vector in steer.vectors.items()}
    pickled = pickle.dumps(_Hook(steer.op, (vectors, steer.alpha, steered.start, steered.stop)), protocol=4)
    entry = {"fn": {"cloudpickle": base64.b64encode(pickled).decode()}, "layer_indices": list(steer.layers)}
    return {"apply_hooks": json.dumps([entry])}


def _require_hooked(reply: Reply, steer: Steer, prompt_length: int) -> None:
    """Each steered block must have seen each token once. A request that the server restarted has seen some twice."""
    counts = (reply.get("hook_results") or {}).get("0")
    if not counts:
        raise Incomplete("no sign of the hook that steers these tokens. Allow apply_hooks, or add a vector --at all")
    fed = prompt_length + len(reply["token_ids"]) - 1
    allowed = (fed, fed + 1) if reply["finish_reason"] == "stop" else (fed,)  # it may feed the token that stops it
    if not all(counts.get(str(layer)) in allowed for layer in steer.layers):
        raise Incomplete(
            "a reply whose tokens were not each steered once. Turn off speculative decoding, or give it more cache"
        )
