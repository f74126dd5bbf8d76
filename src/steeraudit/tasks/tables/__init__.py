"""Files, as people really save them, to rows of text."""

from steeraudit.tasks.tables.header import MissingColumns
from steeraudit.tasks.tables.sources import file_name, is_hub, locate, read_text, warn_once
from steeraudit.tasks.tables.table import Row, Skipped, Table, TableFile, read_table

__all__ = [
    "MissingColumns",
    "Row",
    "Skipped",
    "Table",
    "TableFile",
    "file_name",
    "is_hub",
    "locate",
    "read_table",
    "read_text",
    "warn_once",
]
