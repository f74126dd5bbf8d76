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
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator, PercentFormatter
from rich.cells import cell_len, chop_cells

from steeraudit.report import forest, maps
from steeraudit.report.blocks import Chart, number
from steeraudit.report.words import legible
from steeraudit.runtime.outputs import ITEMS
from steeraudit.summary.estimate import Estimate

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
        maps.draw_grid(axes, chart, chart.grid, COLOURS[chart.series[0].colour], INK)
        return figure
    if chart.forest:
        figure, axes = _canvas(chart, [], forest.forest_height(chart), left=104, right=10, bands=False, above=16)
        forest.draw_forest(axes, chart, COLOURS, margin=100)
        return figure
    if chart.against:
        figure, axes = _canvas(chart, [], 170, left=62, right=84, bands=False)
        maps.draw_against(axes, chart, chart.against, COLOURS[chart.series[0].colour], COLOURS["remainder"])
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
            if band := _band(point):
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
    if bands and any(point and _band(point) for series in chart.series for point in series.points):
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


def _band(point: Estimate) -> list[float]:
    """Where random directions fall. An adjusted effect has their mean taken off, and so has its band."""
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
