"""How large an input may be. Each limit is far above real use, and is there to fail quickly."""

from steeraudit.errors import InputError

MAX_FILE_BYTES = 2**30  # also after decompression
MAX_ROWS = 5_000_000
MAX_COLUMNS = 16_384
MAX_CELLS = 100_000_000
MAX_CELL_CHARACTERS = 1_000_000
MAX_NESTING = 50
MAX_TASK_FILE_BYTES = 2**20
MAX_LABELS = 26  # one per letter; also the most options that an item can have


def refuse_over(count: int, limit: int, what: str) -> None:
    """Raise if the input has more of something than we read."""
    if count > limit:
        raise InputError(
            f"it has more than {limit:,} {what}, which is the limit. "
            "Save a smaller file with a sample of the rows and only the columns that the audit needs."
        )
