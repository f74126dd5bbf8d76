"""The states that a vector is fitted on, and the steers that show how much of its effect is chance."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from steeraudit.core.encoding import Encoding, cyclic_orders
from steeraudit.core.plan import Plan, Steers, worded_for
from steeraudit.core.steps import Ask, Step, together
from steeraudit.data import Contrast, Pair
from steeraudit.engine.requests import Capture, Prompt, Tap
from steeraudit.stats.sample import Sample
from steeraudit.vectors.building import control_seeds, shaped_control
from steeraudit.vectors.steer import Steer

FOLDS = 8
RESEEDED = "refit-seed-"  # starts the name of a fit on a whole new draw, in place of a jackknife fold
MOST_SHAPING_PAIRS = 32  # per contrast


def refuse_test_pairs(pairs: Sequence[Pair]) -> None:
    if any(pair.split == "test" for pair in pairs):
        raise RuntimeError("Test pairs must never reach a fit. Please report this fault.")


def pair_states(
    plan: Plan,
    pairs: Sequence[Pair],
    taps: Sequence[Tap],
    encoding: Encoding | None = None,
    at: str = "answer",
) -> Step[np.ndarray]:
    """States [source or target, pair, tap, ...], in the extraction's wording and by default its encoding."""
    refuse_test_pairs(pairs)
    return _states(plan, pairs, taps, encoding, at)


def _states(
    plan: Plan, pairs: Sequence[Pair], taps: Sequence[Tap], encoding: Encoding | None, at: str
) -> Step[np.ndarray]:
    prompts = extraction_prompts(plan, pairs, encoding)
    requests = [Capture(both[side], tuple(taps), at) for side in (0, 1) for both in prompts]
    states = np.stack((yield Ask(requests, pairs[0].split, "extracting vectors")))
    return states.reshape(2, len(pairs), *states.shape[1:])


def training_states(plan: Plan, taps: Sequence[Tap], **how: Any) -> Step[dict[Contrast, np.ndarray]]:
    """`pair_states` of each contrast's training pairs."""
    steps = [pair_states(plan, plan.splits.pairs("train", c), taps, **how) for c in plan.contrasts]
    return dict(zip(plan.contrasts, (yield from together(*steps)), strict=True))


def extraction_prompts(plan: Plan, pairs: Sequence[Pair], encoding: Encoding | None = None) -> list[list[Prompt]]:
    """Each pair's source prompt and target prompt."""
    plan = worded_for(plan, "extraction")
    return [_contrasting_prompts(plan, pair, turn, encoding) for turn, pair in enumerate(pairs)]


def other_and_target(plan: Plan, pair: Pair) -> tuple[int, int]:
    """The two of an item's own options that a vector is fitted on."""
    others, targets = plan.sides(pair.source, pair.contrast)
    return others[int(pair.id, 16) % len(others)], targets[0]


def _contrasting_prompts(plan: Plan, pair: Pair, turn: int, encoding: Encoding | None) -> list[Prompt]:
    item = pair.source
    if not item.options:
        return [plan.prompter.render(i, encoding or plan.original(i)).prompt for i in (item, pair.target)]
    # One question, read at the letter of another answer and at the letter of the matching one.
    size = len(item.options)
    if encoding is None:
        # The target takes each letter in turn, or the vector would favour the letter that the file favours.
        shift = 0 if plan.dataset.task.layout == "behavior" else (turn - item.targets[0]) % size
        encoding = Encoding.of(cyclic_orders(size)[shift])
    prompt, candidates = plan.prompter.render(item, encoding)
    options = other_and_target(plan, pair)
    return [prompt._replace(text=prompt.text + candidates[encoding.mapping[option]]) for option in options]


class ControlNames(NamedTuple):
    """The names of one steer's controls in a score table."""

    gaussian: tuple[str, ...] = ()
    shaped: tuple[str, ...] = ()
    jackknife: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.gaussian, *self.shaped, *self.jackknife)

    def sort(self, sample: Sample) -> Sample:
        """Give each kind its own place in a sample that has all of `names` as its controls."""
        if sample.controls is None:
            return sample
        ends = np.cumsum([len(self.gaussian), len(self.shaped)])
        controls, shaped, jackknife = (
            part if part.shape[1] else None for part in np.split(sample.controls, ends, axis=1)
        )
        if jackknife is not None and self.jackknife[0].startswith(RESEEDED):
            # Their own spread is the training noise. This scale makes the jackknife's formula give just that.
            count, centre = len(self.jackknife), jackknife.mean(axis=1, keepdims=True)
            jackknife = centre + (jackknife - centre) * np.sqrt(count) / (count - 1)
        return sample.but(controls=controls, shaped=shaped, jackknife=jackknife)


def shaped_controls(plan: Plan, steers: Steers, name: str = "shaped") -> Step[dict[str, Steers]]:
    """Random directions drawn from the covariance of unsteered states within each label, at the steer's norm."""

    most = min(MOST_SHAPING_PAIRS, plan.settings.train_pairs or MOST_SHAPING_PAIRS)

    def states_of(contrast: Contrast, steer: Steer) -> Step[np.ndarray]:
        pairs = plan.splits.for_calibration(contrast)
        at = "scenario" if steer.at == "scenario" else "answer"
        return _states(plan, pairs[:most], [Tap(k, steer.site) for k in steer.layers], None, at)

    states = yield from together(*(states_of(contrast, steer) for contrast, steer in steers.items()))
    spreads = [sides - sides.mean(axis=1, keepdims=True, dtype=np.float64) for sides in states]
    if not (steers and all(spread.any() for spread in spreads)):
        return {}
    return {
        f"{name}-{seed}": {
            contrast: shaped_control(steer, np.concatenate(spread), seed)
            for (contrast, steer), spread in zip(steers.items(), spreads, strict=True)
        }
        for seed in control_seeds(plan.controls)
    }


def jackknife_fits(
    plan: Plan, states: Mapping[Contrast, np.ndarray], fit: Callable[[Contrast, np.ndarray], Steer]
) -> dict[str, Steers]:
    """`fit` on the training states [side, pair, ...] without each fold of groups, for a jackknife."""
    return {
        name: {contrast: fit(contrast, sides[:, kept[contrast]]) for contrast, sides in states.items()}
        for name, kept in without_each_fold(plan).items()
    }


def without_each_fold(plan: Plan) -> dict[str, dict[Contrast, np.ndarray]]:
    """By a jackknife fit's name, which of each contrast's training pairs it keeps."""
    groups = {group: place for place, group in enumerate(sorted({p.group for p in plan.splits.pairs("train")}))}
    count = min(FOLDS, len(groups))

    def kept(fold: int, contrast: Contrast) -> np.ndarray:
        others = np.array([groups[pair.group] % count != fold for pair in plan.splits.pairs("train", contrast)])
        return others if others.any() else ~others

    return {f"refit-{fold}": {c: kept(fold, c) for c in plan.contrasts} for fold in range(count) if count > 1}


def prompt_state_norms(prompts: Sequence[Prompt], steers: Iterable[Steer]) -> Step[dict[int, float]]:
    """The mean norm of the last token's state at each steered layer."""
    taps = tuple(dict.fromkeys(Tap(layer, steer.site) for steer in steers for layer in steer.layers))
    if not taps:
        return {}
    states = np.stack((yield Ask([Capture(prompt, taps) for prompt in prompts], "train", "measuring states")))
    norms = np.linalg.norm(states.reshape(len(prompts), len(taps), -1), axis=2).mean(axis=0)
    return {tap.layer: float(norm) for tap, norm in zip(taps, norms, strict=True)}
