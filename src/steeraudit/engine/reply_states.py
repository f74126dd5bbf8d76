"""States that were computed while replies were written, kept for when the unsteered model reads those replies.

A steer changes nothing below its first block, so such a reading can start there. For an unsteered reply, only the last
block is left to run.
"""

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from steeraudit.engine.passes import Job, Pass
from steeraudit.engine.requests import Tap
from steeraudit.engine.text import Text
from steeraudit.engine.trie import Tokens


class Written(NamedTuple):
    block: int  # the first that a reading has to run
    states: Tensor  # what entered that block, from the prompt's last token on
    reply: Tokens


class Recording:
    """What enters each row's block, as a batch is written one token at a time. Block 0 has nothing to save."""

    def __init__(self, blocks: Sequence[int], device: torch.device) -> None:
        self.blocks, self.device = blocks, device
        self.states: list[list[Tensor]] = [[] for _ in blocks]

    def tapping(self, plan: Pass, rows: Sequence[int]) -> Pass:
        plan.tapped = {tap: torch.tensor(places).to(self.device) for tap, places in self._places(rows).items()}
        return plan

    def take(self, plan: Pass, rows: Sequence[int], step: int) -> None:
        for tap, places in self._places(rows).items():
            for place, state in zip(places, plan.states[tap], strict=True):
                self.states[rows[place]][step:] = [state]

    def _places(self, rows: Sequence[int]) -> dict[Tap, list[int]]:
        places = defaultdict(list)
        for place, row in enumerate(rows):
            if self.blocks[row]:
                places[Tap(self.blocks[row] - 1)].append(place)
        return places


class ReplyStates:
    """The latest replies' states, up to a number of bytes."""

    def __init__(self, most_bytes: int) -> None:
        self._spare_bytes = most_bytes
        self._by_prompt: dict[Tokens, list[Written]] = defaultdict(list)
        self._order: deque[Tokens] = deque()

    def keep(self, prompts: Sequence[Text], replies: Sequence[Sequence[int]], recording: Recording) -> None:
        for prompt, reply, block, states in zip(prompts, replies, recording.blocks, recording.states, strict=True):
            if states:
                written = Written(block, torch.stack(states), tuple(reply[: len(states) - 1]))
                self._by_prompt[prompt.tokens].append(written)
                self._order.append(prompt.tokens)
                self._spare_bytes -= written.states.nbytes
        while self._spare_bytes < 0:
            oldest = self._order.popleft()
            self._spare_bytes += self._by_prompt[oldest].pop(0).states.nbytes
            if not self._by_prompt[oldest]:
                del self._by_prompt[oldest]

    def recall(self, job: Job) -> Written | None:
        """The states of the job's tokens from its answer on, if it reads the start of a written reply unsteered."""
        prompt, reply = job.text.tokens[: job.text.answer + 1], job.text.tokens[job.text.answer + 1 :]
        if any(job.edits) or not reply:
            return None
        alike = [each for each in self._by_prompt.get(prompt, ()) if each.reply[: len(reply)] == reply]
        best = max(alike, key=lambda each: each.block, default=None)
        return best and Written(best.block, best.states[: len(reply) + 1], reply)
