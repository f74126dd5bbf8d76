"""What `try` wrote, for the terminal."""

from collections.abc import Mapping, Sequence

from rich import box
from rich.table import Table

from steeraudit.report.terminal import as_text, one_line, plain_console


def show_tried(replies: Mapping[str, Mapping[str, str]], notes: Sequence[str]) -> None:
    """`replies` is by prompt, and then by the name of the dose."""
    out = plain_console(stderr=False)
    for prompt, by_dose in replies.items():
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, leading=0)
        table.add_column(no_wrap=True)
        table.add_column(one_line(prompt), overflow="fold")
        for dose, reply in by_dose.items():
            table.add_row(as_text(dose, "bold"), one_line(reply))
        out.print(table, "")
    for note in notes:
        out.print(as_text(note, "dim"))
