"""A comparison's options, in a form that its folder can hold and `--config FOLDER` can read."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from steeraudit.core.option_values import IN_MEMORY, recorded_function
from steeraudit.data import shareable_keys
from steeraudit.features.compare.audits import PlannedAudit
from steeraudit.features.compare.entries import KINDS, EntryOptions, entries, short_name
from steeraudit.runs.folder import RunFolder
from steeraudit.vectors.steer import Steer

LISTS = ("data", "model", *KINDS)


def recorded_options(given: EntryOptions, jobs: Sequence[PlannedAudit], folder: RunFolder) -> EntryOptions:
    """Each list as its entries. A vector that was given in memory is saved, and its file named in its place."""
    saved: dict[int, str] = {}

    def vector_file(vector: Any) -> str:
        job = next((job for job in jobs if job.plan.settings.vector is vector), None)
        if id(vector) not in saved and job and job.plan.vector and job.plan.settings.row is None:
            steer = vector if isinstance(vector, Steer) else job.plan.vector
            provenance = job.plan.vector.provenance
            provenance = replace(provenance, fitted_on=shareable_keys(provenance.fitted_on, job.plan.dataset.items))
            saved[id(vector)] = str(folder.keep_given(f"vector-{len(saved) + 1}", steer.replace(provenance=provenance)))
        return saved.get(id(vector), IN_MEMORY)

    def entry(option: str, options: EntryOptions) -> EntryOptions:
        value, rest = options[option], {key: each for key, each in options.items() if key != option}
        if option == "method":
            named = recorded_function(value)
        elif isinstance(value, str | Path):
            named = str(value)
        elif option == "vector":  # its row keeps its name, and does not take the file's
            named, rest = vector_file(value), {"name": short_name(value, option)} | rest
        else:
            named = value.name if option == "model" and hasattr(value, "hf") else IN_MEMORY
        return {option: named} | (record(rest) if option in ("data", "model") else _plain(rest))

    def record(options: EntryOptions) -> EntryOptions:
        return {
            option: [entry(option, each) for each in entries(option, value)] if option in LISTS else _plain(value)
            for option, value in options.items()
        }

    return record(given)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | range):
        return list(map(_plain, value))
    if value is None or isinstance(value, bool | str | Path):
        return str(value) if isinstance(value, Path) else value
    return int(value) if isinstance(value, Integral) else float(value) if isinstance(value, Real) else IN_MEMORY
