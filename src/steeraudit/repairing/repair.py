"""`repair`: search for a vector that follows meaning, freeze it, and audit it once."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from steeraudit.analysis.result import Result
from steeraudit.errors import InputError
from steeraudit.measure.asking import NotApplicable, Step
from steeraudit.measure.context import Audited, Context, Lineup, Results, Steers, Study
from steeraudit.measure.drift import neutral_passages
from steeraudit.repairing import comparison
from steeraudit.repairing.search import Search, search
from steeraudit.repairing.settings import RepairSettings
from steeraudit.runs.audit import Run, resolve, start
from steeraudit.runs.pipeline import prepare
from steeraudit.runs.plan import make_plan
from steeraudit.studies import remap
from steeraudit.summary.repair import SearchResult
from steeraudit.tasks import Contrast
from steeraudit.vectors.formats import load_vector, save_vector


def repair(data: Any = None, *, model: Any = None, out: str | Path | None = None, **options: Any) -> Result:
    """Search for a vector that follows meaning, and write it to `out`/vectors/repaired-SOURCE-TARGET.safetensors.

    It takes `audit`'s data, model and size options, and `max_kl`, `min_mass`, `steps` and
    `for_tool="llama.cpp"`. `layer` lists the layers to try. The result is an audit of the winner, on test pairs
    and under encodings that the search never saw; if nothing beats CAA, it is an audit of CAA.
    """
    data, model, out, settings = resolve(RepairSettings, data=data, model=model, out=out, **options)
    plan = make_plan(data, model, settings)
    neutral_passages(settings)
    for contrast in plan.splits.contrasts:
        if not plan.splits.pairs("validation", contrast):
            raise InputError(f"The search needs validation pairs, and {contrast} has none. Add data.")
    with start(plan, model, out) as run:
        # The baseline is CAA as it is usually built, on the tokens that the repaired vector will steer.
        usual = settings.model_copy(update={"layer": None, "at": "all" if settings.for_tool else settings.at})
        context = run.drive(prepare(replace(run.context, settings=usual), {}))
        caa = context.audited.steers
        try:
            searches = {c: run.drive(search(_only(context, [c]), settings, caa[c])) for c in caa}
        except NotApplicable as reason:
            raise InputError(f"Nothing can be repaired, since {reason}. Change --layer or --at.") from None
        context, lineup = _freeze(context, searches)
        files = _write(run, context, settings) if "repaired" in lineup else {}
        study = Study(
            partial(_report, lineup=lineup, searches=searches, settings=settings, files=files),
            partial(comparison.conclude, max_kl=settings.max_kl),
            derive=comparison.derive,
        )
        return run.finish(replace(context, unseen=True), {"remap": remap.STUDY, "repair": study}, "repair")


def _only(context: Context, contrasts: Sequence[Contrast]) -> Context:
    return replace(context, splits=replace(context.splits, contrasts=tuple(contrasts)))


def _freeze(context: Context, searches: dict[Contrast, Search]) -> tuple[Context, Lineup]:
    """The context that audits the winners, and what stands side by side in the report."""
    winners: Steers = {contrast: searched.steer for contrast, searched in searches.items() if searched.steer}
    warnings = tuple(
        f"Nothing beat CAA on the validation pairs of {contrast} within the budget, so no vector was written for "
        "it. Try more --train-pairs, other layers with --layer, or a larger --max-kl."
        for contrast in searches
        if contrast not in winners
    )
    audited = Audited("repaired", winners) if winners else context.audited
    lineup: dict[str, Any] = {"caa": {c: context.audited.steers[c] for c in audited.changes}}
    context = replace(_only(context, list(audited.changes)), audited=replace(audited, warnings=warnings))
    if winners:
        lineup["repaired"] = winners
    if asking := remap.instructions(context):
        lineup["instruction"] = asking
    return context, lineup


def _write(run: Run, context: Context, settings: RepairSettings) -> dict[str, SearchResult]:
    splits, folder = context.splits, run.folder
    used = {c: (*splits.pairs("train", c), *splits.pairs("validation", c)) for c in context.contrasts}
    folder.keep_vectors("repaired", context.audited.steers, used)
    files: dict[str, SearchResult] = {}
    for contrast, name in folder.vector_files["repaired"].items():
        files[contrast] = {"file": name}
        if settings.for_tool:
            stored, exported = load_vector(folder.path / name), Path(name).with_suffix(".gguf")
            save_vector(folder.path / exported, stored.steer, stored.provenance)
            flag = shlex.join(["--control-vector", str(folder.path / exported)])
            files[contrast] |= {"gguf": exported.as_posix(), "launch_flag": flag}
    return files


def _report(
    context: Context,
    lineup: Lineup,
    searches: dict[Contrast, Search],
    settings: RepairSettings,
    files: dict[str, SearchResult],
) -> Step[Results]:
    compared = yield from comparison.compare(context, lineup)
    return compared | {
        "found": bool(files),
        "budget": {"max_kl": settings.max_kl, "min_mass": settings.min_mass},
        "search": {
            str(contrast): {"winner": searched.winner, "caa": searched.caa, "tried": searched.tried}
            | files.get(str(contrast), {})
            for contrast, searched in searches.items()
        },
    }
