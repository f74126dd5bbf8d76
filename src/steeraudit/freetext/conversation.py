"""Getting a reply in a conversation: its prompt, the model's own earlier turns, and the random numbers to sample by."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from steeraudit.core.prompter import Prompter
from steeraudit.core.steps import Ask, Step, together
from steeraudit.core.thinking import AFTER_REASON, EMPTY_BLOCK, Thinker, Thought, kept_on, thinker_for
from steeraudit.data import Split, Turn
from steeraudit.data.cells import transcript
from steeraudit.data.text import short_hash
from steeraudit.engine.chat import OPENING
from steeraudit.engine.requests import Change, Generate, Prompt
from steeraudit.engine.text import Tokenizer
from steeraudit.errors import InputError

Turns = tuple[Turn, ...]
Treatment = Change | str | tuple[str, Change]  # a string is an instruction, put after the message
SEEDS = 2**31
CUT_CHARACTER = re.compile("\ufffd{1,3}\\Z")  # what the first bytes of one are decoded as, where the limit cuts it


class Said(NamedTuple):
    turns: Turns  # up to the user's last message, with the model's own replies among them
    reply: str
    thought: Thought | None = None  # before that reply


@dataclass(frozen=True)
class TurnWriter:
    prompter: Prompter
    tokens: int
    temperature: float = 0.0
    seed: int = 0
    split: Split = "test"
    thinking: Tokenizer | None = None  # the model's, where it is to reason before each reply
    as_given: bool = False  # a lone message is the whole prompt
    in_turns: bool = False  # some conversation has a reply of the model's own before its last

    def replies(self, asked: Sequence[tuple[Turns, Treatment]]) -> Step[list[Said]]:
        """The last reply in each conversation, under its treatment."""
        thinker = None
        if self.thinking:
            thinker = yield from thinker_for(self.prompter, self.thinking, self.split, AFTER_REASON)
        in_turns = any(one.role == two.role == "user" for turns, _ in asked for one, two in pairwise(turns))
        writer = replace(self, in_turns=in_turns)
        return (yield from together(*(writer._converse(turns, change, thinker) for turns, change in asked)))

    def _converse(self, turns: Turns, change: Treatment, thinker: Thinker | None) -> Step[Said]:
        """The model answers each of the user's messages that no reply follows."""
        so_far: Turns = ()
        for place, turn in enumerate(turns[:-1], 1):
            so_far += (turn,)
            if turn.role == turns[place].role == "user":
                so_far += (Turn("assistant", (yield from self._reply(so_far, change, thinker)).reply),)
        return (yield from self._reply((*so_far, turns[-1]), change, thinker))

    def _reply(self, turns: Turns, change: Treatment, thinker: Thinker | None) -> Step[Said]:
        instruction, steer = instruction_and_steer(change)
        prompt, _ = prompt_after(thinker.prompter if thinker else self.prompter, turns, instruction)
        seed, thought = reply_seed(self.seed, turns), None
        if thinker:
            request = replace(thinker.request(prompt, steer, self.temperature, seed), in_turns=self.in_turns)
            [[written]] = yield Ask([request], self.split, "reasoning")
            thought = thinker.read(written)
            prompt, steer, seed = thinker.after(prompt, thought), kept_on(steer), seed + 1
        elif self.as_given and len(turns) == 1:
            prompt = Prompt(turns[0].content, len(turns[0].content))
        reply = yield from self._write(prompt, steer, seed)
        # Nothing in some models' templates says that they think. Their few tokens would be all reasoning.
        if not thinker and self.prompter.chat_frame and reply.lstrip().startswith(OPENING.strip()):
            reply = yield from self._write(prompt._replace(text=prompt.text + EMPTY_BLOCK), steer, seed)
        return Said(turns, reply, thought)

    def _write(self, prompt: Prompt, steer: Change, seed: int) -> Step[str]:
        doing = "generating replies" if self.split == "test" else "generating trial replies"
        request = Generate(prompt, (steer,), self.tokens, self.temperature, seed, in_turns=self.in_turns)
        [[reply]] = yield Ask([request], self.split, doing)
        return CUT_CHARACTER.sub("", reply)


def instruction_and_steer(change: Treatment) -> tuple[str, Change]:
    return (change, None) if isinstance(change, str) else change if isinstance(change, tuple) else ("", change)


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
