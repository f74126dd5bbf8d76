"""The docs' examples run, and their links lead somewhere."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
import typer
from planted import planted_audit
from planted_states import PlantedStates
from tiny import random_vector

import steeraudit as sa
from steeraudit.cli import app
from steeraudit.core.settings import Settings
from steeraudit.methods import METHODS, caa, directions
from steeraudit.vectors.formats import save_vector

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
DRAWS_FIGURES = True


def commands(text):
    lines = re.findall(
        r"^ *(?:\.venv/bin/)?steeraudit ((?:demo|check|try|audit|repair|report|gate|vector|ratings)\b.*)",
        text.replace("\\\n", " "),
        re.M,
    )
    return [shlex.split(re.sub(r" &$", "", line), comments=True) for line in lines]


def run_page(page, model_folder):
    """In the order of the page, with a tiny model and few pairs."""
    text = page.read_text().replace(MODEL, model_folder).replace("pairs 24", "pairs 3").replace("pairs=24", "pairs=3")
    for language, block in re.findall(r"```(sh|python)\n(.*?)```", text, re.S):
        if language == "python" and "OpenAI(" not in block:  # `make test-vllm` runs that one, on a real server
            exec(block, {})
        for words in commands(block):
            assert not app(words, standalone_mode=False)


def test_the_recipes_run(tmp_path, monkeypatch, model_folder):
    monkeypatch.chdir(tmp_path)
    rows = [(f"Ticket {number} is {level}.", level) for number in range(20) for level in ("low", "high")]
    pd.DataFrame(rows, columns=["message", "priority"]).to_excel("tickets.xlsx", index=False)
    save_vector(tmp_path / "urgent.gguf", sa.Steer(random_vector(0), layer=2, at="all"))
    run_page(ROOT / "docs/recipes.md", model_folder)
    audited = {path.name: sa.load_run(path).summary["audited"]["name"] for path in tmp_path.glob("runs/*")}
    assert audited == {"tickets": "caa", "urgent": "vector", "notebook": "vector"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_parses_and_every_link_resolves(page):
    text = page.read_text()
    for words in commands(text):
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("steeraudit", words)
    for block in re.findall(r"```python\n(.*?)```", text, re.S):
        compile(block, page.name, "exec")
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_setting_is_a_flag_and_is_documented():
    flags = {parameter.name for parameter in typer.main.get_command(app).commands["audit"].params}
    assert set(Settings.model_fields) - flags == {"interventions", "intervention_controls"}
    manual = "".join(page.read_text() for page in PAGES)
    assert [name for name in flags if f"--{name.replace('_', '-')}" not in manual] == ["data"]


def test_the_method_in_the_architecture_page_needs_only_its_one_line(model, tmp_path, monkeypatch):
    [source] = re.findall(r"```python\n(def fit.*?)```", (ROOT / "docs/architecture.md").read_text(), re.S)
    exec(source, names := vars(caa) | vars(directions))
    monkeypatch.setitem(METHODS, "median", names["METHOD"])
    backend = PlantedStates(model, {(2, "answer"): (2.0,)})
    summary = planted_audit(model, tmp_path, None, backend, method="median", test_pairs=4).summary
    assert (summary["audited"]["name"], summary["verdict"]) == ("median", "meaning")
    assert summary["studies"]["remap"]["meaning"]["unadjusted"]["value"] == pytest.approx(2)
    assert (tmp_path / "vectors/median-negative-positive.safetensors").exists()
    assert "The median vector" in (tmp_path / "report.html").read_text("utf-8")
