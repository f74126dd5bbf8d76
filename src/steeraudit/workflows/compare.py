"""`compare`: from data files, models and steers, or from finished runs, to one table."""

import tempfile
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

from steeraudit.core.command_settings import CompareSettings
from steeraudit.errors import InputError
from steeraudit.report.comparison_files import write_comparison
from steeraudit.results.comparing import compare_runs
from steeraudit.results.result import Result, load_run
from steeraudit.runtime.records import lacking_keys, read_summary, write_json
from steeraudit.runtime.run_folder import RunFolder, open_folder
from steeraudit.summary.comparison import ComparisonSummary
from steeraudit.workflows.audit import attempted
from steeraudit.workflows.compare_audits import Job, conduct, folder_name, plan_jobs
from steeraudit.workflows.compare_entries import OWN_OPTIONS, Options, entries, short_name, steer_entries, unused


def compare(data: Any = None, *, model: Any = None, out: str | Path | None = None, **options: Any) -> Result:
    """Audit several steers on the same test pairs, and write compare.csv, compare.tex and a report to `out`.

    It takes `audit`'s keywords. `data`, `model`, `method`, `vector` and `adapter` may each be a list, and an entry may
    be a dict with options of its own, such as `{"data": "dev.jsonl", "task": "mnli"}`. `match` is "norm", "kl",
    "best" or "none". With no `model`, `data` lists finished runs or their folders.
    """
    given = attempted(data=data, model=model, out=out, **options)
    files, models, out = entries("data", given.pop("data", None)), given.pop("model", None), given.pop("out", None)
    if not files:
        raise InputError("Give DATA and --model, or the folders of finished runs.")
    out = Path(out or tempfile.mkdtemp(prefix="steeraudit-"))
    if models is None:
        summary = _of_finished([entry["data"] for entry in files], given)
        with open_folder(out) as folder:
            _begin(folder)
            return _write(folder, summary)
    settings = CompareSettings.from_options({option: given.pop(option, None) for option in OWN_OPTIONS})
    plans = _plan(files, entries("model", models), given, settings)
    runs: list[Result] = []
    warnings: list[str] = []
    with open_folder(out) as folder:
        _begin(folder)
        for name, (its_model, jobs) in plans.items():
            finished, unmatched = conduct(jobs, its_model, out / name, settings)
            runs, warnings = runs + finished, warnings + unmatched
        summary = compare_runs(runs, [job.name for _, jobs in plans.values() for job in jobs], settings.match)
        summary["warnings"][:0] = dict.fromkeys(warnings)
        return _write(folder, summary)


def _plan(
    files: Sequence[Options], models: Sequence[Options], given: Options, settings: CompareSettings
) -> dict[str, tuple[Any, list[Job]]]:
    """By folder. Whatever is wrong with the last of them is refused before the first loads any weights."""
    plans: dict[str, tuple[Any, list[Job]]] = {}
    for of_model, of_data in product(models, files):
        options = given | of_model | of_data
        data, model = options.pop("data"), options.pop("model")
        options.pop("name", None)
        steers = steer_entries(options)
        name = unused(folder_name(short_name(data, "data"), short_name(model, "model")), list(plans))
        plans[name] = model, plan_jobs(data, model, options, steers, settings)
    return plans


def _of_finished(sources: Sequence[Any], options: Options) -> ComparisonSummary:
    if not all(isinstance(each, Result) or (isinstance(each, str | Path) and Path(each).is_dir()) for each in sources):
        raise InputError("Give --model, a Hugging Face name or a folder; or give only the folders of finished runs.")
    if options:
        option = next(iter(options)).replace("_", "-")
        raise InputError(f"Finished runs are compared as they are. Leave out --{option}, or give DATA and --model.")
    loaded = (each if isinstance(each, Result) else load_run(each) for each in sources)
    runs = list({run.folder.resolve(): run for run in loaded}.values())
    with lacking_keys(*(run.folder for run in runs)):
        return compare_runs(runs)


def _begin(folder: RunFolder) -> None:
    folder.claim({"data": {"key": "comparison", "name": "a comparison of several audits"}})
    folder.begin(None)


def _write(folder: RunFolder, summary: ComparisonSummary) -> Result:
    write_comparison(summary, folder.path)
    write_json(folder.path / "summary.json", summary)
    return Result(folder.path, read_summary(folder.path / "summary.json"))
