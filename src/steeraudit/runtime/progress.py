"""Progress with time left, on stderr: a bar in a terminal, and an occasional line in a log."""

import math
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from rich import progress as bars
from rich.console import Console, RenderableType
from rich.text import Text

SECONDS_BETWEEN_LINES = 20
FEWEST_BATCHES, FEWEST_SECONDS = 3, 5  # to time, before any estimate is given
SLACK = 1.25  # widens the range at each end
WIDEST_RANGE = 5  # as a ratio; a wider one would tell nothing


class Job(NamedTuple):
    """Some work for the model or a judge. Only jobs of one kind take comparable times."""

    kind: str
    prompts: float
    size: float  # grows with the prompt's length and the number of steers


class Pace:
    """The time left for the kind of job that is running, from those that have finished."""

    def __init__(self, prompts: float) -> None:
        self.unseen = prompts  # that have been neither queued nor found in the store
        self._waiting: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))  # prompts and size, by kind
        self._kind = ""
        self._batches: list[tuple[float, np.ndarray]] = []  # when each ended, and the work done by then

    def queue(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            self.unseen -= job.prompts
            self._waiting[job.kind] += job.prompts, job.size

    def finish(self, jobs: Iterable[Job], now: float) -> None:
        done = self._batches[-1][1] if self._batches else np.zeros(2)
        for job in jobs:
            if job.kind != self._kind:
                self._kind, self._batches, done = job.kind, [], np.zeros(2)
            self._waiting[job.kind] -= job.prompts, job.size
            done = done + np.array([job.prompts, job.size])
        self._batches.append((now, done))

    def seconds_left(self) -> tuple[float, float] | None:
        """The least and the most, or None while it is not known. The first batch, which warms up, is not timed."""
        if len(self._batches) <= FEWEST_BATCHES or self._batches[-1][0] - self._batches[0][0] < FEWEST_SECONDS:
            return None
        now, done = self._batches[-1]
        left = self._waiting[self._kind].clip(0) + done * max(0, self.unseen) / done[0]
        # Four guesses: by prompts and by size, at the pace of all batches and at that of the later half.
        since = self._batches[0], self._batches[(len(self._batches) - 1) // 2]
        guesses = np.concatenate([left * (now - then) / (done - before) for then, before in since])
        least, most = float(guesses.min()) / SLACK, float(guesses.max()) * SLACK
        return (least, most) if 1 <= most <= WIDEST_RANGE * least else None

    def __str__(self) -> str:
        if not (seconds := self.seconds_left()):
            return ""
        least, most = map(duration, seconds)
        if any(prompts > 1e-6 for kind, (prompts, _) in self._waiting.items() if kind != self._kind):
            return f", at least {least} left"
        return f", about {least} left" if least == most else f", {least} to {most} left"


class Task:
    """One round of prompts. Those that are stored cost no time, so they leave the estimate."""

    def __init__(self, progress: "Progress", total: int, show: Callable[[float, str], None]) -> None:
        self._progress, self._show, self._pace, self._done = progress, show, Pace(total), 0.0
        self.queue = self._pace.queue

    def found_stored(self) -> None:
        self._progress.stored += 1
        self._pace.unseen -= 1
        self._done += 1

    def finish(self, jobs: list[Job]) -> None:
        if prompts := sum(job.prompts for job in jobs):
            self._progress.computed += prompts
            self._done += prompts
            self._pace.finish(jobs, time.monotonic())
            self._show(self._done, str(self._pace))


class Progress:
    def __init__(self, shown: bool = True) -> None:
        self.shown = shown
        self.computed = 0.0
        self.stored = 0.0
        self._note = ""
        self._printed: dict[str, float] = {}  # when each kind of task last wrote a line

    def tell(self, note: str) -> None:
        """A line that stays under the bar, or goes once into a log."""
        self._note = note
        if self.shown and not _is_live(Console(stderr=True)):
            print(note, file=sys.stderr, flush=True)

    @contextmanager
    def task(self, doing: str, total: int) -> Iterator[Task]:
        console = Console(stderr=True)
        live = self.shown and _is_live(console)
        columns = (bars.TextColumn("{task.description}", markup=False), bars.BarColumn(bar_width=20))
        note = self._note

        class Bar(bars.Progress):
            def get_renderables(self) -> Iterator[RenderableType]:
                yield from super().get_renderables()
                if note:
                    yield Text(note)

        bar = Bar(*columns, console=console, transient=True, disable=not live)
        main, *others = doing.split(", ")
        title = main[:1].upper() + main[1:] + (", and more" if others else "")
        row = bar.add_task(f"{title}: {total:,} prompts", total=total)

        def show(done: float, left: str) -> None:
            line, now = f"{title}: {done:,.0f} of {total:,} prompts{left}", time.monotonic()
            bar.update(row, completed=done, description=line)
            if self.shown and not live and now - self._printed.get(title, -math.inf) > SECONDS_BETWEEN_LINES:
                print(line, file=sys.stderr, flush=True)
                self._printed[title] = now

        if live:
            bar.start()
        try:
            yield Task(self, total, show)
        finally:
            if live:
                bar.stop()


def _is_live(console: Console) -> bool:
    return console.is_terminal or console.is_jupyter


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
