"""A config's values are read as flags are, and nothing in it is lost."""

from pathlib import Path

import pytest
from planted_layers import on
from planted_models import command
from planted_repairs import LETTER
from planted_runs import Cheerful

import steeraudit as sa
from steeraudit.core.option_values import names_file

pytestmark = pytest.mark.usefixtures("project")
START = "data: data.csv\ntext: text\nlabel: label\nvector: dosed.safetensors\ntest-pairs: 2\ncontrols: 2\n"


@pytest.fixture
def audit(model, model_folder, capsys):
    def run(lines, *flags):
        Path("audit.yaml").write_text(f"{START}model: {model_folder}\n{lines}")
        with on(Cheerful(model)):
            return command(capsys, "audit", "--config", "audit.yaml", *flags)

    return run


def relabel(source, target):
    rows = Path("data.csv").read_text()
    Path("data.csv").write_text(rows.replace(",negative,", f",{source},").replace(",positive,", f",{target},"))


def test_a_date_a_ratio_and_a_switch_are_what_was_written(audit):
    relabel(1, 0)
    sa.save_vector(sa.Steer(LETTER, 2), "dosed.safetensors")
    status, _, error = audit("out: 2027-01-02\ncontrast: 1:0\nchat: no\ndry_run: false\nseed:\n")
    assert status == 0, error
    settings = sa.load_run("2027-01-02").summary["settings"]
    assert (settings["contrast"], settings["chat"], settings["seed"]) == (["1:0"], False, 0)


def test_two_labels_in_a_list_get_a_message(audit):
    relabel("no", "yes")
    status, _, error = audit("out: run\ncontrast: [no, yes]\n")
    assert status == 2 and "SOURCE:TARGET" in error


@pytest.mark.parametrize("lines", ["require: selective\nrequire: moves_score\n", "test_pairs: 3\n"])
def test_an_option_that_is_given_twice_is_refused(audit, lines):
    status, _, error = audit(f"out: run\n{lines}")
    assert status == 2 and "again, and the first would be lost" in error


def test_a_system_prompt_that_names_a_missing_file_is_refused(audit):
    status, _, error = audit("out: run\n", "--system", "prompts/support.prompt")
    assert status == 2 and "There is no file prompts/support.prompt" in error


@pytest.mark.parametrize("path", ["prompts/support", "support.j2", "System prompt.txt", r"C:\my files\bot.tmpl"])
def test_what_looks_like_a_path_is_one(path):
    assert names_file(path)


@pytest.mark.parametrize(
    "text", ["/no_think", "Terse.", "Answer yes/no.", "Always cite example.com", "はい/いいえで答えて"]
)
def test_a_short_system_prompt_stays_text(text):
    assert not names_file(text)
