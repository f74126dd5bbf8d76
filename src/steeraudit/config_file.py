"""A YAML file of options. It is read before anything slow is imported, to find the folder that a command is for."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import yaml

from steeraudit.decoding import decode
from steeraudit.errors import InputError
from steeraudit.inputs import note_reading

KEPT_TAGS = ("tag:yaml.org,2002:null", "tag:yaml.org,2002:merge")
NO = ("false", "no", "off", "n", "f", "0")  # as pydantic reads a switch


class _AsText(yaml.SafeLoader):
    """Values stay as they are written, as flags do. YAML itself takes `no` for false, and `1:0` for sixty."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        start: [(tag, pattern) for tag, pattern in resolvers if tag in KEPT_TAGS]
        for start, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        refuse_repeated_keys(node, _as_option)
        return super().construct_mapping(node, deep)


def refuse_repeated_keys(node: yaml.MappingNode, name_of: Callable[[Any], str] = str) -> None:
    seen = set()
    for key, _ in node.value:
        if (name := name_of(key.value)) in seen:
            raise yaml.YAMLError(f"line {key.start_mark.line + 1} gives `{name}` again, and the first would be lost")
        seen.add(name)


def read_config_file(path: Path) -> dict[str, Any]:
    try:
        text, _, warnings = decode(path.read_bytes())
        stored = yaml.load(text, _AsText)
    except InputError as error:
        raise InputError(f"Cannot read the config file {path}: {error}") from None
    except (OSError, yaml.YAMLError) as error:
        raise InputError(
            f"Cannot read the config file {path}: {error}. Give a YAML file with each option once, and several "
            "values as a list: [A, B]."
        ) from error
    if not isinstance(stored, dict):
        raise InputError(f"The config file {path} is not a list of `option: value` lines. Write it as one.")
    for warning in warnings:
        note_reading(path, warning)
    options = as_options(stored)
    if str(options.get("dry_run")).lower() in NO:  # it is looked at before the options are checked
        del options["dry_run"]
    return options


def as_options(stored: dict[Any, Any]) -> dict[str, Any]:
    return {_as_option(name): value for name, value in stored.items()}


def _as_option(key: Any) -> str:
    return str(key).replace("-", "_")
