"""Charts, drawn with Matplotlib. They are narrow, so that they read on a phone and fit a paper's column."""

import io
import logging
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator, PercentFormatter
from rich.cells import cell_len, chop_cells

from steeraudit.report.blocks import Chart, Grid, Series, number
from steeraudit.report.words import legible
from steeraudit.runs.outputs import ITEMS
from steeraudit.summary.estimate import Estimate

FOREST_LINE = 12  # in points
LONGEST_SERIES, LONGEST_HEADING = 18, 52
BELOW_ZERO = "#b3432b"
STRONGEST = 0.6  # of the full colour, so that dark text reads on every cell
LONGEST_LABEL = 24
LABEL_ROOM = 0.065  # of the axes' height
log = logging.getLogger("steeraudit")

# The three effects' colours are from Okabe and Ito's palette for colour-blind readers, and are theirs alone.
COLOURS = {
    "meaning": "#0072b2",
    "identifier": "#e69f00",
    "row": "#009e73",
    "gain": "#5b6470",
    "remainder": "#9aa2ad",
    "beyond_meaning": "#9aa2ad",
    "first": "#5b6470",
    "second": "#c98bb9",
    "third": "#5e2a6b",
}
BAND, INK = "#dadee4", "#1c2128"
DEFAULT_FONT = "DejaVu Sans"
MARKERS = "osD^"
WIDTH, LINE, BAR, GAP = 320, 12.5, 13, 7  # in points
LINE_CELLS = 54  # characters of average width that fit on a line
STYLE = {
    "font.size": 9.5,
    "text.parse_math": False,  # a label's $ is a dollar sign
    "text.color": INK,
    "svg.fonttype": "none",  # the browser sets the text, in any script
    "pdf.fonttype": 42,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8a929c",
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-7, 7),
}


def forest_height(chart: Chart) -> float:
    return FOREST_LINE * (
        1.4 * len(chart.places) + sum(bool(point) for series in chart.series for point in series.points)
    )


def draw_forest(axes: Axes, chart: Chart, colours: dict[str, str], margin: float) -> None:
    """All places share one axis, so that their differences in scale show. Labels start `margin` points to its left."""

    def label(text: str, y: float, indent: float, longest: int, **style: str) -> None:
        shown = text if len(text) <= longest else text[: longest - 1] + "…"
        where = {"xycoords": axes.get_yaxis_transform(), "textcoords": "offset points", "va": "center"}
        axes.annotate(shown, (0, y), (indent - margin, 0), fontsize=8.5, **where, **style)  # type: ignore[arg-type]

    y = 0.0
    for row, place in enumerate(chart.places):
        label(place, y + 0.9, 0, LONGEST_HEADING, fontweight="bold")
        y += 1.4
        top = y
        for series in chart.series:
            if point := series.points[row]:
                label(series.name, y + 0.5, 6, LONGEST_SERIES)
                axes.plot([point["low"], point["high"]], [y + 0.5] * 2, color=colours[series.colour], linewidth=1.1)
                axes.plot(point["value"], y + 0.5, "o", color=colours[series.colour], markersize=4)
                y += 1
        axes.plot([0, 0], [top, y], color=colours["remainder"], linewidth=0.7, zorder=0)
    axes.annotate(
        chart.forest, (0, 1), (-margin, 6), xycoords="axes fraction", textcoords="offset points", fontsize=10.5
    )
    axes.set(ylim=(y + 0.2, 0), xlabel=chart.axis)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.yaxis.set_visible(False)
    axes.spines["left"].set_visible(False)


def draw_grid(axes: Axes, chart: Chart, grid: Grid, colour: str, ink: str) -> None:
    points = list(zip(*(series.points for series in chart.series), strict=True))
    values = np.array([[point["value"] if point else np.nan for point in row] for row in points])
    usable = values.copy()
    for place in grid.ruled_out:  # a broken cell's size would wash out all the others
        usable[place] = np.nan
    reach = np.nanmax(np.abs(usable if np.nansum(np.abs(usable)) else values), initial=1e-9)
    shades = LinearSegmentedColormap.from_list("", [BELOW_ZERO, "white", colour])
    axes.pcolormesh(values.clip(-reach, reach) / reach * STRONGEST, cmap=shades, vmin=-1, vmax=1, edgecolor="white")
    for row, column in np.ndindex(values.shape):
        text = number(points[row][column], 2, chart.unit).text
        text = f"({text})" if (row, column) in grid.ruled_out and points[row][column] else text
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", fontsize=min(8.5, 50 / len(chart.series)))
    if grid.chosen:
        axes.add_artist(Rectangle(grid.chosen[::-1], 1, 1, fill=False, edgecolor=ink, linewidth=1.6, clip_on=False))
    axes.set_xticks(np.arange(len(chart.series)) + 0.5, [series.name for series in chart.series])
    axes.set_yticks(np.arange(len(chart.places)) + 0.5, chart.places)
    axes.set(xlabel=chart.axis, ylabel=chart.heading, ylim=(len(chart.places), 0))
    axes.set_title(grid.title, loc="left", fontsize=10, fontweight="bold")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def draw_against(axes: Axes, chart: Chart, against: Series, colour: str, faint: str) -> None:
    """Names stand in the right margin, in the order of their points' heights, so that none covers another."""
    named = zip(chart.places, against.points, chart.series[0].points, strict=True)
    points = sorted(((name, x, y) for name, x, y in named if x and y), key=lambda point: point[2]["value"])
    axes.axhline(0, color=faint, linewidth=0.7)
    for _, x, y in points:
        axes.plot([x["value"]] * 2, [y["low"], y["high"]], color=colour, linewidth=0.9)
        axes.plot(x["value"], y["value"], "o", color=colour, markersize=4.5)
    across = [x["value"] for _, x, _ in points]
    if 0 < 30 * min(across) < max(across):
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
    else:
        axes.set_xlim(0, 1.1 * max(across) or 1)
        axes.locator_params("x", nbins=4)
    bottom, top = axes.get_ylim()
    room = min(LABEL_ROOM, 1 / len(points))
    height = -room
    for place, (name, x, y) in enumerate(points):
        height = min(max((y["value"] - bottom) / (top - bottom), height + room), 1 - room * (len(points) - 1 - place))
        line = {"arrowstyle": "-", "color": faint, "linewidth": 0.5, "linestyle": ":", "relpos": (0, 0.5)}
        label = legible(name if len(name) <= LONGEST_LABEL else name[: LONGEST_LABEL - 1] + "…")
        at = (x["value"], y["value"])
        axes.annotate(label, at, (1.04, height), textcoords="axes fraction", va="center", fontsize=8, arrowprops=line)
    axes.set(xlabel=against.name, ylabel=chart.axis)


def svg(chart: Chart) -> str:
    """The chart as an <svg> element, to put inside a page."""
    with _style({"svg.hashsalt": chart.name}):
        written = io.StringIO()
        blank = dict.fromkeys(("Date", "Creator", "Format", "Type"))
        _draw(chart).savefig(written, format="svg", metadata=blank)
    text = written.getvalue()
    # Matplotlib numbers its groups alike in every figure, and a page's ids must be unique.
    return re.sub(r'<g id="[^"]*"', "<g", text[text.index("<svg") :]).replace(' target="_blank">', ">")


def save(chart: Chart, paths: Sequence[Path]) -> None:
    drawn = figure(chart)
    with _style({}):
        for path in paths:
            drawn.savefig(path, dpi=300)


def figure(chart: Chart) -> Figure:
    """In fonts that have the chart's characters, for a file or for the user to change."""
    with _style({}):
        drawn = _draw(chart.without_links())
        texts = drawn.findobj(Text)
        fonts = _fonts_for("".join(text.get_text() for text in texts))
        for text in texts:
            text.set_fontfamily(fonts)
    return drawn


@contextmanager
def _style(extra: dict[str, Any]) -> Iterator[None]:
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()  # a notebook's own style may ask for TeX, or other sizes
        mpl.rcParams.update(STYLE | extra)  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def _fonts_for(text: str) -> list[str]:
    """The default font, and installed ones for the characters that it lacks."""
    families, missing = [DEFAULT_FONT], {ord(char) for char in text if not char.isascii()}
    for font in _installed_fonts() if missing else ():
        upright = (font.style, font.weight) == ("normal", 400) and Path(font.fname).exists()
        if upright and "Last Resort" not in font.name:
            covered = missing & font_manager.get_font(font.fname).get_charmap().keys()
            if covered:
                families.append(font.name)
                missing -= covered
        if not missing:
            break
    if missing:
        log.warning(
            "No installed font has %r, so figure files show a box for it. Install a font for that script, "
            "or use the HTML report.",
            chr(min(missing)),
        )
    return list(dict.fromkeys(families))


def _installed_fonts() -> Iterator[font_manager.FontEntry]:
    """The default font first, and last those installed since Matplotlib made its list, which it never renews."""
    known = font_manager.fontManager.ttflist
    yield from sorted(known, key=lambda font: font.name != DEFAULT_FONT)
    count = len(known)
    for path in sorted(set(font_manager.findSystemFonts()) - {font.fname for font in known}):
        with suppress(OSError, RuntimeError):  # not every font file can be read
            font_manager.fontManager.addfont(path)
    yield from known[count:]


def _draw(chart: Chart) -> Figure:
    drawn = _draw_kind(chart)
    for text in drawn.findobj(Text):
        text.set_text(legible(text.get_text()))
    return drawn


def _draw_kind(chart: Chart) -> Figure:
    if chart.grid:
        figure, axes = _canvas(chart, [], 19 * len(chart.places), left=40, right=8, bands=False, above=16)
        draw_grid(axes, chart, chart.grid, COLOURS[chart.series[0].colour], INK)
        return figure
    if chart.forest:
        figure, axes = _canvas(chart, [], forest_height(chart), left=104, right=10, bands=False, above=16)
        draw_forest(axes, chart, COLOURS, margin=100)
        return figure
    if chart.against:
        figure, axes = _canvas(chart, [], 170, left=62, right=84, bands=False)
        draw_against(axes, chart, chart.against, COLOURS[chart.series[0].colour], COLOURS["remainder"])
        return figure
    if chart.clouds:
        return _points(chart)
    return _bars(chart) if chart.x is None else _curves(chart, chart.x)


def _bars(chart: Chart) -> Figure:
    """Each group's label is above its bars, where a long one has the whole width. y is in points."""
    labels = [_wrapped(place) for place in chart.places]
    bars = [[(s, point) for s in chart.series if (point := s.points[row])] for row in range(len(labels))]
    height = sum(LINE * len(lines) + BAR * len(group) + GAP for lines, group in zip(labels, bars, strict=True))
    keys = [Patch(color=COLOURS[s.colour], label=s.name) for s in chart.series if len(chart.series) > 1]
    figure, axes = _canvas(chart, keys, height, left=14, right=50)
    edge, y, extent = axes.get_yaxis_transform(), 0.0, [0.0]
    for row, (lines, group) in enumerate(zip(labels, bars, strict=True)):
        for line in lines:
            axes.text(-0.04, y + LINE - 3, line, transform=edge)
            y += LINE
        axes.add_line(Line2D([0, 0], [y, y + BAR * len(group)], color=INK, linewidth=0.7, zorder=3))
        for series, point in group:
            middle = y + BAR / 2
            colour = COLOURS[chart.colours[row] if chart.colours else series.colour]
            if band := _null_interval(point):
                axes.add_artist(Rectangle((band[0], y), band[1] - band[0], BAR, color=BAND, linewidth=0))
            axes.add_artist(Rectangle((0, y + 3), point["value"], BAR - 6, color=colour, linewidth=0))
            cell, limits = number(point, chart.digits, chart.unit), [point["low"], point["high"]]
            if cell.interval:
                axes.add_line(Line2D(limits, [middle] * 2, color=INK, linewidth=0.9, marker="|", markersize=4))
            axes.text(1.015, middle + 3.3, cell.text, transform=edge)
            extent += [point["value"], *limits, *band]
            y += BAR
        y += GAP
    margin = 0.03 * (max(extent) - min(extent)) or 1
    axes.set(xlim=(min(extent) - margin, max(extent) + margin), ylim=(height, 0), xlabel=chart.axis)
    axes.yaxis.set_visible(False)
    axes.spines["left"].set_visible(False)
    _ticks(axes.xaxis, chart)
    return figure


def _curves(chart: Chart, x: Sequence[float]) -> Figure:
    styles: list[dict[str, Any]] = [
        {"color": COLOURS[series.colour], "marker": marker, "markersize": 4.5, "label": series.name}
        for series, marker in zip(chart.series, MARKERS, strict=False)
    ]
    keys = [Line2D([], [], **style) for style in styles]
    figure, axes = _canvas(chart, keys, 160, left=56, right=12, bands=False)
    axes.axhline(0, color="#8a929c", linewidth=0.7)
    for series, style in zip(chart.series, styles, strict=True):
        known = [(place, point) for place, point in zip(x, series.points, strict=True) if point]
        places = [place for place, _ in known]
        values, lows, highs = ([point[end] for _, point in known] for end in ("value", "low", "high"))
        axes.fill_between(places, lows, highs, color=style["color"], alpha=0.18, linewidth=0)
        axes.plot(places, values, **style)
    axes.set(xlabel=chart.heading, ylabel=chart.axis)
    if len(x) <= 5:
        axes.set_xticks(x, [f"{place:g}" for place in x])
    _ticks(axes.yaxis, chart)
    return figure


def _points(chart: Chart) -> Figure:
    """A scatter plot on equal axes, with the diagonal on which nothing changed."""
    keys = [
        Line2D([], [], color=COLOURS[cloud.colour], marker=marker, markersize=4, linestyle="", label=cloud.name)
        for cloud, marker in zip(chart.clouds, MARKERS, strict=False)
    ]
    values = [0, *(value for cloud in chart.clouds for value in (*cloud.x, *cloud.y))]
    margin = 0.06 * (max(values) - min(values)) or 1
    ends = (min(values) - margin, max(values) + margin)
    keys.insert(0, Line2D(ends, ends, color=INK, linewidth=0.8, linestyle="--", label="No change"))
    figure, axes = _canvas(chart, keys, 220, left=56, right=WIDTH - 56 - 220)
    axes.add_line(keys[0])
    for cloud, marker in zip(chart.clouds, MARKERS, strict=False):
        points = axes.scatter(cloud.x, cloud.y, s=20, color=COLOURS[cloud.colour], marker=marker, zorder=3)
        if cloud.anchors:
            points.set_urls([f"{ITEMS}#{anchor}" for anchor in cloud.anchors])
    for through_zero in (axes.axhline, axes.axvline):
        through_zero(0, color=BAND, linewidth=0.9, zorder=0)
    axes.set(xlim=ends, ylim=ends, xlabel=chart.heading, ylabel=chart.axis)
    return figure


def _canvas(
    chart: Chart, keys: list[Any], height: float, left: float, right: float, bands: bool = True, above: float = 0
) -> tuple[Figure, Axes]:
    """An empty figure with its legend. Margins are fixed, since fitting them would lay out all the text twice."""
    if bands and any(point and _null_interval(point) for series in chart.series for point in series.points):
        keys = [*keys, Patch(color=BAND, label="Random directions")]
    across = len(keys) if sum(cell_len(key.get_label()) + 5 for key in keys) <= LINE_CELLS + 4 else 2
    top, bottom = 6 + above + (15 * -(-len(keys) // across) if keys else 0), 36
    total = top + height + bottom
    figure = Figure(figsize=(WIDTH / 72, total / 72))
    axes = figure.add_axes((left / WIDTH, bottom / total, 1 - (left + right) / WIDTH, height / total))
    if keys:
        spacing = {"borderaxespad": 0.1, "columnspacing": 1.1, "handlelength": 1.1, "handletextpad": 0.4}
        figure.legend(handles=keys, loc="upper left", ncols=across, frameon=False, **spacing)
    return figure, axes


def _ticks(axis: Any, chart: Chart) -> None:
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    if chart.unit == "share":
        axis.set_major_formatter(PercentFormatter(1))


def _null_interval(point: Estimate) -> list[float]:
    """Where random directions fall. An adjusted effect has their mean taken off, and so has its null interval."""
    if not (band := point.get("band")):
        return []
    shift = band["value"] if "unadjusted" in point else 0
    return [band["low"] - shift, band["high"] - shift]


def _wrapped(label: str) -> list[str]:
    """A label's lines, broken at spaces where it has any. A wide character, as in Japanese, counts twice."""
    lines = [""]
    for word in legible(label).split():
        for piece in chop_cells(word, LINE_CELLS):
            if cell_len(joined := f"{lines[-1]} {piece}".lstrip()) <= LINE_CELLS:
                lines[-1] = joined
            else:
                lines.append(piece)
    return lines
