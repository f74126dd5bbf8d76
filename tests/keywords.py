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


def declared(kind):
    lines = [f"class {kind.COMMAND.title()}Options(TypedDict, total=False):", "    config: str | Path | None"]
    lines += [f"    {name}: {accepted(kind, name)}" for name in kind.model_fields if name not in kind.NOT_TAKEN]
    return "\n\n" + "\n".join(lines) + "\n"


def current():
    """By file, its text."""
    texts = {}
    for kind in COMMANDS.values():
        file = Path(steeraudit.__file__).parents[1].joinpath(*kind.__module__.split(".")[:-1], "keywords.py")
        texts[file] = texts.get(file, HEAD) + declared(kind)
    return {file: tidied(text) for file, text in texts.items()}


def tidied(text):
    for words in (["check", "--fix", "--select", "F401", "--quiet"], ["format"]):
        ruff = [sys.executable, "-m", "ruff", *words, "--line-length", "120", "--stdin-filename", "keywords.py"]
        text = subprocess.run(ruff, input=text, capture_output=True, text=True, check=True).stdout
    return text


if __name__ == "__main__":
    for path, text in current().items():
        path.write_text(text, "utf-8")
