"""A finished run, as read from its folder."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from steeraudit.errors import InputError
from steeraudit.results.earlier_runs import by_todays_rules
from steeraudit.runtime.attempts import has_later_attempt
from steeraudit.runtime.outputs import Outputs
from steeraudit.runtime.records import read_summary, reading
from steeraudit.summary.run import Summary

if TYPE_CHECKING:
    import pandas as pd


class Result:
    """`summary` is the dict in summary.json, and `scores` a DataFrame of every score."""

    def __init__(self, folder: Path, summary: Mapping[str, Any], superseded: bool = False) -> None:
        self.folder = folder
        self.summary = cast(Summary, summary)
        self.superseded = superseded  # a later command was aimed at this folder, and did not finish

    @cached_property
    def reported(self) -> Summary:
        """What reports and the gate go by."""
        summary = by_todays_rules(self.summary)
        if not self.superseded:
            return summary
        return {**summary, "warnings": [f"{self.supersession} This shows the earlier run.", *summary["warnings"]]}

    @property
    def supersession(self) -> str:
        return (
            f"A later run into this folder was refused, was stopped, or is still going. The results in "
            f"{self.folder} are from an earlier command: {self.summary.get('command', 'steeraudit compare')}"
            " (rerun either to make it current)."
        )

    @cached_property
    def scores(self) -> "pd.DataFrame":
        import pandas as pd

        # A run with no data has no candidates to score, and its replies hold its scores.
        path = self.folder / ("scores" if "remap" in self.summary["studies"] else "tables/replies.parquet")
        with reading(path):
            return pd.read_parquet(path)

    def __repr__(self) -> str:
        verdict = self.summary.get("verdict") or self.summary.get("free_text_verdict")
        return f"Result({str(self.folder)!r}, verdict={verdict!r})"

    def _repr_html_(self) -> str | None:
        """In a notebook: the verdict and the main figure. A dry run has neither."""
        from steeraudit.report.html import notebook_html

        return notebook_html(self.reported) if {"verdict", "comparison"} & self.summary.keys() else None


def load_run(folder: str | Path) -> Result:
    """Open a run folder. Needs neither the model nor torch."""
    folder = Path(folder)
    if not (folder / "summary.json").is_file():
        if (folder / "run.json").is_file():
            raise InputError(f"The run in {folder} has not finished. Rerun its command to resume it.")
        raise InputError(f"{folder} is not a steeraudit run folder. Give the folder that --out named.")
    return Result(folder, read_summary(folder / "summary.json"), has_later_attempt(folder))


def last_finished(folder: Path) -> Result:
    """As `load_run`, or the run that was set aside by a later one that is still going, or was killed."""
    aside = Outputs(folder).aside
    if (folder / "summary.json").exists() or not aside.exists():
        return load_run(folder)
    return Result(aside, read_summary(aside / "summary.json"), superseded=True)
