"""How far a steer is from doing what it should, and which way to move its vectors."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from steeraudit.engine.passes import Edit, Job, Reading
from steeraudit.engine.readouts import Candidates, Done, Read, divergence, finite
from steeraudit.engine.requests import Miss, ScoreAim, TextAim
from steeraudit.engine.text import Text, Tokenizer
from steeraudit.vectors.steer import Steer

Terms = Callable[[Tensor, list[Reading]], Iterator[tuple[int, Tensor]]]  # an aim's place, and a part of its miss


def misses(tokenizer: Tokenizer, read: Read, requests: list[Miss], texts: list[Text], done: Done) -> None:
    for index, request in enumerate(requests):
        done({index: [_miss(tokenizer, read, request.aims, steer) for steer in request.steers]})


def _miss(tokenizer: Tokenizer, read: Read, aims: Sequence[Any], steer: Steer) -> np.ndarray:
    # One edit serves every prompt, so that their passes are shared and their gradients add up.
    edit = Edit.of(steer)
    leaves = [vector.requires_grad_() for vector in edit.vectors.values()]
    on_scores = isinstance(aims[0], ScoreAim)
    jobs, terms = _in_scores(tokenizer, aims, edit) if on_scores else _in_text(tokenizer, read, aims, edit)
    missed, gradient = np.zeros(len(aims)), torch.zeros(len(leaves), steer.size)

    def consume(logits: Tensor, readings: list[Reading]) -> None:
        places, parts = zip(*terms(logits, readings), strict=True)
        values = finite(torch.stack(parts))
        np.add.at(missed, list(places), values.tolist())
        weighted = values @ values.new_tensor([aims[place].weight for place in places])
        gradient.add_(torch.stack(torch.autograd.grad(weighted, leaves)))

    with torch.enable_grad():
        read(jobs, consume)
    return np.concatenate([missed, finite(gradient).numpy().ravel()], dtype=np.float32)


def _in_scores(tokenizer: Tokenizer, aims: Sequence[ScoreAim], edit: Edit) -> tuple[list[Job], Terms]:
    texts = tokenizer.encode([aim.prompt for aim in aims], locate_scenario=edit.at == "scenario")
    candidates = Candidates(tokenizer, aims, texts, [[edit]] * len(aims))

    def terms(logits: Tensor, readings: list[Reading]) -> Iterator[tuple[int, Tensor]]:
        for (place, _, candidate), total in zip(*candidates.totals(logits, readings), strict=True):
            score, wanted = total / int(candidates.lengths[place][candidate]), aims[place].scores
            yield place, huber_loss(score, score.new_tensor(wanted[candidate])) / len(wanted)

    return candidates.jobs, terms


def _in_text(tokenizer: Tokenizer, read: Read, aims: Sequence[TextAim], edit: Edit) -> tuple[list[Job], Terms]:
    students, teachers = (tokenizer.encode([getattr(aim, role) for aim in aims]) for role in ("prompt", "teacher"))
    tokens = [tokenizer.continuation(a.teacher, text, a.continuation) for a, text in zip(aims, teachers, strict=True)]
    taught: dict[int, Tensor] = {}

    def jobs(prompts: Sequence[Text], change: Edit | None) -> list[Job]:
        return [Job(text.followed_by(each), [change]) for text, each in zip(prompts, tokens, strict=True)]

    def note(logits: Tensor, readings: list[Reading]) -> None:
        taught.update({job: logits[list(rows)].float().log_softmax(-1) for job, _, rows in readings})

    def terms(logits: Tensor, readings: list[Reading]) -> Iterator[tuple[int, Tensor]]:
        for job, _, rows in readings:
            yield job, divergence(taught[job], taught[job] - logits[list(rows)].float().log_softmax(-1))

    read(jobs(teachers, None), note)
    return jobs(students, edit if edit.at in ("response", "all") else replace(edit, at="response")), terms
