"""Drawing takes most of a small run's time, so a report's figures are blank unless a test's module draws them."""

from unittest import mock


def no_drawing():
    return mock.patch("steeraudit.report.figures.svg", lambda chart: "")
