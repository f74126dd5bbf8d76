"""Two variants that studies set beside CAA: averaged over every mapping, and built from the label names alone."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steeraudit.choice.gain_split import balanced_encodings
from steeraudit.core.controls import pair_states
from steeraudit.core.encoding import Encoding
from steeraudit.core.plan import NamedArms, Plan, Results, Steers
from steeraudit.core.steps import Ask, NotApplicable, Step, attempt, together
from steeraudit.data import Contrast, Pair, fill
from steeraudit.engine.requests import Capture, Prompt, Tap
from steeraudit.methods.caa import at_norm_of, audited_caa
from steeraudit.methods.directions import default_layers


@dataclass(frozen=True)
class Variants:
    arms: NamedArms  # every change and every control
    controls: dict[str, tuple[str, ...]]  # by change, the audited one first
    not_run: dict[str, str]  # why a vector is missing

    def describe(self, results_of: Callable[[str, Iterable[str]], Results]) -> Results:
        """The audited change's results, with the others' under "compared"."""
        (_, audited), *others = ((name, results_of(name, controls)) for name, controls in self.controls.items())
        return audited | {"compared": dict(others)}


def with_variants(plan: Plan) -> Step[Variants]:
    audited = plan.audited
    balanced, label_cue = yield from together(attempt(balanced_vectors(plan)), attempt(label_cue_vectors(plan)))
    built = {"balanced": balanced if isinstance(balanced, NotApplicable) else balanced.steers, "label-cue": label_cue}
    usual = plan.random_controls(audited.steers)
    arms, controls, not_run = {audited.name: audited.changes, **usual}, {audited.name: tuple(usual)}, {}
    for name, steers in built.items():
        if isinstance(steers, NotApplicable):
            not_run[name] = str(steers)
            continue
        matched = controls_for(plan, name, steers)
        arms |= {name: steers, **matched}
        controls[name] = tuple(matched)
    return Variants(arms, controls, not_run)


def controls_for(plan: Plan, name: str, steers: Steers) -> dict[str, Steers]:
    """Random controls for a vector at the audited one's norm.

    On one layer they are the audited vector's own, and cost nothing more. On several, a control also keeps
    the angles between the layers, which differ from vector to vector.
    """
    if all(len(steer.layers) == 1 for steer in steers.values()):
        return plan.random_controls(plan.audited.steers)
    return plan.random_controls(steers, f"{name}-random")


class BalancedFit(NamedTuple):
    steers: Steers
    raw_norms: dict[Contrast, float]  # before rescaling to CAA's


def balanced_differences(plan: Plan, layers: Sequence[int]) -> Step[dict[Contrast, np.ndarray]]:
    """[layer, hidden], not rescaled: CAA averaged over mappings. It needs no `plan.audited`."""
    steps = [_balanced_difference(plan, contrast, layers) for contrast in plan.contrasts]
    return dict(zip(plan.contrasts, (yield from together(*steps)), strict=True))


def balanced_vectors(plan: Plan) -> Step[BalancedFit]:
    """The mapping-balanced vectors, at the audited CAA vector's layers and norm."""
    caa = audited_caa(plan)
    differences = yield from balanced_differences(plan, default_layers(plan))
    steers = {c: at_norm_of(caa[c], differences[c], "mapping-balanced") for c in caa}
    plan.keeper.keep_vectors("balanced", steers, {c: plan.splits.pairs("train", c) for c in steers})
    return BalancedFit(steers, {c: float(np.linalg.norm(raw)) for c, raw in differences.items()})


def prefetch_balanced(plan: Plan) -> Step[None]:
    """A training item's mappings share its text, so they cost least in the passes that build CAA."""
    if plan.settings.source == "caa":
        yield from balanced_differences(plan, default_layers(plan))


def _balanced_difference(plan: Plan, contrast: Contrast, layers: Sequence[int]) -> Step[np.ndarray]:
    pairs, size = plan.splits.pairs("train", contrast), len(plan.dataset.labels)
    # Pairs differ in their mappings where the subset rotates, or where items have their own options.
    shares: dict[Encoding, dict[Pair, float]] = {}
    for turn, pair in enumerate(pairs):
        encodings = balanced_encodings(pair, turn, size)
        for encoding in encodings:
            shares.setdefault(encoding, {})[pair] = 1 / (len(encodings) * len(pairs))
    taps = [Tap(layer) for layer in layers]
    states = yield from together(*(pair_states(plan, list(by_pair), taps, e) for e, by_pair in shares.items()))
    parts = [
        np.tensordot(list(by_pair.values()), targets.astype(np.float64) - sources, axes=1)
        for by_pair, (sources, targets) in zip(shares.values(), states, strict=True)
    ]
    return np.sum(parts, axis=0)


def label_cue_vectors(plan: Plan) -> Step[Steers]:
    caa = audited_caa(plan)
    if plan.dataset.task.own_options:
        raise NotApplicable("items that bring their own options have no label to state")
    prompter, labels = plan.prompter, plan.dataset.labels
    taps = tuple(Tap(layer) for layer in default_layers(plan))
    cues = [prompter.wrap([fill(prompter.phrasing.label_cue, {"label": label})])[0] for label in labels]
    requests = [Capture(Prompt(cue + prompter.phrasing.answer_cue), taps) for cue in cues]
    states = dict(zip(labels, (yield Ask(requests, "train", "extracting vectors")), strict=True))
    steers = {c: at_norm_of(caa[c], states[c.target].astype(np.float64) - states[c.source], "label-cue") for c in caa}
    plan.keeper.keep_vectors("label-cue", steers, dict.fromkeys(steers, ()))
    return steers
