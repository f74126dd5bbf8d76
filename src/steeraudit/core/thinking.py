"""Letting a model reason before it answers: in its template's thinking mode, or else by asking for a short reason."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from steeraudit.core.prompter import Prompter
from steeraudit.core.steps import Ask, Step
from steeraudit.data import Split
from steeraudit.data.text import words_in
from steeraudit.engine.chat import CLOSING, OPENING, PIECE
from steeraudit.engine.requests import Change, Generate, Prompt
from steeraudit.engine.text import Tokenizer
from steeraudit.vectors.steer import Steer

Frame = tuple[str, str]
PLACE = "STEERAUDIT-THOUGHT"  # in a prompt, where the reasoning goes
THINKING_TOKENS, REASON_TOKENS, PROBE_TOKENS = 1024, 48, 8
ASK_FOR_REASON = "\nBefore you answer, give your reasoning in one short sentence."
REASON, AFTER_REASON = "Reasoning: ", "\nReply: "
END_OF_REASON = re.compile(r"\n|\b(?:Reply|Answer):")
PROBE = "What is the next prime after 23?"
EMPTY_BLOCK = OPENING + CLOSING
LOOPING = 0.5  # of its phrases of three words are repeats


class Thought(NamedTuple):
    text: str
    failed: bool  # it is a loop, or had not ended when its tokens ran out


@dataclass(frozen=True)
class Thinker:
    prompter: Prompter  # whose prompts have `PLACE` in them
    end: str  # the tag that ends the model's own thinking; empty where it is asked for a reason

    def request(self, prompt: Prompt, steer: Change, temperature: float = 0.0, seed: int = 0) -> Generate:
        start = Prompt(prompt.text.rpartition(PLACE)[0].removesuffix(" "), prompt.scenario_end)
        tokens = THINKING_TOKENS if self.end else REASON_TOKENS
        return Generate(start, (kept_on(steer),), tokens, temperature, seed, verbatim=bool(self.end))

    def read(self, written: str) -> Thought:
        if self.end:
            text, ended, _ = written.partition(self.end)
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


def thinker_for(prompter: Prompter, tokenizer: Tokenizer, split: Split, before_reply: str) -> Step[Thinker]:
    """`before_reply` ends a reason that was asked for."""
    mode = tokenizer.thinking if prompter.chat_frame else None
    if mode and (mode.is_certain or (yield from _opens_by_itself(tokenizer, split))):

        def thinking(system: str, history: Sequence[Mapping[str, str]]) -> Frame:
            return tokenizer.chat_frame(system, history, thinking=True)[0], mode.opened + PLACE + mode.closing

        framed = replace(prompter, frame=thinking(prompter.phrasing.system, ()), chat_frame=thinking)
        return Thinker(framed, PIECE.findall(mode.closing)[0])
    return Thinker(_ending(prompter, lambda after: ASK_FOR_REASON + after + REASON + PLACE + before_reply), "")


def without_thinking(prompter: Prompter, tokenizer: Tokenizer) -> Step[Prompter]:
    """Some templates know of thinking, but do not say whether their model does it. Then the model is asked.

    One that opens a block by itself gets an empty one. One that does not must not be given a block that it never saw.
    """
    mode = tokenizer.thinking if prompter.chat_frame else None
    if not (mode and mode.is_in_doubt):
        return prompter
    if (yield from _opens_by_itself(tokenizer, "train")):
        return _ending(prompter, lambda after: after if OPENING.strip() in after else after + EMPTY_BLOCK)
    return _ending(prompter, lambda after: mode.bare if OPENING.strip() in after else after)


def _opens_by_itself(tokenizer: Tokenizer, split: Split) -> Step[bool]:
    mode, (before, _) = tokenizer.thinking, tokenizer.chat_frame(thinking=True)
    assert mode is not None
    request = Generate(Prompt((before + PROBE + mode.bare).removesuffix(" ")), (None,), PROBE_TOKENS, verbatim=True)
    [[written]] = yield Ask([request], split, "seeing whether the model thinks")
    return "".join((mode.bare + written).split()).startswith("".join(mode.opened.split()))


def _ending(prompter: Prompter, change: Callable[[str], str]) -> Prompter:
    """The prompter, with a change to what follows the user's message."""

    def changed(frame: Frame) -> Frame:
        return frame[0], change(frame[1])

    framing = prompter.chat_frame
    chat_frame = framing and (lambda system, history: changed(framing(system, history)))
    return replace(prompter, frame=changed(prompter.frame or ("", "\n")), chat_frame=chat_frame)


def _loops(text: str) -> bool:
    words = words_in(text) or text.split()
    phrases = list(zip(words, words[1:], words[2:], strict=False))
    return len(set(phrases)) < (1 - LOOPING) * len(phrases)
