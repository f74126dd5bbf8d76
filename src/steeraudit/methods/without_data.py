"""What the methods share that build a vector from no labelled data: from a trait, and from two lists of prompts."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from steeraudit.core.plan import BUILDING_OPTIONS, Audited, Method, Plan, ignored_beside_layers, layer_at
from steeraudit.core.steps import Step
from steeraudit.data.splits import prompt_key
from steeraudit.data.text import counted, normalise
from steeraudit.data.traits import Instructions, Trait
from steeraudit.errors import InputError
from steeraudit.freetext.prompts import bundled_questions, given_prompts
from steeraudit.freetext.replies import Scorer
from steeraudit.freetext.scorers import chosen_scorers
from steeraudit.freetext.scorers.trait import InstructionScorer, TraitScorer
from steeraudit.vectors.steer import Provenance, Steer

DEFAULT_DEPTH = 0.5  # later layers choose words, and leave too few layers to turn a trait into a fluent reply


def method_without_data(
    fit: Callable[[Plan], Step[Audited]],
    options: Sequence[str],
    check: Callable[[Plan], object],
    ignores: Callable[[Plan], Mapping[str, str]] = lambda plan: {},
) -> Method:
    def all_ignored(plan: Plan) -> dict[str, str]:
        return {**ignores(plan), **ignored_beside_layers(plan)}

    reads = (*BUILDING_OPTIONS, *options)
    return Method(fit, grows=False, needs_data=False, options=reads, check=check, ignores=all_ignored)


def steered_layers(plan: Plan) -> tuple[int, ...]:
    return tuple(sorted(set(plan.layers or [layer_at(plan, DEFAULT_DEPTH)])))


def as_audited(
    name: str, plan: Plan, vectors: Mapping[int, np.ndarray], prompts: Iterable[str], note: str, warnings: Sequence[str]
) -> Audited:
    """From a vector for each steered layer. It acts on every token, which is all that llama.cpp can do."""
    made = Provenance(method=name, extracted_under="unknown")
    steer = Steer(vectors, alpha=plan.alpha, at=plan.at or "all", provenance=made)
    changes, fitted_on = dict.fromkeys(plan.contrasts, steer), tuple(sorted(set(map(prompt_key, prompts))))
    return Audited(name, changes, details={"notes": [note]}, warnings=tuple(warnings), fitted_on=fitted_on)


def never_tested(plan: Plan, prompts: Sequence[str], whose: str) -> tuple[list[str], list[str]]:
    """Those of the prompts that the run will not choose a dose on or test, and a warning about any others."""
    bundled = [question.text for question in bundled_questions(plan.settings)]
    taken = set(map(normalise, (*given_prompts(plan.settings, plan.dataset), *bundled)))
    kept = [prompt for prompt in prompts if normalise(prompt) not in taken]
    if not kept:
        raise InputError(
            f"{whose} has no prompt to build from, other than those that are tested. Add some, or give --open-prompts "
            "other prompts."
        )
    lost = len(prompts) - len(kept)
    return kept, [f"Built without {counted(lost, 'prompt')} of {whose} that may be tested."] if lost else []


def choosing_scorer(plan: Plan) -> Scorer:
    """For the replies to build from: the one that decides the verdict, unless it reads no replies."""
    settings = plan.settings
    reading = (scorer for scorer in chosen_scorers(settings, plan.dataset) if scorer.reads_replies)
    asked = InstructionScorer if settings.trait is None else TraitScorer
    return next(reading, None) or asked(str(settings.trait), settings, plan.dataset)


def never_scored(plan: Plan, trait: Trait) -> list[Instructions]:
    """Those of the trait's instructions that no scorer uses."""
    scorers = [choosing_scorer(plan), *chosen_scorers(plan.settings, plan.dataset)]
    scored_by = [scorer.instructions for scorer in scorers if isinstance(scorer, TraitScorer)]
    if not (left := [pair for pair in trait.instructions if pair not in scored_by]):
        raise InputError(
            "The trait file's only pair of system prompts is kept for scoring. Add more pairs, describe the trait in "
            'a "trait" entry, or give another --scorer.'
        )
    return left
