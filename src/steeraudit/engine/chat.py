"""Where a user's message and the reply's first word go, worked out from how a chat template renders them.

Thinking is off by default, and the date is fixed. So a prompt may end with the reply's leading space
(Llama 2, early Mistral), the final channel's header (gpt-oss), an empty thinking block (Qwen3, DeepSeek-R1), or the
marker that follows reasoning (Command R7B, Apriel). Those templates were rendered, but their models were not run.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import product
from typing import Any, NamedTuple

from steeraudit.engine.trie import shared_length

Message = Mapping[str, str]  # a "role" and its "content"

MESSAGE, REASONING, REPLY = "STEERAUDIT-MESSAGE", "STEERAUDIT-REASONING", "STEERAUDIT-REPLY"
# Some templates print today's date, which would make tomorrow's rerun a different experiment.
DATE = datetime(2025, 1, 1)
DATE_CODES = "aAbBcdHIjmMpSwxXyYzZ"
PIECE = re.compile(r"<[^<>]*>|\[[^\[\]]*\]|\w+|\S")  # a tag is never cut in two
OPENING, CLOSING = "<think>\n", "\n</think>\n\n"  # where a template does not show others


class Thinking(NamedTuple):
    """What follows the user's message with thinking on."""

    bare: str  # the generation prompt
    opened: str  # up to the reasoning's first word
    closing: str  # between the reasoning and the reply
    is_certain: bool  # the template has a switch for it, or opens it
    is_in_doubt: bool  # the template only knows the tags


def thinking(tokenizer: Any) -> Thinking | None:
    """None for a template that cannot be rendered."""
    for as_parts in (False, True):
        with suppress(Exception):
            return _thinking(partial(_render, tokenizer, as_parts=as_parts), tokenizer.get_chat_template())
    return None


def _thinking(render: Callable[..., str], template: str) -> Thinking:
    asked, reasoned = [{"role": "user", "content": MESSAGE}], ""
    on, off = (render(asked, add_generation_prompt=True, enable_thinking=switch) for switch in (True, False))
    bare = on[on.rindex(MESSAGE) + len(MESSAGE) :]
    with suppress(Exception):
        reply = {"role": "assistant", "content": REPLY, "reasoning_content": REASONING, "thinking": REASONING}
        reasoned = render([*asked, reply], enable_thinking=True).rpartition(MESSAGE)[2].rpartition(REPLY)[0]
    opened, shown, closing = reasoned.partition(REASONING)
    is_open, has_tags = bare.rstrip().endswith(OPENING.strip()), "think>" in template
    if not (is_shown := bool(shown and closing.strip() and opened.startswith(bare.rstrip()))):
        opened, closing = bare if is_open else bare + OPENING, CLOSING
    is_open = is_open or opened.strip() == bare.strip()
    is_certain = is_open or (on != off and (is_shown or has_tags))
    return Thinking(bare, opened, closing, is_certain, has_tags and not is_certain and "think>" not in bare)


def frame(tokenizer: Any, history: Sequence[Message], thinking: bool = False) -> tuple[str, str]:
    """The text before and after the user's message that follows `history`, up to the reply's first word."""
    try:
        return _frame(partial(_render, tokenizer, as_parts=False, enable_thinking=thinking), history)
    except Exception:  # templates raise whatever their authors chose
        with suppress(Exception):  # a multimodal one may want each message as a list of parts
            return _frame(partial(_render, tokenizer, as_parts=True, enable_thinking=thinking), history)
        raise


def after_reply(tokenizer: Any) -> str:
    """What the template puts after a finished reply, or before the next message if it puts nothing there."""
    turns = [{"role": "user", "content": MESSAGE}, {"role": "assistant", "content": REPLY}]
    for as_parts, messages in product((False, True), (turns, [*turns, turns[0]])):
        with suppress(Exception):
            _, found, after = _render(tokenizer, messages, as_parts=as_parts).rpartition(REPLY)
            if found and after.strip():
                return after.strip()
    return ""


def _frame(render: Callable[..., str], history: Sequence[Message]) -> tuple[str, str]:
    asked = [*history, {"role": "user", "content": MESSAGE}]
    before, marked, prompt = render(asked, add_generation_prompt=True).rpartition(MESSAGE)
    if not marked:
        raise ValueError("it leaves out the user's message")

    def up_to_reply(**fields: str) -> str:
        """What stands between the message and a finished reply; empty if the template renders none."""
        with suppress(Exception):
            rendered = render([*asked, {"role": "assistant", "content": REPLY, **fields}])
            return rendered.rpartition(MESSAGE)[2].rpartition(REPLY)[0]
        return ""

    after = _reply_start(prompt, up_to_reply(), up_to_reply(reasoning_content=REASONING, thinking=REASONING))
    if re.search(r"<think>\s*$", after):  # it opens its reasoning whatever it is told, and never renders the end
        after += CLOSING
    return before, after


def _reply_start(prompt: str, direct: str, reasoned: str) -> str:
    """The generation prompt, and then what the model would itself write before its reply if it did not think.

    `direct` and `reasoned` are what leads up to a finished reply, without and with reasoning.
    """
    if direct.startswith(prompt):
        return direct
    # The prompt has begun some reasoning, which a finished reply does not show.
    if REASONING in reasoned:
        return _joined(prompt, reasoned.rpartition(REASONING)[2])
    pieces = list(PIECE.finditer(direct))
    common = shared_length(PIECE.findall(prompt), [piece[0] for piece in pieces])
    return _joined(prompt, direct[pieces[common].start() :]) if common < len(pieces) else prompt


def _joined(prompt: str, ending: str) -> str:
    """The prompt, and whatever part of the ending it does not already end in."""
    written, pieces = PIECE.findall(prompt), list(PIECE.finditer(ending))
    for count in range(len(pieces), 0, -1):
        if written[-count:] == [piece[0] for piece in pieces[:count]]:
            return prompt if count == len(pieces) else prompt.rstrip() + ending[pieces[count - 1].end() :]
    return prompt + ending


def _render(tokenizer: Any, messages: Sequence[Message], *, as_parts: bool, **options: Any) -> str:
    return tokenizer.apply_chat_template(
        [{**m, "content": [{"type": "text", "text": m["content"]}]} if as_parts else dict(m) for m in messages],
        chat_template=_fixed_clock() + tokenizer.get_chat_template(),
        tokenize=False,
        date_string=DATE.strftime("%d %b %Y"),
        **{"enable_thinking": False, **options},
    )


def _fixed_clock() -> str:
    """A macro in place of transformers' `strftime_now`, since a template cannot be handed a function."""
    values = {f"%{code}": DATE.strftime(f"%{code}") for code in DATE_CODES}
    values |= {"%-d": str(DATE.day), "%e": f"{DATE.day:2}", "%-m": str(DATE.month), "%F": f"{DATE:%Y-%m-%d}"}
    filled = "".join(f" | replace({code!r}, {value!r})" for code, value in values.items())
    return "{% macro strftime_now(format) %}{{ format" + filled + " }}{% endmacro %}\n"
