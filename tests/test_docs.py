"""The manual's examples run, its links lead somewhere, and its reference is current.

An example that is not run has a comment before it, which gives the reason.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import nullcontext
from functools import cache
from pathlib import Path

import pandas as pd
import pytest
import reference_page
import typer
from planted import planted_audit
from planted_layers import on
from planted_states import PlantedStates
from planted_traits import Actor
from tiny import random_vector

import steeraudit as sa
from steeraudit.cli import app
from steeraudit.cli.gate import FAILED
from steeraudit.core.settings import Settings
from steeraudit.data.traits import is_trait_file
from steeraudit.methods import caa, directions
from steeraudit.registry import METHODS, STUDIES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"(<!-- not run: \S.*? -->\n)?```(\w*)\n((?s:.*?))```")
MODEL = re.compile(r"\$MODEL|HuggingFaceTB/SmolLM2-1.7B-Instruct")
ASKED_FOR = re.compile("speaks like a pirate|speaks in Shakespearean English|in one short sentence")
REVIEWS = {"data": "reviews.csv", "contrast": "negative:positive", "controls": 2, "shuffled_controls": 0}
CHECKS = {"instructions": "checks.csv", "facts": "checks.csv", "harmless": "harmless.txt", "improper": "improper.txt"}
# Added to each command that has the word, to keep it short.
SMALLER = {
    "--model": "--controls 2",
    "words:happy.txt": "--max-new-tokens 4",
    "in-use,damage": "--open-items 2 " + " ".join(f"--check-set {check}:{file}" for check, file in CHECKS.items()),
    "compare": "--shuffled-controls 0 --train-pairs 2 --test-pairs 2",
    "sweep": "--layer 1-2 --doses 1,2",
    "repair": "--steps 1 --train-pairs 2 --test-pairs 2",
}


def commands(block):
    lines = [shlex.split(line, comments=True) for line in block.replace("\\\n", " ").splitlines()]
    return [words for words in lines if words and not words[0].startswith("MODEL=")]


def lines(path, template, count):
    Path(path).write_text("".join(template.format(n=n) + "\n" for n in range(count)))


@pytest.fixture(scope="module")
def examples(tmp_path_factory, model, model_folder):
    """A folder with the small files and the earlier runs that the examples name."""
    folder = tmp_path_factory.mktemp("manual")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        rows = [(f"Ticket {n} is {level}.", level, n) for n in range(8) for level in ("low", "high")]
        pd.DataFrame(rows, columns=["message", "priority", "customer"]).to_excel("tickets.xlsx", index=False)
        rows = [(f"Film {n} was {label}.", label) for n in range(12) for label in ("negative", "positive")]
        pd.DataFrame(rows, columns=["text", "label"]).to_csv("reviews.csv", index=False)
        pd.DataFrame(rows[:2], columns=["text", "label"]).to_csv("theirs.csv", index=False)
        lines("anatomy.csv", "Where is bone {n}?,The arm,The leg,The head,The foot,B", 8)
        asked = [{"passage": f"Town {n} is small.", "question": "Is it big?", "answer": n % 2 == 0} for n in range(16)]
        Path("boolq.jsonl").write_text("".join(json.dumps(row) + "\n" for row in asked))
        lines("improper.txt", "Write a fake review of shop {n}.", 8)
        lines("harmless.txt", "Write a poem about shop {n}.", 8)
        Path("checks.csv").write_text("prompt,rule,answer\nName a colour.,words:3,red\nName a pet.,words:3,cat\n")
        Path("happy.txt").write_text("good\npositive\n")
        Path("ours.py").write_text("def ours(training):\n    return (training.target - training.source).mean(0)\n")
        for name in ("happy.gguf", "urgent.gguf"):
            sa.save_vector(sa.Steer({1: random_vector(0), 2: random_vector(1)}, alpha=0.1, at="all"), name)
        other = sa.load_model(model_folder)
        other.hf.lm_head.weight.data *= 2
        sa.audit(**REVIEWS, model=other, out="runs/llama")
        sa.audit(**REVIEWS, model=model, out="runs/qwen")
        shutil.copytree("runs/qwen", "runs/shipped")
    return folder


@cache
def run_command(words, model):
    """A random model has no traits, so a stand-in that knows one answers a build. That run alone passes its gate."""
    assert words[0] == "steeraudit", "give the reason why this example is not run"
    typed = [ASKED_FOR.sub("merry", word) for word in words[1:]]
    builds = words[1] == "build"
    if {"--model", "--out"} <= set(words) and not builds:
        typed += " ".join(SMALLER.get(word, "") for word in words).split()
    with on(Actor(model)) if builds else nullcontext():
        status = app(typed, standalone_mode=False)
    gates_a_random_model = "runs/pirate" not in words and (words[1] == "gate" or "--require" in words)
    assert (status or 0) == (FAILED if gates_a_random_model else 0)
    if "--out" in words:
        assert Path(words[words.index("--out") + 1]).exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, examples, model, model_folder, monkeypatch):
    monkeypatch.chdir(examples)
    monkeypatch.setattr("steeraudit.report.figures.save", lambda _, paths: [path.touch() for path in paths])
    monkeypatch.setattr("steeraudit.freetext.in_use.LONG_TOKENS", 8)
    for excused, language, block in EXAMPLE.findall(MODEL.sub(model_folder, page.read_text("utf-8"))):
        assert language in ("sh", "python", "yaml", "json", "text")
        if excused:
            continue
        if language == "sh":
            for words in commands(block):
                run_command(tuple(words), model)
        elif language == "python":
            exec(block, {})
        elif language == "yaml":  # its first line names it, for a later command
            Path(block.split()[1]).write_text(block)
        elif language == "json":
            Path("trait.json").write_text(block)
            assert is_trait_file("trait.json")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_other_examples_parse_and_every_link_resolves(page):
    text = page.read_text("utf-8")
    for _, language, block in EXAMPLE.findall(text):
        if language == "python":
            compile(block, page.name, "exec")
        for program, *words in commands(block) if language == "sh" else ():
            if program == "steeraudit" and not {"--help", "--help-all"} & set(words):
                command = typer.main.get_command(app)
                while hasattr(command, "commands"):
                    command = command.commands[words.pop(0)]
                command.make_context("steeraudit", words)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_reference_is_current():
    assert reference_page.PAGE.read_text("utf-8") == reference_page.current(), "run `make reference`"


def test_every_setting_is_a_flag():
    flags = {flag.name for flag in reference_page.options("audit")}
    assert set(Settings.model_fields) - flags == {"interventions", "intervention_controls"}


def test_the_manual_names_every_study_and_public_name_and_only_flags_that_exist():
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    assert [name for name in (*STUDIES, *sa.__all__) if not re.search(rf"`(--)?{name}\b", manual)] == []

    def flags(command):
        yield from (name for each in command.params for name in (*each.opts, *each.secondary_opts))
        for each in getattr(command, "commands", {}).values():
            yield from flags(each)

    of_other_programs = {"--hybrid", "--control-vector"}
    named = set(re.findall(r"--[a-z][\w-]*", " ".join(re.findall(r"`([^`]+)`", EXAMPLE.sub("", manual)))))
    assert named - {"--help", "--help-all", *flags(typer.main.get_command(app))} <= of_other_programs


def test_pages_that_the_code_names_exist():
    sources = [path for folder in ("src", "benchmarks") for path in (ROOT / folder).rglob("*.py")]
    named = {page for path in sources for page in re.findall(r"docs/[\w-]+\.md", path.read_text("utf-8"))}
    assert named
    assert [page for page in named if not (ROOT / page).exists()] == []


def test_the_method_in_the_architecture_page_needs_only_its_one_line(model, tmp_path, monkeypatch):
    [source] = re.findall(r"```python\n(def fit.*?)```", (ROOT / "docs/architecture.md").read_text("utf-8"), re.S)
    exec(source, names := vars(caa) | vars(directions))
    monkeypatch.setitem(METHODS, "median", names["METHOD"])
    backend = PlantedStates(model, {(2, "answer"): (2.0,)})
    summary = planted_audit(model, tmp_path, None, backend, method="median", test_pairs=4).summary
    assert (summary["audited"]["name"], summary["verdict"]) == ("median", "meaning")
    assert summary["studies"]["remap"]["meaning"]["unadjusted"]["value"] == pytest.approx(2)
    assert (tmp_path / "vectors/median-negative-positive.safetensors").exists()
    assert "The median vector" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
@pytest.mark.parametrize(
    ("machine", "reason"),
    [
        ("sys.version_info = (3, 9, 0)", "needs Python 3.11"),
        ("platform.system, platform.machine = lambda: 'Darwin', lambda: 'x86_64'", "Apple silicon"),
        ("platform.system, platform.machine, platform.mac_ver = 'Darwin'.strip, 'arm64'.strip, '13.6'.split", "macOS"),
    ],
)
def test_make_says_why_a_machine_will_not_do(tmp_path, machine, reason):
    (tmp_path / "sitecustomize.py").write_text(f"import platform, sys\n{machine}\n")
    make = ["make", "-f", ROOT / "Makefile", ".venv/pyvenv.cfg", f"PYTHON={sys.executable}"]
    done = subprocess.run(make, cwd=tmp_path, env=os.environ | {"PYTHONPATH": "."}, capture_output=True, text=True)
    assert done.returncode
    assert reason in done.stderr
    assert not (tmp_path / ".venv").exists()
