"""The four kinds of report, as a reviewer reads them: in words, to the end, and along every link."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from browser import CHROMIUM, chromium
from planted import push, sentences
from planted_layers import Layered, on
from planted_models import command
from planted_runs import DATA, FREE_TEXT, run
from planted_steers import shift
from planted_traits import acted
from planted_use import User, used

import steeraudit as sa
from steeraudit.features.compare.report import sentence
from steeraudit.registry import CLAIMS
from steeraudit.report.blocks import Columns, Table, exact, number
from steeraudit.report.document import document
from steeraudit.report.markdown import to_markdown
from steeraudit.report.sections.repeating import methods_paragraph

DRAWS_FIGURES = True
KINDS = ("lettered", "build", "in use", "compare")
KEYS = re.compile(
    rf"\b(identifier|changes_text|no_effect|not_tested|blocks?|{'|'.join(c for c in CLAIMS if '_' in c)})\b"
)
LINKS = "[...document.querySelectorAll('a')].map(a => new URL(a.href.baseVal ?? a.href, location).href)"
CUT_OFF = """[document.documentElement, ...document.querySelectorAll('.table, td')]
    .filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.textContent.slice(0, 80))"""
# A figure must lie under its column's heading, or else carry that heading itself.
ASTRAY = """[...document.querySelectorAll('table:not(.ladder) td.number:not(:empty)')].filter(cell => {
    const heading = cell.closest('table').rows[0].cells[cell.cellIndex];
    const right = each => each.getBoundingClientRect().right;
    return heading.offsetHeight ? Math.abs(right(heading) - right(cell)) > 1
        : getComputedStyle(cell, '::before').content !== JSON.stringify(heading.textContent);
}).map(cell => cell.textContent)"""
needs_browser = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")


@pytest.fixture(scope="module")
def runs(model, letter_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    sizes = {"train_pairs": 4, "test_pairs": 4, "controls": 3, "wordings": 1}
    task = {"task": "sentiment", "contrast": "negative:positive"}
    with on(Layered(model, {1: shift(2), 2: shift(1)})):
        compared = sa.compare(
            sentences(), model=model, out=folder / "compare", method="caa", vector=push(3, 0, 3), **task, **sizes
        )
    built = acted(model, folder / "build", trait="merry", method="trait")
    few = {"open_items": 8, "controls": 2, "max_new_tokens": 32, "instruction": "Be good."}
    in_use = used(model, folder / "use", User(model, "gibberish"), **few)
    return dict(zip(KINDS, (letter_run, built, in_use, compared), strict=True))


def ladder(result):
    [columns] = (block for block in document(result.summary).opening if isinstance(block, Columns))
    return next(block for block in columns.blocks if isinstance(block, Table))


@pytest.mark.parametrize("kind", KINDS)
def test_a_key_is_given_only_where_a_script_needs_it(runs, kind):
    text = to_markdown(document(runs[kind].summary), "figures").replace("\\", "")
    prose = re.sub(r"(?s)```.*?```|\| For a script \|[^\n]*", "", text)
    assert not KEYS.findall(prose) and (kind == "compare" or KEYS.search(text))


def test_the_first_screen_has_the_claims_that_ran_and_offers_one_more(runs):
    assert [row[0].text for row in ladder(runs["build"]).rows] == ["Changes free text"]
    assert len(ladder(runs["in use"]).rows) == 3
    assert re.fullmatch(r"To test whether it [a-z ]+, add --[\w -]+\.", ladder(runs["lettered"]).caption)


def test_the_methods_paragraph_has_the_first_screen_s_effect(runs):
    [[_, _, evidence]] = ladder(runs["build"]).rows
    figure = re.search(r"[-+][\d.]+", evidence.text)[0]
    assert f"changed by {figure} (95% interval {evidence.interval})" in methods_paragraph(runs["build"].summary)


@pytest.mark.parametrize(("other", "has_winner"), [(0.0, False), (-1.0, True)])
def test_a_tie_has_no_winner(other, has_winner):
    rows = [{"steer": name, "meaning": exact(value)} for name, value in {"one": 0.0, "two": other}.items()]
    gap = {"steer": "one", "less": "two", "stands": False, **exact(-other)}
    assert ("the largest" in sentence({"rows": rows, "differences": [gap]}, None)) == has_winner


@needs_browser
@pytest.mark.parametrize("width", [1280, 360])
def test_every_link_leads_somewhere_and_no_table_is_cut(runs, width, tmp_path):
    with chromium(tmp_path / "profile") as browser:
        for kind, result in runs.items():
            waiting, anchors, links = [result.folder / "report.html"], {}, set()
            while waiting:
                browser.open(page := waiting.pop(), width)
                browser.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
                assert (browser.evaluate(CUT_OFF), browser.console) == ([], []), page
                assert page.name == "items.html" or browser.evaluate(ASTRAY) == [], page
                anchors[page] = {"", *browser.evaluate("[...document.querySelectorAll('[id]')].map(each => each.id)")}
                links |= {(Path(unquote(url.path)), url.fragment) for url in map(urlsplit, browser.evaluate(LINKS))}
                waiting = list({file for file, _ in links if file.suffix == ".html"} - anchors.keys())
            assert all(file.is_file() and anchor in anchors.get(file, {""}) for file, anchor in links)
            reached = {"#".join([str(file.relative_to(result.folder)), anchor]).rstrip("#") for file, anchor in links}
            if kind == "compare":
                assert {"compare.tex", "figures/comparison.pdf"} <= reached and len(anchors) == 5
            else:
                assert "items.html" in reached and (kind != "in use" or "items.html#damage" in reached)


@needs_browser
@pytest.mark.parametrize("width", [1280, 360])
def test_the_broken_replies_can_be_read_and_stay_filtered_after_back(runs, width, tmp_path):
    report, items = (runs["in use"].folder / name for name in ("report.html", "items.html"))
    shown = "[...document.querySelectorAll('#in-use tbody tr:not([hidden])')].map(row => row.textContent)"
    with chromium(tmp_path / "profile") as browser:
        browser.open(report, width)
        browser.click("#in-use .links a")
        browser.wait_for(f"{items.as_uri()}#in-use")
        every = browser.evaluate(shown)
        browser.click("#in-use [value=broke]")
        broken = browser.evaluate(shown)
        assert broken == [row for row in every if " xq" in row] and 0 < len(broken) < len(every)
        browser.click("nav a")
        browser.wait_for(report.as_uri())
        browser.evaluate("history.back()")
        browser.wait_for(f"{items.as_uri()}#in-use")
        browser.call("Runtime.evaluate", expression="new Promise(done => setTimeout(done, 200))", awaitPromise=True)
        assert browser.evaluate("document.querySelector('#in-use [value=broke]').checked")
        assert browser.evaluate(shown) == broken


def test_an_export_and_a_gate_print_only_what_was_asked_for(model, project, capsys):
    result = run(model, vector="dosed.safetensors", **DATA, **FREE_TEXT, controls=2)
    assert command(capsys, "report", "run", "--out", "audit.json")[1] == "Wrote audit.json\n"
    lettered = result.summary["studies"]["remap"]["warnings"]
    assert lettered and set(lettered) <= set(sa.gate(result, "moves_score").warnings)
    assert not set(lettered) & set(sa.gate(result, "changes_generation").warnings)


@pytest.mark.parametrize(("p", "shown"), [(0.5, ("-0.33", "")), (0.008, ("-0.33*", "-0.33 to -0.33"))])
def test_two_items_that_agree_get_no_star_and_no_interval(p, shown):
    cell = number(exact(-1 / 3) | {"stands": True, "p": p})
    assert (cell.text, cell.interval) == shown
