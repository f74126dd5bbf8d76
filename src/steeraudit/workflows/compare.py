"""`compare`: from data files, models and steers, or from finished runs, to one table."""

import tempfile
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

from steeraudit.core.command_settings import CompareSettings
from steeraudit.core.settings import flag, with_config
from steeraudit.errors import InputError
from steeraudit.report.comparison_files import write_comparison
from steeraudit.report.html import write_report
from steeraudit.results.comparing import compare_runs
from steeraudit.results.result import Result, explaining_damage, load_run, read_result
from steeraudit.runtime.attempts import mark_attempt
from steeraudit.runtime.outputs import REPORT
from steeraudit.runtime.records import RECORD
from steeraudit.runtime.run_folder import RunFolder, open_folder
from steeraudit.runtime.sharing import shareable
from steeraudit.summary.comparison import ComparisonSummary
from steeraudit.workflows.compare_audits import Job, conduct_jobs, folder_name, plan_jobs
from steeraudit.workflows.compare_entries import OWN_OPTIONS, Options, entries, short_name, steer_entries, unused
from steeraudit.workflows.options import attempted, refuse


def compare(data: Any = None, *, model: Any = None, out: str | Path | None = None, **options: Any) -> Result:
    """Audit several steers on the same test pairs, and write compare.csv, compare.tex and a report to `out`.

    It takes `audit`'s keywords. `data`, `model`, `method`, `vector` and `adapter` may each be a list, and an entry may
    be a dict with options of its own, such as `{"data": "dev.jsonl", "task": "mnli"}`. `match` is "norm", "kl",
    "best" or "none". With no `model`, `data` lists finished runs or their folders.
    """
    typed = {"data": data, "model": model, "out": out, **options}
    _refuse_out_among_runs(typed)
    given = attempted(typed)
    given.pop("config", None)
    files, models, out = entries("data", given.pop("data", None)), given.pop("model", None), given.pop("out", None)
    if not files:
        raise InputError("Give DATA and --model, or the folders of finished runs.")
    if refused := [message for option, message in CompareSettings.NOT_TAKEN.items() if given.get(option)]:
        raise InputError(refused[0])
    out = Path(out or tempfile.mkdtemp(prefix="steeraudit-"))
    if models is None:
        runs = _finished_runs([entry["data"] for entry in files], given)
        with explaining_damage(*runs):
            summary = compare_runs(runs)
        with open_folder(out) as folder:
            _begin(folder)
            return _write(folder, summary, runs)
    settings = CompareSettings.from_options({option: given.pop(option, None) for option in OWN_OPTIONS})
    groups = _plan(files, entries("model", models), given, settings)
    runs, warnings = [], list[str]()
    with open_folder(out) as folder:
        _begin(folder)
        for name, jobs in groups.items():
            finished, unmatched = conduct_jobs(jobs, out / name, settings)
            runs, warnings = runs + finished, warnings + unmatched
        summary = compare_runs(runs, [job.name for jobs in groups.values() for job in jobs], settings.match)
        summary["warnings"][:0] = dict.fromkeys(warnings)
        return _write(folder, summary, runs)


def _plan(
    files: Sequence[Options], models: Sequence[Options], given: Options, settings: CompareSettings
) -> dict[str, list[Job]]:
    """The jobs by folder. Whatever is wrong with the last of them is refused before the first loads any weights."""
    groups: dict[str, list[Job]] = {}
    for of_model, of_data in product(models, files):
        options = given | of_model | of_data
        data, model = options.pop("data"), options.pop("model")
        options.pop("name", None)
        steers = steer_entries(options)
        name = unused(folder_name(short_name(data, "data"), short_name(model, "model")), list(groups))
        groups[name] = plan_jobs(data, model, options, steers, settings)
    # An option is given to the steers that it applies to, and is refused only if that is none of them.
    jobs = [job for jobs in groups.values() for job in jobs]
    read = {option for job in jobs for option in job.plan.settings.typed}
    unread = {option: why for job in jobs for option, why in job.unread.items() if option not in read}
    refuse({option: why for option, why in unread.items() if any(option in each for each in (given, *files, *models))})
    return groups


def _refuse_out_among_runs(typed: Options) -> None:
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


def _finished_runs(sources: Sequence[Any], options: Options) -> list[Result]:
    for source in sources:
        if isinstance(source, str | Path) and not Path(source).exists() and "://" not in str(source):
            raise InputError(f"{source} does not exist. Give the folders of finished runs, or DATA and --model.")
        if not (isinstance(source, Result) or (isinstance(source, str | Path) and Path(source).is_dir())):
            raise InputError("Give --model, a Hugging Face name or a folder; or only the folders of finished runs.")
    if options:
        option = flag(next(iter(options)))
        raise InputError(f"Finished runs are compared as they are. Leave out {option}, or give DATA and --model.")
    loaded = (each if isinstance(each, Result) else load_run(each) for each in sources)
    return list({(run.folder.resolve(), run.summary.get("checksum")): run for run in loaded}.values())


def _begin(folder: RunFolder) -> None:
    folder.claim({"data": {"key": "comparison", "name": "a comparison of several audits"}})
    folder.begin(None)


def _write(folder: RunFolder, summary: ComparisonSummary, runs: Sequence[Result]) -> Result:
    summary = shareable(summary, folder.path)
    write_comparison(summary, folder.output)
    write_report(summary, folder.path / REPORT)
    folder.keep_summary(summary, {})
    # An audit that an earlier comparison left here is of a steer that this one dropped, and must pass no gate.
    kept = {run.folder.resolve() for run in runs}
    for record in folder.path.glob(f"*/*/{RECORD}"):
        if record.parent.resolve() not in kept and "earlier" not in record.relative_to(folder.path).parts:
            mark_attempt(record.parent)
    return read_result(folder.path)
