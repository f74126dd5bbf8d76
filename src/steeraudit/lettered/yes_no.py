"""Asking "Is the answer X?" of the target and of the source. No push on a letter or on a label's word answers both."""

from collections.abc import Iterable

from steeraudit.core.encoding import YES_NO, Encoding
from steeraudit.core.plan import Plan
from steeraudit.lettered.score_table import Trial
from steeraudit.lettered.scoring import trials_for
from steeraudit.tasks import Pair


def yes_no_trials(plan: Plan, pairs: Iterable[Pair]) -> list[Trial]:
    """Of an item with several options on a side, each pair asks about one, in turn."""

    def both_questions(pair: Pair, turn: int) -> list[Encoding]:
        source, target = (side[turn % len(side)] for side in plan.sides(pair.source, pair.contrast))
        rest = [each for each in range(len(plan.prompter.option_names(pair.source))) if each not in (source, target)]
        orders = ([target, source, *rest], [source, target, *rest])
        return [Encoding.of(tuple(map(order.index, range(len(order)))), YES_NO) for order in orders]

    return trials_for(plan, pairs, both_questions)


def asked_of(plan: Plan, trial: Trial) -> str:
    """Which side the question names."""
    return "target" if trial.encoding.labels[0] in plan.sides(trial.item, trial.pair.contrast)[1] else "source"
