"""Several models' runs as one result: equal model × contrast weights, and one shared draw of groups."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import combinations
from typing import Any, cast

import numpy as np

from steeraudit.choice import shift
from steeraudit.choice.artefacts import judge
from steeraudit.core.claims import conclusions
from steeraudit.core.settings import Settings
from steeraudit.errors import InputError
from steeraudit.registry import STUDIES
from steeraudit.results.comparability import SAME_METHOD, SAME_QUESTIONS, Aspect, effects_of, require_same, same_model
from steeraudit.results.result import Result
from steeraudit.runs.sharing import public_name
from steeraudit.stats.estimates import Path, estimate_all
from steeraudit.stats.resampling import Resampler
from steeraudit.stats.sample import Sample, stack
from steeraudit.summary.estimate import is_estimate
from steeraudit.summary.remap import RemappedChange
from steeraudit.summary.run import Studies, Summary, by_name

EVIDENCE = RemappedChange.__annotations__.keys() - {"mappings", "accuracy"}
# What a run concluded or chose to show is never inherited, even where every run agrees.
CONCLUDED = {"warnings", "finding", "verdict", "leading", "artefacts", "main_artefact", "supported", "reason", "agree"}
NOT_INHERITED = {
    *CONCLUDED,
    "judges",
    "example",
    "examples",
    "margins",
    "conclusive",
    "inconclusive",
    "settled",
    "settled_by",
}
# How a study records its own set-up. The settings describe only the last command that added to a folder.
SET_UP_BY_NAME = ("doses", "multipliers", "judges")
SET_UP = (*SET_UP_BY_NAME, "design", "rubric", "prompts", "passages", "claim_multiplier")
Samples = Mapping[str, Mapping[Path, Sample]]  # by model, then by place in the study


def _setting(name: str) -> Aspect:
    """Compare runs on one setting. A run that does not record it had its default."""
    return Aspect(lambda summary: summary["settings"].get(name, Settings.model_fields[name].default))


SAME_PROTOCOL = {
    "--" + name.replace("_", "-"): _setting(name)
    for name in ("mirrored", "probability", "score_space", "depth_by", "comprehension")
}


def pool(results: Sequence[Result]) -> Summary:
    """A summary of the pooled studies. Under "pooled" are each run's own, and the leave-one-out results."""
    require_comparable(results)
    runs = dict(zip(_labels(results), results, strict=True))
    left_out = [label for label, run in runs.items() if run.summary["audited"].get("excluded_from_pooling")]
    kept = {label: run for label, run in runs.items() if label not in left_out}
    if not kept:
        raise InputError("Every run is excluded from pooling, as its own warnings say. Report each alone.")
    first = next(iter(kept.values())).reported
    remaps = {label: effects_of(run, "remap") for label, run in kept.items()}
    resampler = Resampler(
        (group for remap in remaps.values() for group in remap["meaning",].groups), first["settings"]["seed"]
    )
    studies, not_pooled, partial = {}, {}, {}
    for name in dict.fromkeys(name for run in runs.values() for name in run.summary["studies"]):
        if reason := _why_not(name, kept):
            not_pooled[name] = reason
            continue
        effects = remaps if name == "remap" else {m: effects_of(run, name) for m, run in kept.items()}
        stacked, partial[name] = _stacked(effects)
        described = _shared([by_name(run.reported["studies"])[name] for run in kept.values()])
        samples = _nested(stacked, described)
        STUDIES[name].derive(samples)
        studies[name] = estimate_all(samples, resampler)
        studies[name]["warnings"] = STUDIES[name].conclude(studies[name])
    warnings = [warning for study in studies.values() for warning in study["warnings"]]
    return {
        "format": first["format"],
        "data": first["data"],
        "prompts": first["prompts"],
        "settings": first["settings"],
        **conclusions(cast(Studies, studies), {}),
        "warnings": [*_pooling_warnings(kept, left_out), *warnings],
        "audited": {"name": first["audited"]["name"], "control_seeds": first["audited"]["control_seeds"]},
        "not_run": {},
        "studies": cast(Studies, studies),
        "pooled": {
            "runs": {label: run.reported for label, run in runs.items()},
            "left_out": left_out,
            "leave_one_out": _leave_one_out(remaps, resampler),
            "not_pooled": not_pooled,
            "not_in_every_run": {name: paths for name, paths in partial.items() if paths},
        },
    }


def require_comparable(results: Sequence[Result]) -> None:
    for one, other in combinations(results, 2):
        require_same(one, other, SAME_QUESTIONS | SAME_METHOD | SAME_PROTOCOL, "pooled")
        if same_model(one.summary, other.summary):
            raise InputError(
                f"{one.folder} and {other.folder} are runs of the same model, which would count twice. Give "
                "one run per model, or compare the two with `steeraudit gate DIR --baseline DIR`."
            )


def _labels(results: Sequence[Result]) -> list[str]:
    """Each run's model, with its folder where two models share a name."""
    names = Counter(run.reported["model"]["name"] for run in results)
    return [
        name if names[name := run.reported["model"]["name"]] == 1 else f"{name} ({public_name(str(run.folder))})"
        for run in results
    ]


def _why_not(study: str, runs: Mapping[str, Result]) -> str | None:
    """Why a study cannot be pooled, to complete "Not pooled, since ...". None if it can."""
    if study not in STUDIES:
        return "it is a search that each model makes for itself"
    if missing := [label for label, run in runs.items() if study not in run.summary["studies"]]:
        return f"it has no result for {', '.join(missing)}"
    for part in SET_UP:
        set_ups: list[Any] = [by_name(run.summary["studies"])[study].get(part) for run in runs.values()]
        set_ups = [set(each or ()) for each in set_ups] if part in SET_UP_BY_NAME else set_ups
        if any(each != set_ups[0] for each in set_ups):
            return f"the runs differ in its {part}"
    first, *others = (run.reported["settings"] for run in runs.values())
    for option in sorted(set(STUDIES[study].options) - {*STUDIES["remap"].options, "depth_by"}):  # which all share
        if any(other.get(option) != first.get(option) for other in others):
            return f"the runs differ in --{option.replace('_', '-')}"
    return None


def _stacked(effects: Samples) -> tuple[dict[Path, Sample], list[str]]:
    """The samples that every model has, and the places of the rest, which would pool only some models."""
    stacked, partial = {}, []
    for path in dict.fromkeys(path for by_path in effects.values() for path in by_path):
        samples = [by_path[path] for by_path in effects.values() if path in by_path]
        rules = {(s.kind, s.adjust, s.one_sided, s.controls is None) for s in samples}
        if len(samples) < len(effects) or len(rules) > 1:
            partial.append(" / ".join(path))
            continue
        stacked[path] = across_models(_beside_the_same_controls(samples))
    return stacked, partial


def _beside_the_same_controls(samples: Sequence[Sample]) -> list[Sample]:
    """In free text, a run stops at the first few random directions where its effect is clear of them."""
    fewest = min((sample.controls.shape[1] for sample in samples if sample.controls is not None), default=0)
    return [each if each.controls is None else each.but(controls=each.controls[:, :fewest]) for each in samples]


def across_models(samples: Sequence[Sample], by_item: bool = False) -> Sample:
    """Join the models' samples, weighing models equally. `by_item` weighs items equally instead."""
    if not by_item:
        return stack([sample.but(strata=np.char.add(f"{n}|", sample.strata)) for n, sample in enumerate(samples)])
    joined = stack(samples)
    _, item, models = np.unique(np.char.add(joined.strata, joined.pairs), return_inverse=True, return_counts=True)
    return joined.but(importance=joined.pair_weights / models[item])


def _shared(nodes: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The plain leaves on which all runs agree. A rank, a layer or a count that differs is left out."""
    shared = {}
    for name, first in nodes[0].items():
        children: list[Any] = [node.get(name) for node in nodes]
        if name in NOT_INHERITED:
            continue
        if not all(isinstance(each, Mapping) for each in children):
            if all(each == first for each in children):
                shared[name] = first
        elif not is_estimate(first):
            shared[name] = _shared(children)
    return shared


def _nested(samples: Mapping[Path, Sample], tree: dict[str, Any]) -> dict[str, Any]:
    for (*parents, name), sample in samples.items():
        reduce(lambda node, parent: node.setdefault(parent, {}), parents, tree)[name] = sample
    return tree


def _leave_one_out(remaps: Samples, resampler: Resampler) -> dict[str, RemappedChange]:
    splits = {m: {p: s for p, s in by_path.items() if p[0] in EVIDENCE} for m, by_path in remaps.items()}
    without: dict[str, RemappedChange] = {}
    for label in splits if len(splits) > 1 else ():
        rest, _ = _stacked({other: by_path for other, by_path in splits.items() if other != label})
        shift.derive(samples := _nested(rest, {}))
        without[label] = cast(RemappedChange, estimate_all(samples, resampler))
        judge(without[label])
    return without


def _pooling_warnings(runs: Mapping[str, Result], left_out: Sequence[str]) -> list[str]:
    """What an average over models would hide."""
    warnings = [run.reported["warnings"][0] for run in runs.values() if run.superseded]
    warnings += [f"{label} is shown but left out of the pooled result; see its warnings." for label in left_out]
    remaps = {label: run.summary["studies"]["remap"] for label, run in runs.items()}
    if len({(remap["verdict"], remap.get("direction")) for remap in remaps.values()}) > 1:
        warnings.append("The models' own verdicts differ, so the pooled one does not describe each of them.")
    if len({run.summary["prompts"]["chat"] for run in runs.values()}) > 1:
        warnings.append("Some of the models were prompted with a chat template and some without.")
    if warned := [label for label, run in runs.items() if run.summary["warnings"]]:
        warnings.append(f"These models' own runs carry warnings: {', '.join(warned)}.")
    return warnings
