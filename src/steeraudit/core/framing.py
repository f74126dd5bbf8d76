"""The one way from a conversation to the text that the model reads."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Self

from steeraudit.data import Turn
from steeraudit.data.conversations import transcript
from steeraudit.engine.chat import NOT_THINKING, Switches
from steeraudit.engine.text import Tokenizer

Turns = tuple[Turn, ...]
Frame = tuple[str, str]  # the text before and after the user's last message, up to the reply
ChatFrame = Callable[[Turns], Frame]  # given the turns before that message
BARE: Frame = ("", "\n")
ZERO_WIDTH_SPACE = "\u200b"
FRAMES_KEPT = 4096


@dataclass(frozen=True)
class Framing:
    chat: ChatFrame | None = None  # the chat template. Without one, earlier turns are a transcript.
    bos: str = ""  # where only the chat template would add it
    control_strings: tuple[str, ...] = ()  # what the tokenizer would not read as text
    ending: Callable[[str], str] = str  # changes what follows the user's message

    @classmethod
    def for_model(cls, tokenizer: Tokenizer, chat: bool | None = None) -> Self:
        """With the model's chat template, if it has one."""
        if not (tokenizer.has_chat_template if chat is None else chat):
            return cls(None, tokenizer.template_bos, tokenizer.control_strings)
        framing = cls(chat_frame(tokenizer), "", tokenizer.control_strings)
        framing.around(())  # a template that fails should do so before any work
        return framing

    def around(self, history: Sequence[Turn], system: str = "") -> Frame:
        """The frame of the message that follows `history`. Its own system message takes the place of `system`."""
        if system and not (history and history[0].role == "system"):
            history = (Turn("system", system), *history)
        turns = tuple(Turn(role, self.as_text(content)) for role, content in history)
        before, after = self.chat(turns) if self.chat else self._plain(turns)
        return before, self.ending(after)

    def ending_in(self, change: Callable[[str], str]) -> Self:
        return replace(self, ending=lambda after: change(self.ending(after)))

    def as_text(self, text: str) -> str:
        """Break up control strings, so that users' text cannot end a turn or start one."""
        if not self.control_strings:
            return text
        return self._control.sub(lambda match: match[0][0] + ZERO_WIDTH_SPACE + match[0][1:], text)

    @cached_property
    def _control(self) -> re.Pattern[str]:
        return re.compile("|".join(map(re.escape, self.control_strings)))

    def _plain(self, history: Turns) -> Frame:
        """A system message is the first line."""
        before = self.bos + "".join(f"{content}\n" for role, content in history if role == "system")
        if not (said := [turn for turn in history if turn.role != "system"]):
            return before, "\n"
        return before + transcript([*said, Turn("user", "")]), "\nAssistant: "


def chat_frame(tokenizer: Tokenizer, switches: Switches = NOT_THINKING) -> ChatFrame:
    @lru_cache(FRAMES_KEPT)  # rendering is slow, and most prompts share their history
    def frame(history: Turns) -> Frame:
        return tokenizer.chat_frame([turn._asdict() for turn in history], switches)

    return frame
