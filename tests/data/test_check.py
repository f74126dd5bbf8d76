"""`steeraudit check`."""

import json
import subprocess
import sys

import typer
from typer.testing import CliRunner

from steeraudit import InputError
from steeraudit.cli.check import check
from steeraudit.data import DEMO_DATA


def run(*arguments):
    app = typer.Typer()
    app.command()(check)
    return CliRunner().invoke(app, [str(argument) for argument in arguments])


def test_json():
    result = run(DEMO_DATA, "--task", "sentiment", "--contrast", "negative:positive", "--json")
    summary = json.loads(result.stdout)
    assert (summary["items"], summary["groups"], summary["skipped"]) == (288, 96, 0)
    assert summary["labels"] == {"negative": 96, "neutral": 96, "positive": 96}
    assert summary["pairs"] == {"negative:positive": {"train": 43, "validation": 14, "test": 39}}


def test_users_text_is_printed_as_text_and_a_small_file_is_still_shown(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("text,label\n[bold]{x}\x1b[2J,[/a]\n[bold]{x}\x1b[2J,b\x07\nno label,\n" + "\n" * 400)
    result = run(path, "--text", "text", "--label", "label")
    assert result.exit_code == 0
    assert r"[bold]{x}\x1b[2J" in result.stdout
    assert r"[/a] 1, b\x07 1" in result.stdout
    assert result.output.replace("\n", "").isprintable()
    for warning in ('no label, first at line 4: "no label"', "conflicting labels", "Too few pairs"):
        assert warning in result.stderr


def test_bad_input_is_left_to_the_caller():
    assert isinstance(run("absent.csv", "--task", "mnli").exception, InputError)


def test_a_text_file_needs_no_heavy_library():
    code = (
        "import sys; from steeraudit.cli.check import check; check(sys.argv[1], task='sentiment');"
        "print({'torch', 'pandas', 'pyarrow', 'openpyxl', 'huggingface_hub'} & set(sys.modules))"
    )
    output = subprocess.run([sys.executable, "-c", code, DEMO_DATA], capture_output=True, text=True, check=True)
    assert output.stdout.endswith("set()\n")
