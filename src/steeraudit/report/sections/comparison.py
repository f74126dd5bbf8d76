"""A comparison of several audits: its table, its differences, and effect against damage."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from steeraudit.report import words
from steeraudit.report.blocks import Block, Chart, Paragraph, Section, Series, Table
from steeraudit.report.cells import Cell, Row, number
from steeraudit.summary import comparison as summaries
from steeraudit.summary.comparison import Comparison, ComparisonSummary, Match, Panel
from steeraudit.tasks.text import counted

MATCHED: dict[Match, str] = {
    "norm": "Vectors are compared at equal norm: each adds as much as the first.",
    "kl": "Vectors are compared at equal damage: each is dosed to the same KL divergence, on other unrelated text.",
    "best": "Each vector is at its best layer and dose on validation pairs, within the same side-effect budget.",
    "none": "Each steer is at its own dose: neither norm nor damage was made equal.",
}
PLACES: tuple[Literal["data", "model", "contrast"], ...] = ("data", "model", "contrast")
FIGURES = ("Verdict", "Gain", "Meaning", "Letter", "Separation kept", "KL")
MEANING_AXIS = "Meaning effect (log-odds)"
NOTE = (
    "Effects are in log-odds, less what random directions do, with 95% intervals; * stands. Simply asking has no "
    "random control. KL is on unrelated text, in nats per steered token."
)


def subtitle(comparison: Comparison) -> str:
    return MATCHED[comparison["match"]]


def opening(summary: ComparisonSummary) -> list[Block]:
    return [
        main_table(summary["comparison"]),
        *(Paragraph(text, "warning", "Warning:") for text in summary["warnings"]),
    ]


def sections(comparison: Comparison) -> Iterator[Section]:
    for place, panel in enumerate(comparison["panels"], 1):
        blocks: list[Block] = [*filter(None, [chart(panel, place)])]
        blocks += [differences_table(panel, comparison)] if panel["differences"] else []
        yield Section(f"panel-{place}", title(panel), sentence(panel), [*blocks, _doses(panel)])


def title(panel: Panel) -> str:
    return f"{Path(panel['data']).name}, {panel['contrast']}, on {panel['model']}"


def main_table(comparison: Comparison) -> Table:
    """Data, model and contrast get a column only where they vary."""
    panels = comparison["panels"]
    varying = [place for place in PLACES if len({panel[place] for panel in panels}) > 1]
    rows: list[Row] = [
        [*(panel[place] if place == "contrast" else Path(panel[place]).name for place in varying), *_cells(row)]
        for panel in panels
        for row in panel["rows"]
    ]
    return Table([*map(str.capitalize, varying), "Steer", *FIGURES], rows, NOTE, len(varying) + 2)


def panel_table(panel: Panel) -> Table:
    """For the terminal, whose cells show no intervals."""
    rows: list[Row] = [[*_cells(row), words.interval(row["meaning"])] for row in panel["rows"]]
    return Table(["Steer", *FIGURES, "Meaning's interval"], rows, NOTE, text_columns=2)


def _cells(row: summaries.Row) -> list[Cell | str]:
    return [
        _named(row["steer"]),
        row["verdict"] + (" (away)" if row.get("direction") == "away" else ""),
        *(number(row[effect], 2) for effect in ("gain", "meaning", "identifier")),
        number(row.get("separation_kept"), unit="share"),
        Cell(words.two_figures(row["kl"]["value"]) if "kl" in row else "–"),
    ]


def sentence(panel: Panel) -> str:
    best = max(panel["rows"], key=lambda row: row["meaning"]["value"])
    said = f"The largest meaning effect is that of {_named(best['steer'])}, {words.signed(best['meaning']['value'])}."
    rivals: dict[bool, list[str]] = {True: [], False: []}
    for difference in panel["differences"]:
        if best["steer"] in (difference["steer"], difference["less"]):
            ahead = difference["steer"] == best["steer"]
            clear = difference["stands"] and (difference["value"] > 0) == ahead
            rivals[clear].append(_named(difference["less" if ahead else "steer"]))
    if rivals[True]:
        said += f" It is clearly ahead of {words.listed(rivals[True])}."
    if rivals[False]:
        said += f" It is not clearly ahead of {words.listed(rivals[False])}."
    if claims := {row["steer"]: row["follows_meaning"] for row in panel["rows"] if "follows_meaning" in row}:
        passing = [steer for steer, state in claims.items() if state == "supported"]
        said += f" follows_meaning is supported for {words.listed(passing or ['none of the audited steers'])}."
    return said


def differences_table(panel: Panel, comparison: Comparison) -> Table:
    rows: list[Row] = []
    for each in panel["differences"]:
        shown = words.signed(each["value"]) + ("*" if each["stands"] else "")
        rows.append(
            [f"{_named(each['steer'])} − {_named(each['less'])}", shown, words.interval(each), str(each["pairs"])]
        )
    count = sum(len(each["differences"]) for each in comparison["panels"])
    caption = (
        f"Pair by pair. Intervals are at {comparison['level']:.2%}, so that together they hold at 95% over "
        f"{counted(count, 'comparison')} (Bonferroni); * excludes 0."
    )
    return Table(["Difference", "In meaning", "Interval", "Pairs"], rows, caption)


def chart(panel: Panel, place: int) -> Chart | None:
    if not (rows := [row for row in panel["rows"] if "kl" in row]):
        return None
    return Chart(
        f"effect-and-damage-{place}",
        "Up is more effect, and left is less damage. Lines are 95% intervals.",
        MEANING_AXIS,
        "Steer",
        [_named(row["steer"]) for row in rows],
        [Series("Meaning", "meaning", [row["meaning"] for row in rows])],
        tabled=True,
        against=Series("Side effects (KL, nats per steered token)", "gain", [row["kl"] for row in rows]),
    )


def main_figure(panel: Panel) -> Chart:
    names, effects = zip(*((_named(row["steer"]), row["meaning"]) for row in panel["rows"]), strict=True)
    bars = Chart("meaning", NOTE, MEANING_AXIS, "Steer", names, [Series("Meaning", "meaning", effects)])
    return chart(panel, 1) or bars


def _doses(panel: Panel) -> Table:
    rows: list[Row] = [
        [
            Cell(_named(row["steer"]), row["folder"]),
            str(row.get("at", "–")),
            ", ".join(map(str, row.get("layers", "–"))),
            f"{row['alpha']:g}" if "alpha" in row else "–",
            words.two_figures(row["norm"]) if "norm" in row else "–",
        ]
        for row in panel["rows"]
    ]
    caption = "Each folder is a whole audit, with its own report and the command that repeats it."
    return Table(["Steer", "Tokens", "Blocks", "Alpha", "Norm added"], rows, caption, text_columns=2)


def _named(steer: str) -> str:
    return "simply asking" if steer == "instruction" else steer
