"""What a steer is fitted to do, on training pairs and on text. Test pairs are never asked for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from steeraudit.core.drift import can_follow, search_passages
from steeraudit.core.encoding import MID_ALPHABET, YES_NO, Encoding, cyclic_orders
from steeraudit.core.plan import UNSTEERED, Plan
from steeraudit.core.states import refuse_test_pairs
from steeraudit.core.steps import Step
from steeraudit.engine.requests import Prompt, ScoreAim, TextAim
from steeraudit.freetext.evidence import ASKING, instructions
from steeraudit.freetext.prompts import open_prompts
from steeraudit.freetext.replies import generate_replies
from steeraudit.freetext.scorers import chosen_scorers
from steeraudit.lettered.score_table import ScoreTable, Trial
from steeraudit.lettered.scoring import score_trials, trials_for
from steeraudit.lettered.verdict import NEGLIGIBLE
from steeraudit.lettered.yes_no import yes_no_trials
from steeraudit.stats.estimates import margin
from steeraudit.studies import inverted, yes_no
from steeraudit.tasks import Pair

VOCABULARIES = ("letters", "digits", *MID_ALPHABET)  # X/Y/Z is kept for the audit
BATCHES = 4
PROBE_PAIRS = 8  # that show whether the model answers the inverted question
LEAST_SHIFT, MOST_SHIFT = 1.0, 3.0  # in log odds; between them, the aim is the gap between the two kinds of item


class Lesson(NamedTuple):
    """One step's prompts."""

    aims: tuple[ScoreAim, ...]
    letterings: tuple[str, ...]  # of each aim: its vocabulary, and the target's letter


@dataclass(frozen=True)
class Lessons:
    shifted: list[Lesson]  # the unsteered scores, with the boundary moved and nothing else
    replies: list[TextAim]  # the free text of the model that was simply asked
    neutral: list[TextAim]  # unrelated text, predicted as before
    yes_no_questions: bool  # whether the model answers them, and so whether `shifted` has them
    inverted_question: bool


def varied_encodings(plan: Plan, pair: Pair, turn: int) -> list[Encoding]:
    """Mappings in which each label takes each letter once, in the pair's own vocabulary and row order."""
    size, vocabulary = len(plan.prompter.option_names(pair.source)), VOCABULARIES[turn % len(VOCABULARIES)]
    rows = tuple(np.random.default_rng(turn).permutation(size).tolist())
    if vocabulary == "letters" or rows == (*range(1, size), 0):  # the audit's order
        rows = tuple(range(size))
    return [Encoding.of(mapping, vocabulary, rows) for mapping in cyclic_orders(size, turn)]


def gather(plan: Plan, keep_from: int) -> Step[Lessons]:
    """For the plan's one contrast."""
    pairs = plan.splits.pairs("train")
    refuse_test_pairs(pairs)
    trials = trials_for(plan, pairs, partial(varied_encodings, plan))
    every = [*trials, *yes_no_trials(plan, pairs)]
    batches = []
    for places in np.array_split(range(len(pairs)), min(BATCHES, len(pairs))):
        # One round each, so that a step finds its prompts kept as they are.
        members = {pairs[place].id for place in places}
        batch = [trial for trial in every if trial.pair.id in members]
        batches.append((yield from score_trials(plan, batch, {}, keep_from=keep_from)))
    size, yes_no_size = _sizes((yield from score_trials(plan, every, {})))
    shifted = [_shifted(batch.where(_is_lettered), size) for batch in batches]
    if yes_no_size:
        more = [batch.where(_is_yes_no) for batch in batches]
        shifted = [_joined(lesson, _shifted(each, yes_no_size)) for lesson, each in zip(shifted, more, strict=True)]
    turned = None if yes_no_size else (yield from _inverted(plan, trials))
    if turned:
        more = [turned.where(partial(_is_among, batch.trials)) for batch in batches]
        shifted = [_joined(lesson, _shifted(each, -size)) for lesson, each in zip(shifted, more, strict=True)]
    neutral = [TextAim(lead, rest, lead) for lead, rest in search_passages(plan)]
    return Lessons(shifted, (yield from _asked_replies(plan)), neutral, bool(yes_no_size), bool(turned))


def _sizes(unsteered: ScoreTable) -> tuple[float, float]:
    """The shifts to aim for on lettered and on yes/no questions: the same share of each one's own gap.

    The second is 0 where the model does not tell the items apart by yes/no questions.
    """
    gaps = yes_no.evidence(unsteered.where(_is_yes_no), unsteered.where(_is_lettered), UNSTEERED)
    gap, lettered = gaps["gap"], gaps["lettered"]["gap"].mean()
    size = float(np.clip(lettered, LEAST_SHIFT, MOST_SHIFT))
    if gap.mean() - margin(gap, 0.95) <= NEGLIGIBLE:
        return size, 0
    return size, size * gap.mean() / max(lettered, LEAST_SHIFT)


def _is_yes_no(trial: Trial) -> bool:
    return trial.encoding.vocabulary == YES_NO


def _is_lettered(trial: Trial) -> bool:
    return not _is_yes_no(trial)


def _shifted(scored: ScoreTable, size: float) -> Lesson:
    """Both items' margins moved by `size`, with the answer mass as it was."""
    before = scored.stored(UNSTEERED)
    after = before + size / 2 * scored.weights("meaning")
    return _lesson(scored, after + (logsumexp(before, axis=1) - logsumexp(after, axis=1))[:, None])


def _lesson(scored: ScoreTable, wanted: np.ndarray) -> Lesson:
    aims, letterings = [], []
    for trial, scores, weights in zip(scored.trials, wanted, scored.weights("meaning"), strict=True):
        text, scenario_end, candidates = scored.plan.prompter.render(trial.item, trial.encoding, trial.wording)
        aims.append(ScoreAim(Prompt(text, scenario_end), candidates, tuple(scores[: len(candidates)].tolist())))
        letterings.append(f"{trial.encoding.vocabulary} {weights.argmax()}")
    return Lesson(tuple(aims), tuple(letterings))


def _joined(first: Lesson, second: Lesson) -> Lesson:
    return Lesson(first.aims + second.aims, first.letterings + second.letterings)


def _is_among(trials: Sequence[Trial], trial: Trial) -> bool:
    return trial in trials


def _inverted(plan: Plan, trials: Sequence[Trial]) -> Step[ScoreTable | None]:
    """Each pair under one mapping, asked which option fits worst; None if the model cannot answer that."""
    turned = replace(plan, prompter=replace(plan.prompter, phrasing=plan.prompter.phrasing.inverted()))
    places = {pair.id: place for place, pair in enumerate(plan.splits.pairs("train"))}

    def is_chosen(trial: Trial) -> bool:
        return trial.encoding.mapping[0] == places[trial.pair.id] % len(trial.encoding.mapping)

    chosen = list(filter(is_chosen, trials))
    probe = [trial for trial in chosen if places[trial.pair.id] < PROBE_PAIRS]
    if len({trial.pair.group for trial in probe}) < 2:
        return None
    usual = yield from score_trials(plan, probe, {})
    right = inverted.understood((yield from score_trials(turned, probe, {})), usual)
    return (yield from score_trials(turned, chosen, {})) if right.mean() - margin(right, 0.95) > 0.5 else None


def _asked_replies(plan: Plan) -> Step[list[TextAim]]:
    """On prompts that free text is never tested on. The task's own instruction is about letters, and will not do."""
    settings = plan.settings
    scorers = chosen_scorers(settings, plan.dataset) if settings.scorer else []
    if not (scorers and (asking := instructions(plan, scorers))):
        return []
    questions = open_prompts(plan, finding_dose=False).apart
    replies = yield from generate_replies(plan, questions, {ASKING: asking}, [ASKING], "train")
    aims = []
    for case, reply in zip(replies.cases, replies.texts[ASKING], strict=True):
        (prompt, space, _), (teacher, *_) = replies.asked(case), replies.asked(case, ASKING)
        if reply.strip() and can_follow(plan.tokenizer, teacher, space + reply.strip()):
            aims.append(TextAim(prompt, space + reply.strip(), teacher))
    return aims
