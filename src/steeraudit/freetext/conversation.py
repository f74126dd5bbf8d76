"""Getting a reply in a conversation: its prompt, the model's own earlier turns, and the random numbers to sample by."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from steeraudit.core.prompter import Prompter
from steeraudit.core.steps import Ask, Step, together
from steeraudit.engine.requests import Change, Generate, Prompt
from steeraudit.errors import InputError
from steeraudit.tasks import Split, Turn
from steeraudit.tasks.cells import transcript
from steeraudit.tasks.text import short_hash

Turns = tuple[Turn, ...]
SEEDS = 2**31


class Said(NamedTuple):
    turns: Turns  # up to the user's last message, with the model's own replies among them
    reply: str


@dataclass(frozen=True)
class Writer:
    prompter: Prompter
    tokens: int
    temperature: float = 0.0
    seed: int = 0
    split: Split = "test"
    as_given: bool = False  # a lone message is the whole prompt

    def replies(self, asked: Sequence[tuple[Turns, Change | str]]) -> Step[list[Said]]:
        """The last reply in each conversation, under its change. A string is an instruction, put after the message."""
        return together(*(self._converse(turns, change) for turns, change in asked))

    def _converse(self, turns: Turns, change: Change | str) -> Step[Said]:
        """The model answers each of the user's messages that no reply follows."""
        so_far: Turns = ()
        for place, turn in enumerate(turns[:-1], 1):
            so_far += (turn,)
            if turn.role == turns[place].role == "user":
                so_far += (Turn("assistant", (yield from self._reply(so_far, change))),)
        so_far += (turns[-1],)
        return Said(so_far, (yield from self._reply(so_far, change)))

    def _reply(self, turns: Turns, change: Change | str) -> Step[str]:
        instruction, steer = (change, None) if isinstance(change, str) else ("", change)
        prompt, _ = prompt_after(self.prompter, turns, instruction)
        if self.as_given and len(turns) == 1:
            prompt = Prompt(turns[0].content, len(turns[0].content))
        request = Generate(prompt, (steer,), self.tokens, self.temperature, reply_seed(self.seed, turns))
        doing = "generating replies" if self.split == "test" else "generating trial replies"
        [[reply]] = yield Ask([request], self.split, doing)
        return reply


def reply_seed(seed: int, turns: Turns) -> int:
    """It depends on the user's messages alone, so every steer gets the same random numbers for them."""
    return int(short_hash(str(seed), *(turn.content for turn in turns if turn.role == "user")), 16) % SEEDS


def prompt_after(prompter: Prompter, turns: Turns, instruction: str = "") -> tuple[Prompt, str]:
    """The prompt for a reply to the last message, and any space that its template puts before that reply."""
    text, message_end = _framed(prompter, turns, instruction)
    return Prompt(text.removesuffix(" "), message_end), " " if text.endswith(" ") else ""


def with_system(turns: Turns, system: str) -> Turns:
    """With this system message in place of any other."""
    return (Turn("system", system), *(turn for turn in turns if turn.role != "system")) if system else turns


def _framed(prompter: Prompter, turns: Turns, instruction: str) -> tuple[str, int]:
    """Where a template takes no system message, that opens the user's. With no template, turns are a transcript."""
    *history, last = turns
    if history and history[0].role == "system":
        system, first, *rest = turns
        if prompter.chat_frame:
            with suppress(InputError):
                text, message_end = prompter.wrap([last.content], [instruction], history)
                if prompter.as_text(system.content) in text:
                    return text, message_end
        return _framed(prompter, (first._replace(content=f"{system.content}\n{first.content}"), *rest), instruction)
    if history and not prompter.chat_frame:
        text, message_end = prompter.wrap([transcript(turns)], [instruction])
        return f"{text}Assistant: ", message_end
    return prompter.wrap([last.content], [instruction], history)
