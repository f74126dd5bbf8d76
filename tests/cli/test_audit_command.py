import json
import shlex
import subprocess
import sys

import numpy as np
import pytest
from planted import sentences
from tiny import random_vector

import steeraudit as sa
from steeraudit.cli import main
from steeraudit.registry import FOLLOW_UPS

SMALL = "--task sentiment --train-pairs 3 --test-pairs 3 --wordings 1 --controls 2"


@pytest.fixture
def run(monkeypatch, capsys, tmp_path, model_folder):
    """Run a command line in a folder that holds data.csv and a few vectors."""
    monkeypatch.chdir(tmp_path)
    sentences(30).to_csv("data.csv", index=False)
    sentences(2).to_csv("few.csv", index=False)
    sentences(30).assign(text=lambda rows: rows.text + " so long" * 600).to_csv("long.csv", index=False)
    for name, vector in {
        "good": random_vector(0),
        "wide": np.ones(7),
        "nan": np.full(32, np.nan),
        "zero": np.zeros(32),
    }.items():
        np.save(name, vector)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["steeraudit", *shlex.split(line.replace("MODEL", model_folder))])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run


def test_an_audit_prints_its_result_and_writes_its_folder(run, tmp_path):
    status, out, errors = run(f"audit data.csv --model MODEL --out run {SMALL}")
    result = sa.load_run("run")
    assert status == 0
    assert out.startswith("Inconclusive.") and "A=positive, B=neutral, C=negative" in out
    assert " prompts" in errors and "Warning" in errors and "Warning:" not in out
    assert result.summary == json.loads((tmp_path / "run/summary.json").read_text())
    assert len(list(tmp_path.glob("run/vectors/caa-*.safetensors"))) == 3
    assert {"pair", "item", "encoding", "wording", "steer", "candidate", "score"} <= set(result.scores)

    # The recorded command repeats the run from what is stored.
    assert run(result.summary["command"].removeprefix("steeraudit "))[0] == 0
    again = sa.load_run("run").summary
    assert (again["studies"], again["work"]["computed"]) == (result.summary["studies"], 0)

    assert (
        run(f"audit data.csv --model MODEL --out own {SMALL} --vector run/vectors/caa-neutral-positive.safetensors")[0]
        == 0
    )
    [(contrast, steer)] = sa.load_run("own").summary["audited"]["steers"].items()
    assert (contrast, steer["layers"], steer["alpha"]) == ("neutral:positive", [2], 0.8)
    for follow_up in FOLLOW_UPS:
        assert run(result.summary[follow_up].removeprefix("steeraudit ") + " --help")[0] == 0


def test_a_config_file_gives_options_and_flags_win(run, tmp_path, model_folder):
    (tmp_path / "c.yaml").write_text(
        f"data: data.csv\nmodel: {model_folder}\nout: run\nalpha: 2\nseed: 3\ndtype: bfloat16\n"
    )
    status, *_ = run(f"audit --config c.yaml {SMALL} --contrast negative:positive --seed 4")
    summary = sa.load_run("run").summary
    assert (status, summary["settings"]["alpha"], summary["settings"]["seed"]) == (0, 2, 4)
    assert 0 < summary["model"]["numerical_noise"]["per_prompt"] < 0.2
    assert "Rounding" in (tmp_path / "run/report.html").read_text("utf-8")


def test_the_demo_takes_another_model(run):
    status, _, errors = run("demo --model MODEL --out demo")
    assert (status, sa.load_run("demo").summary["data"]["pairs"]["negative:positive"]["train"]) == (0, 12)
    assert "Nothing to download" in errors


ONE = "data.csv --contrast negative:positive --layer 1"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("missing.csv", "missing.csv"),
        ("data.csv --text sentence_text", "sentence_text"),
        ("data.csv --contrast negative:happy", '"positive"'),
        ("data.csv --task sentimental", "sentiment"),
        ("data.csv --model ./nowhere", "Cannot load the model"),
        ("data.csv --layer 4", "from 0 to 3"),
        ("data.csv --studies remapp", "Choose from remap"),
        ("data.csv --controls 1", "--controls cannot be 1"),
        ("data.csv --wordings 4", "3 wordings"),
        ("data.csv --alpha 0", "changes no score"),
        ("few.csv", "Too few pairs"),
        ("long.csv", "context holds 2,048"),
        (f"{ONE} --vector wide.npy", "size is 7, but this model needs 32"),
        (f"{ONE} --vector nan.npy", "NaN"),
        (f"{ONE} --vector zero.npy", "zero"),
        (f"{ONE} --vector good.npy --extracted-under negative,positive", "--extracted-under unknown"),
        ("data.csv --vector good.npy --layer 1", "--contrast"),
        ("data.csv --vector good.npy --contrast negative:positive", "--layer"),
    ],
)
def test_bad_input_exits_2_before_any_weights_load(run, monkeypatch, tmp_path, arguments, words):
    monkeypatch.setattr("steeraudit.backends.backend.open_backend", None)
    status, out, errors = run(f"audit --model MODEL --out run {SMALL} {arguments}")
    assert (status, out) == (2, "")
    assert words in errors and "Traceback" not in errors
    assert not (tmp_path / "run").exists()


def test_help_check_and_report_import_neither_torch_nor_openai(run):
    assert run(f"audit data.csv --model MODEL --out run {SMALL} --contrast negative:positive")[0] == 0
    script = """
import sys
from steeraudit.cli import app
for line in ("--help", "check data.csv --task sentiment", "report run --out report.md"):
    app(line.split(), standalone_mode=False)
sys.exit("torch" in sys.modules or "openai" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
