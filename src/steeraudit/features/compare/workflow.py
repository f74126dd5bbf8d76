"""`compare`: from data files, models and steers, or from finished runs, to one table."""

import tempfile
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any, Unpack

from steeraudit.core.config import with_config
from steeraudit.core.plan import Search
from steeraudit.core.settings import flag
from steeraudit.errors import InputError
from steeraudit.features.compare.audits import DataOnModel, Group, conduct_jobs, folder_name, plan_group
from steeraudit.features.compare.entries import (
    OWN_OPTIONS,
    EntryOptions,
    check_places,
    entries,
    short_name,
    steer_entries,
    unused,
)
from steeraudit.features.compare.files import write_comparison
from steeraudit.features.compare.keywords import CompareOptions
from steeraudit.features.compare.panels import compare_runs, members_of
from steeraudit.features.compare.recording import recorded_options
from steeraudit.features.compare.rows import Member
from steeraudit.features.compare.settings import CompareSettings
from steeraudit.features.compare.summary import ASKING, ComparisonSummary, audits_of, is_comparison
from steeraudit.inputs import noting_inputs
from steeraudit.report.html import write_report
from steeraudit.results.result import Result, explaining_damage, load_run, read_result
from steeraudit.runs.attempts import mark_attempt
from steeraudit.runs.folder import RunFolder, open_folder
from steeraudit.runs.outputs import REPORT
from steeraudit.runs.records import RECORD, read_record
from steeraudit.runs.sharing import shareable
from steeraudit.workflows.options import attempted, refuse, with_trait

FOR_FINISHED_RUNS = ("focus", "columns")


@noting_inputs()
def compare(
    data: Any = None, *, model: Any = None, out: str | Path | None = None, **options: Unpack[CompareOptions]
) -> Result:
    """Audit several steers on the same test pairs, and write compare.csv, compare.tex and a report to `out`.

    It takes `audit`'s keywords. `data`, `model`, `method`, `vector` and `adapter` may each be a list, or a dict by
    name, and an entry may be a dict with options of its own, such as `{"data": "dev.jsonl", "task": "mnli"}`. `seed`
    may be a list. `focus` names the steer to test against each other one. `match` is "norm", "kl", "best" or "none".
    With no `model`, `data` lists finished audits and comparisons, or their folders.

        compare(data, model=model, method={"Ours": function, "CAA": "caa"}, seed=[0, 1], focus="Ours")
    """
    typed = {"data": data, "model": model, "out": out, **options}
    _refuse_out_among_runs(typed)
    given = attempted(typed)
    given.pop("config", None)
    out = Path(given.pop("out", None) or tempfile.mkdtemp(prefix="steeraudit-"))
    if refused := [message for option, message in CompareSettings.NOT_TAKEN.items() if given.get(option)]:
        raise InputError(refused[0])
    settings = CompareSettings.from_options({option: given.get(option) for option in OWN_OPTIONS})
    if "model" not in given:
        return _merge(given, settings, out)
    groups = _plan(given, settings, out)
    jobs = [job for group in groups.values() for job in group.jobs]
    # Where a scorer finds each steer's dose, that is a fairer dose than an equal norm.
    match = settings.match or (
        "none"
        if any(isinstance(job.plan.replies.dose, Search) and "open-ended" in job.plan.studies for job in jobs)
        else "norm"
    )
    members, warnings = list[Member](), list[str]()
    with open_folder(out) as folder:
        _begin(folder)
        recorded = recorded_options(given, jobs, folder)
        for name, group in groups.items():
            runs, unmatched = conduct_jobs(group.jobs, out / name, match, settings.max_kl)
            named = (group.cell.data_name, group.cell.model_name, match, settings.asking)
            members += [Member(run, job.name, *named) for run, job in zip(runs, group.jobs, strict=True)]
            warnings += [*group.warnings, *unmatched]
        summary = compare_runs(members, settings.focus)
        summary["warnings"][:0] = dict.fromkeys(warnings)
        return _write(folder, summary, members, settings, recorded)


def _plan(typed: EntryOptions, settings: CompareSettings, out: Path) -> dict[str, Group]:
    """The groups by folder. Whatever is wrong with the last of them is refused before the first loads any weights."""
    given = {option: value for option, value in typed.items() if option not in ("data", "model", *OWN_OPTIONS)}
    files, models = entries("data", typed.get("data")) or [{}], entries("model", typed["model"])
    check_places(given, {"data": files, "model": models})
    groups: dict[str, Group] = {}
    folders: list[str] = []
    for of_model, of_data in product(models, files):
        options = with_trait(given | of_model | of_data)
        data = options.get("data")  # a trait file is no DATA
        options = {key: each for key, each in options.items() if key not in ("data", "model", "name")}
        steers = steer_entries(options, of_data, of_model)
        short = short_name(of_data.get("data"), "data"), short_name(of_model["model"], "model")
        if not steers:
            raise InputError(f"No steer is for {short[0]} on {short[1]}. Give one, or leave that data or model out.")
        folders.append(unused(folder_name(*short), folders))
        cell = DataOnModel(data, of_model["model"], str(of_data.get("name") or ""), str(of_model.get("name") or ""))
        seeds = dict.fromkeys(CompareSettings.from_options({"seed": options.get("seed")}).seed or (0,))
        unsuffixed = _seed_of(out / folders[-1], next(iter(seeds)))
        for seed in seeds:
            name = folders[-1] + ("" if seed == unsuffixed else f"-seed{seed}")
            groups[name] = plan_group(cell, options | {"seed": seed}, steers, settings)
    # An option is given to the steers that it applies to, and is refused only if that is none of them.
    jobs = [job for group in groups.values() for job in group.jobs]
    read = {option for job in jobs for option in job.plan.settings.typed}
    unread = {option: why for job in jobs for option, why in job.unread.items() if option not in read}
    refuse({option: why for option, why in unread.items() if any(option in each for each in (given, *files, *models))})
    names = dict.fromkeys([*(job.name for job in jobs), *([ASKING] if settings.asking else [])])
    if settings.focus not in (None, *names):
        raise InputError(f"--focus {settings.focus!r} is none of the steers. Choose from {', '.join(names)}.")
    return groups


def _seed_of(folder: Path, otherwise: int) -> int:
    """The seed whose audits a folder already holds, so that they resume whatever other seeds are added."""
    record = read_record(folder / RECORD) if (folder / RECORD).exists() else {}
    return record.get("seed", {}).get("key", otherwise)


def _merge(given: EntryOptions, settings: CompareSettings, out: Path) -> Result:
    """Finished comparisons keep their focus and columns, if they agree on them."""
    runs = _finished_runs([entry["data"] for entry in entries("data", given.get("data"))], given)
    earlier: list[Any] = [run.summary["comparison"] for run in runs if is_comparison(run.summary)]
    kept = {
        key: earlier[0].get(key) for key in FOR_FINISHED_RUNS if len({repr(each.get(key)) for each in earlier}) == 1
    }
    settings = CompareSettings.from_options(kept | dict(settings.typed))
    with explaining_damage(*runs):
        members = [member for run in runs for member in members_of(run)]
        summary = compare_runs(members, settings.focus)
    with open_folder(out) as folder:
        _begin(folder)
        return _write(
            folder,
            summary,
            members,
            settings,
            recorded_options(given | {"data": [run.folder for run in runs]}, [], folder),
        )


def _refuse_out_among_runs(typed: EntryOptions) -> None:
    """This comes before the folder is marked, which would make that run's own results look out of date."""
    try:
        given = with_config(typed)
    except InputError:
        return
    sources = (getattr(entry["data"], "folder", entry["data"]) for entry in entries("data", given.get("data")))
    folders = [Path(each).resolve() for each in sources if isinstance(each, str | Path)]
    if "out" in given and Path(given["out"]).resolve() in folders:
        raise InputError(
            f"--out {given['out']} is also one of the runs to compare. Give the table a folder of its own."
        )


def _finished_runs(sources: Sequence[Any], options: EntryOptions) -> list[Result]:
    if not sources:
        raise InputError("Give DATA and --model, or the folders of finished runs.")
    for source in sources:
        if isinstance(source, str | Path) and not Path(source).exists() and "://" not in str(source):
            raise InputError(f"{source} does not exist. Give the folders of finished runs, or DATA and --model.")
        if not (isinstance(source, Result) or (isinstance(source, str | Path) and Path(source).is_dir())):
            raise InputError("Give --model, a Hugging Face name or a folder; or only the folders of finished runs.")
    if others := [option for option in options if option not in ("data", *FOR_FINISHED_RUNS)]:
        raise InputError(
            f"Finished runs are compared as they are. Leave out {flag(others[0])}, or give DATA and --model."
        )
    loaded = (each if isinstance(each, Result) else load_run(each) for each in sources)
    return list({(run.folder.resolve(), run.summary.get("checksum")): run for run in loaded}.values())


def _begin(folder: RunFolder) -> None:
    folder.claim({"data": {"key": "comparison", "name": "a comparison of several audits"}})
    folder.begin()


def _write(
    folder: RunFolder,
    summary: ComparisonSummary,
    members: Sequence[Member],
    settings: CompareSettings,
    typed: EntryOptions,
) -> Result:
    comparison = summary["comparison"]
    comparison["options"] = typed
    comparison["invocation"] = {"name": "compare", "options": {"config": str(folder.path)}}
    if settings.columns:
        comparison["columns"] = list(settings.columns)
    # The summary hides where an audit outside this folder is, which a later merge needs to know.
    named = [Path(each["folder"]) for panel in comparison["panels"] for row in panel["rows"] for each in audits_of(row)]
    audits = [None if each.is_relative_to(folder.path) else str(each.absolute()) for each in named]
    summary = shareable(summary, folder.path)
    write_comparison(summary, folder.output)
    write_report(summary, folder.path / REPORT)
    folder.keep_summary(summary, {}, options=typed, audits=audits)
    # An audit that an earlier comparison left here is of a steer that this one dropped, and must pass no gate.
    kept = {member.run.folder.resolve() for member in members}
    for record in folder.path.glob(f"*/*/{RECORD}"):
        if record.parent.resolve() not in kept and "earlier" not in record.relative_to(folder.path).parts:
            mark_attempt(record.parent)
    return read_result(folder.path)
