"""Two more kinds of chart, drawn onto the axes that `figures` lays out: a map of cells, and labelled points."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.patches import Rectangle

from steeraudit.report.blocks import Chart, Grid, Series, number
from steeraudit.report.words import legible

BELOW_ZERO = "#b3432b"
STRONGEST = 0.6  # of the full colour, so that dark text reads on every cell
LONGEST_LABEL = 24
LABEL_ROOM = 0.065  # of the axes' height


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
