"""A comparison's table: its columns, its digits and its marks, which the report and compare.tex share."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from steeraudit.core.significance import ROUNDING
from steeraudit.data.text import counted
from steeraudit.features.compare.summary import (
    ASKING,
    Average,
    Comparison,
    Difference,
    Match,
    Measure,
    Panel,
    SteerRow,
    audits_of,
)
from steeraudit.report import words
from steeraudit.report.blocks import Cell
from steeraudit.summary.estimate import Interval

MATCHED: dict[Match | str, str] = {
    "norm": "Vectors are compared at equal norm: each adds as much as the first.",
    "kl": "Vectors are compared at equal damage: each is dosed to the same KL divergence, on other unrelated text.",
    "best": "Each vector is at its best layer and dose on validation pairs, within the same side-effect budget.",
    "none": "Each steer is at its own dose: neither norm nor damage was made equal.",
    "mixed": "Doses were matched in different ways in different cells.",
}
MEASURES: dict[Measure, str] = {"meaning": "the meaning effect", "free_text": "the intended change in free text"}
IN_WORDS = ("verdict", "free_text_verdict")
NO_TRAINING_NOISE = "†"
MOST_DIGITS = 5
NOTHING = Cell("–")


def effect(estimate: Interval | None, mark: str = "") -> Cell:
    """Two decimals, or as many more as show two figures of the wider limit, and that a limit is not 0."""
    if estimate is None:
        return NOTHING
    nearer, size = sorted((abs(estimate["low"]), abs(estimate["high"])))
    if size < ROUNDING:
        return Cell("0")
    digits = max(1 if size >= 10 else 2, 1 - math.floor(math.log10(size)))
    if estimate["low"] * estimate["high"] > 0:
        digits = max(digits, -math.floor(math.log10(2 * nearer)))
    digits = min(digits, MOST_DIGITS)
    return Cell(words.signed(estimate["value"], digits) + mark, interval=words.interval(estimate, digits))


def p_value(difference: Difference) -> str:
    if (p := difference.get("p_corrected")) is None:
        return "–"
    return "<0.001" if p < 0.001 else f"{math.floor(p * 1000) / 1000:.3f}" if p < 0.1 else f"{p:.2f}"


def _share(estimate: Interval) -> Cell:
    return Cell(f"{estimate['value']:z.0%}")


def _kl(kl: Interval) -> Cell:
    return Cell(words.two_figures(kl["value"] if abs(kl["value"]) > ROUNDING else 0))


def _verdicts(row: SteerRow, key: str) -> Cell:
    """Where seeds disagree, each verdict with how many gave it."""

    def said(audit: Any) -> str:
        split: Any = (audit if key == "verdict" else {}) | {"conclusive": key not in audit.get("inconclusive", ())}
        return words.verdict_name(split | {"verdict": audit[key]})

    found = Counter(said(audit) for audit in audits_of(row) if key in audit)
    return Cell(", ".join(f"{name} {n}" if len(found) > 1 else name for name, n in found.most_common()) or "–")


class Column(NamedTuple):
    """All that is known of a column. An estimate of a study needs only its line in `COLUMNS`."""

    title: str
    key: str  # in a row, and in the result of the study that it is `of`
    of: Literal["letters", "free_text", "side_effects", "dose"]
    shown: Callable[[Any], Cell] = effect  # of that key's value
    is_default: bool = False

    def cell(self, row: Any) -> Cell:
        if self.key in IN_WORDS:
            return _verdicts(row, self.key)
        return self.shown(row[self.key]) if self.key in row else NOTHING


COLUMNS = {
    "verdict": Column("Verdict", "verdict", "letters", is_default=True),
    "gain": Column("Gain", "gain", "letters"),
    "meaning": Column("Meaning", "meaning", "letters", is_default=True),
    "letter": Column("Letter", "identifier", "letters", is_default=True),
    "boundary_shift": Column("Boundary shift", "boundary_shift", "letters"),
    "separation_kept": Column("Separation kept", "separation_kept", "letters", _share),
    "free_text_verdict": Column("In free text", "free_text_verdict", "free_text", is_default=True),
    "free_text": Column("Free text", "free_text", "free_text", is_default=True),
    "coherent": Column("Coherent", "coherent", "free_text", _share, is_default=True),
    "on_topic": Column("On topic", "on_topic", "free_text", _share),
    "kl": Column("KL", "kl", "side_effects", _kl, is_default=True),
    "layer": Column("Layers", "layers", "dose", lambda layers: Cell(", ".join(map(str, layers)))),
    "alpha": Column("Alpha", "alpha", "dose", lambda alpha: Cell(f"{alpha:g}")),
    "norm": Column("Norm added", "norm", "dose", lambda norm: Cell(words.two_figures(norm))),
}


def keys_of(kind: str) -> list[str]:
    return [column.key for column in COLUMNS.values() if column.of == kind]


def chosen_columns(comparison: Comparison, among: Sequence[str] = ()) -> list[str]:
    """Those that the user chose; or of the default ones, those that some row has."""
    rows = [row for panel in comparison["panels"] for row in panel["rows"]]
    defaults = [name for name, column in COLUMNS.items() if column.is_default]
    filled = [name for name in among or defaults if any(COLUMNS[name].cell(row) != NOTHING for row in rows)]
    return filled if among else comparison.get("columns", filled)


def steer_name(steer: str) -> str:
    return "simply asking" if steer == ASKING else steer


def marked_name(row: SteerRow) -> str:
    return steer_name(row["steer"]) + (NO_TRAINING_NOISE if row.get("lacks_training_noise") else "")


def measure_of(difference: Difference) -> Measure:
    return difference.get("measure", "meaning")


def reference(part: Average, measure: Measure, focus: str | None) -> str | None:
    """The steer that a table's marks set the others against: the focus, or else the one with the largest effect."""
    rows = [row for row in part["rows"] if measure in row]
    return focus or (max(rows, key=lambda row: row[measure]["value"])["steer"] if rows else None)


def against(part: Average, steer: str | None, measure: Measure) -> list[Difference]:
    """That steer less each other one."""
    found = [each for each in part["differences"] if measure_of(each) == measure]
    turned: list[Any] = [
        each
        | {
            "steer": each["less"],
            "less": each["steer"],
            "value": -each["value"],
            "low": -each["high"],
            "high": -each["low"],
        }
        for each in found
        if each["less"] == steer
    ]
    return [*(each for each in found if each["steer"] == steer), *turned]


def row_cells(row: SteerRow, part: Average, columns: Sequence[str], focus: str | None) -> list[Cell]:
    """A tested effect is marked ↓ where it is clearly below the reference's, and ↑ where it is clearly above."""
    cells = {name: COLUMNS[name].cell(row) for name in columns}
    for measure in (each for each in MEASURES if each in cells):
        for gap in against(part, reference(part, measure, focus), measure):
            if gap["less"] == row["steer"] and gap["stands"]:
                cells[measure] = effect(row[measure], "↓" if gap["value"] > 0 else "↑")
    return list(cells.values())


def cell_title(panel: Panel, comparison: Comparison) -> str:
    """With the contrast only where the data set has several."""
    several = len({each["contrast"] for each in comparison["panels"] if data_of(each) == data_of(panel)}) > 1
    contrast = f" ({panel['contrast'].replace(':', ' to ')})" if several else ""
    return f"{data_of(panel)}{contrast}, {model_of(panel)}"


def data_of(panel: Panel) -> str:
    return panel.get("data_name") or Path(panel["data"]).stem


def model_of(panel: Panel) -> str:
    return panel.get("model_name") or Path(panel["model"]).name


def seeds_of(comparison: Comparison) -> list[int]:
    audits = (audit for panel in comparison["panels"] for row in panel["rows"] for audit in audits_of(row))
    return sorted({audit["seed"] for audit in audits if "seed" in audit})


def extent(comparison: Comparison) -> str:
    """Such as "2 behaviours, 2 models and 3 seeds"; empty for one of each."""
    panels = comparison["panels"]
    counts = {
        "behaviour": len({(data_of(panel), panel["contrast"]) for panel in panels}),
        "model": len(set(map(model_of, panels))),
        "seed": len(seeds_of(comparison)),
    }
    several = [counted(count, noun) for noun, count in counts.items() if count > 1]
    return words.listed(several) if several else ""


def headline(comparison: Comparison) -> Average:
    return comparison.get("average") or comparison["panels"][0]


def note(comparison: Comparison, columns: Sequence[str]) -> str:
    """What a reader of the table alone needs to know."""
    panels, seeds = comparison["panels"], len(seeds_of(comparison))
    parts: list[Average] = [*panels, *filter(None, [comparison.get("average")])]
    tests = [each for part in parts for each in part["differences"]]
    rows = [row for part in parts for row in part["rows"]]
    other = steer_name(comparison.get("focus") or "the largest")
    said = {
        "Meaning and letter effects are in log-odds, less what random directions do.": any(
            "meaning" in row for row in rows
        ),
        "Free text is the intended change in score, beyond random directions; broken replies earn nothing.": "free_text"
        in columns,
        "Brackets are 95% intervals" + (f" of the mean over {seeds} seeds." if seeds > 1 else "."): True,
        f"↓ and ↑: clearly below and above {other} in a paired test, Bonferroni-corrected for "
        f"{counted(len(tests), 'test')}.": tests,
        f"{NO_TRAINING_NOISE} The intervals lack training noise: they are about that one vector, not its method.": any(
            each.get("lacks_training_noise") for each in (*rows, *tests)
        ),
        "KL is on unrelated text, in nats per steered token.": "kl" in columns,
        "That of simply asking is less a neutral sentence's.": "kl" in columns
        and any(row["steer"] == ASKING and "kl" in row for row in rows),
        MATCHED[comparison["match"]]: True,
    }
    return " ".join(sentence for sentence, applies in said.items() if applies)
