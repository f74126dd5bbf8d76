"""Options from a config file or an earlier run's folder, under those that the user typed."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from steeraudit.core.option_values import IN_MEMORY
from steeraudit.errors import InputError


def with_config(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were given, on top of those in their `config` file."""
    given = {name: value for name, value in options.items() if value is not None}
    stored = read_config(_at_home(given["config"])) if "config" in given else {}
    if lost := [name for name, value in stored.items() if name not in given and IN_MEMORY in repr(value)]:
        raise InputError(f"That run's `{lost[0]}` was given in memory, and is not in its folder. Give it again.")
    return _at_home(stored | given)


def read_config(path: str | Path) -> dict[str, Any]:
    """A YAML file of options, or a run's folder for the options that it was given."""
    try:
        if Path(path).is_dir():
            if not (stored := json.loads(Path(path, "run.json").read_bytes()).get("options")):
                raise InputError(f"{path} does not record its options. Use the command in its report.")
            return {**stored, "out": path}
        stored = yaml.safe_load(Path(path).read_bytes())
    except (OSError, yaml.YAMLError, json.JSONDecodeError) as error:
        raise InputError(f"Cannot read the config file {path}: {error}. Give a YAML file of options.") from error
    if not isinstance(stored, dict):
        raise InputError(f"The config file {path} is not a list of `option: value` lines. Write it as one.")
    return {str(name).replace("-", "_"): value for name, value in stored.items()}


def _at_home(value: Any) -> Any:
    """Expand each path's leading ~, which no shell does for a config file or for --out=~/runs."""
    if type(value) is dict:
        return {name: _at_home(each) for name, each in value.items()}
    if type(value) is list:
        return list(map(_at_home, value))
    is_under_home = isinstance(value, str | Path) and Path(value).parts[:1] == ("~",)
    return type(value)(Path(value).expanduser()) if is_under_home else value
