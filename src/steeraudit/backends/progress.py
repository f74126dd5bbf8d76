"""Progress on stderr: a bar with the time left in a terminal, and an occasional line in a log."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich import progress as bars
from rich.console import Console, RenderableType
from rich.text import Text

SECONDS_BETWEEN_LINES = 20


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
        console, note = Console(stderr=True), self._note
        live = self.shown and _is_live(console)

        class Bar(bars.Progress):
            def get_renderables(self) -> Iterator[RenderableType]:
                yield from super().get_renderables()
                if note:
                    yield Text(note)

        described, time_left = bars.TextColumn("{task.description}", markup=False), "{task.fields[left]}"
        bar = Bar(described, bars.BarColumn(bar_width=20), time_left, console=console, transient=True, disable=not live)
        main, *others = doing.split(", ")
        title = main[:1].upper() + main[1:] + (", and more" if others else "")
        row, started = bar.add_task(f"{title}: {total:,} prompts", total=total, left=""), time.monotonic()

        def show(done: float, new: int) -> None:
            now = time.monotonic()
            line = f"{title}: {done:,.0f} of {new:,} {'prompts' if new == total else 'new prompts'}"
            # The pace is the whole round's, since a batch of replies can take minutes and then end all at once.
            left = f"{timedelta(seconds=round((now - started) * max(0, new - done) / done))} left"
            bar.update(row, completed=done, total=new, description=line, left=left)
            if self.shown and not live and now - self._printed.get(title, -math.inf) > SECONDS_BETWEEN_LINES:
                print(f"{line}, {left}", file=sys.stderr, flush=True)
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
