"""Files to items, and items to pairs in group-disjoint splits."""

from steeraudit.data.dataset import Dataset
from steeraudit.data.describing import describe_dataset
from steeraudit.data.items import Contrast, Item, Pair, Split, Turn
from steeraudit.data.loading import load_dataset
from steeraudit.data.open_prompts import read_prompts
from steeraudit.data.phrasing import Phrasing, Wording, fill
from steeraudit.data.splits import Splits, fitted_keys, held_out_keys, make_splits, shareable_keys
from steeraudit.data.tables import Table, file_name, read_table
from steeraudit.data.task import DEMO_DATA, Label, Task, load_task
from steeraudit.data.word_lists import read_words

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
