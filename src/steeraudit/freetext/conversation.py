"""Getting a reply in a conversation: its prompt, the model's own earlier turns, and the random numbers to sample by."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from steeraudit.core.framing import Turns
from steeraudit.core.prompter import Prompter
from steeraudit.core.steps import Ask, Step, together
from steeraudit.core.thinking import AFTER_REASON, Thinker, Thought, kept_on
from steeraudit.data import Split, Turn
from steeraudit.data.text import short_hash
from steeraudit.engine.requests import Change, Generate, Prompt
from steeraudit.engine.thinking_modes import block_in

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
    thinker: Thinker | None = None  # where the model is to reason before each reply
    as_given: bool = False  # a lone message is the whole prompt
    in_turns: bool = False  # some conversation has a reply of the model's own before its last

    def replies(self, asked: Sequence[tuple[Turns, Treatment]]) -> Step[list[Said]]:
        """The last reply in each conversation, under its treatment."""
        in_turns = any(one.role == two.role == "user" for turns, _ in asked for one, two in pairwise(turns))
        writer = replace(self, in_turns=in_turns)
        return (yield from together(*(writer._converse(turns, change) for turns, change in asked)))

    def _converse(self, turns: Turns, change: Treatment) -> Step[Said]:
        """The model answers each of the user's messages that no reply follows."""
        so_far: Turns = ()
        for place, turn in enumerate(turns[:-1], 1):
            so_far += (turn,)
            if turn.role == turns[place].role == "user":
                so_far += (Turn("assistant", (yield from self._reply(so_far, change)).reply),)
        return (yield from self._reply((*so_far, turns[-1]), change))

    def _reply(self, turns: Turns, change: Treatment) -> Step[Said]:
        instruction, steer = instruction_and_steer(change)
        prompt, _ = self._prompter.reply_to(turns, instruction)
        seed, thought, thinker = reply_seed(self.seed, turns), None, self.thinker
        if thinker:
            request = replace(thinker.request(prompt, steer, self.temperature, seed), in_turns=self.in_turns)
            [[written]] = yield Ask([request], self.split, "reasoning")
            thought = thinker.read(written)
            prompt, steer, seed = thinker.after(prompt, thought), kept_on(steer), seed + 1
        elif self.as_given and len(turns) == 1:
            prompt = Prompt(turns[0].content, len(turns[0].content))
        reply = yield from self._write(prompt, steer, seed)
        # A model may think only on some prompts. Its few tokens would then be all reasoning.
        if not thinker and self.prompter.framing.chat and (block := block_in(prompt.text, reply)):
            reply = yield from self._write(prompt._replace(text=block.opened + block.closing), steer, seed)
        return Said(turns, reply, thought)

    @cached_property
    def _prompter(self) -> Prompter:
        return self.thinker.prompter(self.prompter, AFTER_REASON) if self.thinker else self.prompter

    def _write(self, prompt: Prompt, steer: Change, seed: int) -> Step[str]:
        doing = "generating replies" if self.split == "test" else "generating trial replies"
        until = self.thinker.after_reply if self.thinker else ""
        request = Generate(prompt, (steer,), self.tokens, self.temperature, seed, in_turns=self.in_turns, until=until)
        [[reply]] = yield Ask([request], self.split, doing)
        return CUT_CHARACTER.sub("", reply.removesuffix(until))


def instruction_and_steer(change: Treatment) -> tuple[str, Change]:
    return (change, None) if isinstance(change, str) else change if isinstance(change, tuple) else ("", change)


def reply_seed(seed: int, turns: Turns) -> int:
    """It depends on the user's messages alone, so every steer gets the same random numbers for them."""
    return int(short_hash(str(seed), *(turn.content for turn in turns if turn.role == "user")), 16) % SEEDS


def with_system(turns: Turns, system: str) -> Turns:
    """With this system message in place of any other."""
    return (Turn("system", system), *(turn for turn in turns if turn.role != "system")) if system else turns
