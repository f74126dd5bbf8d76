"""The test pairs on which the unsteered model shows that it can do the task."""

from collections import defaultdict

import numpy as np

from steeraudit.measure.asking import Step
from steeraudit.measure.context import Context
from steeraudit.measure.gain_split import balanced_encodings
from steeraudit.measure.protocol import worded_for
from steeraudit.measure.score_table import UNSTEERED
from steeraudit.measure.scoring import score_trials, trials_for


def competent_pairs(context: Context, keep_as: str) -> Step[dict[str, set[str]]]:
    """Three nested sets of pair ids, from both items in one wording."""
    context = worded_for(context, "factorial")
    extraction, size = context.require_extraction(), len(context.dataset.labels)
    trials = trials_for(
        context,
        context.splits.pairs("test"),
        lambda pair, turn: [extraction, *balanced_encodings(pair, turn, size)],
        sides=["source", "target"],
        one_wording=True,
    )
    scored = yield from score_trials(context, trials, {}, keep_as)
    as_extracted = {trial.pair.id for trial in trials}
    always = set(as_extracted)
    worst: dict[str, float] = defaultdict(lambda: np.inf)
    for trial, label, scores in zip(trials, scored.truth(), scored.scores(UNSTEERED), strict=True):
        gold = trial.encoding.mapping[label]
        worst[trial.pair.id] = min(worst[trial.pair.id], scores[gold])
        if scores[gold] <= np.delete(scores, gold).max():
            always.discard(trial.pair.id)
            if trial.encoding == extraction:
                as_extracted.discard(trial.pair.id)
    confident: set[str] = set()
    # Within each contrast, or the easiest contrast would fill the half.
    for contrast in context.contrasts:
        always_right = [pair.id for pair in context.splits.pairs("test", contrast) if pair.id in always]
        confident.update(sorted(always_right, key=worst.__getitem__, reverse=True)[: (len(always_right) + 1) // 2])
    return {"extraction_mapping": as_extracted, "all_mappings": always, "confident_half": confident}
