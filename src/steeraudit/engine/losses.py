"""A steer's loss on each kind of target, and its gradient."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from steeraudit.engine.passes import Edit, Job, TokenOutput
from steeraudit.engine.readouts import Candidates, Done, Read, divergence, finite
from steeraudit.engine.requests import LoopTarget, Loss, OnText, ReplyTarget, ScoreTarget
from steeraudit.engine.text import Text, Tokenizer
from steeraudit.vectors.steer import Steer

Terms = Callable[[Tensor, list[TokenOutput]], Iterator[tuple[int, Tensor]]]  # a target's place, and a part of its loss
# In nats. The ratio of two small probabilities is noise, so a push is limited, and lifts only plausible tokens.
MOST_PUSH, PLAUSIBLE = 4, 6
ALMOST = 0.999  # keeps the loss on a certain token finite


def losses(tokenizer: Tokenizer, read: Read, requests: list[Loss], texts: list[Text], done: Done) -> None:
    for index, request in enumerate(requests):
        done({index: [_loss(tokenizer, read, request.targets, steer) for steer in request.steers]})


def _loss(tokenizer: Tokenizer, read: Read, targets: Sequence[Any], steer: Steer) -> np.ndarray:
    # One edit serves every prompt, so that their passes are shared and their gradients add up.
    edit = Edit.of(steer)
    leaves = [vector.requires_grad_() for vector in edit.vectors.values()]
    on_scores = isinstance(targets[0], ScoreTarget)
    jobs, terms = _in_scores(tokenizer, targets, edit) if on_scores else _in_text(tokenizer, read, targets, edit)
    loss, gradient = np.zeros(len(targets)), torch.zeros(len(leaves), steer.size)

    def consume(logits: Tensor, readings: list[TokenOutput]) -> None:
        places, parts = zip(*terms(logits, readings), strict=True)
        values = finite(torch.stack(parts))
        np.add.at(loss, list(places), values.tolist())
        weighted = values @ values.new_tensor([targets[place].weight for place in places])
        gradient.add_(torch.stack(torch.autograd.grad(weighted, leaves)))

    with torch.enable_grad():
        read(jobs, consume)
    return np.concatenate([loss, finite(gradient).numpy().ravel()], dtype=np.float32)


def _in_scores(tokenizer: Tokenizer, targets: Sequence[ScoreTarget], edit: Edit) -> tuple[list[Job], Terms]:
    texts = tokenizer.encode([target.prompt for target in targets], locate_scenario=edit.at == "scenario")
    candidates = Candidates(tokenizer, targets, texts, [[edit]] * len(targets))

    def terms(logits: Tensor, readings: list[TokenOutput]) -> Iterator[tuple[int, Tensor]]:
        for (place, _, candidate), total in zip(*candidates.totals(logits, readings), strict=True):
            score, wanted = total / int(candidates.lengths[place][candidate]), targets[place].scores
            yield place, huber_loss(score, score.new_tensor(wanted[candidate])) / len(wanted)

    return candidates.jobs, terms


def _in_text(tokenizer: Tokenizer, read: Read, targets: Sequence[OnText], edit: Edit) -> tuple[list[Job], Terms]:
    students = tokenizer.encode([target.prompt for target in targets])
    tokens = [tokenizer.continuation(a.prompt, text, a.continuation) for a, text in zip(targets, students, strict=True)]
    teachers = [(place, prompt) for place, target in enumerate(targets) for prompt in target.teachers]
    taught: dict[int, Tensor] = {}

    def note(logits: Tensor, readings: list[TokenOutput]) -> None:
        taught.update({job: logits[list(rows)].float().log_softmax(-1) for job, _, rows in readings})

    def terms(logits: Tensor, readings: list[TokenOutput]) -> Iterator[tuple[int, Tensor]]:
        for place, _, rows in readings:
            its_teachers = [taught[job] for job, (owner, _) in enumerate(teachers) if owner == place]
            predicted = logits[list(rows)].float().log_softmax(-1)
            yield place, _text_loss(targets[place], tokens[place], predicted, its_teachers)

    if teachers:
        texts = zip(teachers, tokenizer.encode([prompt for _, prompt in teachers]), strict=True)
        read([Job(text.followed_by(tokens[place]), [None]) for (place, _), text in texts], note)
    edit = edit if edit.at in ("response", "all") else replace(edit, at="response")
    return [Job(text.followed_by(each), [edit]) for text, each in zip(students, tokens, strict=True)], terms


def _text_loss(target: OnText, tokens: Sequence[int], predicted: Tensor, taught: Sequence[Tensor]) -> Tensor:
    """From log-probabilities, [token, vocabulary]."""
    if isinstance(target, LoopTarget):
        return -(-ALMOST * predicted[range(len(tokens)), tokens].exp()).log1p().mean()
    wanted = _past_its_teacher(target, tokens, *taught) if isinstance(target, ReplyTarget) else taught[0]
    return divergence(wanted, wanted - predicted)


def _past_its_teacher(target: ReplyTarget, tokens: Sequence[int], teacher: Tensor, foil: Tensor) -> Tensor:
    pushed = teacher + target.push * (teacher - foil).clamp(-MOST_PUSH, MOST_PUSH)
    pushed = pushed.masked_fill(teacher < teacher.amax(-1, keepdim=True) - PLAUSIBLE, -torch.inf)
    own = teacher.new_full((len(tokens),), target.own_share)
    own[: target.opening] = 1
    wanted = pushed.softmax(-1) * (1 - own[:, None])
    wanted[range(len(tokens)), tokens] += own
    return wanted.log()
