"""Progress with time left, on stderr: a bar in a terminal, and an occasional line in a log."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console, RenderableType
from rich.text import Text

SECONDS_BETWEEN_LINES = 20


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
    def task(self, doing: str, total: int) -> Iterator[Callable[..., None]]:
        """Yield `advance(prompts, stored=False)`. Stored prompts cost no time, so they leave the estimate."""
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
        task = bar.add_task(f"{title}: {total:,} prompts", total=total)
        started = time.monotonic()
        finished, left = 0.0, float(total)

        def advance(prompts: float, stored: bool = False) -> None:
            nonlocal finished, left
            left -= prompts
            if stored:
                self.stored += prompts
                return
            self.computed += prompts
            now = time.monotonic()
            finished += prompts
            if not finished:
                return
            remaining = duration(max(0, left) * (now - started) / finished)
            line = f"{title}: {total - left:,.0f} of {total:,} prompts, about {remaining} left"
            bar.update(task, completed=total - left, description=line)
            if self.shown and not live and now - self._printed.get(title, -math.inf) > SECONDS_BETWEEN_LINES:
                print(line, file=sys.stderr, flush=True)
                self._printed[title] = now

        if live:
            bar.start()
        try:
            yield advance
        finally:
            if live:
                bar.stop()


def _is_live(console: Console) -> bool:
    return console.is_terminal or console.is_jupyter


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
