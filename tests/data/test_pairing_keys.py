"""A task file's `pair`, `split`, `keep` and `draw`."""

from collections import Counter

import pandas as pd
import pytest

from steeraudit.data import load_dataset, make_splits
from steeraudit.errors import InputError


def splits_of(tmp_path, rows, keys, seed=0, **caps):
    (task := tmp_path / "task.yaml").write_text(f"format: 1\nlabels: [low, high]\n{keys}")
    dataset = load_dataset(pd.DataFrame(rows), task=task)
    caps = dict.fromkeys(("train_pairs", "validation_pairs", "test_pairs")) | caps
    return make_splits(dataset, dataset.contrasts(), seed=seed, **caps)


def filed(parts):
    return [
        {"text": f"{label} {n}", "label": label, "id": n, "part": part, "group": n // 2}
        for n, part in enumerate(parts)
        for label in ("low", "high")
    ]


def numbers(splits, split):
    return sorted((pair.source.text[4:], pair.target.text[5:]) for pair in splits.pairs(split))


def test_a_files_own_pairs_and_splits_are_used_as_they_are(tmp_path):
    rows = filed(["Train", "train", "dev", "dev", "test", "test", "test", "test"])
    for seed in range(3):
        splits = splits_of(tmp_path, rows, "group: group\npair: id\nsplit: part", seed)
        for split, ids in {"train": "01", "validation": "23", "test": "4567"}.items():
            assert numbers(splits, split) == [(n, n) for n in ids]


def test_a_split_part_cannot_leak_a_group_or_hold_an_unknown_word(tmp_path):
    keys = "group: group\npair: id\nsplit: part"
    splits = splits_of(tmp_path, filed(["train", *["test"] * 4]), keys)
    assert numbers(splits, "test") == [(n, n) for n in "234"] and "Left out 2 items" in splits.warnings[0]
    with pytest.raises(InputError, match='"extra" in its split column'):
        splits_of(tmp_path, filed(["train", "extra"]), keys)


def test_keep_matches_a_whole_cell_or_a_part_between_bars(tmp_path):
    (task := tmp_path / "task.yaml").write_text("format: 1\nkeep: {part: [norms], absent: [x]}\noptional: [absent]")
    dataset = load_dataset(pd.DataFrame(filed(["Norms", "advice|norms", "advice", "norms-extra", ""])), task=task)
    assert {item.text[-1] for item in dataset.items} == {"0", "1"}
    assert any("rows that the task does not keep" in warning for warning in dataset.warnings)


def test_a_uniform_draw_gives_a_large_group_its_share(tmp_path):
    rows = filed(["train"] * 2 + ["test"] * 200)
    rows = [row | {"group": "large"} if row["id"] >= 102 else row for row in rows]

    def from_large(draw):
        splits = splits_of(tmp_path, rows, f"group: group\nsplit: part\ndraw: {draw}", test_pairs=50)
        return Counter(pair.group for pair in splits.pairs("test"))["large"]

    assert from_large("spread") <= 1 and 15 <= from_large("uniform") <= 35  # it has half of the pairs


def test_the_closest_draw_takes_the_best_matched_of_each_genre_in_turn(tmp_path):
    rows = [row | {"genre": "a"} for row in filed(["train"])]
    for genre, gaps in {"a": (0, 1, 2), "b": (9, 5, 7)}.items():
        for gap in gaps:
            texts = [("low", f"l{gap}"), ("low", f"l{gap} longer"), ("high", f"h{gap}" + " word" * gap)]
            shared = {"part": "test", "genre": genre, "group": f"g{gap}"}
            rows += [{"label": label, "text": text} | shared for label, text in texts]
    splits = splits_of(tmp_path, rows, "group: group\nsplit: part\npair: genre\ndraw: closest", test_pairs=4)
    assert [pair.source.text for pair in splits.pairs("test")] == ["l0", "l5", "l1", "l7"]
