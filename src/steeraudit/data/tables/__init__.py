"""Files, as people really save them, to rows of text."""

from steeraudit.data.tables.header import MissingColumns, cell_text, header_key
from steeraudit.data.tables.sources import file_name, is_hub, locate, read_text
from steeraudit.data.tables.table import (
    A_DATAFRAME,
    JSON_START,
    SAMPLE_ROWS,
    Row,
    Skipped,
    Table,
    TableFile,
    read_table,
)
from steeraudit.data.tables.templates import fill_lines, parts_of

__all__ = [
    "A_DATAFRAME",
    "JSON_START",
    "SAMPLE_ROWS",
    "MissingColumns",
    "Row",
    "Skipped",
    "Table",
    "TableFile",
    "cell_text",
    "file_name",
    "fill_lines",
    "header_key",
    "is_hub",
    "locate",
    "parts_of",
    "read_table",
    "read_text",
]
