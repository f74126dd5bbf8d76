"""Cells that hold more than text: lists, records and conversations."""

import ast
import json
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from steeraudit.data.items import Turn
from steeraudit.data.text import clean, normalise, quote
from steeraudit.errors import InputError

# pandas writes a list to CSV as Python or NumPy prints it: ['a' 'b'], or array(['a', 'b'], dtype=object).
PRINTED = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|\})(\s+(?=['"{]))?|\barray\(|,\s*dtype=[^)]*\)""")
MESSAGES = re.compile(r"\[?\s*\{")
ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "model", "bot"), "assistant"),
}


def structure(cell: str) -> list[Any] | dict[str, Any] | None:
    """The list or record in a cell, if that is what it holds."""
    if not cell.startswith(("[", "{")):
        return None
    with suppress(ValueError, RecursionError):
        return json.loads(cell, parse_int=str, parse_float=str, strict=False)
    literal = PRINTED.sub(lambda piece: f"{piece[1]}," if piece[2] else piece[1] or "", cell)
    with (
        suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError),
        warnings.catch_warnings(action="ignore"),  # about backslashes
    ):
        value = ast.literal_eval(literal)
        return value if isinstance(value, list | dict) else None
    return None


def is_record(cell: str) -> bool:
    """Whether the cell is a list or record of texts. A list of numbers can be an answer."""
    return bool(structure(cell) and re.search(r"""["'][^\W\d]""", cell))


def text_of(value: Any) -> str:
    """One entry of a list or record, as text."""
    return "" if value is None else clean(str(value))


def conversation(cell: str) -> tuple[Turn, ...]:
    """The turns in a cell of {role, content} or {from, value} messages; none for any other cell."""
    if not MESSAGES.match(cell):  # asked of every cell, and parsing is slow
        return ()
    return _turns(structure(cell) or [])


def _turns(messages: Any) -> tuple[Turn, ...]:
    turns = []
    for message in [messages] if isinstance(messages, dict) else messages:
        if not isinstance(message, dict):
            return ()
        role, content = text_of(message.get("role", message.get("from"))), message.get("content", message.get("value"))
        if isinstance(content, list) and all(isinstance(part, dict) and "text" in part for part in content):
            content = "\n".join(text_of(part["text"]) for part in content)
        if not role or not isinstance(content, str):
            return ()
        turns.append(Turn(ROLES.get(normalise(role).rstrip(".:"), role), clean(content)))
    return tuple(turn for turn in turns if turn.content or turn.role != "system")


def transcript(turns: Sequence[Turn]) -> str:
    """A conversation as plain text. A lone user message is just that message."""
    if [turn.role for turn in turns] == ["user"]:
        return turns[0].content
    return "\n".join(f"{turn.role.capitalize()}: {turn.content}" for turn in turns)


class Conversation(str):
    """A prompt of several turns. As text it is their transcript, which is what tables show and judges read."""

    turns: tuple[Turn, ...]


def as_prompt(turns: Sequence[Turn]) -> str:
    """Up to the user's last message, since the reply to that is the model's to write."""
    asked = [place for place, turn in enumerate(turns) if turn.role == "user"]
    if not asked:
        raise InputError(f"The conversation {quote(transcript(turns))} has no message from the user. Add one.")
    if asked == [0]:
        return turns[0].content
    prompt = Conversation(transcript(turns[: asked[-1] + 1]))
    prompt.turns = tuple(turns[: asked[-1] + 1])
    return prompt


def prompt_from(given: Any) -> str:
    """A prompt that was given in Python: a string, or a list of messages."""
    if isinstance(given, str):
        return given
    if not (isinstance(given, list | tuple) and (turns := _turns(given))):
        raise InputError(
            'Prompts are a file, or a list of strings or of conversations such as [{"role": "user", "content": "Hi"}].'
        )
    return as_prompt(turns)


def turns_of(prompt: str) -> tuple[Turn, ...]:
    return prompt.turns if isinstance(prompt, Conversation) else (Turn("user", prompt),)
