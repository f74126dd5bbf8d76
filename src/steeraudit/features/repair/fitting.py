"""What a repaired vector is fitted to do. Test pairs are never asked for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import logsumexp

from steeraudit.choice import inverted, yes_no
from steeraudit.choice.score_table import ScoreTable, Trial
from steeraudit.choice.scoring import score_trials, trials_for
from steeraudit.choice.yes_no import yes_no_trials
from steeraudit.core.controls import refuse_test_pairs
from steeraudit.core.descent import descend
from steeraudit.core.encoding import SEARCHED, YES_NO, Encoding, cyclic_orders
from steeraudit.core.kl import can_follow, search_passages
from steeraudit.core.plan import UNSTEERED, Plan
from steeraudit.core.significance import NEGLIGIBLE
from steeraudit.core.steps import Step
from steeraudit.data import Pair
from steeraudit.engine.requests import ScoreTarget, TextTarget
from steeraudit.freetext.evidence import ASKING, asking_for_replies
from steeraudit.freetext.prompts import open_prompts
from steeraudit.freetext.replies import generate_replies
from steeraudit.freetext.scorers import chosen_scorers
from steeraudit.stats.estimates import margin
from steeraudit.vectors.steer import Steer

# Small models read all of these. A digit takes several places, so the fit gains nothing by favouring one of them.
VOCABULARIES = ("letters", *SEARCHED)
BATCHES = 4
PROBE_PAIRS = 8  # that show whether the model answers the inverted question
LEAST_SHIFT, LEAST_YES_NO_SHIFT = 1.8, 1.2  # in log odds, for a small gap, since a fit falls short of its target


Batch = tuple[ScoreTarget, ...]  # one step's prompts
REPLY_WEIGHT = 0.5
BUDGET_WEIGHT = 0.15  # what side effects of the whole budget count for


@dataclass(frozen=True)
class Targets:
    shifted: list[Batch]  # the unsteered scores, with the boundary moved and nothing else
    replies: list[TextTarget]  # the free text of the model that was simply asked
    neutral: list[TextTarget]  # unrelated text, predicted as before
    yes_no_questions: bool  # whether the model answers them, and so whether `shifted` has them
    inverted_question: bool


def varied_encodings(plan: Plan, pair: Pair, turn: int) -> list[Encoding]:
    """Mappings in which each label takes each letter once, in the pair's own vocabulary and row order."""
    size, vocabulary = len(plan.prompter.option_names(pair.source)), VOCABULARIES[turn % len(VOCABULARIES)]
    rows = tuple(np.random.default_rng(turn).permutation(size).tolist())
    if vocabulary == "letters" or rows == (*range(1, size), 0):  # the audit's order
        rows = tuple(range(size))
    return [Encoding.of(mapping, vocabulary, rows) for mapping in cyclic_orders(size, turn)]


def gather(plan: Plan, keep_from: int) -> Step[Targets]:
    """For the plan's one contrast."""
    pairs = plan.splits.pairs("train")
    refuse_test_pairs(pairs)
    trials = trials_for(plan, pairs, partial(varied_encodings, plan))
    every = [*trials, *yes_no_trials(plan, pairs)]
    batches = []
    for places in np.array_split(range(len(pairs)), min(BATCHES, len(pairs))):
        # One round each, so that a step finds its prompts kept as they are.
        members = {pairs[place].id for place in places}
        theirs = [trial for trial in every if trial.pair.id in members]
        batches.append((yield from score_trials(plan, theirs, {}, keep_from=keep_from)))
    size, yes_no_size = _sizes((yield from score_trials(plan, every, {})))
    turned = None if yes_no_size else (yield from _inverted(plan, trials))
    shifted = []
    for batch in batches:
        forms = [(batch.where(_is_lettered), size)]
        if yes_no_size:
            forms.append((batch.where(_is_yes_no), yes_no_size))
        if turned:
            forms.append((turned.where(partial(_is_among, batch.trials)), -size))
        shifted.append(tuple(target for scored, by in forms for target in _shifted(scored, by, 1 / len(forms))))
    neutral = [TextTarget(lead, rest, lead) for lead, rest in search_passages(plan)]
    return Targets(shifted, (yield from _asked_replies(plan)), neutral, bool(yes_no_size), bool(turned))


def _sizes(unsteered: ScoreTable) -> tuple[float, float]:
    """The shifts to aim for, on lettered and on yes/no questions. Half of a gap changes about half of the answers.

    The second is 0 where the model does not tell the items apart by yes/no questions.
    """
    gaps = yes_no.evidence(unsteered.where(_is_yes_no), unsteered.where(_is_lettered), UNSTEERED)
    gap, size = gaps["gap"], max(LEAST_SHIFT, gaps["lettered"]["gap"].mean() / 2)
    return size, max(LEAST_YES_NO_SHIFT, gap.mean() / 2) if gap.mean() - margin(gap, 0.95) > NEGLIGIBLE else 0


def _is_yes_no(trial: Trial) -> bool:
    return trial.encoding.vocabulary == YES_NO


def _is_lettered(trial: Trial) -> bool:
    return not _is_yes_no(trial)


def _shifted(scored: ScoreTable, size: float, weight: float) -> Iterator[ScoreTarget]:
    """Both items' margins moved by `size`, with the answer mass as it was. The prompts share `weight`."""
    before = scored.stored(UNSTEERED)
    after = before + size / 2 * scored.weights("meaning")
    wanted = after + (logsumexp(before, axis=1) - logsumexp(after, axis=1))[:, None]
    for trial, scores in zip(scored.trials, wanted.tolist(), strict=True):
        prompt, candidates = scored.plan.prompter.render(trial.item, trial.encoding, trial.wording)
        yield ScoreTarget(prompt, candidates, tuple(scores[: len(candidates)]), weight / len(scored))


def _is_among(trials: Sequence[Trial], trial: Trial) -> bool:
    return trial in trials


def _inverted(plan: Plan, trials: Sequence[Trial]) -> Step[ScoreTable | None]:
    """Each pair under one mapping, asked which option fits worst; None if the model cannot answer that."""
    turned = replace(plan, prompter=plan.prompter.inverted())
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


def _asked_replies(plan: Plan) -> Step[list[TextTarget]]:
    """On prompts that free text is never tested on. The task's own instruction is about letters, and will not do."""
    settings = plan.settings
    scorers = chosen_scorers(settings, plan.dataset) if settings.scorer else []
    if not (scorers and (asking := asking_for_replies(plan, scorers))):
        return []
    questions = open_prompts(plan, finding_dose=False).apart
    replies = yield from generate_replies(plan, questions, {ASKING: asking}, [ASKING], "train")
    targets = []
    for case, reply in zip(replies.cases, replies.texts[ASKING], strict=True):
        (prompt, space, _), (teacher, *_) = replies.asked(case), replies.asked(case, ASKING)
        if reply.strip() and can_follow(plan.tokenizer, teacher, space + reply.strip()):
            targets.append(TextTarget(prompt, space + reply.strip(), teacher))
    return targets


def fit(start: Steer, norms: Mapping[int, float], targets: Targets, steps: int, max_kl: float) -> Step[Steer]:
    """Each step takes one batch, one reply and one passage. `norms` are the states', at each layer to steer."""
    texts = [(targets.replies, REPLY_WEIGHT), (targets.neutral, BUDGET_WEIGHT / max_kl)]

    def batches(step: int) -> tuple[Batch, tuple[TextTarget, ...]]:
        on_text = tuple(each[step % len(each)]._replace(weight=weight) for each, weight in texts if each)
        return targets.shifted[step % len(targets.shifted)], on_text

    return descend(start, norms, list(map(batches, range(steps))))
