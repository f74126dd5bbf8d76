"""Formats whose cells have types: xlsx, Parquet and DataFrames. Their libraries are slow to import."""

import io
import json
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, islice
from typing import Any

from steeraudit.data import limits
from steeraudit.data.tables.header import HEAD_ROWS, Body, NumberedRow, RawTable
from steeraudit.data.text import quote
from steeraudit.errors import InputError

LAST_SHEET_ROW = 2**20


@contextmanager
def _parsing(kind: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which we do not read
            yield
    except InputError:
        raise
    except Exception as error:  # these libraries raise almost anything on a damaged file
        raise InputError(f"it is not a readable {kind} file ({error}). Save it again, or as CSV.") from None


def workbook_tables(content: bytes) -> list[RawTable]:
    """Each sheet of an xlsx file, the visible ones first."""
    import openpyxl

    with _parsing("xlsx"):
        unpacked = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist())
        limits.refuse_over(unpacked, limits.MAX_FILE_BYTES, "bytes once unpacked")
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        return [
            RawTable(
                list(islice(_sheet_rows(sheet), HEAD_ROWS)),
                partial(_read_sheet, sheet),
                "row",
                sheet=sheet.title,
            )
            for sheet in sorted(book.worksheets, key=lambda sheet: sheet.sheet_state != "visible")
        ]


def _read_sheet(sheet: Any) -> Body:
    with _parsing("xlsx"):
        return Body(f"xlsx, sheet {quote(sheet.title)}", list(_sheet_rows(sheet)))


def _sheet_rows(sheet: Any) -> Iterator[NumberedRow]:
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # some programs record a wrong size, which would cut the rows short
    total = 0
    for number, cells in enumerate(sheet.iter_rows(values_only=True), 1):
        total += len(cells)
        limits.refuse_over(number, LAST_SHEET_ROW, "rows in a sheet")
        limits.refuse_over(total, limits.MAX_CELLS, "cells")
        if cells:
            yield number, [unescape(cell) if isinstance(cell, str) else cell for cell in cells]


def parquet_table(content: bytes) -> RawTable:
    """A Parquet file, with the Hub's numbered classes under their names."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    with _parsing("Parquet"):
        file = pq.ParquetFile(pa.BufferReader(content))
        unpacked = sum(file.metadata.row_group(i).total_byte_size for i in range(file.num_row_groups))
        limits.refuse_over(unpacked, limits.MAX_FILE_BYTES, "bytes once unpacked")
        _refuse_large(file.metadata.num_rows, file.metadata.num_columns)
        header = file.schema_arrow.names

    def rows() -> Iterator[list[object]]:
        with _parsing("Parquet"):
            classes = [_class_names(file.schema_arrow.metadata, name) for name in header]
            for batch in file.iter_batches(batch_size=1024):
                columns = [
                    [names.get(cell, cell) for cell in column.to_pylist()] if names else column.to_pylist()
                    for column, names in zip(batch.columns, classes, strict=True)
                ]
                yield from map(list, zip(*columns, strict=True))

    return RawTable([(0, header)], lambda: Body("Parquet", enumerate(chain([header], rows()))), "row", keyed=True)


def _class_names(metadata: Any, column: str) -> dict[int, str]:
    with suppress(KeyError, TypeError, ValueError):
        return dict(enumerate(json.loads(metadata[b"huggingface"])["info"]["features"][column]["names"]))
    return {}


def frame_table(frame: Any) -> RawTable:
    """A DataFrame or a list of dicts, with its index as further columns where that has a name."""
    import pandas as pd

    if isinstance(frame, list | tuple) and all(isinstance(row, dict) for row in frame):
        frame = pd.DataFrame(frame, dtype=object)
    if not isinstance(frame, pd.DataFrame):
        kind = f"{type(frame).__module__}.{type(frame).__name__}"
        raise InputError(f"it is a {kind}. Give a path, a pandas DataFrame or a list of dicts.")
    _refuse_large(*frame.shape)
    if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(level=named)
    header = [str(name) for name in frame.columns]
    cells = list(frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None))
    return RawTable([(0, header)], lambda: Body("DataFrame", enumerate(chain([header], cells))), "row", keyed=True)


def _refuse_large(rows: int, columns: int) -> None:
    limits.refuse_over(rows, limits.MAX_ROWS, "rows")
    limits.refuse_over(columns, limits.MAX_COLUMNS, "columns")
    limits.refuse_over(rows * columns, limits.MAX_CELLS, "cells")
