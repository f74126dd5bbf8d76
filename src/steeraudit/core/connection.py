"""Requests to a server, and which failures are worth trying again.

The openai package retries and backs off. Here it is told of the failures that it would misjudge. It is slow to import,
so only code that sends requests imports this module.
"""

import ipaddress
import logging
import os
import re
import socket
import ssl
import time
from collections.abc import Callable, Mapping
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar
from urllib.parse import urlsplit

import openai

from steeraudit.core.address import KEY_FIX, Address
from steeraudit.data.text import quote
from steeraudit.errors import InputError

log = logging.getLogger("steeraudit")
T = TypeVar("T")

TIMEOUT_SECONDS = 120.0
RETRIES = 4
# The package's retries are over in seconds. These further pauses add up to over a minute, the span of most limits.
PAUSES = (1, 2, 4, 8, 16, 32)
LONGEST_PAUSE = 15 * 60
ANTHROPIC_LIMITS = ("Your credit balance is too low", "You have reached your specified")  # each an HTTP 400
FAILED_FINISHES = ("error", "abort", "insufficient_system_resource")
MODERATION = re.compile(r"flagged|moderation|guardrail|content.(?:policy|filter)", re.IGNORECASE)


class ServerFault(Exception):
    """The request itself failed. `detail` is the server's own account, and what to do about it."""

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(cause)
        self.detail = detail


class Rejected(ServerFault):
    """The server works, but will not take this request."""


class Connection:
    def __init__(self, spec: Address) -> None:
        self.spec, self._key, self._who = spec, spec.key(), f"{spec.ROLE} {spec.name}"
        self._closed = False
        self._answered = 0
        # A proxy from the environment would be handed the key, and has another loopback than ours.
        direct: dict[str, Any] = {}
        if _is_loopback(urlsplit(spec.url or "").hostname or ""):
            direct = {"trust_env": False, "verify": ssl.create_default_context()}
        http = openai.DefaultHttpxClient(event_hooks={"response": [_correct_status]}, **direct)
        # The package reads keys, accounts and headers from OPENAI_ variables, and would send them to any server.
        meant_for_it = spec.key_variable == "OPENAI_API_KEY"
        hidden = {
            name: os.environ.pop(name) for name in list(os.environ) if name.startswith("OPENAI_") and not meant_for_it
        }
        try:
            self._client = openai.OpenAI(
                base_url=spec.url,
                api_key=self._key or "none",
                timeout=TIMEOUT_SECONDS,
                max_retries=RETRIES,
                http_client=http,
            )
        finally:
            os.environ.update(hidden)

    def close(self) -> None:
        self._closed = True
        self._client.close()

    def send(self, request: Callable[[openai.OpenAI], T]) -> T:
        """The server's response. Raises `ServerFault`, or `InputError` where no later request could succeed."""
        pauses, answered = list(PAUSES), self._answered
        while True:
            try:
                response = request(self._client)
            except openai.APIStatusError as error:
                if answered != self._answered:  # other requests are getting through, so this one's turn will come
                    pauses, answered = list(PAUSES), self._answered
                self._wait_or_raise(error.response, pauses.pop(0) if pauses else None)
            except openai.APITimeoutError:
                raise ServerFault("timed out", "Check that the server is not overloaded.") from None
            except openai.APIConnectionError:
                raise ServerFault("no connection", "Check that the server is running at that address.") from None
            except (openai.APIError, ValueError):
                raise not_a_completion() from None
            else:
                self._answered += 1
                return response

    def without_secrets(self, text: str) -> str:
        """Servers repeat the key and the path in their complaints."""
        text = text.replace(self._key, "[key]") if self._key else text
        for part in self.spec.private_path_parts:
            text = text.replace(f"/{part}", "/…")
        return text

    def _wait_or_raise(self, response: Any, pause: float | None) -> None:
        said = f"It said {quote(self.without_secrets(str(_error_in(response).get('message') or response.text)), 300)}."
        resume = "Then run the same command again; the results so far are kept."
        if _is_out_of_credit(response):
            raise InputError(f"The account for the {self._who} is out of credit. {said} Add some. {resume}")
        status, asked = response.status_code, _retry_after(response.headers)
        if status == 429 or (status >= 500 and asked > TIMEOUT_SECONDS):
            if asked > LONGEST_PAUSE:
                raise InputError(f"The {self._who} asks for {asked / 60:,.0f} minutes' wait. {said} {resume}")
            if pause is None:
                raise ServerFault(f"HTTP {status}", f"{said} Try again when its limit is over.")
            return self._pause(max(pause, asked))
        if status == 403 and MODERATION.search(response.text):
            raise Rejected("blocked by the server's moderation", f"Use a {self.spec.ROLE} with no moderation.")
        if status in (401, 403):  # these messages often repeat part of the key
            variable = self.spec.key_variable
            raise ServerFault(f"HTTP {status}", f"Check the key in {variable}." if variable else KEY_FIX)
        fault = Rejected if status in (400, 413, 422) else ServerFault
        raise fault(f"HTTP {status}", f"{said} Check the model's name, and that the address ends in /v1.")

    def _pause(self, seconds: float) -> None:
        if seconds >= 10:
            log.warning("The %s is limiting requests. Waiting %.0f s.", self._who, seconds)
        while seconds > 0 and not self._closed:  # in short steps, so that Ctrl-C need not wait for this thread
            time.sleep(min(seconds, 1))
            seconds -= 1
        if self._closed:
            raise ServerFault("stopped", "The run was stopped.")


def not_a_completion() -> ServerFault:
    return ServerFault("a response that is not a completion", "Check that the address ends in /v1.")


def _correct_status(response: Any) -> None:
    """Gateways report an error inside an HTTP 200, and OpenAI reports an empty balance as a rate limit."""
    response.read()
    if response.status_code == 200 and (error := _error_in(response)):
        code = str(error.get("code"))
        response.status_code = int(code) if re.fullmatch(r"[45][0-9][0-9]", code) else 502
    if _is_out_of_credit(response):
        response.headers["x-should-retry"] = "false"


def _error_in(response: Any) -> dict[str, Any]:
    """The error that a response reports, for the whole request or for its first choice. Empty if there is none."""
    try:
        body = response.json()
        choice = (body.get("choices") or [{}])[0]
        error = body.get("error") or choice.get("error")
        if not error and choice.get("finish_reason") in FAILED_FINISHES:
            error = "The answer broke off with an error."
    except (ValueError, AttributeError, LookupError, TypeError, RecursionError):  # it may be any text
        return {}
    return error if isinstance(error, dict) else {"message": error} if error else {}


def _is_out_of_credit(response: Any) -> bool:
    error = _error_in(response)
    return (
        response.status_code == 402
        or any(error.get(key) in ("insufficient_quota", "billing_error") for key in ("code", "type"))
        or str(error.get("message")).startswith(ANTHROPIC_LIMITS)
    )


def _retry_after(headers: Mapping[str, str]) -> float:
    """The seconds that the server asks us to wait, as a number or as a date. 0 if it does not say."""
    value = headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]+(?:\.[0-9]+)?", value):
        return float(value)
    try:
        return parsedate_to_datetime(value).timestamp() - time.time()
    except ValueError:
        return 0


def _is_loopback(host: str) -> bool:
    if host.rstrip(".").rpartition(".")[2] == "localhost":
        return True
    try:  # the socket library also reads short forms, such as 127.1
        address = ipaddress.ip_address(socket.getaddrinfo(host, None, flags=socket.AI_NUMERICHOST)[0][4][0])
    except (OSError, ValueError):
        return False
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified
