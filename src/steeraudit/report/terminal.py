"""The result of a run, for the terminal."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from rich import box
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from steeraudit.errors import printable
from steeraudit.report import blocks, commands, words
from steeraudit.report.cells import Cell, number
from steeraudit.report.document import skipped_studies, study_sections
from steeraudit.report.free_text_words import example_title, scored
from steeraudit.report.sections import comparison, free_text, free_text_run, repair, sweep
from steeraudit.report.sections.models import model_splits
from steeraudit.report.sections.remap import shift_rows, splits_table, with_verdicts
from steeraudit.summary.comparison import Comparison, is_comparison
from steeraudit.summary.estimate import Effect
from steeraudit.summary.free_text import OpenEnded
from steeraudit.summary.remap import Remap
from steeraudit.summary.run import Claims, Summary

COLOURS = {"meaning": "blue", "identifier": "dark_orange"}
WIDEST = 100


def show(summary: Summary, folder: Path | None = None) -> None:
    """The result goes to stdout and its warnings to stderr."""
    out, errors = plain_console(stderr=False), plain_console(stderr=True)
    if is_comparison(summary):
        _show_comparison(summary["comparison"], summary["warnings"], folder)
        return
    for part in _result(summary) if "remap" in summary["studies"] else _result_without_data(summary):
        out.print(part)
    for warning in summary["warnings"]:
        errors.print(as_text(f"Warning: {warning}", "yellow"))
    # Commands and paths are not wrapped, so that they can be copied.
    if command := commands.repair_command(summary):
        out.print(as_text(commands.TO_REPAIR), as_text(f"  {command}"), sep="\n", soft_wrap=True)
    for line in repair.files(summary["studies"]["repair"], folder) if "repair" in summary["studies"] else ():
        out.print(as_text(line), soft_wrap=True)
    for line in sweep.files(summary) if "sweep" in summary["studies"] else ():
        out.print(as_text(line), soft_wrap=True)
    if folder:
        out.print(as_text(f"Saved in {folder}; the report is {folder / 'report.html'}"), soft_wrap=True)


def _show_comparison(compared: Comparison, warnings: list[str], folder: Path | None) -> None:
    out = plain_console(stderr=False)
    out.print(as_text(comparison.subtitle(compared)))
    for panel in compared["panels"]:
        out.print(
            "",
            Text.assemble((printable(comparison.title(panel)), "bold")),
            as_text(comparison.sentence(panel)),
            sep="\n",
        )
        differences = [comparison.differences_table(panel, compared)] if panel["differences"] else []
        for part in _captioned([comparison.panel_table(panel), *differences]):
            out.print(part)
    for warning in warnings:
        plain_console(stderr=True).print(as_text(f"Warning: {warning}", "yellow"))
    if folder:
        out.print(as_text(f"Saved in {folder}: compare.csv, compare.tex and report.html"), soft_wrap=True)


def _result(summary: Summary) -> Iterator[RenderableType]:
    remap = summary["studies"]["remap"]
    digits = words.digits_for(remap)
    yield as_text(f"Verdict: {summary['verdict']}. {words.headline(summary)}", "bold")
    yield from map(as_text, words.other_artefacts(summary))
    if count := len(summary["warnings"]):
        yield as_text(f"Read it with the {'warning' if count == 1 else f'{count} warnings'} below.", "yellow")
    yield ""
    yield _split_table(remap, digits)
    yield as_text(words.scale_note(remap["gain"]), "dim")
    yield as_text(words.star_note(remap["gain"]), "dim")
    yield from _captioned(_tables(summary, digits))
    yield ""
    yield as_text(words.accuracy_sentence(remap["accuracy"]))
    yield as_text(_claims(summary["claims"]))
    for claim, state in summary["claims"].items():
        if state == "not_supported":
            yield as_text(f"{words.CLAIMS[claim].capitalize()}: {summary['claim_reasons'][claim]}", "dim")
    yield from _studies(summary)
    if "pooled" not in summary:
        yield ""
        yield from (as_text(line, "dim") for line in _setting(summary))


def _result_without_data(summary: Summary) -> Iterator[RenderableType]:
    verdict, *_ = free_text_run.verdict_blocks(summary)
    yield as_text(f"{verdict.label} {verdict.text}", "bold")
    yield from _studies(summary)
    yield ""
    yield from (as_text(line, "dim") for line in free_text_run.setting(summary))


def _studies(summary: Summary) -> Iterator[RenderableType]:
    for section in study_sections(summary):
        yield ""
        yield Text.assemble((f"{section.name}: ", "bold"), printable(section.sentence))
        if section.name == "sweep":
            yield from _captioned([sweep.overview(summary["studies"]["sweep"])])
        if section.name == "open-ended":
            yield from _captioned(free_text.tables(study := summary["studies"]["open-ended"]))
            yield from _replies(study)
    yield from map(as_text, skipped_studies(summary))


def _replies(study: OpenEnded) -> Iterator[RenderableType]:
    for example in study.get("examples", ()):
        before = scored("Unsteered", example.get("unsteered_score")), example["unsteered"]
        after = scored("Steered", example.get("steered_score")), example["steered"]
        yield ""
        yield Text.assemble((f"{example_title(example)} ", "bold"), one_line(example["question"]))
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, expand=True)
        for heading, _ in (before, after):
            table.add_column(as_text(heading), ratio=1, overflow="fold")
        table.add_row(one_line(before[1]), one_line(after[1]))
        yield table


def _captioned(tables: Iterable[blocks.Table]) -> Iterator[RenderableType]:
    for table in tables:
        yield ""
        yield _rich(table)
        if table.caption:
            yield as_text(" ".join(table.caption.split()), "dim")


def _split_table(remap: Remap, digits: int) -> Table:
    table = number_table("", "Effect", "95% interval", "")
    table.columns[-1].justify = "left"
    for part, meaning in words.PARTS.items():
        if part in remap:
            name, cell = words.EFFECT_NAMES[part], number(remap[part], digits)
            table.add_row(as_text(name, COLOURS.get(part, "")), _aligned(cell), cell.interval, meaning)
    table.add_section()
    for name, cell, reads_as in shift_rows(remap):
        table.add_row(as_text(name), _aligned(cell), cell.interval, reads_as)
    return table


def _tables(summary: Summary, digits: int) -> Iterator[blocks.Table]:
    remap = summary["studies"]["remap"]
    yield _mapping_table(remap, digits)
    if len(contrasts := with_verdicts(remap["contrasts"])) > 1:
        yield splits_table("Contrast", contrasts)
    if compared := with_verdicts(remap["compared"]):
        yield splits_table("Compared with", compared, "These have no random directions to be compared with.")
    if repaired := summary["studies"].get("repair"):
        yield repair.comparison_table(repaired)
    if pooled := summary.get("pooled"):
        yield splits_table("Model", model_splits(pooled))
        if pooled["leave_one_out"]:
            yield splits_table("Pooled without", pooled["leave_one_out"])


def _mapping_table(remap: Remap, digits: int) -> blocks.Table:
    effects: list[Effect] = ["meaning", "identifier"] if "remainder" in remap else ["meaning"]
    headings = ["Mapping", *(words.EFFECT_NAMES[effect] for effect in effects)]
    rows = {name: [number(row[e], digits) for e in effects] for name, row in remap["mappings"].items() if row}
    if unsteered := remap.get("unsteered"):
        headings.append("Unsteered accuracy")
        for name, cells in rows.items():
            cells.append(number(unsteered["mappings"].get(name, {}).get("accuracy"), unit="share"))
    return blocks.Table(headings, [[name, *cells] for name, cells in rows.items()])


def _claims(claims: Claims) -> str:
    states: dict[str, list[str]] = {"supported": [], "not_supported": [], "not_tested": []}
    for claim, state in claims.items():
        states[state].append(words.CLAIMS[claim])
    told = [f"{state.replace('_', ' ')}: {', '.join(names)}." for state, names in states.items() if names]
    return "Claims " + " ".join([told[0], *map(str.capitalize, told[1:])])


def _setting(summary: Summary) -> Iterator[str]:
    model, data, remap = summary["model"], summary["data"], summary["studies"]["remap"]
    before, after = (remap["answer_mass"][state]["value"] for state in ("unsteered", "steered"))
    yield f"{model['name']}, {remap['gain']['pairs']} test pairs in {data['test_groups']} groups"
    if stopped := words.stopping_sentence(summary):
        yield stopped
    yield f"Answer mass (the probability of any valid answer): {before:.2f} unsteered, {after:.2f} steered"
    for contrast, steer in summary["audited"]["steers"].items():
        yield words.steer_sentence(contrast, steer)
    yield from summary["audited"]["notes"]
    if noise := model["numerical_noise"]:
        size = words.two_figures(noise["per_prompt"])
        yield f"Numerical noise in {model['dtype']}: about {size} in one prompt's gain"


def _rich(table: blocks.Table) -> Table:
    shown = number_table(*table.headings)
    for name, *cells in table.cells:
        shown.add_row(as_text(name.text), *map(_aligned, cells))
    return shown


def _aligned(cell: Cell) -> Padding:
    """An effect without a star leaves room for one, so that the digits line up."""
    bare = cell.text.startswith(("+", "-")) and not cell.text.endswith("*")
    # Padding, since Rich strips a trailing space from a cell that is set to the right.
    return Padding(as_text(cell.text), (0, int(bare), 0, 0))


def number_table(first: str, *numbers: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column(as_text(first), overflow="fold")
    for heading in numbers:
        table.add_column(as_text(heading), justify="right", overflow="fold")
    return table


def as_text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def one_line(text: str) -> Text:
    return as_text(" ".join(text.split()) or "(empty)")


def plain_console(stderr: bool) -> Console:
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    console.width = min(console.width, WIDEST) if console.is_terminal else WIDEST
    return console
