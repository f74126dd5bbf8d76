"""How much of an effect could be rounding, in 16-bit arithmetic."""

import numpy as np

from steeraudit.engine.requests import Prompt, Score
from steeraudit.measure.asking import Ask, Step
from steeraudit.measure.context import Context, Results
from steeraudit.measure.score_table import ScoreTable, margin_weights
from steeraudit.measure.scoring import trials_for
from steeraudit.measure.verdict import ROUNDING

PROMPTS = 8
PROMPTS_ALONE = 2
DOSE_STEP = 1 + 2**-8  # the least change in bfloat16, so that a model on the plain path rounds anew too


def changes_nothing(scored: ScoreTable) -> Step[bool]:
    """Whether all that the audited change seems to do is rounding.

    In 16 bits, a prompt's scores move with its place in a batch by as much as under a weak steer. So the prompts
    that moved most are scored again, each in a pass of its own, where rounding is the same with and without it.
    """
    context, audited = scored.context, scored.context.audited
    moved = np.abs(scored.change(audited.name)).max(axis=1)
    if moved.max() < ROUNDING or not context.shape.low_precision:
        return bool(moved.max() < ROUNDING)
    requests = []
    for trial in (scored.trials[row] for row in np.argsort(-moved, kind="stable")[:PROMPTS_ALONE]):
        text, scenario_end, candidates = context.prompter.render(trial.item, trial.encoding, trial.wording)
        changes = (None, audited.changes[trial.pair.contrast])
        requests.append(Score(Prompt(text, scenario_end), candidates, changes, alone=True))
    results = yield Ask(requests, "test", "checking that the steer acts")
    return all(np.abs(steered - unsteered).max() < ROUNDING for unsteered, steered in results)


def numerical_noise(context: Context) -> Step[Results | None]:
    """The root-mean-square difference between a few prompts' gains on the two paths, which round differently."""
    if not (steers := context.audited.steers):
        return None
    pairs = context.splits.pairs("test")[:PROMPTS]
    trials = trials_for(context, pairs, lambda pair, _: [context.original(pair.source)], ["source"], one_wording=True)
    requests = []
    for trial in trials:
        text, scenario_end, candidates = context.prompter.render(trial.item, trial.encoding, trial.wording)
        prompt, steer = Prompt(text, scenario_end), steers[trial.pair.contrast]
        nudged = steer.replace(alpha=steer.alpha * DOSE_STEP)
        requests += [
            Score(prompt, candidates, (None, steer)),
            Score(prompt, candidates, (None, nudged), plain=True),
        ]
    results = yield Ask(requests, "test", "measuring numerical noise")
    differences = []
    for trial, usual, again in zip(trials, results[::2], results[1::2], strict=True):
        [weights] = margin_weights(context, [trial], "meaning", len(trial.encoding.mapping))
        differences.append(weights @ ((usual[1, 0] - usual[0, 0]) - (again[1, 0] - again[0, 0])))
    return {"per_prompt": float(np.sqrt(np.mean(np.square(differences)))), "prompts": len(trials)}
