"""The paper's experiments and tables, as published.yaml holds them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from steeraudit.summary.estimate import Estimate


class Figure(NamedTuple):
    """A published number. Without an interval, its limits are its value."""

    estimate: Estimate
    digits: int

    @classmethod
    def parse(cls, text: str) -> "Figure | None":
        if not text:
            return None
        value, *limits = text.split()
        low, high = map(float, limits or [value, value])
        return cls({"value": float(value), "low": low, "high": high}, len(value.partition(".")[2]))

    def overlaps(self, ours: Estimate) -> bool:
        rounding = 0.5 * 10**-self.digits
        return ours["low"] <= self.estimate["high"] + rounding and ours["high"] >= self.estimate["low"] - rounding


@dataclass(frozen=True)
class Experiment:
    models: Mapping[str, int | None]  # part of each one's name, and its layer
    settings: Mapping[str, Any]

    def model_for(self, name: str) -> str:
        """The paper's name for a model, or else its own."""
        return next((model for model in self.models if model.casefold() in name.casefold()), name)


@dataclass(frozen=True)
class PublishedTable:
    name: str
    about: str
    at: str
    columns: Mapping[str, str]
    rows: Mapping[str, Sequence[str]]
    keys: Mapping[str, str] = field(default_factory=dict)
    drawn: Sequence[str] = ()  # the columns that the paper plots

    def place(self, row: str, column: str) -> str:
        return self.at.replace("{column}", self.columns[column]).replace("{row}", self.keys.get(row, row))

    def figures(self, row: str) -> list[Figure | None]:
        return list(map(Figure.parse, self.rows.get(row, [""] * len(self.columns))))


@cache
def published() -> tuple[dict[str, Experiment], list[PublishedTable]]:
    content = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes())
    experiments = {name: Experiment(**fields) for name, fields in content["experiments"].items()}
    return experiments, [PublishedTable(**fields) for fields in content["tables"]]
