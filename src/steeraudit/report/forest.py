"""A forest plot: for each place a heading, and under it each series' estimate with its interval."""

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from steeraudit.report.blocks import Chart

LINE = 12  # in points
LONGEST_LABEL, LONGEST_HEADING = 18, 52


def forest_height(chart: Chart) -> float:
    return LINE * (1.4 * len(chart.places) + sum(bool(point) for series in chart.series for point in series.points))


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
                label(series.name, y + 0.5, 6, LONGEST_LABEL)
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
