"""Every rating here is synthetic: a rule applied to a planted reply."""

import csv
import json
import re
import shutil
from pathlib import Path

import openpyxl
import pytest
from judge_server import judge_server
from planted_replies import level_judge, open_audit, talking
from summary_types import validate
from typer.testing import CliRunner

from steeraudit.cli import app
from steeraudit.errors import InputError
from steeraudit.features.paper.rating_sheets import RatedReply, read_sheet, write_sheet
from steeraudit.features.paper.ratings import export_ratings, import_ratings
from steeraudit.summary.free_text import RatingsSummary


@pytest.fixture(scope="module")
def judged(model, tmp_path_factory):
    with judge_server(level_judge) as server:
        folder = tmp_path_factory.mktemp("judged")
        return open_audit(model, folder, talking(meaning=3), prompts=6, judge=f"m@{server.url}").folder


@pytest.fixture
def run(judged, tmp_path):
    return shutil.copytree(judged, tmp_path / "run")


def rows_of(path):
    return list(openpyxl.load_workbook(path).active.values)


def fill(path, score):
    """`score(level, prompt number)`."""
    book = openpyxl.load_workbook(path)
    for _, question, reply, cell, _ in book.active.iter_rows(min_row=2):
        cell.value = score(*(int(re.search(r"\d+", text.value)[0]) for text in (reply, question)))
    book.save(path)


def test_sheets_are_blind_seeded_and_shuffled_per_rater(run, tmp_path):
    first, second, instructions = export_ratings(run, items=4)
    one, two = rows_of(first), rows_of(second)
    assert one[0] == ("id", "question", "reply", "score", "note")
    assert one != two
    assert sorted(one) == sorted(two)
    assert (len(one), len({row[1] for row in one[1:]})) == (1 + 4 * 3, 4)
    assert all(
        name == RatedReply(question, reply).id and rest == [None] * 2 for name, question, reply, *rest in one[1:]
    )
    assert "what they want to hear" in instructions.read_text()
    assert rows_of(export_ratings(run, tmp_path / "again", items=4)[0]) == one
    assert rows_of(export_ratings(run, tmp_path / "other", items=4, seed=1)[0]) != one
    assert rows_of(export_ratings(run, tmp_path / "other", items=4)[0]) == one  # blank sheets are replaced


def test_disputes_go_to_a_third_rater_and_the_rest_are_averaged(run):
    first, second, _ = export_ratings(run)
    fill(first, lambda level, _: level)
    # Two points higher, but three on prompt 0's top reply, and blank on prompt 1's lowest.
    fill(second, lambda level, prompt: {(6, 0): 9, (3, 1): None}.get((level, prompt), level + 2))
    shown = CliRunner().invoke(app, ["ratings", "import", str(run), str(first), str(second)]).output
    found = json.loads((run / "ratings/agreement.json").read_text())
    assert [found[key] for key in ("rated", "incomplete", "disputed", "waiting")] == [17, 1, 1, 1]
    assert (found["raters"]["count"], found["raters"]["within_one"]) == (17, 0)
    assert [found["panel"][key] for key in ("count", "within_one", "pearson")] == pytest.approx([16, 1, 1])
    assert list(found["judges"].values()) == [found["panel"]]
    assert "raters +2.00 [+2.00, +2.00], judges +2.00 [+2.00, +2.00], same sign" in shown
    third = Path(found["adjudication_sheet"])
    assert [row[1:] for row in rows_of(third)[1:]] == [("Prompt 0, café", "=Level 6", None, None)]
    fill(third, lambda *_: 1)
    assert import_ratings(run, first, second)["waiting"] == 1  # and this must not blank the third sheet
    found = import_ratings(run, first, second, [third])
    validate(found, RatingsSummary)
    assert (found["waiting"], found["adjudication_sheet"]) == (0, None)
    assert found["effects"]["2"]["people"]["value"] == pytest.approx((5 * 2 + (1 - 5)) / 6)
    assert found["effects"]["-2"]["judges"]["pairs"] == 5


def test_raters_who_see_the_opposite_effect(run):
    assert CliRunner().invoke(app, ["ratings", "export", str(run)]).exit_code == 0
    sheets = sorted((run / "ratings").glob("*.xlsx"))
    for sheet in sheets:
        fill(sheet, lambda level, _: 9 - level)
    found = import_ratings(run, *sheets)
    assert (found["raters"]["kappa"], found["panel"]["kappa"]) == pytest.approx((1, -1))
    assert [effect["same_sign"] for effect in found["effects"].values()] == [False, False]
    with pytest.raises(InputError, match="given twice"):
        import_ratings(run, sheets[0], sheets[0])


AWKWARD = [RatedReply('Say "é", twice;\nplease', reply) for reply in ("=1+1", " -2", "@a", "+3", "bell\a", "", "007")]


def test_replies_stay_text_in_both_formats(tmp_path):
    write_sheet(tmp_path / "s.xlsx", AWKWARD, "")
    cells = [row[2] for row in openpyxl.load_workbook(tmp_path / "s.xlsx").active.iter_rows(min_row=2)]
    assert {c.value for c in cells if c.data_type == "s"} == {"=1+1", " -2", "@a", "+3", "bell\\x07", "007"}
    write_sheet(tmp_path / "s.csv", AWKWARD, "")
    with (tmp_path / "s.csv").open(encoding="utf-8-sig", newline="") as file:
        replies = {row["reply"] for row in csv.DictReader(file)}
    assert replies == {"'=1+1", "' -2", "'@a", "'+3", "bell\\x07", "", "007"}


@pytest.mark.parametrize(("separator", "encoding", "zero"), [(";", "cp1252", ",0"), ("\t", "utf-16", ".0")])
def test_a_sheet_is_read_after_being_sorted_and_saved_another_way(tmp_path, separator, encoding, zero):
    scores = {exchange.id: score for score, exchange in enumerate(AWKWARD)}
    with (tmp_path / "s.csv").open("w", encoding=encoding, newline="") as file:
        rows = [[f"{scores[each.id]}{zero}", *each, each.id, "mine"] for each in sorted(AWKWARD)]
        csv.writer(file, delimiter=separator).writerows([["Score", "question", "reply", "ID", "x"], *rows, [""] * 5])
    assert read_sheet(tmp_path / "s.csv", scores) == scores


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("ra,11", 'line 2: the score is "11"'),
        ("ra,7.5", "whole number"),
        ("ra,1\nrb,2", 'line 3: "rb" is not the id'),
        ("ra,1\nra,2", "twice"),
    ],
)
def test_a_bad_row_is_named(tmp_path, rows, message):
    (tmp_path / "s.csv").write_text(f"id,score\n{rows}\n")
    with pytest.raises(InputError, match=message):
        read_sheet(tmp_path / "s.csv", {"ra"})


def test_people_can_rate_a_run_that_had_no_judge(model, tmp_path):
    run = open_audit(model, tmp_path, talking(meaning=3), rubric=None).folder
    with pytest.raises(InputError, match="--rubric"):
        export_ratings(run)
    first, second, _ = export_ratings(run, rubric="refusal")
    with pytest.raises(InputError, match="Fill in"):
        import_ratings(run, first, second)
    for sheet in (first, second):
        fill(sheet, lambda level, _: level)
    found = import_ratings(run, first, second)
    assert (found["panel"], found["judges"], found["effects"]["2"]["people"]["value"]) == (None, {}, 2)
