"""What a stored study depends on, and so which of an earlier command's studies may stay in a later summary."""

from collections import namedtuple
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from steeraudit.core.option_values import IN_MEMORY, method_file, names_file, recorded_method
from steeraudit.core.plan import Plan
from steeraudit.core.settings import FILE_OPTIONS, PLACEMENT, Settings
from steeraudit.files import file_hash
from steeraudit.runtime.run_folder import TESTED, Earlier, Inputs
from steeraudit.studies import OF_SINGLE_STUDIES, STUDIES
from steeraudit.tasks import local_files
from steeraudit.tasks.traits import names_trait_file
from steeraudit.vectors.steer import Provenance
from steeraudit.workflows.describing import describe_settings, digest, prompts_digest

RULE = "both items"  # studies that were judged by another rule are not carried into a later summary


class Carried(NamedTuple):
    studies: dict[str, Any]
    not_run: dict[str, str]
    settings: Settings  # of the one command that gives the carried studies and the new ones
    inputs: Inputs
    files: Collection[str] = ()


def design_digest(plan: Plan) -> str | None:
    """A hash of what every study depends on. None where the settings alone do not fix the steer."""
    settings = plan.settings
    if settings.interventions or settings.adapter or not plan.method.needs_data or settings.COMMAND != "audit":
        return None
    vector = plan.vector and (plan.vector.steer.digest, _provenance_key(plan.vector.provenance))
    # Leaving defaults out keeps the hash the same when a later release adds an option.
    shared = settings.model_dump(
        mode="json", exclude={"studies", *PLACEMENT, *OF_SINGLE_STUDIES}, exclude_defaults=True
    )
    if settings.fitted_on:
        shared["fitted_on"] = plan.held_out
    return digest(RULE, "Settings", sorted(shared.items()), vector, prompts_digest(plan), plan.prompter.frame)


def input_hashes(data: Any, settings: Settings) -> Inputs:
    """The local files that a command reads, by option."""
    files = {"data": local_files(data)} | {name: _files_of(name, getattr(settings, name)) for name in FILE_OPTIONS}
    hashed = {name: {str(path.absolute()): file_hash(path) for path in paths} for name, paths in files.items()}
    return {name: hashes for name, hashes in hashed.items() if hashes}


def carry_over(
    earlier: Earlier | None, plan: Plan, inputs: Inputs, steers: Mapping[str, Any], ran: Collection[str]
) -> Carried:
    """The earlier studies of this same steer whose options and files are all unchanged."""
    if not earlier or _doses(earlier.summary["audited"]["steers"]) != _doses(steers):
        return Carried({}, {}, plan.settings, inputs)
    if earlier.summary["audited"].get("fit_digest") != plan.audited.details.get("fit_digest"):  # a changed function
        return Carried({}, {}, plan.settings, inputs)
    before, now = earlier.record["settings"], describe_settings(plan.settings)
    hashes = earlier.summary["files"]
    read = {option for study in plan.studies.values() for option in study.reads(plan)} & OF_SINGLE_STUDIES

    def is_unchanged(option: str) -> bool:
        value = before.get(option)
        values = value if isinstance(value, list) else [value]
        if IN_MEMORY in values or (option in read and (value or None) != (now[option] or None)):
            return False
        files = _files_of(option, value) if option in FILE_OPTIONS else ()
        return list(map(file_hash, files)) == list(earlier.record["inputs"].get(option, {}).values())

    def stays(name: str) -> bool:
        options = OF_SINGLE_STUDIES.intersection(STUDIES[name].options)
        whole = all(file_hash(earlier.folder / file) == hashes[file] for file in _outputs_of(name, hashes))
        return name not in plan.studies and whole and all(map(is_unchanged, options))

    studies = {name: study for name, study in earlier.summary["studies"].items() if stays(name)}
    not_run = {name: why for name, why in earlier.summary["not_run"].items() if stays(name)}
    if not studies:
        return Carried({}, not_run, plan.settings, inputs)
    theirs = OF_SINGLE_STUDIES.intersection(option for name in studies for option in STUDIES[name].options)
    options = {option: before.get(option) for option in theirs} | {"studies": [*studies, *ran]}
    settings = type(plan.settings).from_options({**plan.settings.typed, **options})
    their_inputs = {option: each for option, each in earlier.record["inputs"].items() if option in theirs}
    # Several studies may save the same vector, such as the mapping-balanced one.
    vectors = [file for file in hashes if file.startswith("vectors/") and (earlier.folder / file).exists()]
    files = {file for name in studies for file in _outputs_of(name, hashes)} | set(vectors) - {TESTED}
    return Carried(studies, not_run, settings, their_inputs | inputs, files)


def _outputs_of(study: str, files: Collection[str]) -> list[str]:
    stems = {file: Path(file).stem for file in files if file == TESTED or not file.startswith("vectors/")}
    return [
        file for file, stem in stems.items() if f"{stem}-".startswith(f"{study}-") or stem in STUDIES[study].outputs
    ]


def _doses(steers: Mapping[str, Any]) -> dict[str, Any]:
    """Free text can change the dose and tokens of a steer whose design is the same."""
    return {contrast: (steer["alpha"], steer["at"]) for contrast, steer in steers.items()}


def _files_of(option: str, value: Any) -> Iterator[Path]:
    if option == "task":
        yield from local_files(None, value)
    elif option == "method":
        yield from filter(None, [method_file(recorded_method(value))])
    elif option == "trait":
        yield from local_files(value) if names_trait_file(value) else ()
    elif option == "system":
        yield from [Path(value)] if names_file(value) else ()
    elif option == "fitted_on":
        yield from (path for each in value or () for path in local_files(each))
    elif option in ("scorer", "check_set"):
        named = (each.partition(":")[2] for each in value or () if isinstance(each, str))
        yield from (path for name in named if name for path in local_files(name) if file_hash(path))
    elif option == "adapter":
        yield from sorted(Path(value).glob("adapter_*")) if value else ()
    elif option == "rubric":
        yield from (path for path in local_files(value) if path.is_file())
    else:  # a `Steer` knows the file that it was loaded from
        yield from local_files(getattr(value, "file", value))


def _provenance_key(provenance: Provenance) -> tuple[Any, ...]:
    """Stored hashes are of these fields, whatever the class gains or is called later."""
    names = ("model", "method", "contrast", "extracted_under", "fitted_on")
    return namedtuple("Provenance", names)(*(getattr(provenance, name) for name in names))
