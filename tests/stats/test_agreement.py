import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

from steeraudit.stats.comparisons import agreement


@pytest.mark.parametrize("steps", [1, 2])
def test_figures_match_other_libraries_on_whole_and_half_points(steps):
    random = np.random.default_rng(steps)
    first = random.choice([0, 1, 2, 7, 9], 60) * steps  # with gaps, which kappa must count as distance
    second = np.clip(first + random.integers(-2, 5, 60), 0, 10 * steps)
    frame = pd.DataFrame({"a": first, "b": second}) / steps
    assert agreement(frame.a, frame.b) == pytest.approx(
        {
            "count": 60,
            "within_one": sum(abs(first - second) <= steps) / 60,
            "pearson": frame.corr().a.b,
            "spearman": frame.corr("spearman").a.b,
            "kappa": cohen_kappa_score(first, second, labels=range(10 * steps + 1), weights="quadratic"),
        }
    )


def test_missing_scores_and_undefined_figures_are_left_out():
    assert agreement([3, np.nan, 3], [3, 9, 3]) == {"count": 2, "within_one": 1}
    assert agreement([3, 3], [1, 4]) == {"count": 2, "within_one": 0.5, "kappa": 0}
    assert agreement([], []) == agreement([np.nan], [1]) == {"count": 0}
