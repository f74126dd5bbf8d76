"""Imported by a test module whose runs need no figures in their reports: drawing takes most of a small run's time."""

from unittest import mock

import pytest


def no_drawing():
    return mock.patch("steeraudit.report.figures.svg", lambda chart: "")


@pytest.fixture(scope="module", autouse=True)
def blank_figures():
    with no_drawing():
        yield
