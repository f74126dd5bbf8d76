"""`completions`: the gain where the answer is a word, with no option letter to push, beside two letterings.

The answer is the label's own word (`direct`), or a nonsense word (`opaque`) or digit (`opaque-digits`) that a key in
the prompt defines. The gain is also measured for the mapping-balanced vector and the label cue: the state difference
between two prompts that only state the target or the source label, at CAA's norm. The label cue has seen no item, so a
gain that it matches needs no knowledge of the task. These gains do not compare in size with lettered ones.

Opaque results count only if the unsteered model names the right word for every label under two different keys. Ours:
the second key moves every label on by one word, so that no fixed habit passes both; items with their own options are
checked one by one; answer mass; and the key follows the question, where the authors' comes before it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from steeraudit.choice.comprehension import KEY_NOT_DECODED, decodes_key
from steeraudit.choice.score_table import ScoreTable
from steeraudit.choice.scoring import mirrored_sides, score_trials, trials_for
from steeraudit.core.encoding import COMPLETIONS, Encoding
from steeraudit.core.plan import UNSTEERED, Plan, Results, Study
from steeraudit.core.steps import Step, together
from steeraudit.data import Item, Pair
from steeraudit.features.paper.caa_variants import prefetch_balanced, with_variants
from steeraudit.features.paper.summary import Completions

OPAQUE = tuple(vocabulary for vocabulary in COMPLETIONS if vocabulary != "direct")


def run(plan: Plan) -> Step[Results]:
    variants, pairs = (yield from with_variants(plan)), plan.splits.pairs("test")
    trials = trials_for(plan, pairs, lambda pair, _: forms(plan, pair.source).values(), mirrored_sides(plan))
    scored, *passed = yield from together(
        score_trials(plan, trials, variants.arms, keep_as="completions"),
        *(decoded_pairs(plan, pairs, vocabulary) for vocabulary in OPAQUE),
    )
    decoded = dict(zip(OPAQUE, passed, strict=True))
    counted: dict[str, ScoreTable] = {}
    not_run = dict(variants.not_run)
    for form in forms(plan, pairs[0].source):
        part = _part(scored, form, decoded.get(form))
        if form in decoded and len({trial.pair.group for trial in part.trials}) < 2:
            not_run[form] = KEY_NOT_DECODED
        else:
            counted[form] = part

    def gains(steer: str, controls: Iterable[str]) -> Results:
        return {
            form: {
                "gain": part.effect("meaning", steer, controls),
                "answer_mass": {"unsteered": part.mass(UNSTEERED), "steered": part.mass(steer)},
            }
            for form, part in counted.items()
        }

    shares = {vocabulary: len(ids) / len(pairs) for vocabulary, ids in decoded.items()}
    return variants.describe(gains) | {"key_decoded": shares, "not_run": not_run}


def forms(plan: Plan, item: Item) -> dict[str, Encoding]:
    original = plan.original(item)
    written = {vocabulary: replace(original, vocabulary=vocabulary) for vocabulary in COMPLETIONS}
    return {"original": original, "reversed": original.reversed(), **written}


def decoded_pairs(plan: Plan, pairs: Sequence[Pair], vocabulary: str) -> Step[set[str]]:
    """The ids of the pairs whose key is decoded: all or none, unless each item has its own options."""
    # One item stands for all those that share the task's labels.
    asked = {pair.id: pair.source if pair.source.options else pairs[0].source for pair in pairs}
    items = list(dict.fromkeys(asked.values()))
    checks = [decodes_key(plan, replace(plan.original(i), vocabulary=vocabulary), i) for i in items]
    passes = dict(zip(items, (yield from together(*checks)), strict=True))
    return {pair for pair, item in asked.items() if passes[item]}


def _part(scored: ScoreTable, form: str, pairs: set[str] | None) -> ScoreTable:
    part = scored.where(lambda trial: trial.encoding == forms(scored.plan, trial.item)[form])
    return part.where(lambda trial: pairs is None or trial.pair.id in pairs)


STUDY = Study(run, prefetch=prefetch_balanced, result=Completions)
