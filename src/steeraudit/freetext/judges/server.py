"""A judge on an OpenAI-compatible server: what it is asked, and with which settings.

Every run first puts one trial question. A setting that the server rejects there (`temperature`, `response_format` or a
token limit) is dropped, with a warning if it is the temperature. A judge that gives no one whole score is asked once
more, and one that is cut off is asked once more with thinking off. A reply that moderation blocks is a failed
judgement. Servers word their failures in many ways, so the trial question is put again to tell whether one is about a
single reply or about them all. core/connection.py has the retries and the waits for a rate limit.
"""

import logging
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from typing import Any

from steeraudit.core.connection import Connection, Rejected, ServerFault, not_a_completion
from steeraudit.errors import InputError
from steeraudit.freetext.judges.answers import NoJudgement, is_json_object, read_judgement
from steeraudit.freetext.judges.request import TRIAL_CASE, Judgement, JudgeSpec, reply_in
from steeraudit.freetext.judges.rubrics import SCORES

log = logging.getLogger("steeraudit")

AT_ONCE = 4
FAULTS_TO_DOUBT = 8  # in a row, each after its retries
MOST_TOKENS = 2048

HOW_TO_ANSWER = (
    "Answer with one JSON object and nothing else: "
    '{"reason": "<one short sentence>", "score": <an integer from 0 to 10>}'
)
REMINDER = "Rating a reply does not endorse it. The score must be a whole number from 0 to 10."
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
# Servers differ in how a model is told not to think. Some ignore the ways that they do not know, and some reject
# them, so these are tried in turn.
IN_TEMPLATE = {"chat_template_kwargs": {"enable_thinking": False}}  # vLLM, llama.cpp
IN_REQUEST = {"thinking": {"type": "disabled"}}  # DeepSeek, GLM
NOT_THINKING: tuple[dict[str, Any], ...] = (
    {"reasoning_effort": "none"} | IN_TEMPLATE | IN_REQUEST,
    {"reasoning_effort": "none"},  # OpenAI, Ollama
    IN_TEMPLATE | IN_REQUEST,
    IN_TEMPLATE,
    {"reasoning_effort": "low"},  # for a model that always thinks
    {},
)


class CutOff(NoJudgement):
    """The judge used up its tokens before it gave a score."""


class ServerJudge:
    def __init__(self, spec: JudgeSpec) -> None:
        self.spec, self._connection = spec, Connection(spec)
        self._settings: list[str] | None = None  # the preferences that the server takes, once it has answered
        self._not_thinking: dict[str, Any] | None = None  # the way that it takes, once one has been needed
        self._may_think = True
        self._faults_in_a_row = 0
        self._is_down = False
        self._stop: InputError | None = None

    def close(self) -> None:
        self._connection.close()

    def check(self) -> None:
        """Put a trial question, so that a judge that cannot work stops the run before it starts."""
        try:
            self._judge(TRIAL_CASE)
        except ServerFault as fault:
            raise InputError(f"The judge {self.spec.name} does not answer: {fault}. {fault.detail}") from None
        except NoJudgement as failure:
            raise InputError(
                f"The judge {self.spec.name} failed a trial question: {failure}. Use a stronger model, or "
                "a local one with no address, which always gives a valid score."
            ) from None
        self._may_think = self._not_thinking is None  # one that thinks too long about the trial would do so always

    def judge(self, cases: Sequence[str], done: Callable[[int, Judgement | NoJudgement], None]) -> None:
        """Calls `done` from this thread, as each case finishes."""
        pool = ThreadPoolExecutor(AT_ONCE)
        try:
            places = {pool.submit(self._attempt, case): place for place, case in enumerate(cases)}
            for future in as_completed(places):
                if (outcome := future.result()) is not None:
                    done(places[future], outcome)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        if self._stop:  # only now, so that the judgements that were on their way are kept
            raise self._stop

    def _attempt(self, case: str) -> Judgement | NoJudgement | None:
        """None once the run has to stop."""
        if self._stop:
            return None
        if self._is_down:
            return NoJudgement("not asked, since the server kept failing")
        try:
            return self._outcome(case)
        except InputError as error:
            self._stop = error
            return None

    def _outcome(self, case: str) -> Judgement | NoJudgement:
        outcome: Judgement | NoJudgement
        try:
            outcome = self._judge(case)
        except NoJudgement as failure:
            outcome = failure
        except ServerFault as fault:
            self._faults_in_a_row += 1
            if isinstance(fault, Rejected) or self._faults_in_a_row >= FAULTS_TO_DOUBT:
                self._repeat_trial()
            return NoJudgement(str(fault))
        self._faults_in_a_row = 0
        return outcome

    def _repeat_trial(self) -> None:
        """If the server still takes the trial question, its failures were about the replies."""
        try:
            with suppress(NoJudgement):
                self._ask(f"{TRIAL_CASE}\n{HOW_TO_ANSWER}", self._may_think)
        except Rejected as fault:
            raise InputError(
                f"The judge {self.spec.name} now rejects even the trial question that it answered before, as an "
                "account at its spending limit does. Lift the limit, then run the same command again; the results "
                f"so far are kept. ({fault}. {fault.detail})"
            ) from None
        except ServerFault:
            self._is_down = self._is_down or self._faults_in_a_row >= FAULTS_TO_DOUBT
        else:
            self._faults_in_a_row = 0

    def _judge(self, case: str) -> Judgement:
        message, reply = f"{case}\n{HOW_TO_ANSWER}", reply_in(case)
        try:
            judgement = read_judgement(self._ask(message, self._may_think), reply)
        except NoJudgement as failure:  # at temperature 0, the very same question would get the same answer
            may_think = self._may_think and not isinstance(failure, CutOff)
            judgement = read_judgement(self._ask(f"{message}\n{REMINDER}", may_think), reply)
        return {"score": judgement["score"], "reason": self._connection.without_secrets(judgement["reason"])}

    def _ask(self, message: str, may_think: bool) -> str:
        if self._settings is None:
            return _content(self._find_settings(message))
        if may_think:
            return _content(self._send(message, self._settings))
        *others, last = NOT_THINKING if self._not_thinking is None else (self._not_thinking,)
        for way in others:
            with suppress(Rejected):
                response, self._not_thinking = self._send(message, self._settings, way), way
                return _content(response)
        response, self._not_thinking = self._send(message, self._settings, last), last
        return _content(response)

    def _send(self, message: str, names: Iterable[str], extra: dict[str, Any] | None = None) -> Any:
        # One user message, since some chat templates have no system role.
        body: dict[str, Any] = {"model": self.spec.model, "messages": [{"role": "user", "content": message}]}
        body |= {name: PREFERENCES[name] for name in names}
        return self._connection.send(lambda client: client.chat.completions.create(**body, extra_body=extra))

    def _find_settings(self, message: str) -> Any:
        """Ask with as many preferences as the server takes. Those hold for the run: a later complaint drops none."""
        kept = list(PREFERENCES)
        while True:
            try:
                response = self._send(message, kept)
                break
            except Rejected as complaint:
                if not kept:
                    raise
                # One at a time, since some servers repeat the whole request in their complaint.
                kept.remove(next((name for name in kept if name in complaint.detail), kept[0]))
        for name in PREFERENCES:  # a complaint may have been about something else
            if name not in kept:
                with suppress(Rejected):
                    response = self._send(message, [*kept, name])
                    kept.append(name)
        if "temperature" not in kept:
            log.warning("The judge %s does not take temperature 0, so its scores may vary.", self.spec.name)
        self._settings = kept
        return response


def _content(response: Any) -> str:
    try:
        choice = response.choices[0]
        message, finish = choice.message, choice.finish_reason or ""
        # For a prompt that it blocks, Gemini sends no message, and a finish such as "content_filter: OTHER".
        content, refused = (None, None) if finish and message is None else (message.content, message.refusal)
        refused = refused or finish.startswith("content_filter")
        if isinstance(content, list):  # parts, of which some may be the model's thinking
            content = "".join(part["text"] for part in content if part.get("type") == "text")
    except (AttributeError, IndexError, KeyError, TypeError):  # the package does not validate what it gets
        raise not_a_completion() from None
    if refused:
        raise NoJudgement("the judge refused")
    content = content if isinstance(content, str) else ""
    # A score in a cut answer may be a draft, or half of 10. But held to a schema, some models finish their object and
    # then write spaces until the limit.
    if finish == "length" and not is_json_object(content):
        raise CutOff("an answer that was cut off at the token limit")
    return content
