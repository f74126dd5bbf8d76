"""What a data set hands to files that are shared, and which files it reads."""

import json

import pandas as pd
import pytest

from steeraudit import InputError
from steeraudit.data import describe_dataset, fitted_keys, load_dataset, make_splits, shareable_keys
from steeraudit.data.text import short_hash

CUSTOMERS = [f"person{n}@example.org" for n in range(40)]
ROWS = [(f"secret {label} note {n}", label, who) for n, who in enumerate(CUSTOMERS) for label in ("calm", "cross")]
COLUMNS = {"text": "text", "label": "label", "group": "customer"}


def tickets(rows=ROWS):
    return load_dataset(pd.DataFrame(rows, columns=list(COLUMNS.values())), **COLUMNS)


def split(dataset, **options):
    caps = dict.fromkeys(("train_pairs", "validation_pairs", "test_pairs"))
    return make_splits(dataset, dataset.contrasts(), **caps, **options)


def groups_tested(dataset, keys):
    return {pair.group for pair in split(dataset, seed=3, imported=True, held_out=keys).pairs("test")}


def test_warnings_hold_no_row_group_or_path_but_check_quotes_the_rows(tmp_path):
    odd = [
        "secret blank,,person1@example.org",
        "secret, with a comma,calm,person2@example.org",
        "secret calm note 0,calm,person0@example.org",
        "secret calm note 3,cross,person3@example.org",
        '"secret stray,calm,person4@example.org\nsecret,cross,person4@example.org\nsecret",calm,person4@example.org',
        "secret café crème à côté,calm,person5@example.org",
    ]
    path = tmp_path / "tickets.csv"
    path.write_bytes("\n".join(["text,label,customer", *map(",".join, ROWS), *odd]).encode("cp1252"))
    dataset = load_dataset(path, **COLUMNS)
    assert len(dataset.warnings) == 6
    shared = " ".join([dataset.name, *dataset.warnings, *split(dataset, seed=0).warnings])
    assert "tickets.csv" in shared and "line 82" in shared
    assert not any(private in shared for private in ("secret", "example.org", str(tmp_path)))
    assert sum("secret" in warning for warning in describe_dataset(dataset, (), 0)["warnings"]) == 4


def test_a_warning_names_the_file_without_its_folder(tmp_path):
    rows = [{"question": f"What is {n} less one?", "choices": [f"a{n}", "b", "c"], "answer": 1} for n in range(5)]
    (path := tmp_path / "quiz.json").write_text(json.dumps(rows))
    (warning,) = load_dataset(path).warnings
    assert "in quiz.json could" in warning


def test_guessing_groups_reverses_no_key_and_the_groups_still_leave_the_test():
    fitted = split(tickets(), seed=0).pairs("train")
    keys = fitted_keys(fitted)
    assert not {key[1:] for key in keys} & set(map(short_hash, CUSTOMERS))
    grown = tickets([*ROWS, *((f"later {text}", label, who) for text, label, who in ROWS)])
    assert groups_tested(grown, keys) == groups_tested(grown, ()) - {pair.group for pair in fitted}


def test_an_older_files_group_hashes_hold_and_are_not_passed_on():
    old = ["g" + short_hash(who) for who in CUSTOMERS[:20]]
    expected = groups_tested(tickets(), ()) - set(CUSTOMERS[:20])
    assert groups_tested(tickets(), old) == expected
    passed_on = shareable_keys(old, tickets().items)
    assert not set(passed_on) & set(old)
    assert groups_tested(tickets(), passed_on) == expected


@pytest.mark.parametrize(
    ("row", "cause"),
    [("well, then {},calm", "too many cells"), ("note {};calm", "too few cells"), (",calm", "with no text")],
)
def test_reading_stops_when_more_than_a_fifth_of_the_rows_cannot_be_read(tmp_path, row, cause):
    def load(broken):
        good = [f"note {n},{('calm', 'cross')[n % 2]}" for n in range(100 - broken)]
        (tmp_path / "a.csv").write_text("\n".join(["text,label", *good, *map(row.format, range(broken))]))
        return load_dataset(tmp_path / "a.csv")

    assert len(load(20).items) == 80
    with pytest.raises(InputError, match=f"21 of the 100 rows .*{cause}"):
        load(21)


def test_duplicates_and_rows_left_out_on_purpose_are_not_unreadable(tmp_path):
    (task := tmp_path / "task.yaml").write_text("format: 1\nunlabelled: [later]\nskip: {label: spam}")
    rows = [("a", "calm"), ("b", "cross")] * 10 + [(f"t{n}", ("", "later", "spam")[n % 3]) for n in range(60)]
    assert len(load_dataset(pd.DataFrame(rows, columns=["text", "label"]), task=task).items) == 2
