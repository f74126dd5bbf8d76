"""A comparison of several audits: who is ahead, how sure that is, and each cell's figures."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from steeraudit.core.command import Command
from steeraudit.core.option_values import WITHHELD
from steeraudit.data.text import counted
from steeraudit.features.compare import table
from steeraudit.features.compare.summary import (
    ASKING,
    Average,
    Comparison,
    ComparisonSummary,
    Difference,
    Measure,
    Panel,
    audits_of,
)
from steeraudit.features.compare.table import MATCHED, MEASURES, against, marked_name, measure_of, steer_name
from steeraudit.report import words
from steeraudit.report.blocks import (
    Block,
    Cell,
    Cells,
    Chart,
    Code,
    Columns,
    Fold,
    Links,
    Paragraph,
    Section,
    Series,
    Table,
)
from steeraudit.report.document import Document
from steeraudit.report.extending import CollectionReport
from steeraudit.runs.outputs import REPORT

AXES: dict[Measure, str] = {"meaning": "Meaning effect (log-odds)", "free_text": "Intended change in score"}
CLAIMS = ("follows_meaning", "changes_generation")
DOSE = [name for name, column in table.COLUMNS.items() if column.of == "dose"]
WEIGHING = (
    "Cells weigh equally and are not rescaled, so one with large effects counts for more: see how many cells agree."
)
SCOPE = "Intervals cover new items like these and, unless marked †, new training pairs; not other behaviours or models."


def title(comparison: Comparison) -> str:
    others = list(dict.fromkeys(row["steer"] for panel in comparison["panels"] for row in panel["rows"]))
    if (focus := comparison.get("focus")) and len(others) > 1:
        return f"{steer_name(focus)} against {words.listed(steer_name(each) for each in others if each != focus)}"
    return "Comparison of steers"


def subtitle(comparison: Comparison) -> str:
    panels, seeds = comparison["panels"], table.seeds_of(comparison)
    data = words.listed(dict.fromkeys(map(_behaviour, panels)))
    models = words.listed(dict.fromkeys(map(table.model_of, panels)))
    seeded = f", with seeds {words.listed(map(str, seeds))}" if len(seeds) > 1 else ""
    return f"Steering {data}, on {models}{seeded}. {MATCHED[comparison['match']]}"


def _behaviour(panel: Panel) -> str:
    source, _, target = panel["contrast"].partition(":")
    if source == "unsteered":
        return panel.get("scorer", "replies")
    return table.data_of(panel) + ("" if source == "other" else f" from {source} to {target}")


def opening(summary: ComparisonSummary) -> list[Block]:
    """Who is ahead, whether each steer works at all, how sure that is, and what to do next."""
    comparison = summary["comparison"]
    panels, part = comparison["panels"], table.headline(comparison)
    is_whole = "average" in comparison or len(panels) == 1
    lead = f"Averaged over {extent}, " if (extent := table.extent(comparison)) else ""
    answer = (is_whole and sentence(part, comparison.get("focus"), lead)) or "The cells differ too much for an average."
    of_audits = [warning for panel in panels for warning in panel.get("warnings", ())]
    warnings = [warning for warning in summary["warnings"] if warning not in of_audits]
    notes = {note for panel in panels for note in panel.get("bookkeeping", ())}
    serious = [warning for warning in of_audits if warning not in notes]
    if serious and len(panels) > 1:
        serious = [f"The audits have {counted(len(serious), 'warning')}, listed under their cells."]
    warnings += serious
    tables = rows_tables(part, comparison, table.chosen_columns(comparison)) if is_whole else []
    tests: list[Block] = [differences_table(part, comparison)] if is_whole and part["differences"] else []
    return [
        Paragraph(answer, "verdict"),
        *(Paragraph(text, "warning", "Warning:") for text in warnings),
        *_whether_each_works(panels),
        *tests,
        *_next(comparison),
        Columns([tables, [main_figure(comparison)]]),
        Paragraph(f"{WEIGHING} {SCOPE}" if "average" in comparison else SCOPE, "note"),
    ]


def sentence(part: Average, focus: str | None, lead: str = "") -> str:
    said: list[str] = []
    for measure, name in MEASURES.items():
        rows = {row["steer"]: row for row in part["rows"] if measure in row}
        if (steer := table.reference(part, measure, focus)) not in rows:
            continue
        gaps, size = against(part, steer, measure), table.effect(rows[steer][measure]).text
        unclear = " or ".join(steer_name(gap["less"]) for gap in gaps if not gap["stands"])
        clauses = [_standing(gap) for gap in gaps if gap["stands"]]
        clauses += [f"not clearly different from {unclear}"] if unclear else []
        text = f"{'' if said else lead}{name} of {steer_name(steer)} is {size}"
        is_tied = sum(table.effect(row[measure]).text == size for row in rows.values()) > 1
        text += "." if focus or is_tied or not gaps else ", the largest."
        said.append(text[0].upper() + text[1:] + (f" That is {words.listed(clauses)}." if clauses else ""))
    return " ".join(said)


def _standing(gap: Difference) -> str:
    size = table.effect(gap).text[1:]
    lacking = " (without training noise)" if gap.get("lacks_training_noise") else ""
    return f"{size} {'ahead of' if gap['value'] > 0 else 'behind'} {steer_name(gap['less'])}{lacking}"


def _whether_each_works(panels: Sequence[Panel]) -> Iterator[Paragraph]:
    """Being ahead of another steer does not show that a steer works, which is its own audit's claim."""
    audits = [audit for panel in panels for row in panel["rows"] for audit in audits_of(row)]
    for claim in CLAIMS:
        states: dict[str, list[object]] = {}
        for audit in (each for each in audits if claim in each):
            states.setdefault(audit["steer"], []).append(audit.get(claim))
        counts = [
            f"{steer_name(steer)} in {each.count('supported')} of {len(each)}"
            + (f" ({untested} inconclusive)" if (untested := each.count("not_tested")) else "")
            for steer, each in states.items()
        ]
        if counts:
            yield Paragraph("; ".join(counts) + ".", label=f"Audits that support “{words.claims_named([claim])}”:")


def _next(comparison: Comparison) -> Iterator[Block]:
    gaps, seeds = table.headline(comparison)["differences"], table.seeds_of(comparison)
    command, options = comparison.get("command"), comparison.get("options", {})
    unclear = [gap for gap in gaps if not gap["stands"] and gap["high"] > gap["low"]]
    if unclear and command and "model" in options:
        more = ",".join(map(str, [*seeds, max(seeds) + 1, max(seeds) + 2]))
        advice = "To narrow the differences that are unclear, add seeds. Finished audits are reused."
        if "(in memory)" in repr(options):
            yield Paragraph(f"{advice} Call compare again with seed=[{more}].", label="Next:")
        else:
            yield from (Paragraph(advice, label="Next:"), Code(str(Command.of(comparison).but(seed=more))))
    yield Paragraph("The table is compare.tex, and the figure is figures/comparison.pdf.", label="For a paper:")
    yield Links({name: name for name in ("compare.tex", "figures/comparison.pdf", "compare.csv")})


def sections(comparison: Comparison) -> Iterator[Section]:
    panels = comparison["panels"]
    columns = table.chosen_columns(comparison, [name for name in table.COLUMNS if name not in DOSE])
    for place, panel in enumerate(panels, 1):
        printed, warnings, notes = list[Block](), panel.get("warnings", ()), panel.get("bookkeeping", ())
        if len(panels) > 1:  # or else the first screen has it all
            printed += rows_tables(panel, comparison, table.chosen_columns(comparison), noted=False)
            printed += [Paragraph(text, "warning", "Warning:") for text in warnings if text not in notes]
        blocks = [*printed, *([differences_table(panel, comparison)] if printed and panel["differences"] else [])]
        blocks += [*filter(None, [damage_chart(panel, place)]), _doses(panel)]
        blocks += [Paragraph(text, "note") for text in notes]
        blocks += [Fold("Every figure", rows_tables(panel, comparison, columns, noted=False))]
        said = sentence(panel, comparison.get("focus")) if printed else ""
        said += f" {MATCHED[panel['match']]}" if comparison["match"] == "mixed" else ""
        yield Section(f"panel-{place}", table.cell_title(panel, comparison), said, blocks, printed)
    if command := comparison.get("command"):
        versions = ", ".join(f"{name} {version}" for name, version in comparison["versions"].items())
        lost = [f"`{name}`" for name, value in comparison["options"].items() if "(in memory)" in repr(value)]
        again = (
            f" Give {words.listed(lost)} again, from Python: the folder does not hold what was in memory."
            if lost
            else ""
        )
        blocks = [Code(command), Paragraph(f"Its options are in summary.json.{again} Versions: {versions}.", "note")]
        yield Section("repeat", "To repeat this comparison", "", blocks)


def rows_tables(part: Average, comparison: Comparison, columns: Sequence[str], noted: bool = True) -> list[Block]:
    """Free text has a table of its own, since one of both kinds is too wide for a terminal or a phone."""
    filled = [name for name in columns if any(table.COLUMNS[name].cell(row) != table.NOTHING for row in part["rows"])]
    is_split = "meaning" in filled and "free_text" in filled
    kinds = (
        [[name for name in filled if (table.COLUMNS[name].of == "free_text") == kind] for kind in (False, True)]
        if is_split
        else [filled]
    )
    note = table.note(comparison, filled).removesuffix(MATCHED[comparison["match"]]).replace("Brackets are", "With")
    tables: list[Block] = []
    for shown in kinds:
        shown.sort(key=lambda name: name not in table.IN_WORDS)
        rows: list[Cells] = [
            [marked_name(row), *table.row_cells(row, part, shown, comparison.get("focus"))] for row in part["rows"]
        ]
        headings, in_words = (
            ["Steer", *(table.COLUMNS[name].title for name in shown)],
            len({*shown} & {*table.IN_WORDS}),
        )
        tables.append(Table(headings, rows, note.strip() if noted and shown is kinds[-1] else "", 1 + in_words))
    return tables


def differences_table(part: Average, comparison: Comparison) -> Table:
    is_average, measures = part is comparison.get("average"), {measure_of(each) for each in part["differences"]}
    rows: list[Cells] = []
    for gap in part["differences"]:
        name = f"{steer_name(gap['steer'])} − {steer_name(gap['less'])}"
        name += ", in free text" if len(measures) > 1 and measure_of(gap) == "free_text" else ""
        shown = table.effect(gap, "*" if gap["stands"] else "")
        last = _cells_ahead(gap, comparison["panels"]) if is_average else str(gap["pairs"])
        name += table.NO_TRAINING_NOISE if gap.get("lacks_training_noise") else ""
        rows.append([name, shown.text, shown.interval or "–", table.p_value(gap), last])
    caption = (
        f"Pair by pair. Intervals are at {comparison['level']:.2%} and p-values are corrected, so that together they "
        "hold at 95% over the whole comparison (Bonferroni); * excludes 0."
    )
    return Table(["Difference", "Size", "Interval", "p", "Larger in" if is_average else "Pairs"], rows, caption)


def _cells_ahead(gap: Difference, panels: Sequence[Panel]) -> str:
    gaps = [
        each
        for panel in panels
        for each in against(panel, gap["steer"], measure_of(gap))
        if each["less"] == gap["less"]
    ]
    return f"{sum(each['value'] > 0 for each in gaps)} of {len(gaps)} cells"


def main_figure(comparison: Comparison, measure: Measure | None = None) -> Chart:
    """Every steer in every cell, and the average."""
    parts: dict[str, Average] = {table.cell_title(panel, comparison): panel for panel in comparison["panels"]}
    measure, first = measure or measures_in(comparison)[0], measures_in(comparison)[0]
    if average := comparison.get("average"):
        parts["Average"] = average
    found = {name: {row["steer"]: row for row in part["rows"] if measure in row} for name, part in parts.items()}
    found = {name: rows for name, rows in found.items() if rows}
    names = {steer: marked_name(row) for rows in found.values() for steer, row in rows.items()}
    focus, seeds = comparison.get("focus"), len(table.seeds_of(comparison))
    series = [
        Series(
            name,
            "meaning" if focus in (None, steer) else "gain",
            [rows[steer][measure] if steer in rows else None for rows in found.values()],
        )
        for steer, name in names.items()
    ]
    caption = "Lines are 95% intervals" + (f" of the mean over {seeds} seeds." if seeds > 1 else ".")
    heading = f"{MEASURES[measure].removeprefix('the ').capitalize()} of each steer"
    name = "comparison" if measure == first else "comparison-free-text"
    return Chart(name, caption, AXES[measure], "Cell", list(found), series, tabled=True, forest=heading)


def measures_in(comparison: Comparison) -> list[Measure]:
    return [each for each in MEASURES if any(each in row for panel in comparison["panels"] for row in panel["rows"])]


def damage_chart(panel: Panel, place: int) -> Chart | None:
    """Simply asking is left out, since its KL is of another kind: that beyond a neutral sentence."""
    measure: Measure = "meaning" if "meaning" in panel["rows"][0] else "free_text"
    if not (rows := [row for row in panel["rows"] if "kl" in row and measure in row and row["steer"] != ASKING]):
        return None
    return Chart(
        f"effect-and-damage-{place}",
        "Up is more effect, and left is less damage. Lines are 95% intervals.",
        AXES[measure],
        "Steer",
        list(map(marked_name, rows)),
        [Series("Effect", "meaning", [row[measure] for row in rows])],
        tabled=True,
        against=Series("Side effects (KL, nats per steered token)", "gain", [row["kl"] for row in rows]),
    )


def _doses(panel: Panel) -> Table:
    rows: list[Cells] = [
        [
            Cell(
                steer_name(audit["steer"]), audit["folder"], link="/".join([*Path(audit["folder"]).parts[-2:], REPORT])
            ),
            str(audit.get("at", "–")),
            *(table.COLUMNS[name].cell(audit) for name in DOSE),
        ]
        for row in panel["rows"]
        for audit in audits_of(row)
    ]
    caption = "Each vector has a whole audit, with its own report. Simply asking stands beside one of them."
    asked = {audit["instruction"] for row in panel["rows"] for audit in audits_of(row) if "instruction" in audit}
    caption += "".join(f" Simply asking said: “{each}”" for each in sorted(asked) if not WITHHELD.fullmatch(each))
    return Table(["Steer", "Tokens", *(table.COLUMNS[name].title for name in DOSE)], rows, caption, text_columns=2)


def _document(summary: ComparisonSummary) -> Document:
    comparison = summary["comparison"]
    return Document(title(comparison), subtitle(comparison), opening(summary), list(sections(comparison)))


def _audits(summary: ComparisonSummary) -> dict[str, dict[str, str]]:
    audits: dict[str, dict[str, str]] = {}
    for panel in summary["comparison"]["panels"]:
        for row in panel["rows"]:
            for audit in audits_of(row):  # asking has the folder of the steer that it stood beside
                audits.setdefault(
                    audit["folder"], {"audit": row["steer"], "data": panel["data"], "model": panel["model"]}
                )
    return audits


COLLECTION = CollectionReport(_document, lambda summary: main_figure(summary["comparison"]), _audits)
