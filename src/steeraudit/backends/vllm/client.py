"""Completions from a vLLM server: how a call is steered and salted, checked, retried, and run beside others.

The formats are those of vLLM 0.30 and vllm-lens 1.3.
"""

import json
import logging
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from itertools import islice
from threading import Lock
from typing import Any, Literal, TypeVar

from steeraudit.backends.vllm import hooks
from steeraudit.core.address import Address
from steeraudit.core.connection import Connection, ServerFault
from steeraudit.errors import InputError
from steeraudit.vectors.formats.vllm import steering_fields
from steeraudit.vectors.steer import Steer

log = logging.getLogger("steeraudit")
K = TypeVar("K")
Reply = dict[str, Any]  # the completion's one choice, and beside it what the plugin adds
Delivery = Literal["vector", "hook"]  # how a steer reaches the model

IN_FLIGHT = 64
TIMEOUT_SECONDS, SECONDS_PER_TOKEN = 600.0, 0.5  # a completion may wait behind many others
ATTEMPTS = 3  # at a reply that arrives but is not whole. The connection retries other failures.
# Whatever is left unset, the server fills in from the model's own generation settings.
GREEDY = {"temperature": 0, "top_p": 1, "top_k": 0, "min_p": 0, "repetition_penalty": 1, "max_tokens": 1}
AS_IDS = {"return_token_ids": True, "return_tokens_as_token_ids": True}
RESUME = "A run keeps its results so far, and the same command resumes it."


class Incomplete(Exception):
    """A reply that is not all that was asked for. The message completes "The server sent ..."."""


class StaysIncomplete(InputError):
    """The server answers, but never with all that was asked for."""


@dataclass(frozen=True)
class CompletionCall:
    """One completion. `read` takes the result from its reply."""

    prompt: tuple[int, ...] | str
    read: Callable[[Reply], Any]
    fields: Mapping[str, Any] = field(default_factory=dict)
    steer: Steer | None = None
    steered: range | None = None  # the positions of the steered tokens; None for all
    salt: str | None = None  # in place of the usual one
    as_hook: bool = False  # even where a vector could express the steer
    hook: hooks.Hook | None = None  # for a call with no steer


def new_salt() -> str:
    return secrets.token_hex(16)


class Client:
    def __init__(self, address: Address) -> None:
        self.address, self._connection = address, Connection(address)
        # Unsteered calls share a cache with each other, and not with other clients, who may have steered theirs.
        self._unsteered_salt = new_salt()
        # vllm-lens 1.3 counts positions from the start of each piece that the server feeds, not of the prompt.
        self.counts_positions = False
        self.stale_residual = False  # see hooks.py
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

    def complete_all(self, calls: Iterable[tuple[K, CompletionCall]], at_once: int) -> Iterator[dict[K, Any]]:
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

    def complete(self, call: CompletionCall) -> Any:
        server = f"The server of {self.address.name}"
        for _ in range(ATTEMPTS):
            try:
                return self._attempt(call)
            except ServerFault as fault:
                raise InputError(f"{server} failed: {fault}. {fault.detail} {RESUME}") from None
            except Incomplete as incomplete:
                sent = str(incomplete)
        raise StaysIncomplete(f"{server} sent, {ATTEMPTS} times over, {sent}. {RESUME}")

    def route(self, call: CompletionCall) -> Delivery | None:
        if not call.steer:
            return None
        is_expressed = call.steer.op == "add" and (call.steered is None or self.counts_positions)
        return "vector" if is_expressed and not call.as_hook else "hook"

    def _attempt(self, call: CompletionCall) -> Any:
        hook = self._hook(call)
        body = self._body(call, hook)
        options: Any = {"timeout": TIMEOUT_SECONDS + SECONDS_PER_TOKEN * (body["max_tokens"] - 1)}
        text = self._connection.send(lambda api: api.post("/completions", cast_to=str, body=body, options=options))
        try:
            whole = json.loads(text)
            reply = whole | whole["choices"][0]
            if not isinstance(call.prompt, str) and reply["prompt_token_ids"] != list(call.prompt):
                raise Incomplete("the reply to other tokens than it was given. Check that nothing shortens prompts")
            if hook:
                _require_run(hook, reply)
            return call.read(reply)
        except InputError:
            raise
        except (LookupError, TypeError, ValueError):
            raise Incomplete("a reply that is cut short, or is not vLLM's. Check what runs at that address") from None

    def _hook(self, call: CompletionCall) -> hooks.Hook | None:
        """Every steered call has one, since nothing else in a reply tells whether the plugin was there."""
        if not call.steer:
            return call.hook
        if self.route(call) == "vector":
            return hooks.watching(call.steer.layers)
        if not call.as_hook and self._first_hook.acquire(blocking=False):
            log.info("vllm-lens's vectors cannot express this steer, so it goes as a hook that runs on the server.")
        return hooks.steering(call.steer, call.steered or range(len(call.prompt) + call.fields.get("max_tokens", 1)))

    def _body(self, call: CompletionCall, hook: hooks.Hook | None) -> dict[str, Any]:
        # A steered call writes its states to the prefix cache, where no other call may find them.
        salt = call.salt or (new_salt() if call.steer else self._unsteered_salt)
        body: dict[str, Any] = {"model": self.address.model, "prompt": call.prompt, "cache_salt": salt}
        body |= {**GREEDY, **AS_IDS, **call.fields}
        if not hook:
            return body
        vectors = steering_fields(call.steer, call.steered) if call.steer and self.route(call) == "vector" else {}
        return body | {"vllm_xargs": body.get("vllm_xargs", {}) | vectors | hook.fields(self.stale_residual)}


def _require_run(hook: hooks.Hook, reply: Reply) -> None:
    if not hooks.saved_by_hook(reply):
        raise Incomplete(
            "a reply with no sign of the hook that went with its request, so vllm-lens did not run for it. Check that "
            "every server at that address has the plugin, and that nothing on the way removes apply_hooks"
        )
    if not hook.saw_each_token(reply):
        raise Incomplete(
            "a reply whose tokens were not each steered once. Turn off speculative decoding, or give it more cache"
        )
