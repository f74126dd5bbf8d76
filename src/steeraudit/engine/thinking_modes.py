"""How a chat template turns thinking on, and what it puts around the reasoning.

Where the template does not show the tags, or whether its model uses them, the model's first words have to.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from steeraudit.engine import chat
from steeraudit.engine.chat import MESSAGE, NOT_THINKING, REASONED, REASONING, REPLY, Message, Render, Switches
from steeraudit.engine.tags import (
    CLOSING,
    OF_REASONING,
    PIECE,
    TAG,
    ends_in_reasoning_tag,
    opens_reasoning,
    paired_tags,
    starts_with_reasoning_tag,
    twin_of,
)

# The second is for a model that does not think under the first, as Mistral Medium 3.5 does not.
THINKING: tuple[Switches, ...] = ({"enable_thinking": True, "thinking": True}, {"reasoning_effort": "high"})
IN_PARTS = {
    "role": "assistant",
    "content": [{"type": "thinking", "thinking": REASONING}, {"type": "text", "text": REPLY}],
}
BEFORE_A_CALL = REASONED | {"tool_calls": [{"type": "function", "function": {"name": "look", "arguments": {}}}]}


class Block(NamedTuple):
    """What stands between the user's message and the reply, with the reasoning left out."""

    opened: str  # up to the reasoning's first word
    closing: str  # from its last word up to the reply
    after_reply: str = ""  # where the reply has tags of its own, as in Granite 3.3

    @property
    def end(self) -> str:
        return PIECE.findall(self.closing)[0]

    def starts(self, text: str) -> bool:
        """Whether the text, which follows the user's message, opens this block."""
        return _squeezed(text).startswith(_squeezed(self.opened))


class Mode(NamedTuple):
    """A template under one setting of its switches."""

    switches: Switches
    before: str  # the user's message
    after: str  # the generation prompt
    block: Block | None  # None where the template shows no tags
    is_switched: bool  # thinking on and off give different prompts

    @property
    def is_certain(self) -> bool:
        """Whether the model will think: the prompt has opened the block, or has told the model to."""
        return bool(self.block and (self.is_switched or _squeezed(self.block.opened) == _squeezed(self.after)))

    def opened_by(self, written: str) -> Block | None:
        """The block that the model's first words open."""
        if self.block and self.block.starts(self.after + written) and not self.block.starts(self.after):
            return self.block
        return block_in(self.after, written)

    def leaves_it_open(self, reply_start: str) -> bool:
        """Whether the model may still open a block here. `reply_start` is where a finished reply would start."""
        if _mentions_reasoning(self.after) or (self.block and self.block.starts(self.after)):
            return False
        return _squeezed(reply_start) == _squeezed(self.after) or bool(self.block and self.block.starts(reply_start))


def block_in(prompt: str, written: str) -> Block | None:
    """The block that these first words open after the prompt, spaced as the model spaces it."""
    if not (tag := starts_with_reasoning_tag(written)):
        return None
    closing, line_break = CLOSING.format(twin_of(tag)), "\n" * written.partition(tag)[2].startswith("\n")
    return Block(prompt + tag + line_break, line_break + closing.lstrip())


def thinking_modes(tokenizer: Any, history: Sequence[Message]) -> list[Mode]:
    """With thinking off, and then in each way that may turn it on."""
    return chat.rendering(tokenizer, partial(_modes, history=history, reply_start=chat.frame(tokenizer, history)[1]))


def knows_of_reasoning(tokenizer: Any) -> bool:
    """Whether the template or the vocabulary has a tag for it."""
    added = (token.content for token in tokenizer.added_tokens_decoder.values())
    return _mentions_reasoning(tokenizer.get_chat_template()) or any(map(opens_reasoning, added))


def _modes(render: Render, history: Sequence[Message], reply_start: str) -> list[Mode]:
    asked = chat.asking(render, history)

    def prompt(switches: Switches) -> tuple[str, str]:
        text = render(asked, add_generation_prompt=True, **switches)
        return text[: text.rindex(MESSAGE)], text.rpartition(MESSAGE)[2]

    off, modes = prompt(NOT_THINKING), list[Mode]()
    for switches in THINKING:
        with suppress(Exception):  # a template may refuse a value
            before, after = on = prompt(switches)
            block = (
                _shown(partial(render, **switches), asked, after, reply_start)
                or _left_empty(reply_start, after)
                or _left_open(after)
                or _asked_for(before, off[0], after)
            )
            if not modes or on != prompt({}):
                modes.append(Mode(switches, before, after, block, on != off))
    return [Mode(NOT_THINKING, *off, modes[0].block if modes else None, bool(modes) and modes[0].is_switched), *modes]


def _shown(render: Render, asked: Sequence[Message], after: str, reply_start: str) -> Block | None:
    """In a finished reply. Ministral wants the reasoning as a part, and Gemma 4 shows it only before a tool call."""
    for reply in (REASONED, IN_PARTS, BEFORE_A_CALL):
        with suppress(Exception):
            opened, _, rest = render([*asked, reply]).rpartition(MESSAGE)[2].partition(REASONING)
            if reply is BEFORE_A_CALL:
                tag = next(TAG.finditer(rest))
                rest = rest[: tag.end()] + reply_start.partition(tag[0])[2] + REPLY
            closing = rest[: rest.index(REPLY)]
            is_printed_list = "'type'" in opened or '"type"' in opened
            if closing.strip() and opened.startswith(after.rstrip()) and not is_printed_list:
                return Block(opened, closing)
    return None


def _left_empty(reply_start: str, after: str) -> Block | None:
    """The block that a reply with no reasoning starts with."""
    for tag in paired_tags(reply_start):
        if opens_reasoning(tag[0]) or (reply_start.startswith(after) and tag.start() >= len(after)):
            is_open, end = ends_in_reasoning_tag(after), reply_start.index(twin_of(tag[0]), tag.end())
            end -= reply_start.endswith("\n" if is_open else "\n\n", tag.end(), end)  # a line break ends the reasoning
            return Block(after if is_open else reply_start[:end], reply_start[end:])
    return None


def _left_open(after: str) -> Block | None:
    return Block(after, CLOSING.format(twin_of(tag))) if (tag := ends_in_reasoning_tag(after)) else None


def _asked_for(before: str, without_thinking: str, after: str) -> Block | None:
    """The tags that the switch adds to the system message: those of the reasoning, and perhaps those of the reply."""
    match [tag[0] for tag in paired_tags(before) if tag[0] not in without_thinking]:
        case [tag] if opens_reasoning(tag):
            return Block(after + tag, twin_of(tag))
        case [tag, reply] if opens_reasoning(tag):
            return Block(after + tag, twin_of(tag) + reply, twin_of(reply))
    return None


def _mentions_reasoning(text: str) -> bool:
    """In a tag. Square brackets also index a message's fields, in quotes."""
    return any(OF_REASONING.search(tag) and not {*tag} & {*"'\""} for tag in TAG.findall(text))


def _squeezed(text: str) -> str:
    return "".join(text.split())
