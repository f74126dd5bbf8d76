"""Options from a config file or an earlier run's folder, under those that the user typed."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from steeraudit.config_file import read_config_file
from steeraudit.core.option_values import IN_MEMORY
from steeraudit.errors import InputError
from steeraudit.inputs import note_file


def with_config(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were given, on top of those in their `config` file."""
    given = {name: value for name, value in options.items() if value is not None}
    stored = _read(Path(given["config"]).expanduser()) if "config" in given else {}
    if lost := [name for name, value in stored.items() if name not in given and IN_MEMORY in repr(value)]:
        raise InputError(f"That run's `{lost[0]}` was given in memory, and is not in its folder. Give it again.")
    return _at_home({name: value for name, value in stored.items() if value is not None} | given)


def _read(path: Path) -> dict[str, Any]:
    """A YAML file of options, or a run's folder for the options that it was given."""
    if not path.is_dir():
        note_file(path)
        return read_config_file(path)
    try:
        stored = json.loads((path / "run.json").read_bytes()).get("options")
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the options of {path}: {error}. Give a run's folder, or a YAML file.") from error
    if not stored:
        raise InputError(f"{path} does not record its options. Use the command in its report.")
    return {**stored, "out": str(path)}


def _at_home(value: Any) -> Any:
    """Expand each path's leading ~, which no shell does for a config file or for --out=~/runs."""
    if type(value) is dict:
        return {name: _at_home(each) for name, each in value.items()}
    if type(value) is list:
        return list(map(_at_home, value))
    is_under_home = isinstance(value, str | Path) and Path(value).parts[:1] == ("~",)
    return type(value)(Path(value).expanduser()) if is_under_home else value
