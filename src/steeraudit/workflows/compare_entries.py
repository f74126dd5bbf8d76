"""The options of a comparison, and the lists of data, models and steers that it crosses."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from steeraudit.errors import InputError

KINDS = ("method", "vector", "adapter")  # of steer, in the order of their rows
OWN_OPTIONS = ("match", "max_kl", "asking")
DEFAULT_METHODS = "caa,pca,probe,token-mean"
SIZES = {"train_pairs": 32, "test_pairs": 32}  # fixed, so that all rows rest on the same pairs
Options = dict[str, Any]


def entries(option: str, given: Any) -> list[Options]:
    """One or several values of an option, each as a value or as a mapping with options of its own."""
    if isinstance(given, Mapping) and option not in given and all(isinstance(key, str) for key in given):
        return [{option: value, "name": name} for name, value in given.items()]
    listed: list[Options] = []
    for each in given if isinstance(given, list | tuple) else [] if given is None else [given]:
        if isinstance(each, Mapping) and option in each:
            listed.append({str(key).replace("-", "_"): value for key, value in each.items()})
        elif option == "method" and isinstance(each, str):
            listed += [{option: name.strip()} for name in each.split(",") if name.strip()]
        elif isinstance(each, Mapping) and option != "vector":
            raise InputError(f"An entry of `{option}` does not say which. Give it a `{option}:` line.")
        else:
            listed.append({option: each})
    return listed


def steer_entries(options: Options) -> dict[str, Options]:
    """By name. They are taken out of the options."""
    steers = [entry for kind in KINDS for entry in entries(kind, options.pop(kind, None))]
    named: dict[str, Options] = {}
    for entry in steers or entries("method", DEFAULT_METHODS):
        kind = next(kind for kind in KINDS if kind in entry)
        name = str(entry.pop("name", None) or short_name(entry[kind], kind))
        named[unused(name, [*named, "instruction"])] = entry
    return named


def short_name(given: Any, otherwise: str) -> str:
    if not isinstance(given, str | Path):
        return Path(name).name if isinstance(name := getattr(given, "name", None), str) and name else otherwise
    return Path(given).stem if Path(given).is_file() else Path(given).name or otherwise


def unused(name: str, taken: list[str]) -> str:
    """Letter case alone does not tell two folders apart everywhere."""
    known = {each.casefold() for each in taken}
    return next(n for n in (name, *(f"{name}-{k + 2}" for k in range(len(taken)))) if n.casefold() not in known)
