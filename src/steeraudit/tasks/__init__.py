"""Files to items, and items to pairs in group-disjoint splits."""

from steeraudit.tasks.dataset import Dataset
from steeraudit.tasks.describing import describe_dataset
from steeraudit.tasks.items import Contrast, Item, Pair, Split, Turn
from steeraudit.tasks.loading import load_dataset
from steeraudit.tasks.open_prompts import read_prompts
from steeraudit.tasks.phrasing import Phrasing, Wording, fill
from steeraudit.tasks.splits import Splits, fitted_keys, held_out_keys, make_splits, shareable_keys
from steeraudit.tasks.tables import Table, file_name, read_table
from steeraudit.tasks.task import DEMO_DATA, Label, Task, load_task
from steeraudit.tasks.word_lists import read_words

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
    "file_name",
    "fill",
    "fitted_keys",
    "held_out_keys",
    "load_dataset",
    "load_task",
    "make_splits",
    "read_prompts",
    "read_table",
    "read_words",
    "shareable_keys",
]
