import pandas as pd
import pytest

from steeraudit.data import load_dataset
from steeraudit.errors import InputError


def test_a_gap_in_the_option_columns_loses_no_option():
    rows = [(f"Which colour is thing {n}?", "red", "blue", "green", "A") for n in range(9)]
    table = pd.DataFrame(rows, columns=["question", "option1", "option2", "option4", "answer"])
    with pytest.raises(InputError, match="skip a letter or number"):
        load_dataset(table)
    named = load_dataset(table, task="choices", label="answer,option1,option2,option4")
    assert named.items[0].options == ("red", "blue", "green")
