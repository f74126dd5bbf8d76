"""Contrastive activation addition: the mean difference between target and source states."""

from collections.abc import Iterable

import numpy as np

from steeraudit.engine.requests import Tap
from steeraudit.measure.asking import NotApplicable, Step
from steeraudit.measure.context import Audited, Context, Method, Steers
from steeraudit.measure.controls import refitted
from steeraudit.measure.protocol import layer_at
from steeraudit.measure.states import training_states
from steeraudit.vectors.building import control_seeds, mean_difference, scaled_to, shuffled_difference
from steeraudit.vectors.steer import Steer

DEFAULT_DEPTH = 0.75
DEFAULT_ALPHA = 0.8


def default_layers(context: Context) -> tuple[int, ...]:
    return tuple(sorted(set(context.settings.layer or [layer_at(context, DEFAULT_DEPTH)])))


def fit(context: Context) -> Step[Audited]:
    settings, layers = context.settings, default_layers(context)
    own_options = context.dataset.task.own_options
    states = yield from training_states(context, [Tap(layer) for layer in layers])

    def steer(vectors: np.ndarray) -> Steer:
        return Steer(
            dict(zip(layers, vectors, strict=True)),
            # For items with their own options, the published protocol's dose and tokens.
            alpha=settings.alpha or (1.0 if own_options else DEFAULT_ALPHA),
            at=settings.at or ("response" if own_options else "answer"),
        )

    shuffled = {
        f"shuffled-{seed}": {c: steer(shuffled_difference(sides[0], sides[1], seed)) for c, sides in states.items()}
        for seed in control_seeds(settings.shuffled_controls)
    }
    steers = {contrast: steer(mean_difference(*sides)) for contrast, sides in states.items()}
    refits = refitted(context, states, lambda _, sides: steer(mean_difference(*sides)))
    return Audited("caa", steers, shuffled, refits)


def require_caa(context: Context) -> None:
    """For studies that extract the vector again. It holds before the vector is built, too."""
    if context.settings.source != "caa" or context.audited.name not in ("", "caa"):
        raise NotApplicable("it extracts a CAA vector again, and this run does not audit one that it built")
    context.require_extraction()


def audited_caa(context: Context) -> Steers:
    if context.audited.name != "caa":
        raise NotApplicable("it needs a CAA vector built in this run")
    return context.audited.steers


def at_norm_of(caa: Steer, differences: Iterable[np.ndarray], name: str) -> Steer:
    """Layer by layer, so that no layer gets a larger dose than CAA gives it."""
    layers = zip(caa.vectors.items(), differences, strict=True)
    steer = caa.replace(vectors={k: scaled_to(new, float(np.linalg.norm(old))) for (k, old), new in layers})
    if not steer.norm:
        raise NotApplicable(f"the {name} vector is zero")
    return steer


METHOD = Method(fit)
