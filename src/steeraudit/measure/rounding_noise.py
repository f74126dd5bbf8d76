"""How much of an effect could be rounding, in 16-bit arithmetic."""

import numpy as np

from steeraudit.engine.requests import Prompt, Score
from steeraudit.measure.asking import Ask, Step
from steeraudit.measure.context import Context, Results
from steeraudit.measure.score_table import margin_weights
from steeraudit.measure.scoring import trials_for

PROMPTS = 8
DOSE_STEP = 1 + 2**-8  # the least change in bfloat16, so that a model on the plain path rounds anew too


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
