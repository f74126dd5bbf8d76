"""A finished run, as read from its folder."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from steeraudit.errors import InputError
from steeraudit.files import file_hash
from steeraudit.runtime.attempts import has_later_attempt
from steeraudit.runtime.outputs import Outputs
from steeraudit.runtime.records import RECORD, SUMMARY, Damaged, is_as_written, read_record, read_summary, reading
from steeraudit.runtime.sharing import shareable
from steeraudit.summary.run import Summary

if TYPE_CHECKING:
    import pandas as pd


class Result:
    """`summary` is the dict in summary.json, and `scores` a DataFrame of every score.

    It stays the same run if another is later made in its folder.
    """

    def __init__(
        self,
        folder: Path,
        summary: Mapping[str, Any],
        record: Mapping[str, Any] | None = None,
        superseded: bool = False,
    ) -> None:
        self.folder = folder
        self.summary = cast(Summary, summary)
        self.record = record  # run.json, which is private and so may not have come with the summary
        self.superseded = superseded  # a later command was aimed at this folder, and did not finish

    @cached_property
    def reported(self) -> Summary:
        """What a report shows, which may be shared."""
        return cast(Summary, shareable(self._with_supersession(self.summary), self.folder))

    @property
    def local(self) -> Summary:
        """What the terminal shows: commands with their paths as they were typed."""
        return self._with_supersession({**self.summary, **self._commands})

    @property
    def supersession(self) -> str:
        return (
            "A later run into this folder was refused, was stopped, is still going, or left this steer out. The "
            f"results in {self.folder} are from an earlier command: {self.summary.get('command', 'steeraudit compare')}"
            " (rerun either to make it current)."
        )

    def file(self, name: str) -> Path:
        """One of the run's outputs, as it was written. A later run may have moved it to earlier/."""
        for folder in (self.folder, *self.folder.glob("earlier/*")) if name in self.summary["files"] else ():
            if file_hash(folder / name) == self.summary["files"][name]:
                return folder / name
        raise Damaged(self.folder / name)

    @cached_property
    def scores(self) -> "pd.DataFrame":
        import pandas as pd

        if "comparison" in self.summary or "files" not in self.summary:
            raise InputError(
                "Only an audit has scores. For a comparison, open one of the folders that its compare.csv names."
            )
        # A run with no data has no candidates to score, and its replies hold its scores.
        names = [name for name in self.summary["files"] if name.startswith("scores/")]
        names = (
            (names or ["scores/remap.parquet"]) if "remap" in self.summary["studies"] else ["tables/replies.parquet"]
        )
        with reading(self.folder / names[0]):
            return pd.concat([pd.read_parquet(self.file(name)) for name in names], ignore_index=True)

    @property
    def _commands(self) -> dict[str, Any]:
        return dict((self.record or {}).get("commands", {})) if "command" in self.summary else {}

    def _with_supersession(self, summary: Any) -> Summary:
        warnings = [f"{self.supersession} This shows the earlier run."] if self.superseded else []
        return cast(Summary, {**summary, "warnings": [*warnings, *summary["warnings"]]})

    def __repr__(self) -> str:
        verdict = self.summary.get("verdict") or self.summary.get("free_text_verdict")
        return f"Result({str(self.folder)!r}, verdict={verdict!r})"

    def _repr_html_(self) -> str | None:
        """In a notebook: the verdict and the main figure. A dry run has neither."""
        from steeraudit.report.html import notebook_html

        return notebook_html(self.reported) if {"verdict", "comparison"} & self.summary.keys() else None


def load_run(folder: str | Path) -> Result:
    """Open a run folder. Needs neither the model nor torch."""
    folder = Path(folder).expanduser()
    if not (folder / SUMMARY).is_file():
        if (folder / RECORD).is_file():
            raise InputError(f"The run in {folder} has not finished. Rerun its command to resume it.")
        raise InputError(f"{folder} is not a steeraudit run folder. Give the folder that --out named.")
    return read_result(folder, has_later_attempt(folder))


def last_finished(folder: Path) -> Result:
    """As `load_run`, or the run that was set aside by a later one that is still going, or was killed."""
    aside = Outputs(folder).aside
    return load_run(folder) if (folder / SUMMARY).exists() or not aside.exists() else read_result(aside, True)


def read_result(folder: Path, superseded: bool = False) -> Result:
    summary, record = read_summary(folder / SUMMARY), None
    with suppress(InputError):
        record = read_record(folder / RECORD)
    return Result(folder, summary, record, superseded)


@contextmanager
def explaining_damage(*runs: Result) -> Iterator[None]:
    """A missing key is blamed on a summary only if that has changed since it was written. Otherwise it is our fault."""
    try:
        yield
    except KeyError as error:
        if changed := [str(run.folder / SUMMARY) for run in runs if not is_as_written(run.summary)]:
            raise InputError(f"{changed[0]} lacks the key {error}. Rerun that run's command to rebuild it.") from error
        raise
