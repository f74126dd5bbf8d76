"""What a report is made of. Sections fill these with plain text, which each format escapes."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from steeraudit.core.significance import decimals
from steeraudit.report.words import EFFECT_NAMES, interval, signed
from steeraudit.summary.estimate import Effect, Effects, Estimate

Unit = Literal["effect", "level", "share"]  # +0.35, 0.35, 35%
LIKELY_BY_CHANCE = 0.05


@dataclass(frozen=True)
class Cell:
    text: str
    note: str = ""  # in small print
    interval: str = ""
    share: float | None = None  # drawn as a bar, where the format can
    mark: str = ""  # a claim's state, or "flag" for the option that would test it
    link: str = ""  # as in `Links`. Where it leads somewhere, it takes the note's place.


Cells = Sequence[Cell | str]


def number(estimate: Estimate | None, digits: int | None = None, unit: Unit = "effect") -> Cell:
    """An estimate with its interval, and a star where it is significant."""
    if estimate is None:
        return Cell("–")
    digits = decimals([estimate]) if digits is None else digits
    # A few items that all agree give no width, which would read as certainty where no test says more.
    is_untested = unit == "share" or estimate.get("p", 1) > LIKELY_BY_CHANCE
    no_width = is_untested and math.isclose(estimate["low"], estimate["high"], abs_tol=1e-9)
    if unit == "effect":
        star = "*" if estimate.get("stands") and not (no_width and "p" in estimate) else ""
        text, limits = signed(estimate["value"], digits) + star, interval(estimate, digits)
    else:
        form = "z.0%" if unit == "share" else f"z.{digits}f"
        text, limits = f"{estimate['value']:{form}}", f"{estimate['low']:{form}} to {estimate['high']:{form}}"
    return Cell(text, interval="" if no_width else limits)


def exact(value: float) -> Estimate:
    """A number that has no interval."""
    return {"value": value, "low": value, "high": value}


def plain(value: float | None, digits: int = 2) -> Cell:
    return number(None if value is None else exact(value), digits, "level")


@dataclass(frozen=True)
class Paragraph:
    text: str
    style: Literal["plain", "verdict", "warning", "note"] = "plain"
    label: str = ""  # in bold, before the text


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Links:
    """To files in the run's folder. Only the page that lies there shows them, and only those that exist."""

    targets: Mapping[str, str]  # by the words to click on


@dataclass(frozen=True)
class Table:
    headings: Sequence[str]
    rows: Sequence[Cells]
    caption: str = ""
    text_columns: int = 1  # the columns after these hold numbers

    @property
    def cells(self) -> list[list[Cell]]:
        return [[Cell(each) if isinstance(each, str) else each for each in row] for row in self.rows]


class Series(NamedTuple):
    name: str
    colour: str  # a key of `figures.COLOURS`
    points: Sequence[Estimate | None]  # for each of the chart's places


class Cloud(NamedTuple):
    name: str
    colour: str
    x: Sequence[float]
    y: Sequence[float]
    anchors: Sequence[str] = ()  # each point's row in items.html


class Grid(NamedTuple):
    """A map's title, and its marked cells, each as (row, column)."""

    title: str
    chosen: tuple[int, int] | None
    ruled_out: Sequence[tuple[int, int]]


@dataclass(frozen=True)
class Chart:
    """A group of bars for each place, unless `x`, `clouds`, `grid` or `against` asks for another kind of chart."""

    name: str  # of its files
    caption: str
    axis: str
    heading: str  # what the places are
    places: Sequence[str]
    series: Sequence[Series]
    x: Sequence[float] | None = None  # curves
    unit: Unit = "effect"
    colours: Sequence[str] = ()  # by place, for a single series
    tabled: bool = False  # whether a table beside it already gives its numbers
    clouds: Sequence[Cloud] = ()  # points
    grid: Grid | None = None  # a map, with a row for each place and a column for each series
    against: Series | None = None  # a named point for each place, with this along the bottom
    forest: str = ""  # the title of a forest plot, with a line for each series under each place
    scale: str = ""  # the caption without what it says of lines and colours, for the terminal

    @property
    def digits(self) -> int:
        return decimals(point for series in self.series for point in series.points)

    @property
    def table(self) -> Table:
        rows: list[Cells] = [
            [place, *(self._cell(row, column) for column in range(len(self.series)))]
            for row, place in enumerate(self.places)
        ]
        return Table([self.heading, *(series.name for series in self.series)], rows)

    def without_links(self) -> "Chart":
        return replace(self, clouds=[cloud._replace(anchors=()) for cloud in self.clouds])

    def _cell(self, row: int, column: int) -> Cell:
        cell = number(self.series[column].points[row], self.digits, self.unit)
        if self.grid and (row, column) == self.grid.chosen:
            return Cell(f"{cell.text} chosen")
        return Cell(f"({cell.text})") if self.grid and (row, column) in self.grid.ruled_out else cell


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


Block = Paragraph | Code | Links | Table | Chart | Columns | Fold


@dataclass(frozen=True)
class Section:
    name: str
    title: str
    sentence: str  # what it shows, worded from the numbers
    blocks: Sequence[Block]
    printed: Sequence[Block] = ()  # those of its blocks that the terminal prints under the sentence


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
