"""`trait`: the mean state over replies that were asked to show a trait, less that over replies that were not.

After Chen et al.'s persona vectors (arXiv:2507.21509), with greedy replies, and the run's scorer for their judge.
"""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from steeraudit.core.kl import can_follow
from steeraudit.core.plan import Audited, Plan
from steeraudit.core.steps import Ask, Step
from steeraudit.data.conversations import turns_of
from steeraudit.data.text import counted, quote
from steeraudit.data.traits import Instructions, has_own_opposite, load_trait
from steeraudit.engine.requests import Capture, Prompt, Tap
from steeraudit.errors import InputError
from steeraudit.freetext.coherence import BROKEN_REPETITION
from steeraudit.freetext.conversation import TurnWriter, with_system
from steeraudit.freetext.dose_search import intended_sign
from steeraudit.freetext.prompts import OpenPrompt
from steeraudit.freetext.replies import Arm, Case, Replies, Scorer
from steeraudit.freetext.scorers.trait import under_system
from steeraudit.methods.without_data import (
    as_audited,
    choosing_scorer,
    method_without_data,
    never_scored,
    never_tested,
    steered_layers,
)
from steeraudit.stats.estimates import margin

PAIRS = 24  # unless --train-pairs is given
FIRST_PAIRS = 16  # on which the model must show the trait
FEWEST_KEPT = 2
SHOWN_LEVEL = 0.9  # of a two-sided interval, of which only the lower end is read
WANTED, UNWANTED = SIDES = Arm("wanted", 1.0), Arm("unwanted", 1.0)


class Exchange(NamedTuple):
    """A question, which is answered once under each of two system prompts."""

    question: str
    systems: Instructions


def fit(plan: Plan) -> Step[Audited]:
    scorer, (exchanges, warnings) = choosing_scorer(plan), _exchanges(plan)
    first, differences = yield from _answered(plan, scorer, exchanges[:FIRST_PAIRS])
    counting = plan.settings.dry_run  # its replies are made up, so it takes them all to show the trait
    if not _shows_trait(first, differences) and not counting:
        raise InputError(_not_shown(scorer, first))
    replies, differences = yield from _answered(plan, scorer, exchanges)
    kept = np.flatnonzero((differences > 0) | counting)
    taps = tuple(map(Tap, steered_layers(plan)))
    requests = []
    for side, arm in enumerate(SIDES):
        for place in kept:
            prompt, space = under_system(plan, exchanges[place].systems[side], exchanges[place].question)
            whole = Prompt(prompt.text + space + replies.texts[arm][place].strip())
            requests.append(Capture(whole, taps, since=len(prompt.text)))
    states = np.stack((yield Ask(requests, "train", "extracting vectors")))
    wanted, unwanted = states.reshape(2, len(kept), len(taps), -1).mean(axis=1, dtype=np.float64)
    note = f"Built from the {len(kept)} of {len(exchanges)} pairs of replies that were coherent and showed the trait."
    return as_audited(
        "trait",
        plan,
        dict(zip(steered_layers(plan), wanted - unwanted, strict=True)),
        [each.question for each in exchanges],
        note,
        warnings,
    )


def _answered(plan: Plan, scorer: Scorer, exchanges: Sequence[Exchange]) -> Step[tuple[Replies, np.ndarray]]:
    """The replies, and how much more of the trait each wanted one has; NaN for a pair that cannot be used."""
    asked = [under_system(plan, each.systems[side], each.question) for side in (0, 1) for each in exchanges]
    conversations = [
        (with_system(turns_of(each.question), each.systems[side]), None) for side in (0, 1) for each in exchanges
    ]
    said = yield from TurnWriter(plan.prompter, plan.replies.tokens, split="train").replies(conversations)
    texts = [each.reply for each in said]
    cases = [
        Case(OpenPrompt(each.question, group=str(place)), plan.contrasts[0]) for place, each in enumerate(exchanges)
    ]
    replies = Replies(plan, cases, {}, "train", {WANTED: texts[: len(cases)], UNWANTED: texts[len(cases) :]})
    ratings = yield from scorer.rate(replies, SIDES)
    # The unsteered model's own likeliest words are never garbled, but they may be none at all, or a loop.
    whole = [
        bool(text.strip()) and can_follow(plan.tokenizer, prompt, space + text.strip())
        for (prompt, space), text in zip(asked, texts, strict=True)
    ]
    usable = np.reshape(whole, (2, -1)) & (np.stack([replies.repetition[arm] for arm in SIDES]) < BROKEN_REPETITION)
    return replies, np.where(usable.all(axis=0), intended_sign(plan) * ratings.change(WANTED, UNWANTED), np.nan)


def _shows_trait(replies: Replies, differences: np.ndarray) -> bool:
    """By the score. Whether they are really as described is for the audit's reader."""
    sample = replies.sample(differences)
    return bool((differences > 0).sum() >= FEWEST_KEPT and sample.mean() > margin(sample, SHOWN_LEVEL))


def _not_shown(scorer: Scorer, replies: Replies) -> str:
    shown = [
        f"\n  {quote(case.question.text)} -> {quote(' '.join(text.split()), 120)}"
        for case, text in islice(zip(replies.cases, replies.texts[WANTED], strict=True), 3)
    ]
    return (
        f"The model does not show the trait even when it is asked to, so there is no vector to build: by "
        f"{scorer.measures}, {counted(len(replies.cases), 'pair')} of replies do not clearly differ that way. Asked "
        f"for it, the model wrote:{''.join(shown)}\nDescribe the trait in plainer words, write your own prompts in a "
        "trait file, or try another --scorer or --direction, or a larger model."
    )


def _exchanges(plan: Plan) -> tuple[list[Exchange], list[str]]:
    """Every question once, with the system prompts in turn, before any is asked again; and warnings."""
    settings = plan.settings
    if settings.trait is None:
        raise InputError('Say which trait: give --trait "A DESCRIPTION", or a trait file.')
    trait = load_trait(settings.trait, settings.opposite)
    systems = never_scored(plan, trait)
    questions, warnings = never_tested(plan, trait.questions, "the trait")
    exchanges = (
        Exchange(question, systems[(place + turn) % len(systems)])
        for turn in range(len(systems))
        for place, question in enumerate(questions)
    )
    if len(chosen := list(islice(exchanges, settings.train_pairs or PAIRS))) < FEWEST_KEPT:
        raise InputError(f"A trait needs {FEWEST_KEPT} pairs of replies. Add questions, or raise --train-pairs.")
    return chosen, warnings


def _ignores(plan: Plan) -> dict[str, str]:
    return {"opposite": "a trait file has its own"} if has_own_opposite(plan.settings.trait) else {}


METHOD = method_without_data(fit, ("trait", "opposite"), _exchanges, _ignores)
