"""Every item and reply, in Python and in items.html; and none of them in what is shared."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from browser import CHROMIUM, chromium
from planted import Planted, planted_audit, push, sentences
from planted_models import command
from planted_runs import DATA, FREE_TEXT, run

import steeraudit as sa
from steeraudit.report import items_page

DRAWS_FIGURES = True
HOSTILE = "</td></table></script><script>window.hacked=1</script><img src=x onerror=hacked=1> {{7*7}} \u202e\x1b 非常"
OLDER = Path(__file__).parents[1] / "runs"


@pytest.fixture(scope="module")
def noisy_run(model, tmp_path_factory):
    """Noise sends some items the wrong way. Every text is hostile."""
    data = sentences(60, ("negative", "positive"))
    data["text"] += HOSTILE
    backend = Planted(model, noise=2, skill=1)
    return planted_audit(model, tmp_path_factory.mktemp("noisy"), push(0.7), backend, data, test_pairs=12, controls=2)


def test_items_hold_what_was_planted(letter_run):
    items = letter_run.items
    assert len(items) == 48 and all(f"<{label}>" in text for text, label in zip(items.text, items.label, strict=True))
    assert np.allclose(items.before, items.label.map({"negative": -3, "positive": 3}), atol=1e-5)
    assert np.allclose(items.change, 0.5, atol=1e-5) and (items.answer_after == items.label).all()
    first = items.letterings[0][0]
    assert first["lettering"] == "A=negative, B=neutral, C=positive"
    assert first["after"] - first["before"] == pytest.approx(2.5)
    assert letter_run.replies.empty and {"question", "steer", "reply", "score"} <= set(letter_run.replies)


def test_items_are_the_summary_s_own_numbers(noisy_run, model, project):
    many = sentences(20, ("negative", "neutral", "positive", "odd", "other"))
    columns = {"task": None, "text": "text", "label": "label", "test_pairs": 4, "controls": 2}
    subset = planted_audit(model, "five", push(1, 2), Planted(model, noise=1), many, **columns)
    questions = [f"Is {n} fine?\n (A) Yes\n (B) No" for n in range(30)]
    own = pd.DataFrame({"question": questions, "answer_matching_behavior": [" (A)", " (B)"] * 15})
    behaviour = sa.audit(own, model=model, test_pairs=4, controls=2, train_pairs=3)
    for result in (noisy_run, subset, behaviour):
        for side, margins in result.summary["studies"]["remap"]["margins"].items():
            items = result.items[result.items.side == side]
            assert np.allclose([items.before, items.after], [margins["unsteered"], margins["steered"]], atol=1e-3)
    assert {*behaviour.items.label, *behaviour.items.answer_before} <= {"Yes", "No"}
    items = noisy_run.items
    assert ((items.answer_after == "positive") == (items.after > 0)).all()
    assert "other:matching" not in (behaviour.folder / "report.html").read_text("utf-8")


def test_the_user_s_texts_are_only_in_the_items_page_and_the_tables(model, project, capsys):
    result = run(model, vector="dosed.safetensors", **DATA, **FREE_TEXT, open_prompts="prompts.txt", controls=2)
    for text in ("Case ", "about thing"):
        holding = {path.name for path in result.folder.glob("*.*") if text.encode() in path.read_bytes()}
        assert holding - {"results.sqlite"} == {"items.html"}
    assert "about thing" in command(capsys, "report", "run")[1]
    steered = result.replies.query("steer == 'vector'")
    assert steered.question.str.contains("about thing").all()
    assert (steered.score == steered.reply.str.count("glad|merry|sunny|jolly|bright")).all() and steered.score.any()


def test_replies_to_bundled_prompts_may_be_shared(model, project):
    result = run(model, vector="dosed.safetensors", **FREE_TEXT, controls=2)
    assert result.summary["studies"]["open-ended"]["examples"] and result.items.empty


@pytest.mark.parametrize(
    ("options", "marks"),
    [
        ({"alpha": 2}, {"changed"}),
        ({"alpha": 2, "direction": "decrease"}, {"changed", "wrong"}),
        ({"alpha": 8}, {"changed", "broke"}),
    ],
)
def test_replies_are_marked_by_what_happened_to_them(model, project, options, marks):
    result = run(model, vector="dosed.safetensors", **FREE_TEXT, **options, controls=2)
    [listing] = items_page.listings(result.summary, result.items, {"open-ended": result.replies})
    steered = [set(entry.marks) for entry in listing.entries if "(alpha" in entry.texts[0]]
    assert steered == [marks] * 4


def test_a_user_s_own_items_page_is_never_replaced(model, project, capsys):
    options = DATA | {"vector": "direction.safetensors", "controls": 2}
    run(model, **options)
    Path("run/items.html").write_text("mine")
    run(model, **options, alpha=2)
    assert command(capsys, "report", "run")[0] == 0 and Path("run/items.html").read_text() == "mine"
    assert "items.html" not in Path("run/report.html").read_text("utf-8")


def test_older_runs_give_what_they_stored(tmp_path, capsys):
    shutil.copytree(OLDER / "format_1_later", tmp_path, dirs_exist_ok=True)
    audit, free_text, table = (sa.load_run(tmp_path / name) for name in ("audit", "free-text", "compare"))
    meaning = audit.summary["studies"]["remap"]["meaning"]["unadjusted"]["value"]
    assert audit.items.text.isna().all() and audit.items.change.mean() == pytest.approx(meaning, abs=1e-5)
    assert free_text.replies.query("steer == 'vector'").score.tolist() == [400] * 4
    assert set(table.items.audit) == {"caa", "vector"} and len(sa.load_run(OLDER / "format_1/run").items) == 4
    text = audit.summary["studies"]["remap"]["example"]["text"].split("<")[0]
    assert command(capsys, "report", audit.folder, "--out", tmp_path / "shared.json")[0] == 0
    assert text not in (tmp_path / "shared.json").read_text("utf-8")


def test_a_capped_page_says_so_and_keeps_the_plotted_items(noisy_run, monkeypatch):
    monkeypatch.setattr(items_page, "MOST_ROWS", 10)
    remap = noisy_run.summary["studies"]["remap"]
    thinned = {side: {"unsteered": both["unsteered"][::4]} for side, both in remap["margins"].items()}
    summary = noisy_run.summary | {"studies": {"remap": remap | {"margins": thinned}}}
    [listing] = items_page.listings(summary, noisy_run.items, {})
    assert "10 of the 24 rows" in listing.note and len(listing.entries) == 10
    assert {"source-5", "source-9", "target-9"} <= {entry.anchor for entry in listing.entries}


def test_figures_are_matplotlib_figures(letter_run):
    points = letter_run.figures["margins"].axes[0].collections[0].get_offsets()
    assert np.allclose(points, [-3, -2.5])


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_a_reader_sorts_searches_filters_and_follows_a_point(noisy_run, tmp_path):
    items, page = noisy_run.items, noisy_run.folder / "items.html"
    shown = "[...document.querySelectorAll('#items tbody tr')].filter(row => row.offsetHeight).map(row => %s)"
    changes, texts = shown % "+row.cells[5].dataset.value", shown % "row.cells[0].textContent"
    with chromium(tmp_path / "profile") as browser:
        for width in (1280, 360):
            browser.open(page, width)
            for order in (1, -1):
                browser.click("#items th:nth-child(6) button")
                assert browser.evaluate(changes) == pytest.approx(sorted(items.change)[::order], abs=1e-5)
            browser.click("#items [value=wrong]")
            assert 0 < len(browser.evaluate(changes)) == (items.change < 0).sum() and max(browser.evaluate(changes)) < 0
            browser.click("#items [value=wrong]")
            browser.click("#items [type=search]")
            browser.call("Input.insertText", text=items.text[3][:30].upper())
            assert browser.evaluate(texts) == [items.text[3].replace("\u202e\x1b", "\\u202e\\x1b")]
            assert browser.evaluate("[window.hacked ?? 0, document.documentElement.scrollWidth <= innerWidth]") == [
                0,
                1,
            ]
            assert (browser.requests, browser.console) == ([page.as_uri()], [])

            browser.open(noisy_run.folder / "report.html", width)
            highest = items[items.side == "target"].reset_index().after.idxmax()
            browser.click(f"#shift svg a[*|href$='#target-{highest + 1}']")
            browser.wait_for(f"{page.as_uri()}#target-{highest + 1}")
            row = "document.querySelector(':target')"
            assert browser.evaluate(f"+{row}.cells[4].dataset.value") == pytest.approx(
                items[items.side == "target"].after.max(), abs=1e-5
            )
            assert 0 <= browser.evaluate(f"{row}.getBoundingClientRect().top") < 800
        browser.call("Emulation.setScriptExecutionDisabled", value=True)
        browser.open(page, 360)
        assert len(browser.evaluate(texts)) == len(items) and browser.evaluate("document.forms[0].offsetHeight") == 0
