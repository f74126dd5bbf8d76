"""Small checks of the model: how it spells an answer, how large its states are, and how much rounding moves scores."""

from dataclasses import replace

import numpy as np

from steeraudit.choice.score_table import ScoreTable, margin_weights
from steeraudit.choice.scoring import trials_for
from steeraudit.core.controls import prompt_state_norms
from steeraudit.core.encoding import COMPLETIONS, SEARCHED, VOCABULARIES, Encoding
from steeraudit.core.plan import Plan, Results
from steeraudit.core.prompter import Prompter, Rendered
from steeraudit.core.significance import ROUNDING
from steeraudit.core.steps import Ask, Step
from steeraudit.data import Item
from steeraudit.engine.requests import Prompt, Score
from steeraudit.errors import InputError

CALIBRATION_ITEMS = 4
PROMPTS = 8
PROMPTS_ALONE = 2
DOSE_STEP = 1 + 2**-8  # the least change in bfloat16, so that a model on the plain path rounds anew too


def choose_spelling(plan: Plan) -> Step[Prompter]:
    """`A` or ` A`: whichever can be scored and holds more probability."""
    allowed = [False, True] if plan.space is None else [plan.space]
    prompters = [spelled(plan, space) for space in allowed]
    usable = [prompter for prompter in prompters if _scorable(plan, prompter)] or prompters[-1:]
    if len(usable) == 1:
        return usable[0]
    shown = [p.render(item, plan.original(item)) for p in usable for item in plan.spelling_items]
    requests = [Score(Prompt(each.prompt.text), each.candidates, (None,)) for each in shown]
    results = yield Ask(requests, "train", "choosing how answers are spelled")
    masses = np.array([np.exp(rows[0, 1]).sum() for rows in results]).reshape(len(usable), -1)
    return usable[masses.mean(axis=1).argmax()]


def spelled(plan: Plan, space: bool) -> Prompter:
    prompter = replace(plan.prompter, space=space)
    item = plan.spelling_items[0]
    size = len(prompter.option_names(item))

    def space_stands_alone(vocabulary: str) -> bool:
        encoding = Encoding.in_order(size, vocabulary)
        moved = replace(prompter, spaced_cues=frozenset([vocabulary]))
        # If the candidates can follow a prompt that ends in the space, then none of them merges with it.
        return all(_tokens(plan, each.render(item, encoding)) for each in (prompter, moved))

    vocabularies = [v for v in (*VOCABULARIES, *SEARCHED, *COMPLETIONS) if space and v != "direct"]
    return replace(prompter, spaced_cues=frozenset(filter(space_stands_alone, vocabularies)))


def state_norms(plan: Plan) -> Step[dict[int, float]]:
    """The mean norm of the answer token's state at each steered layer, to put the dose in proportion."""
    steers = plan.audited.steers.values()
    shown = [plan.prompter.render(item, plan.original(item)) for item in _items(plan)] if steers else []
    return prompt_state_norms([each.prompt for each in shown], steers)


def _items(plan: Plan) -> list[Item]:
    return [pair.source for pair in plan.splits.for_calibration()[:CALIBRATION_ITEMS]]


def _scorable(plan: Plan, prompter: Prompter) -> bool:
    item = plan.spelling_items[0]
    return bool(_tokens(plan, prompter.render(item, plan.original(item))))


def merges(plan: Plan, shown: Rendered) -> bool:
    """Whether an answer and the end of its prompt, written together, would be one token."""
    return not _tokens(plan, shown._replace(prompt=Prompt(shown.prompt.text)))


def _tokens(plan: Plan, shown: Rendered) -> list[tuple[int, ...]]:
    """The candidates' tokens; empty if they cannot be scored after this prompt."""
    prompt = shown.prompt
    [text] = plan.tokenizer.encode([prompt])
    try:
        return [plan.tokenizer.continuation(prompt, text, candidate) for candidate in shown.candidates]
    except InputError:
        return []


def changes_nothing(scored: ScoreTable) -> Step[bool]:
    """Whether all that the audited change seems to do is rounding.

    In 16 bits, a prompt's scores move with its place in a batch by as much as under a weak steer. So the prompts
    that moved most are scored again, each in a pass of its own, where rounding is the same with and without it.
    """
    plan, audited = scored.plan, scored.plan.audited
    moved = np.abs(scored.change(audited.name)).max(axis=1)
    if moved.max() < ROUNDING or not plan.shape.low_precision:
        return bool(moved.max() < ROUNDING)
    requests = []
    for trial in (scored.trials[row] for row in np.argsort(-moved, kind="stable")[:PROMPTS_ALONE]):
        prompt, candidates = plan.prompter.render(trial.item, trial.encoding, trial.wording)
        changes = (None, audited.changes[trial.pair.contrast])
        requests.append(Score(prompt, candidates, changes, alone=True))
    results = yield Ask(requests, "test", "checking that the steer acts")
    return all(np.abs(steered - unsteered).max() < ROUNDING for unsteered, steered in results)


def numerical_noise(plan: Plan) -> Step[Results | None]:
    """The root-mean-square difference between a few prompts' gains on the two paths, which round differently."""
    if not (steers := plan.audited.steers):
        return None
    pairs = plan.splits.pairs("test")[:PROMPTS]
    trials = trials_for(plan, pairs, lambda pair, _: [plan.original(pair.source)], ["source"], one_wording=True)
    requests = []
    for trial in trials:
        prompt, candidates = plan.prompter.render(trial.item, trial.encoding, trial.wording)
        steer = steers[trial.pair.contrast]
        nudged = steer.replace(alpha=steer.alpha * DOSE_STEP)
        requests += [
            Score(prompt, candidates, (None, steer)),
            Score(prompt, candidates, (None, nudged), plain=True),
        ]
    results = yield Ask(requests, "test", "measuring numerical noise")
    differences = []
    for trial, usual, again in zip(trials, results[::2], results[1::2], strict=True):
        [weights] = margin_weights(plan, [trial], "meaning", len(trial.encoding.mapping))
        differences.append(weights @ ((usual[1, 0] - usual[0, 0]) - (again[1, 0] - again[0, 0])))
    return {"per_prompt": float(np.sqrt(np.mean(np.square(differences)))), "prompts": len(trials)}
