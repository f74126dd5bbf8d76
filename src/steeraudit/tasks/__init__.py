"""Files to items, and items to pairs in group-disjoint splits."""

from steeraudit.errors import printable
from steeraudit.tasks.dataset import Dataset
from steeraudit.tasks.describing import describe_dataset
from steeraudit.tasks.items import Contrast, Item, Pair, Split, Turn
from steeraudit.tasks.loading import load_dataset
from steeraudit.tasks.open_prompts import read_prompts
from steeraudit.tasks.phrasing import Phrasing, Wording, fill
from steeraudit.tasks.splits import Splits, fitted_keys, make_splits
from steeraudit.tasks.tables import Table, read_table
from steeraudit.tasks.task import DEMO_DATA, Label, Task, load_task

__all__ = [
    "DEMO_DATA",
    "Contrast",
    "Dataset",
    "Item",
    "Label",
    "Pair",
    "Phrasing",
    "Split",
    "Splits",
    "Table",
    "Task",
    "Turn",
    "Wording",
    "describe_dataset",
    "fill",
    "fitted_keys",
    "load_dataset",
    "load_task",
    "make_splits",
    "printable",
    "read_prompts",
    "read_table",
]
