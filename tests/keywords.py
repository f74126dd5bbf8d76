"""The keywords of the public functions as types, from the settings that give the flags. `make reference` runs this."""

import re
import subprocess
import sys
from pathlib import Path

import steeraudit
from steeraudit.core.option_values import Accepts
from steeraudit.core.settings import field_facts
from steeraudit.registry import COMMANDS

HEAD = '''"""Keywords, for editors and type checkers. `make reference` writes this file from the settings beside it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict

from steeraudit.core.option_values import ScorerOption
'''


def accepted(kind, name):
    field, facts = kind.model_fields[name], field_facts(kind).get(name)
    if kind.TAKES_SEVERAL and facts and facts.has_entries:
        return "Any"
    plain = field.annotation.__name__ if isinstance(field.annotation, type) else repr(field.annotation)
    plain = re.sub(r"\b(typing|pathlib(\._local)?|collections\.abc)\.", "", plain)
    written = next((each.type for each in field.metadata if isinstance(each, Accepts)), None)
    written = written or re.sub(r"^Optional\[(.*)\]$", r"\1", plain).removesuffix(" | None")
    return written if written == "Any" else f"{written} | None"


def keywords_of(kind):
    taken = {name: accepted(kind, name) for name in kind.model_fields if name not in kind.NOT_TAKEN}
    return {"config": "str | Path | None", **taken}


def declared(name, base, keywords):
    lines = [f"class {name}({base}, total=False):", *(f"    {key}: {kind}" for key, kind in keywords.items())]
    return "\n\n" + "\n".join(lines) + "\n"


def file_of(kind):
    return Path(steeraudit.__file__).parents[1].joinpath(*kind.__module__.split(".")[:-1], "keywords.py")


def current():
    """By file, its text. The keywords that every command takes alike stand once, beside an audit's."""
    every = {kind: keywords_of(kind) for kind in COMMANDS.values()}
    audit = COMMANDS["audit"]
    common = {key: kind for key, kind in every[audit].items() if all(each.get(key) == kind for each in every.values())}
    texts = {file_of(audit): HEAD + declared("CommonOptions", "TypedDict", common)}
    for kind, keywords in every.items():
        own = {key: value for key, value in keywords.items() if key not in common}
        start = texts.get(file_of(kind), HEAD + "from steeraudit.core.keywords import CommonOptions\n")
        texts[file_of(kind)] = start + declared(f"{kind.COMMAND.title()}Options", "CommonOptions", own)
    return {file: tidied(text) for file, text in texts.items()}


def tidied(text):
    for words in (["check", "--fix", "--select", "F401,I", "--quiet"], ["format"]):
        ruff = [sys.executable, "-m", "ruff", *words, "--line-length", "120", "--stdin-filename", "keywords.py"]
        text = subprocess.run(ruff, input=text, capture_output=True, text=True, check=True).stdout
    return text


if __name__ == "__main__":
    for path, text in current().items():
        path.write_text(text, "utf-8")
