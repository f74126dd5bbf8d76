"""Contrastive activation addition: the mean difference between target and source states."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from steeraudit.core.plan import Method, Plan, Steers
from steeraudit.core.steps import NotApplicable
from steeraudit.methods.directions import at_answer_token
from steeraudit.vectors.building import mean_difference, scaled_to
from steeraudit.vectors.steer import Steer


def require_caa(plan: Plan) -> None:
    """Stop a study that extracts CAA again, unless this run builds CAA. It can be asked before the fit."""
    if plan.settings.source != "caa" or plan.audited.name not in ("", "caa"):
        raise NotApplicable("it extracts a CAA vector again, and this run does not audit one that it built")
    plan.require_extraction()


def audited_caa(plan: Plan) -> Steers:
    if plan.audited.name != "caa":
        raise NotApplicable("it needs a CAA vector built in this run")
    return plan.audited.steers


def at_norm_of(caa: Steer, differences: Iterable[np.ndarray], name: str) -> Steer:
    """A steer from these differences at CAA's norm in each layer, so that no layer gets a larger dose."""
    layers = zip(caa.vectors.items(), differences, strict=True)
    steer = caa.replace(vectors={k: scaled_to(new, float(np.linalg.norm(old))) for (k, old), new in layers})
    if not steer.norm:
        raise NotApplicable(f"the {name} vector is zero")
    return steer


METHOD = Method(partial(at_answer_token, "caa", mean_difference))
