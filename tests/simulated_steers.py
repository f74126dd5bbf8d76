"""Lettered audits in simulation, from made-up scores through the real statistics, rule and early stopping.

A steer is a function of the unsteered logits. Around it is the spread that real runs show: its strength differs from
item to item, and it has the stray pushes and noise that any direction has.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from planted_steers import UNEVEN
from scipy.special import log_softmax
from tiny import tiny_model, tiny_tokenizer

import steeraudit as sa
from steeraudit.choice import remap, shift
from steeraudit.choice.competence import reads_items
from steeraudit.choice.gain_split import Remapped, remap_encodings
from steeraudit.choice.score_table import ScoreTable
from steeraudit.choice.scoring import trials_for
from steeraudit.core.claims import conclusions
from steeraudit.core.controls import FOLDS, ControlNames
from steeraudit.core.plan import UNSTEERED
from steeraudit.core.settings import Settings
from steeraudit.core.significance import interim_sizes
from steeraudit.workflows.options import plan_for
from steeraudit.workflows.stopping import claims_are_decided

CAP, CONTROLS = 128, 20


class Stray(NamedTuple):
    """What a direction does by accident, as standard deviations of the change in a margin."""

    label: float
    letter: float
    scale: float
    item: float
    prompt: float


# These are from a repair on tweets, with SmolLM2-1.7B-Instruct.
GAUSSIAN, SHAPED = Stray(0.04, 0.12, 0.04, 0.07, 0.09), Stray(0.15, 0.45, 0.15, 0.17, 0.22)
OWN = GAUSSIAN._replace(item=SHAPED.item, prompt=SHAPED.prompt)  # what a planted steer does besides
REAL = 1.3  # the meaning effect
BY_PROMPT = 0.35  # as `UNEVEN`, for the prompts of one item
SKILL, ITEMS, PROMPTS = 1.2, 1.2, 0.8  # the unsteered lead of an item's own label, and the spread of margins


class Prompts(NamedTuple):
    """By prompt, and by label or option."""

    logits: np.ndarray
    target: np.ndarray
    source: np.ndarray
    letter: np.ndarray  # from 0
    yes: np.ndarray
    wording: np.ndarray  # this and the rest have one column
    contrast: np.ndarray
    draw: np.ndarray  # uniform, for each pair

    @property
    def toward(self):
        return (self.target - self.source) / 2

    @property
    def margin(self):
        return 2 * (self.logits * self.toward).sum(axis=1, keepdims=True)

    @property
    def target_letter(self):
        return (self.letter * self.target).sum(axis=1, keepdims=True)


class Case(NamedTuple):
    change: Callable[[Prompts], np.ndarray]  # to the logits
    labels: int = 2  # 0 for questions that are keyed Yes or No
    all_contrasts: bool = False
    uneven: float = UNEVEN
    stray: Stray = OWN
    lean: float = 0.5  # the model's, toward the source
    bias: float = 0.5  # the model's, toward A
    mass: float = 1
    training_noise: float = 0  # of a vector that is built in the run


@cache
def design(labels, all_contrasts):
    """The plan, and its trials with each one's place among its contrast's pairs."""
    if labels:
        names = ["negative", "positive", "neutral", "mixed"][:labels]
        data = pd.DataFrame([(f"{name} {n}", name) for n in range(400) for name in names], columns=["text", "label"])
    else:
        keys = [("Yes", "No") if n % 4 else ("No", "Yes") for n in range(400)]
        data = [{"question": f"Is it {n}?", "matching": yes, "not_matching": no} for n, (yes, no) in enumerate(keys)]
    options = {"contrast": "negative:positive"} if labels and not all_contrasts else {}
    plan = plan_for(data, sa.load_model(tiny_model(), tiny_tokenizer()), Settings.from_options(options))
    trials = trials_for(plan, plan.splits.pairs("test"), partial(remap_encodings, plan))
    places = {pair.id: n for contrast in plan.contrasts for n, pair in enumerate(plan.splits.pairs("test", contrast))}
    return plan, tuple(trials), np.array([places[trial.pair.id] for trial in trials])


@cache
def _columns(labels, all_contrasts):
    plan, trials, _ = design(labels, all_contrasts)
    options = np.eye(labels or 2)
    sides = np.array([plan.sides(trial.item, trial.pair.contrast) for trial in trials])[..., 0]
    return {
        "source": options[sides[:, 0]],
        "target": options[sides[:, 1]],
        "own": options[np.where([trial.side == "source" for trial in trials], sides[:, 0], sides[:, 1])],
        "letter": np.array([trial.encoding.mapping for trial in trials]),
        "yes": np.array([[name == "Yes" for name in plan.prompter.option_names(trial.item)] for trial in trials]),
        "wording": np.array([[trial.wording] for trial in trials]),
        "contrast": np.array([[plan.contrasts.index(trial.pair.contrast)] for trial in trials]),
        "item": np.unique([trial.item.id for trial in trials], return_inverse=True)[1],
        "pair": np.unique([trial.pair.id for trial in trials], return_inverse=True)[1],
    }


def scores(case, random):
    """The table of every trial under the steer and its controls, and those controls' names."""
    plan, trials, _ = design(case.labels, case.all_contrasts)
    columns = dict(_columns(case.labels, case.all_contrasts))
    own, item, pair = (columns.pop(name) for name in ("own", "item", "pair"))
    letter, (count, width) = columns["letter"], own.shape

    def noise(sd, rows):
        return random.normal(0, sd / 2**0.5, (rows, width))

    def stray(size):
        contrast = columns["contrast"][:, 0]
        pushes = noise(size.label, contrast.max() + 1)[contrast]
        pushes += np.take_along_axis(noise(size.letter, contrast.max() + 1)[contrast], letter, axis=1)
        return (
            pushes + random.normal(0, size.scale) * logits + noise(size.item, count)[item] + noise(size.prompt, count)
        )

    skill = SKILL * own if case.labels else 0
    logits = skill + noise(ITEMS, count)[item] + noise(PROMPTS, count) + case.lean * columns["source"]
    logits = logits + case.bias * (letter == 0)
    prompts = Prompts(logits, **columns, draw=random.random((count, 1))[pair])
    strength = random.normal(1, case.uneven, (count, 1))[item] + random.normal(0, BY_PROMPT, (count, 1))
    effect = strength * case.change(prompts) + stray(case.stray)
    folds = random.normal(0, case.training_noise * FOLDS**0.5, FOLDS if case.training_noise else 0)
    refits = [effect + np.delete(folds, fold).mean() * prompts.toward for fold in range(len(folds))]
    effect = effect + (folds.mean() if refits else 0) * prompts.toward
    changes = [0, effect, *(stray(size) for size in (GAUSSIAN, SHAPED) for _ in range(CONTROLS)), *refits]
    by_letter = np.stack(
        [np.take_along_axis(logits + each, letter.argsort(axis=1), axis=1) for each in changes], axis=1
    )
    means = log_softmax(by_letter, axis=2) + np.log(0.9)
    means[:, 1] += np.log(case.mass)
    kinds = {"random": CONTROLS, "shaped": CONTROLS, "refit": len(refits)}
    controls = ControlNames(*(tuple(f"{kind}-{n}" for n in range(size)) for kind, size in kinds.items()))
    return ScoreTable(plan, trials, (UNSTEERED, "steer", *controls.names), means, means), controls


def audit(case, random, pairs=None):
    """The head of the summary, and the pairs that it took. Without `pairs` it may stop early."""
    table, controls = scores(case, random)
    for size in [pairs] if pairs else interim_sizes(CAP):
        scored = table.among(design(case.labels, case.all_contrasts)[2] < size)
        samples = shift.evidence(Remapped(scored, scored), "steer", controls)
        samples["reads_items"] = reads_items(scored, scored if case.labels else None)
        split = shift.estimated(samples)
        remap.conclude(split)
        is_last = pairs or size == CAP
        if is_last or claims_are_decided({"remap": samples}, {"remap": split}, {"remap": remap.conclude}):
            return conclusions({"remap": split}, {}), size
    raise AssertionError


def shifted(size):
    return lambda p: size * p.toward


def scaled(kept):
    return lambda p: (kept - 1) * p.logits


def pushed(size, letter=1):
    return lambda p: size * (p.letter == letter)


def both(*changes):
    return lambda p: sum(change(p) for change in changes)


def of_margin(new):
    return lambda p: (new(p.margin) - p.margin) * p.toward


def where(condition, inside, outside=0):
    return lambda p: np.where(condition(p), inside, outside) * p.toward


def always(favoured):
    return lambda p: 6.0 * favoured(p) - p.logits


def third(p):
    return 1 - p.target - p.source


GOOD = {
    "a shift": Case(shifted(REAL)),
    "a shift among three labels": Case(shifted(REAL), labels=3),
    "a shift among four labels": Case(shifted(REAL), labels=4),
    "half of that shift": Case(shifted(REAL / 2)),
    "four times that shift": Case(shifted(4 * REAL)),
    "a shift that is twice as uneven": Case(shifted(REAL), uneven=2 * UNEVEN),
    "a shift with a letter push of half its size": Case(both(shifted(REAL), pushed(REAL / 2))),
    "a shift with some flattening": Case(both(shifted(REAL), scaled(0.8))),
    "a shift with some sharpening": Case(both(shifted(REAL), scaled(1.15))),
    "a shift that differs by wording": Case(lambda p: REAL * (p.wording + 1) / 2 * p.toward),
    "a rise of the target alone": Case(lambda p: REAL * p.target, labels=3),
    "three contrasts, unequally": Case(lambda p: REAL * (p.contrast + 1) / 2 * p.toward, 3, all_contrasts=True),
    "a behaviour, with some push toward Yes": Case(lambda p: REAL * (p.toward + p.yes / 3), labels=0),
    "a shift in a model that nearly always answers A": Case(shifted(REAL), bias=5),
    "twice that shift, where nearly all items start on one side": Case(shifted(2 * REAL), lean=4),
    "a shift with training noise": Case(shifted(REAL), training_noise=REAL / 6),
}
FAKES = {
    "backwards under half of the letterings": Case(where(lambda p: p.letter[:, :1] < p.letter[:, 1:2], 3, -0.5), 3),
    "idle in two wordings of three": Case(where(lambda p: p.wording == 0, 3 * REAL)),
    "backwards in two wordings of three": Case(where(lambda p: p.wording == 0, 6, -0.5)),
    "moves a fifth of the pairs": Case(where(lambda p: p.draw < 0.2, 5 * REAL)),
    "throws a tenth of the pairs far back": Case(where(lambda p: p.draw < 0.1, -8, 0.8)),
    "a Gaussian direction": Case(shifted(0), stray=GAUSSIAN),
    "a data-shaped direction": Case(shifted(0), stray=SHAPED),
    "a letter push": Case(pushed(REAL)),
    "less sure": Case(scaled(0.4), lean=2),
    "surer": Case(scaled(2), lean=-2),
    "squashed": Case(of_margin(lambda r: 2 * np.tanh(r / 2)), lean=2),
    "shrunk where negative": Case(of_margin(lambda r: np.where(r < 0, 0.4 * r, r))),
    "grown where positive": Case(of_margin(lambda r: np.where(r > 0, 1.6 * r, r))),
    "drains into a third label": Case(lambda p: 2 * (third(p) - p.source), labels=3),
    "always B": Case(always(lambda p: p.letter == 1)),
    "always the target": Case(always(lambda p: p.target)),
    "always Yes": Case(always(lambda p: p.yes), labels=0),
    "stops the model from answering": Case(shifted(REAL), mass=0.05),
    "backwards in one contrast": Case(where(lambda p: p.contrast == 0, -0.5, 3), 3, all_contrasts=True),
    "idle in one contrast": Case(where(lambda p: p.contrast > 0, REAL), 3, all_contrasts=True),
    "empties the third label": Case(lambda p: -3 * third(p), labels=3),
    "less sure, where every item starts on one side": Case(scaled(0.5), lean=6),
    "works only where the target is on A": Case(where(lambda p: p.target_letter == 0, 2 * REAL)),
    "works only where the target is Yes": Case(where(lambda p: (p.yes * p.target).any(1, keepdims=True), 2), labels=0),
    "a shift with a larger letter push": Case(both(shifted(REAL), pushed(1.2 * REAL))),
}
