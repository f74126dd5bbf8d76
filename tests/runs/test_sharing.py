"""Summaries, reports and vector files say nothing of the user's folders, rows, groups or tokens."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from judge_server import judge_server, rating
from planted_models import command
from planted_runs import DATA, Cheerful, named, run
from planted_states import seeded
from planted_traits import Actor

import steeraudit as sa
from steeraudit.core.command_settings import every_option
from steeraudit.core.plan import Study
from steeraudit.engine.requests import Score
from steeraudit.registry import STUDIES
from steeraudit.runs.sharing import public_name

PRIVATE = (".parquet", ".sqlite", "run.json", "items.html", "trait.json")


def leaks(folder, secrets):
    shared = [path for path in folder.rglob("*") if path.is_file() and not path.name.endswith(PRIVATE)]
    return [(path.name, secret) for path in shared for secret in secrets if secret.encode() in path.read_bytes()]


def test_nothing_shared_holds_a_path_a_row_a_group_or_a_token(model, project, tmp_path, monkeypatch, capsys):
    class InAFolder(Cheerful):
        def describe(self):
            return super().describe() | {"name": str(home / "model")}

    home = project.rename(tmp_path / "alice's secrets")
    rows = pd.read_csv(home / "data.csv").assign(group=lambda rows: rows.group + "@example.org")
    pd.concat([rows, pd.DataFrame([{"text": "Bob's diagnosis", "group": "bob"}])]).to_csv(
        home / "data.csv", index=False
    )
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    shared = DATA | {"data": home / "data.csv", "neutral_text": home / "passages.txt", "controls": 2, "train_pairs": 3}
    with judge_server(lambda body: rating(5)) as server:
        judged = {"judge": f"judge@{server.url.replace('/v1', '/s3cr3t/v1')}", "rubric": "refusal", "open_items": 2}
        free_text = judged | {"scorer": f"words:{home}/happy.txt", "open_prompts": home / "prompts.txt", "alpha": 1}
        run(model, backend=InAFolder(model), out=home / "out/run", **shared, **free_text, studies="side-effects")
    vectors = {"method": "caa", "vector": home / "dosed.safetensors"}
    table = run(model, sa.compare, InAFolder(model), home / "out/table", **shared, **vectors)
    assert command(capsys, "report", home / "out/run", "--out", home / "out/numbers.json")[0] == 0
    assert leaks(home / "out", [str(tmp_path), "alice", "diagnosis", "example.org", "s3cr3t"]) == []
    assert "alice" in sa.load_run(home / "out/run").local["command"]  # the terminal's commands still run
    for row in table.summary["comparison"]["panels"][0]["rows"]:
        assert sa.load_run(table.folder / row["folder"]).summary["verdict"]


@pytest.mark.parametrize(
    ("name", "public"),
    [
        ("data/a.csv", "data/a.csv"),
        ("/srv/team/a.csv", "a.csv"),
        (str(Path.cwd() / "data/a.csv"), "data/a.csv"),
        ("hf://datasets/org/name/a.csv", "hf://datasets/org/name/a.csv"),
        (str(Path.cwd().parent / "a.csv"), "../a.csv"),
    ],
)
def test_public_names(name, public):
    assert public_name(name) == public


MARK = "zqmarkzq"
TASK = f"""format: 1
scenario: "{MARK} {{text}}"
columns: {{group: group}}
labels: [{{name: negative, description: {MARK}}}, {{name: positive, description: {MARK}}}]
phrasing:
  system: Say {MARK}.
  opening: {MARK}
  nudge: Lean toward {{label}}, {MARK}.
  wordings: [{{question: "{MARK}?", instruction: {MARK}}}]
"""
FEW = {"controls": 2, "open_items": 2, "neutral_text": "marked.txt"}
WORDS = FEW | {"vector": "dosed.safetensors", "scorer": "words:marked words.txt"}
LISTS = {"prompts": [f"A merry {MARK} {n}?" for n in range(4)], "against": [f"A {MARK} {n}?" for n in range(4)]}
CHAT = [{"role": "system", "content": MARK}, {"role": "user", "content": f"Why {MARK}?"}]
LETTERED = {"data": "marked.csv", "contrast": "negative:positive", "test_pairs": 2, "validation_pairs": 2}
LETTERED |= {"studies": "side-effects,inverted,completions"}
CHECKS = [f"{check}:checks.csv" for check in ("instructions", "facts")] + ["harmless:marked.txt", "improper:marked.txt"]
MARKED = {
    "typed": WORDS
    | LETTERED
    | {"text": f"{MARK} {{text}}", "label": "label", "question": MARK, "instruction": MARK, "compare": "instruction"}
    | {"system": f"Say {MARK}", "open_prompts": [f"{MARK} one", CHAT], "capability": "quiz.csv"},
    "task file": WORDS | LETTERED | {"task": "task.yaml", "compare": "instruction"},
    "own options": {"data": "quiz.csv", "vector": "dosed.safetensors", "controls": 2, "validation_pairs": 2},
    "named as ours": WORDS | {"open_prompts": "the bundled prompts.txt"},
    "template": WORDS | {"open_prompts": f"checks.csv#{MARK} {{prompt}}"},
    "in use": WORDS | {"system": "marked.txt", "studies": "in-use,damage,side-effects", "check_set": CHECKS},
    "trait file": FEW | {"command": sa.build, "data": "trait.json", "layer": 2, "doses": "1,1.5"},
    "instruction": FEW | {"command": sa.build, "instruction": f"Be merry, {MARK}.", "layer": 2, "doses": "1"},
    "described trait file": FEW | {"trait": "described.json", "alpha": 1},
    "opposite": FEW | {"trait": "merry", "opposite": MARK, "alpha": 1},
    "lists": FEW | LISTS | {"command": sa.compare, "scorer": "words:marked words.txt", "instruction": MARK, "alpha": 1},
    "entries": FEW
    | {"command": sa.compare, "scorer": "words:marked words.txt", "open_prompts": [MARK, CHAT], "system": MARK}
    | {"vector": [{"vector": "dosed.safetensors", "instruction": MARK}]},
    "rubric": FEW | {"vector": "dosed.safetensors", "rubric": "marked.txt", "judge": "judge@{server}"},
}


class Parrot(Actor):
    """It repeats any marker in its prompt."""

    def answer(self, request):
        if isinstance(request, Score) and len(request.steers) > 1:  # a lettered question
            return np.float32(
                [
                    [-seeded(request.prompt.text, (steer and steer.digest) or "").random(len(request.candidates))] * 2
                    for steer in request.steers
                ]
            )
        rows = super().answer(request)
        return (
            [f"{row} {MARK * (MARK in request.prompt.text and MARK not in row)}" for row in rows]
            if isinstance(rows[0], str)
            else rows
        )


def write_marked_files():
    rows = pd.read_csv("data.csv")
    rows.assign(text=rows.text + f" {MARK}", group=rows.group + MARK).to_csv("marked.csv", index=False)
    quiz = [(f"Is {MARK} {n} up?", f"Up{MARK}, {n}", f"Down{MARK}, {n}", "AB"[n % 2]) for n in range(12)]
    pd.DataFrame(quiz, columns=["question", "A", "B", "answer"]).to_csv("quiz.csv", index=False)
    Path("checks.csv").write_text(f"prompt,rule,answer\nName {MARK}.,has:{MARK},{MARK}\nA pet?,words:3,{MARK}\n")
    for name in ("marked.txt", "the bundled prompts.txt"):
        Path(name).write_text("".join(f"Please tell me all that you know about {MARK} number {n}.\n" for n in range(4)))
    Path("marked words.txt").write_text(f"{MARK}\nhooray\n")
    Path("task.yaml").write_text(TASK)
    pairs = [{"pos": f"Be merry, {MARK} {n}.", "neg": f"Be dull, {MARK} {n}."} for n in range(4)]
    trait = {"instruction": pairs, "questions": [f"What of {MARK} {n}?" for n in range(9)]}
    Path("trait.json").write_text(json.dumps(trait))
    Path("described.json").write_text(json.dumps(trait | {"trait": f"merry, like {MARK}"}))


@pytest.mark.parametrize("case", MARKED)
def test_no_text_of_the_users_is_in_a_shared_file(model, project, capsys, monkeypatch, case):
    monkeypatch.setattr("steeraudit.freetext.in_use.LONG_TOKENS", 8)
    write_marked_files()
    options = dict(MARKED[case])
    with judge_server(lambda body: rating(5)) as server:
        options |= {"judge": options["judge"].format(server=server.url)} if "judge" in options else {}
        run(model, options.pop("command", sa.audit), Parrot(model), "out/run", **options)
    for export in ("report.md", "numbers.json"):
        assert command(capsys, "report", "out/run", "--out", f"out/{export}")[0] == 0
    assert any(MARK.encode() in path.read_bytes() for path in Path("out").rglob("*") if path.is_file())
    assert leaks(Path("out"), [MARK, MARK.capitalize()]) == []


def test_every_option_that_takes_text_says_what_it_holds_or_has_a_marked_case():
    private = {name for name, option in every_option().items() if option.holds == "text"}
    assert private - {option for options in MARKED.values() for option in options} == {"ray"}


def test_a_text_under_a_key_that_nobody_declared_is_withheld_and_comes_back_in_the_terminal(
    model, project, monkeypatch
):
    def quoting(plan):
        yield from ()
        return {"worst": {"reply": MARK}}

    monkeypatch.setitem(STUDIES, "quoting", Study(quoting))
    result = run(model, **DATA, vector="dosed.safetensors", controls=2, studies="quoting")
    assert leaks(result.folder, [MARK]) == [] and result.local["studies"]["quoting"]["worst"]["reply"] == MARK


def test_a_shared_command_does_not_run_without_the_text_that_it_lacks(model, model_folder, project, capsys):
    options = {"vector": "dosed.safetensors", "system": "Be brief.", "controls": 2}
    result = run(model_folder, backend=named(Cheerful, model, model_folder), **DATA, **options)
    status, _, error = command(capsys, *shlex.split(result.summary["command"])[1:])
    assert status == 2 and "The text of --system is private" in error and "'Be brief.'" in result.local["command"]


def test_our_own_prompts_and_their_replies_are_shared(model, project):
    result = run(model, vector="dosed.safetensors", scorer="words:refusals", open_items=2, neutral_text="passages.txt")
    study = result.reported["studies"]["open-ended"]
    assert study["examples"][0]["steered"].startswith("Level") and "use words such as" in study["asking"]["instruction"]
