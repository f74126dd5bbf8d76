"""A finished run, as read from its folder."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import deepcopy
from functools import cached_property, reduce
from operator import getitem
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from steeraudit.core.command import with_commands
from steeraudit.errors import InputError
from steeraudit.files import file_hash, is_signed
from steeraudit.registry import COLLECTIONS
from steeraudit.runs.attempts import has_later_attempt
from steeraudit.runs.outputs import ITEMS, REPORT, Outputs
from steeraudit.runs.records import (
    RECORD,
    SUMMARY,
    Damaged,
    collection_key,
    is_as_written,
    read_record,
    read_summary,
    reading,
)
from steeraudit.runs.sharing import examples_file, shareable
from steeraudit.summary.run import Summary

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

log = logging.getLogger("steeraudit")


class Result:
    """A finished run: its `summary` (the dict in summary.json), `items`, `replies`, `scores` and `figures`.

        result = load_run("runs/demo")
        print(result.summary["claims"], result.items.head())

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

    @cached_property
    def local(self) -> Summary:
        """What the terminal shows: commands as they were typed, and the user's own text."""
        summary: Any = deepcopy(dict(self.summary))
        if (record := self.record) and "studies" in summary:
            for (*outer, key), text in record["withheld"]:
                with suppress(LookupError):  # an edited summary
                    reduce(getitem, outer, summary)[key] = text
            summary = with_commands(summary | {key: record[key] for key in ("invocation",) if key in record})
        for name, study in summary.get("studies", {}).items():
            study |= self._examples(name)
        return self._with_supersession(summary)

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

        if collection_key(self.summary) or "files" not in self.summary:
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

    @cached_property
    def items(self) -> "pd.DataFrame":
        """A row for each test item: its `text` and `label`, and its margin and answer before and after steering.

        `before`, `after` and `change` are log-odds of the target over the source, averaged over `letterings`.
        """
        from steeraudit.results.items import items_of

        return self._table(items_of)

    @cached_property
    def replies(self) -> "pd.DataFrame":
        """A row for each prompt and steer: `question`, `steer`, `reply`, `score`, and the other measures of it."""
        from steeraudit.results.items import replies_of

        return self._table(replies_of)

    @property
    def figures(self) -> "dict[str, Figure]":
        """The report's figures by name, newly drawn."""
        from steeraudit.report.document import document
        from steeraudit.report.figures import figure

        self._require_finished()
        return {chart.name: figure(chart) for chart in document(self.reported).charts}

    @property
    def methods_paragraph(self) -> str:
        """What was done and found, to paste into a paper or a rebuttal."""
        from steeraudit.report.sections.repeating import methods_paragraph

        self._require_finished()
        if collection_key(self.summary):
            raise InputError("A comparison has no one paragraph. Open one of the folders that its compare.csv names.")
        return methods_paragraph(self.reported)

    def write_pages(self, folder: Path | None = None) -> list[Path]:
        """Write report.html, and items.html beside it. Returns the files that were written."""
        from steeraudit.report.html import write_items, write_report
        from steeraudit.report.items_page import listings
        from steeraudit.results.items import further_replies

        report, items = (folder or self.folder) / REPORT, (folder or self.folder) / ITEMS
        has_items = not collection_key(self.summary)
        if has_items and items.exists() and not is_signed(items):
            log.warning("%s is not as steeraudit wrote it, so it is left alone. Move it to get a new one.", items)
            has_items = False
        try:
            if has_items:
                replies = {"open-ended": self.replies, **further_replies(self.summary, self.file)}
                write_items(self.local, listings(self.summary, self.items, replies), items)
        except Damaged:  # a summary may have been shared without the run's tables
            has_items = False
        write_report(self.reported, report, ITEMS if has_items else "")
        return [report, *([items] if has_items else [])]

    def _table(self, read: Callable[[Summary, Callable[[str], Path]], "pd.DataFrame"]) -> "pd.DataFrame":
        """A collection's is its audits' tables in one, with what tells them apart in front."""
        import pandas as pd

        self._require_finished()
        if not (key := collection_key(self.summary)):
            return read(self.summary, self.file)
        tables = []
        for folder, names in COLLECTIONS[key].audits(self.summary).items():
            run = self._audit(Path(folder))
            table = run._table(read).assign(**names, seed=run.summary["settings"]["seed"])
            tables.append(table[list(dict.fromkeys([*names, "seed", *table]))])
        return pd.concat(tables, ignore_index=True)

    def _audit(self, folder: Path) -> "Result":
        """One of a collection's audits: two folders down in its own, or a finished run that was named to it."""
        inside = self.folder.joinpath(*folder.parts[-2:])
        return load_run(inside if (inside / SUMMARY).exists() else folder)

    def _require_finished(self) -> None:
        if self.summary.get("dry_run"):
            raise InputError("A dry run has no results. Run it again without dry_run.")

    def _examples(self, study: str) -> dict[str, Any]:
        from steeraudit.runs.tables import read_rows

        with suppress(Damaged):  # it has none, or the run's tables are not here
            return read_rows(self.file(examples_file(study)))[0]
        return {}

    def _with_supersession(self, summary: Any) -> Summary:
        warnings = [f"{self.supersession} This shows the earlier run."] if self.superseded else []
        return cast(Summary, {**summary, "warnings": [*warnings, *summary["warnings"]]})

    def __repr__(self) -> str:
        verdict = self.summary.get("verdict") or self.summary.get("free_text_verdict")
        return f"Result({str(self.folder)!r}, verdict={verdict!r})"

    def _repr_html_(self) -> str | None:
        """In a notebook: the report's first screen. A dry run has none."""
        from steeraudit.report.html import notebook_html

        return notebook_html(self.reported) if not self.summary.get("dry_run") else None


def load_run(folder: str | Path) -> Result:
    """Open a run folder.

        print(load_run("runs/demo").summary["verdict"])

    This needs neither the model nor torch.
    """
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
