"""Summaries and reports are made to be shared, so they hold only text that is known to be public.

That is our own sentences, and names: of files, columns, labels, models, steers and traits. Any other text is withheld,
and so a new option, or a new key of a result, is private until it is said not to be.
"""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from steeraudit.core.address import ON_SERVER, shareable_address
from steeraudit.core.command import with_commands
from steeraudit.core.command_settings import facts
from steeraudit.core.option_values import IN_MEMORY, function_file, names_file, withheld
from steeraudit.registry import FOLLOW_UPS
from steeraudit.summary.notes import Public

T = TypeVar("T")
Place = tuple[Any, ...]  # the keys and indices that lead to a value

PUBLIC_KEYS = {
    # Our sentences
    *(
        "warnings",
        "bookkeeping",
        "notes",
        "finding",
        "reason",
        "inconclusive",
        "why",
        "cannot_take_test",
        "mass_advice",
        "unfit_judge",
        "measures",
    ),
    *("fallback_reason", "reply_fallback_reason", "items_compared", "lacking", "unread", "possible_damage"),
    # Our words
    *("verdict", "free_text_verdict", "follows_meaning", "changes_generation", "outcome", "problem", "stopped", "kind"),
    *("artefacts", "main_artefact", "direction", "leading", "by", "match", "measure", "columns", "encodings", "public"),
    *(
        "settled_by",
        "scaling",
        "site",
        "at",
        "op",
        "layer",
        "dose",
        "candidate",
        "recurring_answers",
        "dtype",
        "device",
        "path",
    ),
    # Names
    *(
        "name",
        "steer",
        "less",
        "first",
        "second",
        "focus",
        "scorer",
        "reader",
        "task",
        "data_name",
        "model_name",
        "prompts_from",
    ),
    *("contrast", "labels", "mapping", "mappings", "extracted_under", "revision", "version"),
    *("file", "tested_file", "trait_file", "gguf", "launch_flag", "source", "data", "model", "loaded", "folder"),
    # Hashes
    *("digest", "test_digest", "fit_digest", "template", "fingerprint", "earlier_fingerprints", "record", "checksum"),
}
PUBLIC_MAPPINGS = (
    "not_run",
    "artefacts",
    "claims",
    "claim_reasons",
    "claim_codes",
    "files",
    "versions",
)  # whatever their keys
PATH_KEYS = ("source", "data", "model", "loaded", "folder")
OPTION_KEYS = ("settings", "options")
COMMANDS = ("command", *FOLLOW_UPS)  # which are written anew, from the options that may be shared
QUOTATIONS = ("example", "examples")  # of a study. They are of no use without their text, and so are left out whole.
ONLY_COLUMNS = re.compile(r"[^{}]*|(?:\{[^{}]*\}|\\n|[^\w{}])*")  # a template may have words of its own


class Sharing:
    """A summary, divided into the part that may be shared and what was taken out of it."""

    def __init__(self, summary: Mapping[str, Any], folder: Path) -> None:
        self.texts: list[tuple[Place, str]] = []  # withheld from results. run.json has the options in any case.
        self.quotations: dict[str, dict[str, Any]] = {}  # by study
        # JSON loses the mark of `Public`, so the summary lists those places itself.
        marked = (_dotted(place) for place, text in _texts(summary) if isinstance(text, Public))
        self._ours = {*summary.get("public", ()), *marked}
        self._paths = [str(folder), *(text for place, text in _texts(summary) if _is_path(place))]
        public = self._public({**summary, "public": sorted(self._ours)}, ())
        self.names = _public_names(self._paths, folder)
        self.shared = with_commands(renamed(public, self.names))

    def _is_public(self, place: Place) -> bool:
        return _dotted(place) in self._ours or _key(place) in PUBLIC_KEYS or _key(place[:-1]) in PUBLIC_MAPPINGS

    def _public(self, node: Any, place: Place) -> Any:
        if isinstance(node, str) and not self._is_public(place):
            self.texts.append((place, node))
            return withheld(node)
        if isinstance(node, list | tuple):
            return [self._public(each, (*place, index)) for index, each in enumerate(node)]
        if not isinstance(node, dict):
            return node
        if _key(place) in OPTION_KEYS:
            return self._options(node) | {name: node[name] for name in node if _dotted((*place, name)) in self._ours}
        left_out = self._quoted(place[1], node) if len(place) == 2 and place[0] == "studies" else COMMANDS
        return {key: self._public(each, (*place, key)) for key, each in node.items() if key not in left_out}

    def _quoted(self, name: str, study: Mapping[str, Any]) -> tuple[str, ...]:
        for key in QUOTATIONS:
            if not all(self._is_public(place) for place, _ in _texts(study.get(key), ("studies", name, key))):
                self.quotations.setdefault(name, {})[key] = study[key]
        return tuple(self.quotations.get(name, ()))

    def _options(self, options: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self._option(name, value) for name, value in options.items()}

    def _option(self, name: str, value: Any) -> Any:
        option = facts(name)
        if isinstance(value, list) and option.holds == "path" and not option.repeats:
            # Not the name of a file, but what one would hold; or a comparison's entries, with options of their own.
            is_entries = option.has_entries and all(isinstance(each, dict) for each in value)
            return list(map(self._options, value)) if is_entries else IN_MEMORY
        if isinstance(value, list):
            return [self._option(name, each) for each in value]
        if isinstance(value, dict):
            return IN_MEMORY
        if not isinstance(value, str) or value == IN_MEMORY or option.holds == "name":
            return value
        if option.holds == "path" or (option.holds == "text or path" and names_file(value)):
            self._paths.append(value)
        elif option.holds == "kind:path":
            self._paths.append(value if function_file(value) else value.partition(":")[2])
        elif option.holds == "address":
            return shareable_address(value)
        elif not (option.holds == "columns" and ONLY_COLUMNS.fullmatch(value)):
            return withheld(value)
        return value


def shareable(summary: Mapping[str, Any], folder: Path) -> Any:
    return Sharing(summary, folder).shared


def examples_file(study: str) -> str:
    return f"tables/{study}-examples.parquet"


def public_name(name: str) -> str:
    """A path near the working folder becomes relative to it, so that a recorded command still runs from there."""
    if ON_SERVER.fullmatch(name):
        return shareable_address(name)
    file, mark, column = name.partition("#")
    if not ONLY_COLUMNS.fullmatch(column):
        return f"{public_name(file)}{mark}{withheld(column)}"
    path, here = Path(name), Path.cwd()
    if not path.is_absolute():
        return name
    if path.parent in here.parents:
        return os.path.relpath(path)
    # From the root, or from above a home folder, the relative path would say as much as the whole one.
    is_near = path.is_relative_to(here) and not Path.home().parent.is_relative_to(here)
    return str(path.relative_to(here)) if is_near else path.name


def renamed(node: T, names: Mapping[str, str]) -> T:
    """`node` with these names replaced in all its keys and texts, since our sentences name files too."""
    changed: Any = node
    if isinstance(node, str):
        for private, public in names.items():
            changed = changed.replace(private, public)
    elif isinstance(node, list):
        changed = [renamed(each, names) for each in node]
    elif isinstance(node, dict) and names:
        changed = {renamed(key, names): renamed(each, names) for key, each in node.items()}
    return changed


def _public_names(paths: list[str], folder: Path) -> dict[str, str]:
    """Each path that changes, with its public form, the longest first."""
    pairs = {name: public_name(name) for name in paths}
    for name, public in pairs.items():  # an audit inside a comparison's folder keeps its path from there
        if Path(name).parent.parent == folder and public == Path(name).name:
            pairs[name] = str(Path(name).relative_to(folder))
    changed = [(name, public) for name, public in pairs.items() if public != name]
    return dict(sorted(changed, key=lambda pair: -len(pair[0])))


def _texts(node: Any, place: Place = ()) -> Iterator[tuple[Place, str]]:
    if isinstance(node, str):
        yield place, node
    elif isinstance(node, Mapping | list | tuple):
        for key, each in node.items() if isinstance(node, Mapping) else enumerate(node):
            if not isinstance(each, float):  # as most are
                yield from _texts(each, (*place, key))


def _is_path(place: Place) -> bool:
    return _key(place) in PATH_KEYS or place == ("model", "name")


def _key(place: Place) -> str:
    return next((key for key in reversed(place) if isinstance(key, str)), "")


def _dotted(place: Place) -> str:
    return ".".join(key for key in place if isinstance(key, str))
