"""Pairs and splits."""

from collections import Counter
from itertools import combinations

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from steeraudit import InputError
from steeraudit.data import DEMO_DATA, fitted_keys, held_out_keys, load_dataset, make_splits
from steeraudit.data import splits as splitting
from steeraudit.data.splits import SPLITS, Partition

DEMO = load_dataset(DEMO_DATA, task="sentiment")
UNGROUPED = load_dataset(DEMO_DATA, task="sentiment", group="")


def load(rows, grouped=True):
    frame = pd.DataFrame(rows, columns=["text", "label", "group"])
    return load_dataset(frame, text="text", label="label", group="group" if grouped else None)


def matched(groups, per_label=1, labels="ab"):
    return load([(f"{g} {a} {n}", a, g) for g in range(groups) for a in labels for n in range(per_label)])


def split(dataset, contrasts=None, cap=None, seed=0, **options):
    caps = {"train_pairs": cap, "validation_pairs": cap, "test_pairs": cap}
    return make_splits(dataset, contrasts or dataset.contrasts(), seed=seed, **caps, **options)


def items(pairs):
    return [item for pair in pairs for item in (pair.source, pair.target)]


def sizes(splits):
    return [len(splits.pairs(name, splits.contrasts[0])) for name in SPLITS]


TEXTS = st.builds(str.format, st.sampled_from(["t {}", "T  {}"]), st.integers(0, 60))
ROWS = st.lists(st.tuples(TEXTS, st.sampled_from("abc"), st.integers(0, 20)), min_size=15, max_size=60)


@given(ROWS, st.booleans(), st.booleans(), st.integers(0, 9))
def test_no_group_pair_or_text_is_in_two_splits(rows, grouped, imported, seed):
    dataset = load([*rows, ("x", "a", 0), ("y", "b", 0)], grouped)
    splits, _ = splitting.pair_up(dataset, dataset.contrasts(), seed, {}, imported)
    for first, second in combinations(map(splits.pairs, SPLITS), 2):
        assert not {pair.group for pair in first} & {pair.group for pair in second}
        texts = [{tuple(item.text.lower().split()) for item in items(pairs)} for pairs in (first, second)]
        assert not texts[0] & texts[1]
    pairs = [pair for name in SPLITS for pair in splits.pairs(name)]
    assert len({pair.id for pair in pairs}) == len(pairs)
    assert set(Counter((pair.contrast, item.id) for pair in pairs for item in items([pair])).values()) <= {1}
    for pair in pairs:
        assert (pair.source.label, pair.target.label) == pair.contrast
        assert pair.source.text.lower().split() != pair.target.text.lower().split()
        assert pair.source.group == pair.target.group == (pair.group if grouped else None)
        assert grouped or pair.group == pair.id


@given(ROWS, st.booleans())
def test_row_order_does_not_matter(rows, grouped):
    rows = [*rows, ("x", "a", 0), ("y", "b", 0)]
    assert load(rows, grouped).items == load(rows[::-1], grouped).items


def test_a_leak_would_be_caught_at_run_time(monkeypatch):
    monkeypatch.setattr(splitting, "partition", lambda *_: Partition(dict.fromkeys(SPLITS, DEMO.items), []))
    with pytest.raises(RuntimeError, match="splits overlap"):
        split(DEMO)


@pytest.mark.parametrize("dataset", [DEMO, UNGROUPED, matched(20, 3, "abc")])
def test_caps_and_other_contrasts_only_select(dataset):
    whole = split(dataset)
    for contrast in whole.contrasts:
        for cap in (2, 11):
            part = split(dataset, [contrast], cap)
            assert [part.pairs(name) for name in SPLITS] == [whole.pairs(name, contrast)[:cap] for name in SPLITS]


def test_a_cap_is_spread_over_groups_in_an_order_that_contrasts_share():
    splits = split(matched(20, 3, "abc"), cap=10)
    orders = {tuple(pair.group for pair in splits.pairs("test", contrast)) for contrast in splits.contrasts}
    (order,) = orders
    assert len(set(order[:8])) == 8
    assert order[8:] == order[:2]


def test_the_seed_decides_and_the_result_is_the_same_everywhere():
    groups = [[pair.group for pair in split(DEMO, seed=seed).pairs("test")] for seed in (0, 1)]
    assert set(groups[0]) != set(groups[1])
    assert groups[0][:3] == ["kitchen", "coach", "market"]


def test_shares_move_with_the_size_of_the_data():
    assert sizes(split(matched(100))) == [45, 15, 40]
    assert sizes(split(matched(6000))) == [4800, 600, 600]


def test_a_rare_label_reaches_every_split():
    dataset = load([(f"t{n}", "rare" if n < 10 else "usual", 0) for n in range(200)], grouped=False)
    assert all(min(sizes(split(dataset, seed=seed))) > 0 for seed in range(10))


def test_an_imported_vector_is_tested_on_all_but_a_small_slice():
    assert sizes(split(matched(100), imported=True)) == [0, 15, 85]


def test_an_imported_vectors_test_pairs_begin_with_a_built_ones():
    built, imported = (split(matched(100), imported=imported).pairs("test") for imported in (False, True))
    assert imported[: len(built)] == built and len(built) == 40


@pytest.mark.parametrize("imported", [False, True])
@pytest.mark.parametrize("change", ["nothing", "wording and groups", "texts", "no groups"])
def test_a_vector_is_never_tested_on_what_it_was_fitted_on(imported, change):
    fitted = split(DEMO, DEMO.contrasts()[:1]).pairs("train")
    frame = pd.read_csv(DEMO_DATA)
    seen = frame[frame.group.isin({pair.group for pair in fitted})]
    if change == "wording and groups":
        dataset = load(frame.assign(group="new " + frame.group, text=frame.text.str.upper()).to_numpy())
    elif change == "texts":
        dataset = load(frame.assign(text=frame.text + " Truly.").to_numpy())
    else:
        dataset = DEMO if change == "nothing" else UNGROUPED
    if change == "no groups":
        seen = seen[seen.label != "positive"]
    # A vector file names no group, so only the fitted items themselves can tell groups whose every text has changed.
    keys = held_out_keys(items(fitted)) if change == "texts" else fitted_keys(fitted)
    splits = split(dataset, seed=5, imported=imported, held_out=keys)
    tested = {item.text.removeprefix("Text: ").removesuffix(" Truly.").lower() for item in items(splits.pairs("test"))}
    assert len(tested) > 30
    assert not tested & set(seen.text.str.lower())
    assert "the vector was fitted on" in splits.warnings[0]


def test_too_few_pairs_names_the_counts_and_the_fix():
    with pytest.raises(InputError, match=r"a:b: 1 training pair .* 1 test group .* from 2 a and 2 b items"):
        split(matched(2))
    with pytest.raises(InputError, match=r'both labels occur in 0 groups.*--group ""'):
        split(load([(f"t{n}", "ab"[n % 2], n) for n in range(50)]))
    with pytest.raises(InputError, match="20 groups share a text"):
        split(load([(text, label, n) for n in range(20) for text, label in (("same", "a"), (f"t{n}", "b"))]))
    with pytest.raises(InputError, match=r"--test-pairs is 1\. It must be at least 2"):
        split(DEMO, cap=1)
