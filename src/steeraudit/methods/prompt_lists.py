"""`prompts`: the mean state at the last token of one list of prompts, less that of another.

This is how Arditi et al. find their refusal direction (arXiv:2406.11717). No question is put around a prompt.
"""

from collections.abc import Sequence

import numpy as np

from steeraudit.core.plan import Audited, Plan
from steeraudit.core.steps import Ask, Step, together
from steeraudit.core.templated import final_texts
from steeraudit.data.conversations import turns_of
from steeraudit.data.open_prompts import distinct_prompts
from steeraudit.data.text import short_hash
from steeraudit.engine.requests import Capture, Prompt, Tap
from steeraudit.errors import InputError
from steeraudit.methods.without_data import as_audited, method_without_data, never_tested, steered_layers

MOST_PROMPTS = 128  # of each list, unless --train-pairs is given


def fit(plan: Plan) -> Step[Audited]:
    taps = tuple(map(Tap, steered_layers(plan)))
    (wanted, unwanted), warnings = _lists(plan)

    def mean_state(prompts: Sequence[str], option: str) -> Step[np.ndarray]:
        texts = _texts(plan, prompts, option)
        states = yield Ask([Capture(Prompt(text), taps) for text in texts], "train", "extracting vectors")
        return np.array(states, np.float64).mean(axis=0)

    toward, away = yield from together(mean_state(wanted, "prompts"), mean_state(unwanted, "against"))
    note = f"Built from the last token's state on {len(wanted)} prompts, less that on {len(unwanted)} others."
    vectors = dict(zip(steered_layers(plan), toward - away, strict=True))
    return as_audited("prompts", plan, vectors, [*wanted, *unwanted], note, warnings)


def _texts(plan: Plan, prompts: Sequence[str], option: str) -> list[str]:
    given = final_texts(prompts, plan.tokenizer, f"--{option}")
    return given or [plan.prompter.reply_to(turns_of(prompt))[0].text for prompt in prompts]


def _lists(plan: Plan) -> tuple[list[list[str]], list[str]]:
    """A seeded sample of each list, since files are often sorted by topic; and warnings."""
    settings, lists, warnings = plan.settings, [], []
    if settings.prompts is None or settings.against is None:
        raise InputError("Give both lists: --prompts FILE to steer toward, and --against FILE to steer away from.")
    for option in ("prompts", "against"):
        prompts, left_out = never_tested(plan, distinct_prompts(getattr(settings, option)), f"--{option}")
        prompts.sort(key=lambda prompt: short_hash(str(settings.seed), prompt))
        lists.append(prompts[: settings.train_pairs or MOST_PROMPTS])
        warnings += left_out
        _texts(plan, lists[-1], option)  # what cannot be framed is refused before the model loads
    if lists[0] == lists[1]:
        raise InputError("--prompts and --against hold the same prompts, so their difference is zero. Change one.")
    return lists, warnings


METHOD = method_without_data(fit, ("prompts", "against"), check=_lists)
