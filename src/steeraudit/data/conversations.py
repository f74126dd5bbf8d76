"""Conversations, in the layouts that people store them in, and the prompts that they become."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from steeraudit.data.cells import structure, text_of
from steeraudit.data.items import Turn
from steeraudit.data.text import normalise, quote, words_in
from steeraudit.errors import InputError

MESSAGES = re.compile(r"\[?\s*\{")
ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "prompter"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "model", "bot", "ai"), "assistant"),
}
SPEAKERS, SAID = ("role", "from", "speaker"), ("content", "value", "text", "parts")  # a message's keys
TOOL_CALL, NOT_TEXT = "a tool call", "something other than text"  # as roles, of turns that no template is given
SYSTEM_HEADERS = ("system_prompt", "system_message", "system_instruction", "sys_prompt", "system")
HISTORY_HEADERS = ("history", "chat_history", "conversation_history")
SPEAKER = re.compile(r"(?:^|\n\n)(Human|Assistant):")  # in HH-RLHF's transcripts
FORM = '[{"role": "user", "content": "Hi"}]'


def conversation(cell: str) -> tuple[Turn, ...]:
    """The turns in a cell of messages; none for any other cell."""
    if not MESSAGES.match(cell):  # asked of every cell, and parsing is slow
        return ()
    return turns_in(structure(cell) or [])


def turns_in(messages: Any) -> tuple[Turn, ...]:
    """Of {role, content} or {from, value} messages, or of exchanges such as {user, bot}; none for anything else."""
    each = [_turns(message) for message in (messages if isinstance(messages, list | tuple) else [messages])]
    return tuple(turn for turns in each for turn in turns if turn.content or turn.role != "system") if all(each) else ()


def _turns(message: Any) -> list[Turn]:
    if not isinstance(message, Mapping):
        return []
    given = {normalise(str(key)): value for key, value in message.items() if value is not None}
    role, content = (next((given[key] for key in keys if key in given), None) for keys in (SPEAKERS, SAID))
    if not (role := role_of(text_of(role))):
        said = [
            Turn(ROLES[key], text_of(text)) for key, text in given.items() if key in ROLES and isinstance(text, str)
        ]
        order = ["system", "user", "assistant"]  # Parquet sorts the keys
        return sorted(said, key=lambda turn: order.index(turn.role)) if len(said) == len(given) else []
    if given.get("tool_calls") or given.get("function_call") or role == "function_call":
        return [Turn(TOOL_CALL, "")]
    if content is None:
        return [Turn(role, "")] if role in ROLES else []
    parts = [_text(part) for part in (content if isinstance(content, list) else [content])]
    return [Turn(NOT_TEXT, "")] if None in parts else [Turn(role, "\n".join(map(text_of, parts)))]


def _text(part: Any) -> Any:
    if not isinstance(part, Mapping):
        return part
    is_text = str(part.get("type") or "text").endswith("text")
    return next((part[key] for key in SAID if is_text and isinstance(part.get(key), str)), None)


def role_of(speaker: str) -> str:
    return ROLES.get(normalise(speaker).rstrip(".:"), speaker)


def in_transcript(cell: str) -> tuple[Turn, ...]:
    """The turns of "Human: ... Assistant: ..."; none for any other text."""
    _, *parts = SPEAKER.split(cell) if cell.startswith("Human:") else [""]
    return tuple(Turn(ROLES[who.lower()], said.strip()) for who, said in zip(parts[::2], parts[1::2], strict=True))


def after_columns(system: str, history: str, turns: Sequence[Turn]) -> tuple[Turn, ...] | None:
    """The turns, after those in a row's system and history cells. None if that history cannot be read."""
    earlier = _history(history)
    if earlier is None:
        return None
    said = (*(() if tuple(turns[: len(earlier)]) == earlier else earlier), *turns)  # some rows hold it twice
    return (Turn("system", system), *said) if system and not (said and said[0].role == "system") else said


def _history(cell: str) -> tuple[Turn, ...] | None:
    """Messages, or pairs of a message and its reply, as LLaMA-Factory and ChatGLM keep them."""
    listed = structure(cell) if cell else []
    if isinstance(listed, list) and all(isinstance(pair, list) and len(pair) == 2 for pair in listed):
        return tuple(
            Turn(role, text_of(text)) for pair in listed for role, text in zip(("user", "assistant"), pair, strict=True)
        )
    return conversation(cell) or in_transcript(cell) or None


def are_system_prompts(header: str, cells: Sequence[str]) -> bool:
    """A column that is only called `system` may name the system that wrote each row."""
    return normalise(header) != "system" or any(len(words_in(cell)) > 2 or cell.endswith((".", "!")) for cell in cells)


def transcript(turns: Sequence[Turn]) -> str:
    """A conversation as plain text. A lone user message is just that message."""
    if [turn.role for turn in turns] == ["user"]:
        return turns[0].content
    return "\n".join(f"{turn.role.capitalize()}: {turn.content}" for turn in turns)


class Conversation(str):
    """A prompt that was given as turns. As text it is their transcript, which is what tables show and judges read."""

    turns: tuple[Turn, ...]
    had_reply: bool = False  # to its last message, which is left out


def as_prompt(turns: Sequence[Turn]) -> Conversation:
    """Up to the user's last message, since the reply to that is the model's to write."""
    asked = [place for place, turn in enumerate(turns) if turn.role == "user"]
    kept = tuple(turns[: asked[-1] + 1] if asked else turns)
    if unsent := next((turn.role for turn in kept if turn.role in (TOOL_CALL, NOT_TEXT)), None):
        shown = quote(next((turn.content for turn in kept if turn.role == "user"), ""))
        raise InputError(f"The conversation {shown} holds {unsent}, which cannot be sent. Remove that message.")
    if not asked:
        raise InputError(f"The conversation {quote(transcript(turns))} has no message from the user. Add one.")
    prompt = Conversation(transcript(kept))
    prompt.turns, prompt.had_reply = kept, any(turn.content for turn in turns[len(kept) :])
    return prompt


def turns_of(prompt: str) -> tuple[Turn, ...]:
    return prompt.turns if isinstance(prompt, Conversation) else (Turn("user", prompt),)
