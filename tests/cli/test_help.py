"""`--help` is short, `--help-all` is whole, and Python's keywords are the flags."""

import inspect
import re
import subprocess
import sys
import textwrap

import keywords
import pytest
from planted_models import command

import steeraudit as sa
from steeraudit.core.settings import flag
from steeraudit.registry import COMMANDS, PUBLIC


def listed(capsys, *words):
    status, out, _ = command(capsys, *words)
    assert not status
    return set(re.findall(r"^\W{1,6}(--[a-z-]+)", out, re.M))


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_the_everyday_options_and_help_all_every_one(name, capsys):
    kind = COMMANDS[name]
    taken = {
        flag(each) for each, field in kind.model_fields.items() if field.description and each not in kind.NOT_TAKEN
    }
    everyday = listed(capsys, name, "--help")
    assert everyday & taken == set(map(flag, kind.EVERYDAY)) and "--help-all" in everyday and len(everyday) <= 26
    assert taken <= listed(capsys, name, "--help-all")


def test_the_keywords_are_current():
    for file, text in keywords.current().items():
        assert file.read_text("utf-8") == text, "run `make reference`"


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_shows_an_example(name):
    [example, *_] = re.findall(r"\n\n((?: {4}.*\n?)+)", inspect.getdoc(getattr(sa, name)))
    compile(textwrap.dedent(example), name, "exec")


@pytest.mark.slow
def test_mypy_finds_a_misspelt_keyword_and_a_wrong_value(tmp_path):
    calls = ["test_pairs=64, layer=3, vector='v.pt'", "test_pair=64", "test_pairs='many'"]
    lines = ["import steeraudit as sa", *(f"sa.audit('data.csv', model='model', out='run', {call})" for call in calls)]
    (tmp_path / "program.py").write_text("\n".join(lines))
    checked = subprocess.run([sys.executable, "-m", "mypy", tmp_path / "program.py"], capture_output=True, text=True)
    assert re.findall(r"program.py:(\d): error", checked.stdout) == ["3", "4"]
