"""What a report is made of. Sections fill these with plain text, which each format escapes."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from steeraudit.report.words import EFFECT_NAMES, decimals, interval, signed
from steeraudit.summary.estimate import Effect, Effects, Estimate

Unit = Literal["effect", "level", "share"]  # +0.35, 0.35, 35%


@dataclass(frozen=True)
class Paragraph:
    text: str
    style: Literal["plain", "verdict", "warning", "note"] = "plain"
    label: str = ""  # in bold, before the text


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Cell:
    text: str
    note: str = ""  # in small print
    interval: str = ""
    share: float | None = None  # drawn as a bar, where the format can
    mark: str = ""  # a claim's state


Row = Sequence[Cell | str]


@dataclass(frozen=True)
class Table:
    headings: Sequence[str]
    rows: Sequence[Row]
    caption: str = ""
    text_columns: int = 1  # the columns after these hold numbers

    @property
    def cells(self) -> list[list[Cell]]:
        return [[Cell(each) if isinstance(each, str) else each for each in row] for row in self.rows]


class Series(NamedTuple):
    name: str
    colour: str  # a key of `figures.COLOURS`
    points: Sequence[Estimate | None]  # for each of the chart's places


@dataclass(frozen=True)
class Chart:
    """Bars, a group for each place; or where `x` is given, curves."""

    name: str  # of its files
    caption: str
    axis: str
    heading: str  # what the places are
    places: Sequence[str]
    series: Sequence[Series]
    x: Sequence[float] | None = None
    unit: Unit = "effect"
    colours: Sequence[str] = ()  # by place, for a single series
    tabled: bool = False  # whether a table beside it already gives its numbers

    @property
    def digits(self) -> int:
        return decimals(point for series in self.series for point in series.points)

    @property
    def table(self) -> Table:
        rows: list[Row] = [
            [place, *(number(series.points[row], self.digits, self.unit) for series in self.series)]
            for row, place in enumerate(self.places)
        ]
        return Table([self.heading, *(series.name for series in self.series)], rows)


@dataclass(frozen=True)
class Columns:
    """Side by side where there is room."""

    columns: Sequence[Sequence["Block"]]

    @property
    def blocks(self) -> list["Block"]:
        return [block for column in self.columns for block in column]


@dataclass(frozen=True)
class Fold:
    """Details for a replicator, closed until asked for."""

    title: str
    blocks: Sequence["Block"]


Block = Paragraph | Code | Table | Chart | Columns | Fold


@dataclass(frozen=True)
class Section:
    name: str
    title: str
    sentence: str  # what it shows, worded from the numbers
    blocks: Sequence[Block]


def number(estimate: Estimate | None, digits: int | None = None, unit: Unit = "effect") -> Cell:
    """An estimate with its interval, and a star where it stands."""
    if estimate is None:
        return Cell("–")
    digits = decimals([estimate]) if digits is None else digits
    if unit == "effect":
        star = "*" if estimate.get("stands") else ""
        text, limits = signed(estimate["value"], digits) + star, interval(estimate, digits)
    else:
        form = "z.0%" if unit == "share" else f"z.{digits}f"
        text, limits = f"{estimate['value']:{form}}", f"{estimate['low']:{form}} to {estimate['high']:{form}}"
    # A few items that all agree give no width, which would read as certainty where no test says more.
    no_width = "p" not in estimate and math.isclose(estimate["low"], estimate["high"], abs_tol=1e-9)
    return Cell(text, interval="" if no_width else limits)


def exact(value: float) -> Estimate:
    """A number that has no interval."""
    return {"value": value, "low": value, "high": value}


def plain(value: float | None, digits: int = 2) -> Cell:
    return number(None if value is None else exact(value), digits, "level")


def effect_series(
    rows: Mapping[str, Effects], effects: Sequence[Effect] = ("meaning", "identifier", "row")
) -> list[Series]:
    """A series, in its own colour, for each of these effects that some row has."""
    return [
        Series(EFFECT_NAMES[effect], effect, [row.get(effect) for row in rows.values()])
        for effect in effects
        if any(effect in row for row in rows.values())
    ]


def charts_in(blocks: Sequence[Block]) -> Iterator[Chart]:
    for block in blocks:
        if isinstance(block, Chart):
            yield block
        elif isinstance(block, Fold | Columns):
            yield from charts_in(block.blocks)
