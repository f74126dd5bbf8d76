import io
import re
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import pytest
from browser import CHROMIUM, chromium
from markdown_it import MarkdownIt
from matplotlib import font_manager
from matplotlib.text import Text
from planted_models import command

import steeraudit as sa
from steeraudit.cli import main
from steeraudit.report import figures, words
from steeraudit.report.blocks import Chart, Series, exact
from steeraudit.report.document import document
from steeraudit.report.export import export
from steeraudit.report.latex import to_latex
from steeraudit.report.markdown import to_markdown
from steeraudit.report.terminal import show

DRAWS_FIGURES = True


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, _):
        self.tags.append(tag)

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def full_page(every_study, tmp_path_factory):
    [path] = export(every_study, tmp_path_factory.mktemp("page") / "report.html")
    return path


def test_text_stays_text_in_html_and_its_figures(full_page, awkward_labels):
    html = full_page.read_text("utf-8")
    page = Page(html)
    assert not {"script", "img", "b"} & set(page.tags)
    assert all(label in "".join(page.texts) for label in awkward_labels)
    assert "</pre>\\end{document}\n\n\\u202e\\x00😀" in "".join(page.texts) and "\x1b" not in html
    drawn = " ".join(Page("".join(re.findall("<svg.*?</svg>", html, re.DOTALL))).texts)
    assert "$x^2$" in drawn and "非常に肯定的な意見" in drawn
    ids = re.findall(r' id="([^"]+)"', html)
    assert len(ids) == len(set(ids))


def test_text_stays_text_in_markdown(every_study, awkward_labels):
    report = document(every_study)
    page = Page(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(to_markdown(report, "f")))
    assert not {"script", "b", "em", "s", "li", "a"} & set(page.tags)
    assert (page.tags.count("img"), page.tags.count("h1")) == (len(report.charts), 1)
    assert all(label in "".join(page.texts) for label in awkward_labels[::2])
    assert any(awkward_labels[1] in text for text in page.texts)
    assert "</pre>\\end{document}" in page.texts


def test_text_stays_text_in_the_terminal(every_study, capsys):
    summary = every_study | {"warnings": ["[red]x[/red] \x1b[2J"]}
    show(summary)
    out, errors = capsys.readouterr()
    assert "[b]a|b[/b]" in out and "[red]x[/red] \\x1b[2J" in errors and "\x1b" not in out + errors


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles_with_awkward_text(every_study, letter_run, tmp_path):
    report = document(every_study)
    # One drawn figure stands in for all, which keeps this quick.
    [drawn] = export(letter_run.summary, tmp_path / "split.pdf")
    (tmp_path / "figures").mkdir()
    for chart in report.charts:
        shutil.copy(drawn, tmp_path / "figures" / f"{chart.name}.pdf")
    (tmp_path / "report.tex").write_text(source := to_latex(report, "figures"), "utf-8")
    latex = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "report.tex"]
    done = subprocess.run(latex, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    assert source.count(r"\end{document}") == 1 and r"\toprule" in source


def test_markdown_has_its_tables_and_figures_and_needs_no_torch(letter_run, tmp_path):
    arguments = ["report", str(letter_run.folder), "--out", str(tmp_path / "my report.md")]
    script = "import sys; sys.modules['torch'] = None; from steeraudit.cli import main; main()"
    subprocess.run([sys.executable, "-c", script, *arguments], check=True, capture_output=True)
    text = (tmp_path / "my report.md").read_text("utf-8")
    letter = letter_run.summary["studies"]["remap"]["identifier"]
    assert f"| {words.signed(letter['value'])}\\* ({words.interval(letter)}) |" in text
    linked = re.findall(r"\]\((.*\.png)\)", text)
    assert linked == [f"my-report-figures/{name}.png" for name in ("split", "margins", "mappings", "compared")]
    for name in linked:
        assert (tmp_path / name).read_bytes().startswith(b"\x89PNG")
        assert (tmp_path / name).with_suffix(".pdf").read_bytes().startswith(b"%PDF")


def test_a_figure_spells_out_escapes_and_finds_a_font_that_was_just_installed(monkeypatch, caplog):
    manager = font_manager.fontManager
    default = [font for font in manager.ttflist if font.name == figures.DEFAULT_FONT]
    installed = font_manager.findfont("STIXGeneral")
    charmaps = [font_manager.get_font(path).get_charmap() for path in (installed, *(f.fname for f in default))]
    letter = chr(max(set(charmaps[0]).difference(*charmaps[1:]) & set(range(0x2000, 0x3000))))
    monkeypatch.setattr(manager, "ttflist", default)
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [installed])
    chart = Chart("c", "", f"{letter} \x1b[2J", "", ["one"], [Series("Change", "first", [exact(1)])])
    [label] = (text for text in figures.figure(chart).findobj(Text) if letter in text.get_text())
    assert label.get_text().endswith("\\x1b[2J") and "STIXGeneral" in label.get_fontfamily() and not caplog.text


def test_output_redirected_under_a_windows_code_page_keeps_its_text(tmp_path, monkeypatch):
    rows = "".join(f"{n}番目の{label}文,{label}\n" for n in range(20) for label in ("良い", "悪い"))
    (tmp_path / "data.csv").write_text(f"text,label\n{rows}", "utf-8")
    monkeypatch.setattr(sys, "stdout", out := io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    monkeypatch.setattr(sys, "argv", ["steeraudit", "check", str(tmp_path / "data.csv")])
    with pytest.raises(SystemExit, match="0"):
        main()
    assert "良い" in out.buffer.getvalue().decode()


def test_bad_destinations_are_refused(letter_run, tmp_path, capsys):
    (tmp_path / "file").touch()
    refusals = {
        tmp_path / "report.docx": "no known format",
        tmp_path: "is a folder",
        tmp_path / "file" / "report.html": "Cannot write",
        letter_run.folder / "summary.json": "would overwrite",
    }
    for path, said in refusals.items():
        status, _, errors = command(capsys, "report", letter_run.folder, "--out", path)
        assert status == 2 and said in errors


def test_a_run_writes_the_same_report_every_time_and_displays_in_a_notebook(letter_run):
    written = (letter_run.folder / "report.html").read_bytes()
    assert sa.load_run(letter_run.folder).write_pages()[0].read_bytes() == written
    page = Page(sa.load_run(letter_run.folder)._repr_html_())
    assert page.tags.count("svg") == 1 and "Verdict: letter." in page.texts


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_the_page_loads_alone_and_fits_a_laptop_and_a_phone(full_page, letter_run, tmp_path):
    (tmp_path / "faulty.html").write_text('<img src="missing.png">')
    bottom = "Math.max(...[...document.querySelectorAll('main > pre, main > .columns')].map(%s))"
    clipped = """[...document.querySelectorAll('svg text')].filter(text => {
        const box = text.getBoundingClientRect(); return box.left < 0 || box.right > innerWidth
    }).map(text => text.textContent)"""
    with chromium(tmp_path / "profile") as browser:
        browser.open(tmp_path / "faulty.html", 1280)
        assert len(browser.requests) == 2 and browser.console  # so the checks below can fail
        for width in (1280, 360):
            browser.open(full_page, width)
            assert (browser.requests, browser.console) == ([full_page.as_uri()], [])
            assert browser.evaluate("document.documentElement.scrollWidth") <= width
            assert browser.evaluate(clipped) == []
            assert browser.evaluate("document.querySelector('.ladder').getBoundingClientRect().right") <= width
        browser.open(letter_run.folder / "report.html", 1280)
        assert browser.evaluate(bottom % "each => each.getBoundingClientRect().bottom") < 800
