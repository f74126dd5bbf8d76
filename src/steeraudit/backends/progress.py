"""Progress on stderr: a bar with the time left in a terminal, and an occasional line in a log."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console, RenderableType
from rich.text import Text

SECONDS_BETWEEN_LINES = 20
SECONDS_TIMED = 300  # the pace is that of the last so many, since one batch on a processor can take a minute


class Round:
    """One round of prompts. Its total is what it has to compute: those that are stored cost no time, and leave it."""

    def __init__(self, progress: "Progress", total: int, show: Callable[[float, int], None]) -> None:
        self._progress, self._show, self._total, self._done = progress, show, total, 0.0

    def found_stored(self) -> None:
        self._progress.stored += 1
        self._total -= 1

    def finish(self, prompts: float) -> None:
        if prompts:
            self._progress.computed += prompts
            self._done += prompts
            self._show(self._done, self._total)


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
    def task(self, doing: str, total: int) -> Iterator[Round]:
        console, note, time_left = Console(stderr=True), self._note, bars.TimeRemainingColumn(compact=True)
        live = self.shown and _is_live(console)

        class Bar(bars.Progress):
            def get_renderables(self) -> Iterator[RenderableType]:
                yield from super().get_renderables()
                if note:
                    yield Text(note)

        columns = (bars.TextColumn("{task.description}", markup=False), bars.BarColumn(bar_width=20), time_left)
        bar = Bar(*columns, console=console, transient=True, disable=not live, speed_estimate_period=SECONDS_TIMED)
        main, *others = doing.split(", ")
        title = main[:1].upper() + main[1:] + (", and more" if others else "")
        row = bar.add_task(f"{title}: {total:,} prompts", total=total)

        def show(done: float, new: int) -> None:
            line, now = (
                f"{title}: {done:,.0f} of {new:,} {'prompts' if new == total else 'new prompts'}",
                time.monotonic(),
            )
            bar.update(row, completed=done, total=new, description=line)
            if self.shown and not live and now - self._printed.get(title, -math.inf) > SECONDS_BETWEEN_LINES:
                [task] = bar.tasks
                print(
                    line + (f", {time_left.render(task)} left" if task.time_remaining else ""),
                    file=sys.stderr,
                    flush=True,
                )
                self._printed[title] = now

        if live:
            bar.start()
        try:
            yield Round(self, total, show)
        finally:
            if live:
                bar.stop()


def _is_live(console: Console) -> bool:
    return console.is_terminal or console.is_jupyter
