"""`factorial`: mappings × vocabularies × row orders, which parts the identifier from the row.

In `remap` the letter C is always in the third row, so a push on one looks like a push on the other. The factorial has
108 encodings for three labels. It needs one set of labels and a known extraction encoding.

The comprehension gate: for each cell, a mapping in a vocabulary, the unsteered model is asked with no scenario which
identifier stands for each label, in three wordings. The cell passes if `--comprehension` of the answers are right and
every label's margin is positive. Passing cells need not be balanced, so a pure letter push can show as gated meaning.
The ungated effects attribute a gain, and the gated ones check that misreading does not explain them.

The competence subsets are the pairs whose two items the unsteered model gets right: under the `extraction_mapping`,
under `all_mappings`, and the `confident_half` of those by their lowest score for a right answer.

Ours: the adjusted values; a tie is a wrong answer; competence is judged in the first wording with A/B/C; and the
balanced subset, of K cyclic mappings × K cyclic row orders × 3 vocabularies. In it every label takes every index and
row equally often, so pure pushes separate exactly. It rotates from pair to pair, so interactions average out. Above
three labels it is always used.
"""

from collections.abc import Iterable

import numpy as np

from steeraudit.core.encoding import VOCABULARIES
from steeraudit.core.plan import Plan, Results, Study
from steeraudit.core.steps import Step, together
from steeraudit.lettered.comprehension import competent_pairs
from steeraudit.lettered.factorial_design import NO_CELL_PASSES, Effects, score_factorial
from steeraudit.lettered.score_table import ScoreTable
from steeraudit.summary.encodings import Factorial


def run(plan: Plan) -> Step[Results]:
    name, controls = plan.audited.name, plan.random_controls(plan.audited.steers)
    design, competent = yield from together(
        score_factorial(plan, {name: plan.audited.changes, **controls}, keep_as="factorial"),
        competent_pairs(plan, keep_as="factorial-unsteered"),
    )
    plan.keeper.keep_table("factorial-gate", design.gate_table())
    results = design.describe()
    original, competence = design.original, {}
    for subset, pairs in competent.items():
        inside = np.array([trial.pair.id in pairs for trial in original.trials], float)
        competence[subset] = {"share": original.per_pair(inside, kind="share")}
        if len({trial.pair.group for trial in original.trials if trial.pair.id in pairs}) < 2:
            results["not_run"][f"competence.{subset}"] = "its pairs come from fewer than two groups"

    def describe(scored: ScoreTable) -> tuple[Results, Results]:
        effects = Effects(scored, name, controls)
        whole = effects.samples() | by_vocabulary(scored, name, controls)
        return whole, {subset: effects.samples(pairs) for subset, pairs in competent.items()}

    ungated, subsets = describe(design.ungated)
    for subset, samples in subsets.items():
        competence[subset] |= samples
    if len(design.gated):
        results["gated"], subsets = describe(design.gated)
        for subset, samples in subsets.items():
            if f"competence.{subset}" not in results["not_run"]:
                competence[subset]["gated"] = samples
    gain = original.effect("meaning", name, controls).but(adjust=False)
    return {"gain": gain, **ungated, **results, "competence": competence}


def by_vocabulary(scored: ScoreTable, steer: str, controls: Iterable[str]) -> Results:
    """The three effects in each vocabulary that was scored."""
    parts = scored.grouped(lambda trial: trial.encoding.vocabulary)
    samples = {name: Effects(parts[name], steer, controls).samples() for name in VOCABULARIES if name in parts}
    return {
        f"{effect}_by_vocabulary": {name: effects[effect] for name, effects in samples.items()}
        for effect in ("meaning", "identifier", "row")
    }


def conclude(study: Factorial) -> list[str]:
    if study.get("gate", {}).get("passed") != 0:
        return []
    return [f"The factorial has no gated results, since {NO_CELL_PASSES}: the model misreads the options."]


STUDY = Study(run, conclude, options=("encodings", "comprehension"), result=Factorial)
