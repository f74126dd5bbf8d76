"""A table's cell, and how a number is written in one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from steeraudit.report.words import decimals, interval, signed
from steeraudit.summary.estimate import Estimate

Unit = Literal["effect", "level", "share"]  # +0.35, 0.35, 35%


@dataclass(frozen=True)
class Cell:
    text: str
    note: str = ""  # in small print
    interval: str = ""
    share: float | None = None  # drawn as a bar, where the format can
    mark: str = ""  # a claim's state


Row = Sequence[Cell | str]


def number(estimate: Estimate | None, digits: int | None = None, unit: Unit = "effect") -> Cell:
    """An estimate with its interval, and a star where it stands."""
    if estimate is None:
        return Cell("–")
    digits = decimals([estimate]) if digits is None else digits
    if unit == "effect":
        star = "*" if estimate.get("stands") else ""
        text, limits = signed(estimate["value"], digits) + star, interval(estimate, digits)
    else:
        form = "z.0%" if unit == "share" else f"z.{digits}f"
        text, limits = f"{estimate['value']:{form}}", f"{estimate['low']:{form}} to {estimate['high']:{form}}"
    # A few items that all agree give no width, which would read as certainty where no test says more.
    no_width = ("p" not in estimate or unit == "share") and math.isclose(
        estimate["low"], estimate["high"], abs_tol=1e-9
    )
    return Cell(text, interval="" if no_width else limits)


def exact(value: float) -> Estimate:
    """A number that has no interval."""
    return {"value": value, "low": value, "high": value}


def plain(value: float | None, digits: int = 2) -> Cell:
    return number(None if value is None else exact(value), digits, "level")
