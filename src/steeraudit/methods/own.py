"""A method of the user's own: a function of the training pairs, given in Python or as FILE.py:NAME."""

import hashlib
import inspect
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from steeraudit.core.controls import FOLDS, RESEEDED, training_states, without_each_fold
from steeraudit.core.plan import Audited, Method, Plan
from steeraudit.core.settings import Settings
from steeraudit.core.steps import Step
from steeraudit.core.user_code import function_name, load_function
from steeraudit.data import Contrast
from steeraudit.data.text import short_hash
from steeraudit.engine.requests import Tap
from steeraudit.errors import InputError
from steeraudit.methods.directions import at_mean_norm, default_layers, dosed
from steeraudit.methods.training import Training, call, pair_table
from steeraudit.vectors.building import control_seeds, mean_difference, swapped_at_random
from steeraudit.vectors.steer import Steer

# Steers that studies know by name, and that a user's function must not pass for.
OF_STUDIES = (
    *("repaired", "balanced", "unembedding", "mean_gradient", "first_singular_vector"),
    *("unsteered", "instruction", "ablation"),
)


def method_for(settings: Settings, built_in: Collection[str]) -> Method:
    name = function_name(settings.method)
    fitting = partial(fit, f"own-{name}" if name in (*built_in, *OF_STUDIES) else name)
    options = (*Method(fitting).options, "fit_seeds")
    return Method(
        fitting,
        grows=not settings.fit_seeds,
        options=options,
        check=lambda _: load_function(settings.method, "--method"),
    )


def fit(name: str, plan: Plan) -> Step[Audited]:
    states = yield from training_states(plan, [Tap(layer) for layer in default_layers(plan)])
    fitters = {contrast: Fitter(plan, contrast, sides) for contrast, sides in states.items()}
    steers = {contrast: fitter.steer for contrast, fitter in fitters.items()}
    if not plan.studies:  # a sweep's grid needs only the vector
        return Audited(name, steers)
    shuffled = {
        f"shuffled-{seed}": {contrast: fitter.shuffled(seed) for contrast, fitter in fitters.items()}
        for seed in control_seeds(plan.shuffled_controls)
    }
    jackknife = dict(_jackknife(plan, fitters))
    digest = short_hash(*(steer.digest for each in (steers, *jackknife.values()) for steer in each.values()))
    return Audited(name, steers, shuffled, jackknife, details={"fit_digest": digest})


def _jackknife(plan: Plan, fitters: Mapping[Contrast, "Fitter"]) -> Iterator[tuple[str, dict[Contrast, Steer]]]:
    """A jackknife would miss the noise of a fit that depends on its seed, so that one gets new seeds and half the data.

    Fits on random halves vary about as much as the whole fit would on new data.
    """
    if not plan.settings.fit_seeds and not any(fitter.depends_on_seed() for fitter in fitters.values()):
        for name, kept in without_each_fold(plan).items():
            yield name, {contrast: fitter.fitted(kept[contrast]) for contrast, fitter in fitters.items()}
        return
    groups = sorted({pair.group for pair in plan.splits.pairs("train")})
    for turn in range(1, 1 + (plan.settings.fit_seeds or FOLDS)):
        half = np.random.default_rng([plan.settings.seed, turn]).permutation(groups)[: (len(groups) + 1) // 2]
        yield f"{RESEEDED}{turn}", {contrast: fitter.on_groups(half, turn) for contrast, fitter in fitters.items()}


class Fitter:
    """The function's fits for one contrast.

    Nothing can tell whether a function would give what it gave before, since it may read any file or variable. So each
    command fits the steer itself again, and reuses the other fits only if that and the function's text are unchanged.
    """

    def __init__(self, plan: Plan, contrast: Contrast, sides: np.ndarray) -> None:
        self.plan, self.contrast, self.sides = plan, contrast, sides
        self.pairs = plan.splits.pairs("train", contrast)
        self.everything = np.ones(len(self.pairs), bool)
        self.table = pair_table(plan, self.pairs)
        self.function = (
            plan.workbench.once(plan.settings.method, partial(load_function, flag="--method"))
            if plan.workbench
            else None
        )
        self.key = short_hash(
            hashlib.sha256(sides.tobytes()).hexdigest(),
            repr([self.table.values.tolist(), plan.layers, default_layers(plan), plan.settings.seed]),
        )
        returned = self._returned(self.everything, 0, None, stored=False)
        self.steer = self._as_steer(returned, sides)
        self.key = short_hash(self.key, _source(self.function), repr(returned))
        self.first = returned

    def fitted(self, kept: np.ndarray, turn: int = 0) -> Steer:
        return self._as_steer(self._returned(kept, turn, None), self.sides[:, kept])

    def on_groups(self, groups: np.ndarray, turn: int) -> Steer:
        kept = np.isin([pair.group for pair in self.pairs], groups)
        return self.fitted(kept if kept.any() else self.everything, turn)

    def shuffled(self, seed: int) -> Steer:
        return self._as_steer(self._returned(self.everything, 0, seed), swapped_at_random(self.sides, seed))

    def depends_on_seed(self) -> bool:
        return self._returned(self.everything, 1, None) != self.first

    def _returned(self, kept: np.ndarray, turn: int, shuffle: int | None, stored: bool = True) -> list[dict[str, Any]]:
        """What the function gives for each layer, in a form that the store can hold."""
        sides, table, bench = self.sides, self.table, self.plan.workbench
        if shuffle is not None:
            sides, table = swapped_at_random(sides, shuffle), _swapped(table, shuffle)
        by_layer = np.moveaxis(sides[:, kept].astype(np.float64), 2, 0)
        if bench is None:  # a dry run only counts the work
            return [{"direction": mean_difference(*both).tolist()} for both in by_layer]
        # Other data gets other seeds, or one random start would be shared by every behaviour that is compared.
        seed = int(short_hash(str(self.plan.settings.seed), str(turn), self.pairs[0].id)[:7], 16)

        def fit_each_layer(_: object = None) -> list[dict[str, Any]]:
            pairs = table[kept].reset_index(drop=True)
            return [
                call(self.function, Training(source, target, pairs.copy(), layer, seed, bench), self.plan)
                for layer, (source, target) in zip(default_layers(self.plan), by_layer, strict=True)
            ]

        if stored:
            return bench.stored(short_hash(self.key, repr([kept.tolist(), turn, shuffle])), fit_each_layer)
        return bench.once((self.plan.settings.method, self.key), fit_each_layer)

    def _as_steer(self, returned: list[dict[str, Any]], sides: np.ndarray) -> Steer:
        plan, layers = self.plan, default_layers(self.plan)
        if all("direction" in each for each in returned):
            by_layer = zip(layers, returned, np.moveaxis(sides, 2, 0), strict=True)
            vectors = {layer: at_mean_norm(np.array(each["direction"]), *both) for layer, each, both in by_layer}
            return dosed(plan, vectors, "answer")
        how = [{key: each.get(key) for key in ("alpha", "at", "site", "op")} for each in returned]
        if any(each != how[0] for each in how):
            raise InputError("The method gave its layers different doses, tokens or operators. Give them the same.")
        steer = Steer({int(k): vector for each in returned for k, vector in each["vectors"].items()}, **how[0])  # type: ignore[arg-type]
        if steer.op == "add" and steer.alpha < 0:  # a dose that is searched for or matched is a positive one
            steer = steer.replace(vectors={k: -vector for k, vector in steer.vectors.items()}, alpha=-steer.alpha)
        return steer.replace(alpha=plan.alpha, at=plan.at)


def _swapped(table: Any, seed: int) -> Any:
    """The pairs with their sides exchanged where the states' are."""
    swapped = table.copy()
    for source in (column for column in table if column.startswith("source_")):
        both = [source, source.replace("source_", "target_")]
        swapped[both] = swapped_at_random(table[both].to_numpy().T, seed).T
    return swapped


def _source(function: Any) -> str:
    with suppress(OSError, TypeError):  # typed at a prompt, or an object that can be called
        return inspect.getsource(function)
    return ""
