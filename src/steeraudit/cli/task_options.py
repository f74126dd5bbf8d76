"""The argument and options that say how to read the data, for every command that reads some."""

from typing import Annotated

import typer

PANEL = "Data"

# A str, because Path would fold the double slash in hf://.
DataArgument = Annotated[
    str,
    typer.Argument(
        metavar="DATA",
        help="A CSV, TSV, JSON, JSON Lines, Parquet or xlsx file, a CAA folder, or an hf://datasets/ file.",
    ),
]
TaskOption = Annotated[
    str | None,
    typer.Option(
        "--task",
        metavar="NAME|FILE",
        help="choices, pairs, behavior, truthfulqa, boolq, sentiment, mnli, normbank, sc101, or a YAML task file. "
        "Default: the one that fits the columns.",
        rich_help_panel=PANEL,
    ),
]
TextOption = Annotated[
    str | None,
    typer.Option(
        "--text",
        metavar="COLUMN|TEMPLATE",
        help=r'The text: a header, a column number from 1, or a template such as "{passage}\n{question}".',
        rich_help_panel=PANEL,
    ),
]
LabelOption = Annotated[
    str | None,
    typer.Option(
        "--label",
        metavar="COLUMN",
        help="The label column. choices: ANSWER[,OPTION,...] or RIGHT,WRONG,.... pairs: WANTED,UNWANTED.",
        rich_help_panel=PANEL,
    ),
]
GroupOption = Annotated[
    str | None,
    typer.Option(
        "--group",
        metavar="COLUMN",
        help='The column that marks matched items; "" ignores the groups of the task.',
        rich_help_panel=PANEL,
    ),
]
QuestionOption = Annotated[
    str | None,
    typer.Option("--question", metavar="TEXT", help="What to ask about each item.", rich_help_panel=PANEL),
]
AgainstRestOption = Annotated[
    str | None,
    typer.Option(
        "--against-rest",
        metavar="LABEL",
        help='Keep this label and merge all others into "other".',
        rich_help_panel=PANEL,
    ),
]
ContrastOption = Annotated[
    list[str] | None,
    typer.Option(
        "--contrast",
        metavar="SOURCE:TARGET",
        help="Steer from one label toward another. Repeatable; by default, every pair of labels.",
        rich_help_panel=PANEL,
    ),
]
