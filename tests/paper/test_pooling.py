"""Our pooling, on the per-model aggregates in paper_results/ of jerry-gzw/cross_encoding_steering (MIT)."""

import json
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from steeraudit.features.paper.measured import Measured, rating_figures
from steeraudit.features.paper.published import Figure, published
from steeraudit.results.pooling import across_models
from steeraudit.results.result import Result
from steeraudit.stats.sample import Sample

TABLES = {table.name: table for table in published()[1]}


def sample(*values):
    names = np.arange(len(values)).astype(str)
    return Sample(np.full(len(values), "contrast"), names, names, np.array(values, float))


def pooled(by_model):
    """Models have unequal numbers of pairs here, so that weighing by pair would show."""
    return across_models([sample(*[value] * count) for count, value in enumerate(by_model, 1)]).mean()


def column(table, place, rows=None):
    return [TABLES[table].figures(row)[place].estimate["value"] for row in rows or TABLES[table].rows]


@pytest.mark.parametrize(
    ("table", "row", "place", "by_model"),
    [
        ("Table 3", "Hallucination", 0, [3.80855, 2.82085]),
        ("Table 3", "Refusal", 0, [3.76341, 2.79963]),
        ("Table 3", "Sycophancy", 0, [-0.66012, -0.29359]),
        ("Table 28", "E/T/N", 0, [-2.44957, -3.74330, -0.36443]),
        ("Table 28", "N/E/T", 1, [11.35239, 7.24463, 0.24424]),
    ],
)
def test_models_pool_to_the_published_figure(table, row, place, by_model):
    figure = TABLES[table].figures(row)[place]
    assert round(pooled(by_model), figure.digits) == figure.estimate["value"]


@pytest.mark.parametrize(
    ("by_model", "table", "place"),
    [
        ("Figure 3A, by model", "Table 17 and Figure 3", 1),
        ("Figure 3B, by model", "Table 17 and Figure 3", 2),
        ("Figure 4A", "Table 29", 2),
    ],
)
def test_the_figures_by_model_pool_to_their_tables(by_model, table, place):
    ours = [pooled(column(by_model, each)) for each in range(len(TABLES[by_model].columns))]
    assert ours == pytest.approx(column(table, place), abs=1e-3)


def test_models_contrasts_and_controls_pool_to_table_1():
    """The extraction-index effect under E/T/N: by model, then contrast, less each of the five controls."""
    by_model = [
        [[2.597, 2.503, 2.350, 2.622, 2.624], [3.509, 3.860, 3.650, 3.505, 3.603], [2.481, 2.332, 2.277, 2.212, 2.236]],
        [[1.748, 1.744, 1.850, 1.559, 1.589], [1.973, 1.850, 1.963, 1.815, 1.801], [1.563, 1.564, 1.484, 1.527, 1.502]],
        [[3.506, 3.745, 4.406, 3.880, 3.486], [6.848, 6.977, 7.268, 6.639, 6.900], [6.897, 6.416, 6.072, 6.661, 5.620]],
        [
            [0.532, 1.564, 1.522, 1.274, 1.452],
            [5.052, 4.550, 4.455, 5.102, 4.752],
            [-0.638, 0.144, -0.141, -1.485, -1.096],
        ],
    ]
    samples = [sample(0, 0, 0).but(strata=np.array([*"abc"]), controls=-np.array(rows)) for rows in by_model]
    assert across_models(samples).mean() == pytest.approx(3.0042, abs=2e-4)
    assert column("Table 1", 0, ["E/T/N"]) == [3.00]


def test_pooling_by_item_gives_open_ended_hallucination():
    """One judge left one of the 7B model's 50 items unscored, and so did the median.

    The 13B model's change on that item is not published. That judge's own figures put it at 10, the whole scale,
    and the median's pooled figure follows from the same value.
    """

    def models(mean_13b, mean_7b):
        return [sample(*[(50 * mean_13b - 10) / 49] * 49, 10), sample(*[mean_7b] * 49)]

    assert across_models(models(2.24, 0.469388), by_item=True).mean() == pytest.approx(1.45)
    assert across_models(models(2.72, 0.285714), by_item=True).mean() == pytest.approx(1.60)
    assert across_models(models(2.72, 0.285714)).mean() == pytest.approx(1.503, abs=5e-4)


def test_ratings_correlate_across_cells_as_published_and_round_for_kappa(tmp_path):
    people = [1.35, 2, 1, 0, 0.05, 1.85, -0.3, 0.55, 0.9, -0.1, -0.6, 1.75]
    judges = np.array([28, 58, 6, -3, -12, 37, -16, 28, 36, -19, -9, 76]) / 30
    effects = {n: {"people": {"value": p}, "judges_mean": {"value": judges[n]}} for n, p in enumerate(people)}
    scores = [[0, 0, 0, 0.4], [3, 3, 3, 2.6], [9, 5, None, 1], [8, 8, 8, 8.3]]
    (tmp_path / "ratings").mkdir()
    (tmp_path / "ratings/agreement.json").write_text(json.dumps({"format": 1, "effects": effects, "scores": scores}))
    figures = rating_figures({"refusal": {"model": SimpleNamespace(folder=tmp_path)}})
    assert round(figures["cells"]["pearson"], 3) == 0.887
    assert figures["panel"]["kappa"] == 1 > figures["panel"]["pearson"] and figures["panel"]["count"] == 3
    assert figures["people"]["within_one"] == 0.75


def measured_from(samples, studies):
    """For runs that hold one sample each, wherever their `studies` put it."""
    runs = {
        name: Result(
            Path(name),
            {
                "studies": studies(name),
                "audited": {"excluded_from_pooling": name == "excluded"},
                "data": {"labels": "tne"},
            },
        )
        for name in samples
    }
    with mock.patch(
        "steeraudit.features.paper.measured.effects_of", lambda run, _: defaultdict(lambda: samples[run.folder.name])
    ):
        return Measured({"task": runs})


def test_table_25_weighs_models_by_the_mappings_that_pass_and_exclusions_hold():
    passing = {"five": 5, "one": 1, "none": 0, "excluded": 5}
    samples = {"five": sample(1, 1), "one": sample(7, 7), "none": None, "excluded": sample(99, 99)}
    measured = measured_from(
        samples, lambda name: {"s": {"t": {"mappings": [0] * passing[name], "e": {}}} if passing[name] else {}}
    )
    assert measured.at("task / s / t / e | by mapping")["value"] == pytest.approx(2)
    assert measured.at("task / s / t / e") is None and measured.at("task@excluded / s / t / e")["value"] == 99


def test_significance_is_corrected_over_every_models_cells():
    """Six equal signs have p = 1/32, which passes alone and not among four."""
    samples = {
        "weak": sample(*[1] * 6),
        "also": sample(*[1] * 6),
        "strong": sample(*[1] * 20),
        "negative": sample(*[-1] * 20),
    }
    measured = measured_from(samples, lambda _: {"s": {"cell": {}}})
    assert [measured.at(f"task@{name} / s / * | count significant")["value"] for name in samples] == [0, 0, 1, 0]


def test_overlap_allows_for_the_papers_rounding_and_no_more():
    def ours(low, high):
        return {"value": low, "low": low, "high": high}

    assert [Figure.parse("1.0 0.9 1.1").overlaps(ours(low, 2)) for low in (0, 1.14, 1.16)] == [True, True, False]
    assert [Figure.parse("-0.50").overlaps(ours(-1, high)) for high in (-0.504, -0.506)] == [True, False]


def test_every_published_row_is_whole_and_inside_its_intervals():
    for table in TABLES.values():
        assert set(table.drawn) <= set(table.columns) and set(table.keys) <= set(table.rows)
        for row in table.rows:
            assert len(table.figures(row)) == len(table.columns)
            assert all(e["low"] <= e["value"] <= e["high"] for e, _ in filter(None, table.figures(row)))
