"""Summaries, reports and vector files say nothing of the user's folders, rows, groups or tokens."""

from pathlib import Path

import pandas as pd
import pytest
from judge_server import judge_server, rating
from planted_models import command
from planted_runs import DATA, Cheerful, run

import steeraudit as sa
from steeraudit.runtime.sharing import public_name

PRIVATE = (".parquet", ".sqlite", "run.json", "items.html")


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
