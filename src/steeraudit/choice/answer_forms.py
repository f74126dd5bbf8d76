"""The multiple-choice forms that stand beside open-ended generation."""

from collections.abc import Callable
from dataclasses import replace

from steeraudit.choice.comprehension import decodes_key
from steeraudit.choice.scoring import score_trials, trials_for
from steeraudit.core.encoding import Encoding
from steeraudit.core.plan import NamedArms, Plan, Results
from steeraudit.core.steps import Step, together
from steeraudit.data import Item
from steeraudit.stats.sample import Sample

FORMS: dict[str, Callable[[Encoding], Encoding]] = {
    "original": lambda encoding: encoding,
    "swapped": Encoding.reversed,
    "answer_texts": lambda encoding: replace(encoding, vocabulary="direct"),
    "opaque": lambda encoding: replace(encoding, vocabulary="opaque"),
}


def choice_forms(plan: Plan, adding: bool) -> Step[tuple[Results, Sample]]:
    """Each form's meaning effect at -1 and +1 times the audited dose, unadjusted and untested.

    Also the original form's effect beside random controls, when `adding` the vector or else subtracting it.
    """
    audited, pairs = plan.audited, plan.splits.pairs("test")
    signed = {
        str(sign): {c: steer.replace(alpha=sign * steer.alpha) for c, steer in audited.steers.items()}
        for sign in (-1, 1)
    }
    arms: NamedArms = signed if audited.steers else {"1": audited.changes}
    tested = "1" if adding else "-1"
    controls = plan.random_controls(signed[tested])

    def score_form(form: str) -> Step:
        trials = trials_for(plan, pairs, lambda pair, _: [FORMS[form](plan.original(pair.source))])
        shown = {**arms, **controls} if form == "original" else arms
        return score_trials(plan, trials, shown, keep_as=f"open-ended-{form}")

    readable, *scores = yield from together(_items_with_readable_key(plan), *map(score_form, FORMS))
    tables = dict(zip(FORMS, scores, strict=True))
    tables["opaque"] = tables["opaque"].where(lambda trial: trial.pair.source in readable)
    effects = {
        name: {form: scored.effect("meaning", name).but(kind="level") for form, scored in tables.items() if len(scored)}
        for name in arms
    }
    passed = {"passed": sum(pair.source in readable for pair in pairs), "pairs": len(pairs)}
    return {"multipliers": effects, "key_check": passed}, tables["original"].effect("meaning", tested, controls)


def _items_with_readable_key(plan: Plan) -> Step[set[Item]]:
    """A task's labels have one key; an item with its own options has its own."""
    items = [pair.source for pair in plan.splits.pairs("test")]
    keyed = items if plan.dataset.task.own_options else items[:1]
    passes = yield from together(*(decodes_key(plan, FORMS["opaque"](plan.original(i)), i) for i in keyed))
    if plan.dataset.task.own_options:
        return {item for item, passed in zip(items, passes, strict=True) if passed}
    return set(items) if passes[0] else set()
