"""A small, seeded part of benchmarks/early_stopping.py, which measures these rates."""

import runpy
from pathlib import Path

import pytest

outcomes = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/early_stopping.py"))["outcomes"]


@pytest.mark.parametrize(
    ("case", "false"), [("+0.8, and a subgroup at -8", "passes"), ("0, and a subgroup at +6", "no_effect")]
)
def test_a_subgroup_is_seldom_missed(case, false):
    """At a rate of 5%, three or fewer of 20 are false 98% of the time. Stopping at 8 pairs gave a third."""
    assert outcomes(case, 20)[0][false] <= 3


def test_a_plain_shift_passes_on_the_fewest_pairs():
    assert outcomes("a shift of 1.4", 3) == ({"passes": 3}, 32)
