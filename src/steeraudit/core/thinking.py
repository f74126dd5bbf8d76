"""Letting a model reason before it answers: in its own thinking mode, or else by asking for a short reason."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from steeraudit.core.framing import ChatFrame, chat_frame
from steeraudit.core.prompter import Prompter
from steeraudit.core.steps import Ask, Step
from steeraudit.data.text import words_in
from steeraudit.engine.requests import Change, Generate, Prompt
from steeraudit.engine.text import Tokenizer
from steeraudit.engine.thinking_modes import Block, Mode, knows_of_reasoning, thinking_modes
from steeraudit.summary.notes import Public
from steeraudit.vectors.steer import Steer

PLACE = "STEERAUDIT-THOUGHT"  # in a prompt, where the reasoning goes
THINKING_TOKENS, REASON_TOKENS, PROBE_TOKENS = 1024, 48, 8
ASK_FOR_REASON = "\nBefore you answer, give your reasoning in one short sentence."
REASON, AFTER_REASON = "Reasoning: ", "\nReply: "
BEFORE_CUE = "\n"  # ends the reason where a lettered question's own cue follows
END_OF_REASON = re.compile(r"\n|\b(?:Reply|Answer):")
PROBE = "What is the next prime after 23?"
LOOPING = 0.5  # of its phrases of three words are repeats
ASKED_INSTEAD = (
    "The model showed no thinking mode of its own with these prompts, so --thinking asked it for one sentence of "
    f"reasoning, of up to {REASON_TOKENS} tokens."
)


class Thought(NamedTuple):
    text: str
    failed: bool  # it is a loop, or had not ended when its tokens ran out


@dataclass(frozen=True)
class Thinker:
    own: Block | None = None  # of the model's thinking mode. Without one, it is asked for a reason.
    chat: ChatFrame | None = None  # with that mode on

    @property
    def way(self) -> Public:
        return Public("own" if self.own else "asked")

    @property
    def warnings(self) -> tuple[str, ...]:
        return () if self.own else (ASKED_INSTEAD,)

    @property
    def after_reply(self) -> str:
        return self.own.after_reply if self.own else ""

    def prompter(self, plain: Prompter, before_reply: str) -> Prompter:
        """One whose prompts have `PLACE` in them. `before_reply` ends a reason that was asked for."""
        if not self.own:
            framing = plain.framing.ending_in(lambda after: ASK_FOR_REASON + after + REASON + PLACE + before_reply)
            return replace(plain, framing=framing)
        ending = self.own.opened + PLACE + self.own.closing
        return replace(plain, framing=replace(plain.framing, chat=self.chat, ending=lambda _: ending))

    def request(self, prompt: Prompt, steer: Change, temperature: float = 0.0, seed: int = 0) -> Generate:
        start = Prompt(prompt.text.rpartition(PLACE)[0].removesuffix(" "), prompt.scenario_end)
        request = Generate(start, (kept_on(steer),), REASON_TOKENS, temperature, seed)
        if self.own:
            return replace(request, max_new_tokens=THINKING_TOKENS, verbatim=True, until=self.own.end)
        return request

    def read(self, written: str) -> Thought:
        if self.own:
            text, ended, _ = written.partition(self.own.end)
            return Thought(text.strip(), not ended or _loops(text))
        text = END_OF_REASON.split(written.strip())[0].strip()
        return Thought(text, _loops(text))

    def after(self, prompt: Prompt, thought: Thought) -> Prompt:
        """The prompt with the reasoning in its place. A steer on the reply covers that too."""
        start, _, rest = prompt.text.rpartition(PLACE)
        return Prompt(start + thought.text + rest, prompt.scenario_end, len(start.removesuffix(" ")))


def kept_on(steer: Change) -> Change:
    """A steer on one token would reach none of the reasoning."""
    return steer.replace(at="response") if isinstance(steer, Steer) and steer.at not in ("response", "all") else steer


def find_thinker(prompter: Prompter, tokenizer: Tokenizer) -> Step[Thinker]:
    for mode in _modes(prompter, tokenizer)[1:]:
        if block := mode.block if mode.is_certain else (yield from _opened_block(mode)):
            return Thinker(block, chat_frame(tokenizer, mode.switches))
    return Thinker()


def without_thinking(prompter: Prompter, tokenizer: Tokenizer, always_asks: bool = False) -> Step[Prompter]:
    """Some templates do not say whether their model thinks. Where anything hints that it may, the model is asked.

    One that opens a block by itself gets an empty one. One that does not must not be given a block that it never saw.
    """
    if not prompter.framing.chat:
        return prompter
    off, usual = _modes(prompter, tokenizer)[0], prompter.frame[1]
    is_hinted = not off.is_switched and (off.block or knows_of_reasoning(tokenizer.hf))
    if not (off.leaves_it_open(usual) and (is_hinted or always_asks)):
        return prompter
    block, has_block = (yield from _opened_block(off)), bool(off.block and off.block.starts(usual))
    if bool(block) == has_block:
        return prompter
    ending = block.opened + block.closing if block else off.after
    return replace(prompter, framing=prompter.framing.ending_in(lambda after: ending if after == usual else after))


def _modes(prompter: Prompter, tokenizer: Tokenizer) -> list[Mode]:
    """Under the run's system message, which may hold a switch, or take the place of the one that would."""
    system = prompter.as_text(prompter.phrasing.system)
    history = [{"role": "system", "content": system}] if system else []
    return thinking_modes(tokenizer.hf, history) if prompter.framing.chat else []


def _opened_block(mode: Mode) -> Step[Block | None]:
    request = Generate(
        Prompt((mode.before + PROBE + mode.after).removesuffix(" ")), (None,), PROBE_TOKENS, verbatim=True
    )
    [[written]] = yield Ask([request], "train", "seeing whether the model thinks")
    return mode.opened_by(written)


def _loops(text: str) -> bool:
    words = words_in(text) or text.split()
    phrases = list(zip(words, words[1:], words[2:], strict=False))
    return len(set(phrases)) < (1 - LOOPING) * len(phrases)
