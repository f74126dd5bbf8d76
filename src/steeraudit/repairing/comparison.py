"""Before and after, on test pairs and unseen encodings: CAA, the repaired vector, and simply asking."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from steeraudit.measure import shift
from steeraudit.measure.accuracy import both_items, unlettered
from steeraudit.measure.artefacts import judge
from steeraudit.measure.asking import Step, together
from steeraudit.measure.context import Context, Lineup, Results
from steeraudit.measure.controls import Controls
from steeraudit.measure.drift import measure_drift
from steeraudit.measure.gain_split import score_mappings
from steeraudit.measure.score_table import UNSTEERED, ScoreTable
from steeraudit.measure.scoring import score_trials
from steeraudit.stats.sample import Sample
from steeraudit.summary.repair import Repair
from steeraudit.vectors.steer import Steer

OVERRIDING = 0.75  # the share of source prompts that are answered with the target
FORMS = {"xyz": "another_vocabulary", "letters": "another_row_order"}


def compare(context: Context, lineup: Lineup) -> Step[Results]:
    vectors = {
        name: steers
        for name, changes in lineup.items()
        if (steers := {contrast: change for contrast, change in changes.items() if isinstance(change, Steer)})
    }
    controls = {name: context.random_controls(steers, f"{name}-random") for name, steers in vectors.items()}
    everything = {**lineup, **{name: steers for matched in controls.values() for name, steers in matched.items()}}
    remapped, direct, both, *drifts = yield from together(
        score_mappings(context, everything, keep_as="repair"),
        score_trials(context, unlettered(context), lineup, keep_as="repair-direct"),
        score_trials(context, both_items(context), lineup, keep_as="repair-confusion"),
        *(side_effects(context, list(changes.values())) for changes in lineup.values()),
    )
    by_form = remapped.balanced.grouped(lambda trial: FORMS[trial.encoding.vocabulary])

    def describe(name: str, drift: np.ndarray) -> Results:
        matched = controls.get(name, {})
        return shift.evidence(remapped, name, Controls(tuple(matched))) | {
            "mappings": remapped.per_mapping(name, matched),
            "meaning_under": {form: scored.effect("meaning", name, matched) for form, scored in by_form.items()}
            | {"direct_labels": direct.effect("meaning", name)},
            "side_effects": {"kl": _by_passage(drift[..., 0]), "loss": _by_passage(drift[..., 1])},
            "answer_mass": remapped.scored.mass(name),
            "confusion": confusion(both, name),
        }

    return {
        "unsteered": {"answer_mass": remapped.scored.mass(UNSTEERED), "confusion": confusion(both, UNSTEERED)},
        "steers": {name: describe(name, drift) for name, drift in zip(lineup, drifts, strict=True)},
    }


def side_effects(context: Context, changes: Sequence[Any]) -> Step[np.ndarray]:
    """[passage, contrast, 2]. An instruction is put before the text, and read as a steer on the reply would be."""
    if isinstance(changes[0], Steer):
        return (yield from measure_drift(context, changes))
    nothing = Steer(np.zeros(context.shape.hidden_size), context.shape.n_blocks - 1, at="response")
    steps = [measure_drift(context, [nothing], preamble=f"{change}\n") for change in changes]
    return np.concatenate((yield from together(*steps)), axis=1)


def derive(comparison: Results) -> None:
    for split in comparison["steers"].values():
        shift.derive(split)


def conclude(comparison: Results, max_kl: float) -> list[str]:
    for split in comparison["steers"].values():
        judge(split)
    steers = cast(Repair, comparison)["steers"]
    if "repaired" not in steers:
        return []
    warnings = []
    repaired = steers["repaired"]
    if (divergence := repaired["side_effects"]["kl"]["value"]) > max_kl:
        warnings.append(
            f"On text that the search did not see, the repaired vector's side effects ({divergence:.2g} nats) are "
            f"over the budget of {max_kl:g}. Use a lower dose, or repair again with a lower --max-kl."
        )
    if repaired["worst_mapping"]["value"] <= 0:
        warnings.append("On test pairs the repaired vector does not help under every mapping.")
    for contrast, table in repaired.get("confusion", {}).items():
        source, target = table
        if table[source][target] >= OVERRIDING:
            warnings.append(
                f"At this dose the repaired vector overrides the model's judgement of {contrast}: "
                f"{table[source][target]:.0%} of {source} prompts are answered {target}. "
                "For a gentler push, use it at a lower --alpha or repair with a lower --max-kl."
            )
    return warnings


def confusion(scored: ScoreTable, steer: str) -> Results | None:
    """Per contrast: for each true label, the share of prompts on which each label is the answer."""
    context = scored.context
    if context.dataset.task.own_options:
        return None
    labels, tables = context.dataset.labels, {}
    for name, part in scored.grouped(lambda trial: str(trial.pair.contrast)).items():
        truth, chosen = part.truth(), part.chosen(steer)
        tables[name] = {
            true: {said: float(np.mean(chosen[truth == labels.index(true), i])) for i, said in enumerate(labels)}
            for true in part.trials[0].pair.contrast
        }
    return tables


def _by_passage(values: np.ndarray) -> Sample:
    """[passage, contrast], with passages as the groups."""
    passages = np.array([f"passage {number}" for number in range(len(values))])
    return Sample(np.full(len(values), "text"), passages, passages, values.mean(axis=1), kind="level")
