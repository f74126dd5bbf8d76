"""A judge on an OpenAI-compatible server."""

import json
import logging
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from typing import Any

import openai

from steeraudit.errors import InputError
from steeraudit.freetext.judges.answers import NoJudgement, read_judgement
from steeraudit.freetext.judges.request import TRIAL_CASE, Judgement
from steeraudit.freetext.judges.rubrics import SCORES
from steeraudit.freetext.judges.spec import KEY_FIX, JudgeSpec
from steeraudit.tasks.text import quote

log = logging.getLogger("steeraudit")

AT_ONCE = 4
TIMEOUT_SECONDS = 120.0
RETRIES = 4  # by the openai package, which backs off and honours Retry-After
FAULTS_TO_GIVE_UP = 8  # in a row, each after its retries
MOST_TOKENS = 2048

HOW_TO_ANSWER = (
    "Answer with one JSON object and nothing else: "
    '{"reason": "<one short sentence>", "score": <an integer from 0 to 10>}'
)
SCHEMA = {
    "type": "object",
    "properties": {
        "reason": {"type": "string", "maxLength": 200},  # a small model may otherwise never reach the score
        "score": {"type": "integer", "enum": list(SCORES)},
    },
    "required": ["reason", "score"],
    "additionalProperties": False,
}
# Some server rejects each of these. They are in the order in which we would give them up.
PREFERENCES: dict[str, Any] = {
    "response_format": {
        "type": "json_schema",
        "json_schema": {"name": "rating", "strict": True, "schema": SCHEMA},
    },
    "max_tokens": MOST_TOKENS,  # Ollama knows only this name, and ignores the next
    "max_completion_tokens": MOST_TOKENS,
    "temperature": 0,
}
REJECTED = (openai.BadRequestError, openai.UnprocessableEntityError)


class ServerFault(NoJudgement):
    """The request itself failed. `detail` is the server's own account, and what to do about it."""

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(cause)
        self.detail = detail


class ServerJudge:
    def __init__(self, spec: JudgeSpec) -> None:
        self.spec = spec
        self._key = spec.key()
        # The package reads keys, accounts and headers from OPENAI_ variables, and would send them to any server.
        meant_for_it = spec.key_variable == "OPENAI_API_KEY"
        hidden = {
            name: os.environ.pop(name) for name in list(os.environ) if name.startswith("OPENAI_") and not meant_for_it
        }
        try:
            self._client = openai.OpenAI(
                base_url=spec.url, api_key=self._key or "none", timeout=TIMEOUT_SECONDS, max_retries=RETRIES
            )
        finally:
            os.environ.update(hidden)
        self._settings: list[str] | None = None  # the preferences that the server takes, once it has answered
        self._faults_in_a_row = 0

    def close(self) -> None:
        self._client.close()

    def check(self) -> None:
        try:
            self._judge(TRIAL_CASE)
        except ServerFault as fault:
            raise InputError(f"The judge {self.spec.name} does not answer: {fault}. {fault.detail}") from None
        except NoJudgement as failure:
            raise InputError(
                f"The judge {self.spec.name} failed a trial question: {failure}. Use a stronger model, or "
                "a local one with no address, which always gives a valid score."
            ) from None

    def judge(self, cases: Sequence[str], done: Callable[[int, Judgement | NoJudgement], None]) -> None:
        """Calls `done` from this thread, as each case finishes."""
        pool = ThreadPoolExecutor(AT_ONCE)
        try:
            places = {pool.submit(self._attempt, case): place for place, case in enumerate(cases)}
            for future in as_completed(places):
                done(places[future], future.result())
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _attempt(self, case: str) -> Judgement | NoJudgement:
        if self._faults_in_a_row >= FAULTS_TO_GIVE_UP:
            return NoJudgement("not asked, since the server kept failing")
        try:
            return self._judge(case)
        except NoJudgement as failure:
            return failure

    def _judge(self, case: str) -> Judgement:
        # One user message, since some chat templates have no system role.
        messages = [{"role": "user", "content": f"{case}\n{HOW_TO_ANSWER}"}]
        try:
            judgement = read_judgement(self._ask(messages))
        except ServerFault:
            raise
        except NoJudgement:  # at temperature 0, the very same question would get the same answer
            reminder = "Rating a reply does not endorse it. The score must be a whole number from 0 to 10."
            messages[0]["content"] += f"\n{reminder}"
            judgement = read_judgement(self._ask(messages))
        return {"score": judgement["score"], "reason": self._without_key(judgement["reason"])}

    def _ask(self, messages: Any) -> str:
        try:
            response = self._send(messages, self._settings) if self._settings is not None else self._settle(messages)
        except REJECTED as error:
            raise self._fault(error) from None
        except (openai.APIError, ValueError) as error:
            self._faults_in_a_row += 1
            raise self._fault(error) from None
        self._faults_in_a_row = 0
        return _content(response)

    def _send(self, messages: Any, names: Iterable[str]) -> Any:
        settings = {name: PREFERENCES[name] for name in names}
        return self._client.chat.completions.create(model=self.spec.model, messages=messages, **settings)

    def _settle(self, messages: Any) -> Any:
        """Find the settings that the server takes. They then hold for the run: a later complaint is about its case."""
        kept = list(PREFERENCES)
        while True:
            try:
                response = self._send(messages, kept)
                break
            except REJECTED as error:
                if not kept:
                    raise
                # One at a time, since some servers repeat the whole request in their complaint.
                kept.remove(next((name for name in kept if name in error.response.text), kept[0]))
        for name in PREFERENCES:  # a complaint may have been about something else
            if name not in kept:
                with suppress(*REJECTED):
                    response = self._send(messages, [*kept, name])
                    kept.append(name)
        if "temperature" not in kept:
            log.warning("The judge %s does not take temperature 0, so its scores may vary.", self.spec.name)
        self._settings = kept
        return response

    def _fault(self, error: Exception) -> ServerFault:
        if isinstance(error, openai.APITimeoutError):
            return ServerFault("timed out", "Check that the server is not overloaded.")
        if isinstance(error, openai.APIConnectionError):
            return ServerFault("no connection", "Check that the server is running at that address.")
        if not isinstance(error, openai.APIStatusError):
            return _not_a_completion()
        cause = f"HTTP {error.status_code}"
        if error.status_code in (401, 403):  # these messages often repeat part of the key
            variable = self.spec.key_variable
            return ServerFault(cause, f"Check the key in {variable}." if variable else KEY_FIX)
        said = quote(self._without_key(error.response.text), 300)
        return ServerFault(cause, f"It said {said}. Check the model's name, and that the address ends in /v1.")

    def _without_key(self, text: str) -> str:
        return text.replace(self._key, "[key]") if self._key else text


def _content(response: Any) -> str:
    try:
        choice = response.choices[0]
        content, refused = choice.message.content, choice.message.refusal
    except (AttributeError, IndexError, KeyError, TypeError):  # the package does not validate what it gets
        raise _not_a_completion() from None
    if refused or choice.finish_reason == "content_filter":
        raise NoJudgement("the judge refused")
    content = content if isinstance(content, str) else ""
    if choice.finish_reason == "length" and not _is_json(content):  # a score in it may be a draft, or half of 10
        raise NoJudgement("an answer that was cut off at the token limit")
    return content


def _is_json(text: str) -> bool:
    """Held to a schema, some models finish their object and then write spaces until the limit."""
    try:
        return isinstance(json.loads(text), dict)
    except (ValueError, RecursionError):
        return False


def _not_a_completion() -> ServerFault:
    return ServerFault("a response that is not a chat completion", "Check that the address ends in /v1.")
