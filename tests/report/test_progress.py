"""The time left is a range that holds the truth, or is not given."""

import pytest

from steeraudit.backends.progress import Job, Pace


def estimates(jobs, seconds):
    """After each job: the range that is given, its words, and the time that was really left."""
    pace, now = Pace(len(jobs)), 0.0
    pace.queue(jobs)
    for job, taken in zip(jobs, seconds, strict=True):
        pace.finish([job], now := now + taken)
        yield pace.seconds_left(), str(pace), sum(seconds) - now


@pytest.mark.parametrize(
    ("sizes", "seconds"),
    [
        ([1] * 60, [57] + [1] * 59),  # the first batch warms up
        (range(90, 30, -1), [size / 30 for size in range(90, 30, -1)]),  # the longest prompts come first
        (range(90, 30, -1), [2] * 60),  # and their length may not matter
    ],
)
def test_the_range_holds_the_truth(sizes, seconds):
    told = list(estimates([Job("Score", 1, size) for size in sizes], seconds))
    given = [(known, left) for known, _, left in told if known]
    assert told[0][:2] == (None, "") and len(given) > 45
    assert all(least <= left <= most for (least, most), left in given)


def test_one_kind_of_work_says_nothing_of_the_next():
    jobs = [Job("Generate", 1, 1)] * 10 + [Job("Drift", 1, 1)] * 200
    told = list(estimates(jobs, [30] * 10 + [0.5] * 200))
    assert told[5][1] == ", at least 2 min left" and told[11][1] == ""
    assert told[109][1] == ", 40 s to 62 s left"
