"""Summaries and reports are made to be shared.

They name files without their folders and servers by their hosts, and they quote nothing from the user's data.
"""

import os
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from steeraudit.core.address import ON_SERVER, shareable_address
from steeraudit.core.option_values import names_file

T = TypeVar("T")
COMMANDS = ("command", "repair_command")
NAMING_FILES = (
    *("task", "method", "vector", "adapter", "trait", "prompts", "against"),
    *("neutral_text", "capability", "rubric", "open_prompts", "system"),
)
IN_PLACE_OF_SYSTEM = "system.txt"  # a command that is copied from a report then asks for that file
ALSO_COMPARED = ("data", "model", "out", "scorer", "fitted_on", "check_set")


def shareable(summary: Mapping[str, Any], folder: Path) -> Any:
    """The summary, with every path and address that its run was given put in the form that may be shared."""
    return hidden(without_quotes(summary), private_names(summary, folder))


def private_examples(study: Mapping[str, Any]) -> dict[str, Any]:
    """The keys of a study that quote the user's data. Replies to our own prompts quote none."""
    is_ours = study.get("prompts_from", "").startswith("the bundled") and not study.get("under_system")
    return {key: study[key] for key in ("example", "examples") if study.get(key) and not is_ours}


def examples_file(study: str) -> str:
    return f"tables/{study}-examples.parquet"


def without_quotes(summary: Mapping[str, Any]) -> dict[str, Any]:
    studies = {
        name: {key: part for key, part in study.items() if key not in private_examples(study)}
        for name, study in summary.get("studies", {}).items()
    }
    return _without_system({**summary, "studies": studies} if studies else dict(summary))


def _without_system(node: Any, key: str = "") -> Any:
    """A system prompt that was typed out is the user's text, wherever settings or a command hold it."""
    if isinstance(node, dict):
        return {name: _without_system(each, name) for name, each in node.items()}
    if isinstance(node, list):
        return [_without_system(each, key) for each in node]
    if isinstance(node, str) and key in COMMANDS and "--system" in node:
        words = shlex.split(node)
        options = ("system" if word == "--system" else "" for word in ["", *words])
        return shlex.join(map(_without_system, words, options))
    return IN_PLACE_OF_SYSTEM if isinstance(node, str) and key == "system" and not names_file(node) else node


def private_names(summary: Mapping[str, Any], folder: Path) -> dict[str, str]:
    """Each one with its public form, the longest first."""
    pairs = {name: public_name(name) for name in (str(folder), *_paths(summary))}
    for name, public in pairs.items():  # an audit inside a comparison's folder keeps its path from there
        if Path(name).parent.parent == folder and public == Path(name).name:
            pairs[name] = str(Path(name).relative_to(folder))
    compared = summary.get("comparison", {}).get("options", {})
    for judge in (*summary.get("settings", {}).get("judge", ()), *_strings(compared, "judge")):
        name = judge.partition("#")[0].rstrip("/")
        pairs[name] = shareable_address(name)
    pairs = {name: public for name, public in pairs.items() if public != name}
    return dict(sorted(pairs.items(), key=lambda pair: -len(pair[0])))


def public_name(name: str) -> str:
    """A path near the working folder becomes relative to it, so that a recorded command still runs from there."""
    if ON_SERVER.fullmatch(name):
        return shareable_address(name)
    path, here = Path(name), Path.cwd()
    if not path.is_absolute():
        return name
    if path.parent in here.parents:
        return os.path.relpath(path)
    # From the root, or from above a home folder, the relative path would say as much as the whole one.
    is_near = path.is_relative_to(here) and not Path.home().parent.is_relative_to(here)
    return str(path.relative_to(here)) if is_near else path.name


def hidden(node: T, names: Mapping[str, str]) -> T:
    """`node` with these names replaced in all its keys and texts."""
    changed: Any = node
    if isinstance(node, str):
        for private, public in names.items():
            changed = changed.replace(private, public)
    elif isinstance(node, list):
        changed = [hidden(each, names) for each in node]
    elif isinstance(node, dict) and names:
        changed = {hidden(key, names): hidden(each, names) for key, each in node.items()}
        for key in COMMANDS:
            if isinstance(node.get(key), str):  # quoting can split a path
                changed[key] = shlex.join(hidden(shlex.split(node[key]), names))
    return changed


def _paths(summary: Mapping[str, Any]) -> Iterator[str]:
    for panel in summary.get("comparison", {}).get("panels", ()):
        yield from (panel["data"], panel["model"], *(row["folder"] for row in panel["rows"]))
    yield from _strings(summary.get("comparison", {}).get("options", {}))
    if "command" not in summary:
        return
    settings, words = summary["settings"], shlex.split(summary["command"])
    yield from (summary["data"]["source"], summary["model"]["name"], words[words.index("--out") + 1])
    yield from (value for option in NAMING_FILES if isinstance(value := settings.get(option), str))
    yield from settings.get("fitted_on", ())
    yield from (scorer.partition(":")[2] for scorer in settings["scorer"])
    yield from (given.partition(":")[2] for given in settings.get("check_set", ()))


def _strings(options: Any, only: str | None = None, option: str | None = None) -> Iterator[str]:
    """The texts among a comparison's nested options: those of one option, or all that may name a file."""
    if isinstance(options, Mapping):
        yield from (text for name, each in options.items() for text in _strings(each, only, name))
    elif isinstance(options, list):
        yield from (text for each in options for text in _strings(each, only, option))
    elif isinstance(options, str) and option in ((only,) if only else (*NAMING_FILES, *ALSO_COMPARED)):
        yield options.partition(":")[2] if option in ("scorer", "check_set") else options
