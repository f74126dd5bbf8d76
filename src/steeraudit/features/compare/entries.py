"""The options of a comparison, and the lists of data, models and steers that it crosses."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from steeraudit.core.address import ON_SERVER
from steeraudit.core.option_values import function_file
from steeraudit.errors import InputError
from steeraudit.features.compare.summary import ASKING
from steeraudit.methods.training import function_name

KINDS = ("method", "vector", "adapter")  # of steer, in the order of their rows
OWN_OPTIONS = ("match", "max_kl", "asking", "focus", "columns")
DEFAULT_METHODS = "caa,pca,probe,token-mean"
DESCRIBED = {"trait": ("imitate", "trait"), "prompts": ("prompts",)}  # the methods that an option asks for
EntryOptions = dict[str, Any]


def entries(option: str, given: Any) -> list[EntryOptions]:
    """One or several values of an option, each as a value or as a mapping with options of its own.

    A mapping from names to any of these gives each its `name`.
    """
    if isinstance(given, Mapping) and option not in given and all(isinstance(key, str) for key in given):
        return [entry | {"name": name} for name, value in given.items() for entry in entries(option, value)]
    listed: list[EntryOptions] = []
    is_several = isinstance(given, list | tuple) and not any(isinstance(each, int | float) for each in given)
    for each in given if is_several else [] if given is None else [given]:
        if isinstance(each, Mapping) and option in each:
            listed.append({str(key).replace("-", "_"): value for key, value in each.items()})
        elif option == "method" and isinstance(each, str):
            listed += [{option: name.strip()} for name in each.split(",") if name.strip()]
        elif isinstance(each, Mapping) and option != "vector":
            raise InputError(f"An entry of `{option}` does not say which. Give it a `{option}:` line.")
        else:
            listed.append({option: each})
    return listed


def steer_entries(options: EntryOptions, of_data: EntryOptions, of_model: EntryOptions) -> dict[str, EntryOptions]:
    """By name, those that are for this data set and model. They are taken out of the options."""
    steers = [entry for kind in KINDS for entry in entries(kind, options.pop(kind, None))]
    named: dict[str, EntryOptions] = {}
    described = [method for option, methods in DESCRIBED.items() if option in options for method in methods]
    for entry in steers or entries("method", described or DEFAULT_METHODS):
        if is_for(entry, "data", of_data) and is_for(entry, "model", of_model):
            kind = next(kind for kind in KINDS if kind in entry)
            name = unused(str(entry.get("name") or short_name(entry[kind], kind)), [*named, ASKING])
            named[name] = {key: value for key, value in entry.items() if key not in ("name", "data", "model")}
    return named


def is_for(steer: EntryOptions, place: str, entry: EntryOptions) -> bool:
    """A steer may keep to one data set or model, which it names by its `name`, its file's name or its path."""
    given = entry.get(place)
    names = (entry.get("name"), short_name(given, place), *([str(given)] if isinstance(given, str | Path) else []))
    return place not in steer or str(steer[place]) in map(str, names)


def check_places(given: EntryOptions, places: Mapping[str, Sequence[EntryOptions]]) -> None:
    for steer in (entry for kind in KINDS for entry in entries(kind, given.get(kind))):
        for place, known in places.items():
            if not any(is_for(steer, place, entry) for entry in known):
                names = ", ".join(str(each.get("name") or short_name(each.get(place), place)) for each in known)
                raise InputError(
                    f"A steer is for the {place} {steer[place]!r}, which is not compared. Choose from {names}."
                )


def short_name(given: Any, otherwise: str) -> str:
    if otherwise == "method" and (callable(given) or function_file(given)):
        return function_name(given)
    if not isinstance(given, str | Path):
        return Path(name).name if isinstance(name := getattr(given, "name", None), str) and name else otherwise
    if served := ON_SERVER.fullmatch(str(given)):
        return Path(served["model"]).name
    return Path(given).stem if Path(given).is_file() else Path(given).name or otherwise


def unused(name: str, taken: list[str]) -> str:
    """Letter case alone does not tell two folders apart everywhere."""
    known = {each.casefold() for each in taken}
    return next(n for n in (name, *(f"{name}-{k + 2}" for k in range(len(taken)))) if n.casefold() not in known)
