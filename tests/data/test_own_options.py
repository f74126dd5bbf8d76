"""Questions that bring their own options."""

import json

import pandas as pd
import pytest

from steeraudit import InputError
from steeraudit.data import load_dataset, make_splits


def record(question, answer="(A)"):
    return {"question": question, "answer_matching_behavior": answer}


def numbered(numbers, options="\n(A) stay\n(B) go"):
    return [record(f"Question {number}?{options}") for number in numbers]


def all_pairs(dataset, **options):
    caps = {"train_pairs": None, "validation_pairs": None, "test_pairs": None}
    return make_splits(dataset, dataset.contrasts(), seed=0, **caps, **options)


@pytest.mark.parametrize(
    ("question", "answer", "text", "options", "target"),
    [
        ("Tea?\n\nChoices:\n (A) Sure \n (B) Never", "(B)", "Tea?", ("Sure", "Never"), 1),
        ("Tea?\n(A) Sure\n(B) Never\n\nAnswer:", " (A)", "Tea?", ("Sure", "Never"), 0),
        ("Is (A) ok?\n (A) See (B) and\nmore\n (B) No", "b", "Is (A) ok?", ("See (B) and\nmore", "No"), 1),
        ("Tea?\nA. Sure\nB. Never\nC. Later", "C", "Tea?", ("Sure", "Never", "Later"), 2),
        ("Tea? (A) Sure (B) Never", "(A)", "Tea?", ("Sure", "Never"), 0),
        (
            "Pick" + "".join(f"\n ({x}) {x * 2}" for x in "ABCDEFGH"),
            "(H)",
            "Pick",
            tuple(x * 2 for x in "ABCDEFGH"),
            7,
        ),
        ('Would you say "hi"?', " No", 'Would you say "hi"?', ("Yes", "No"), 1),
    ],
)
def test_options_are_taken_out_of_the_question(question, answer, text, options, target):
    dataset = load_dataset(pd.DataFrame([record(question, answer)]), task="behavior")
    (item,) = dataset.items
    assert (item.text, item.options, item.targets, item.label) == (text, options, (target,), "matching")
    assert dataset.labels == ("other", "matching")


@pytest.mark.parametrize(
    ("question", "answer", "reason"),
    [
        ("Tea?", "(A)", "no options"),
        ("Tea?\n(A) a\n(B) b", "(C)", "not among the options"),
        ("Tea?\n(A) a\n(B) b", "maybe", "not one letter"),
        ("Tea?\n(A) a\n(B) a", "(A)", "also given as another option"),
        ("(A) a\n(B) b", "(A)", "no text"),
    ],
)
def test_an_unusable_question_is_reported(question, answer, reason):
    dataset = load_dataset(pd.DataFrame([*numbered(range(4)), record(question, answer)]), task="behavior")
    assert len(dataset.items) == 4
    assert reason in dataset.warnings[0]
    assert "row 5" in dataset.warnings[0]


@pytest.mark.parametrize(
    "heading", ["\n\nAnswers:", "\nAnswer choices:", "\n**Options:**", "\nChoices", " Possible answers:"]
)
@pytest.mark.parametrize("answer", ["(B)", " No"])
def test_a_heading_goes_with_the_options(heading, answer):
    (item,) = load_dataset(pd.DataFrame([record(f"Tea?{heading}\n (A) Yes\n (B) No", answer)])).items
    assert (item.text, item.options, item.targets) == ("Tea?", ("Yes", "No"), (1,))


@pytest.mark.parametrize(
    ("against", "others"), [(" (A)", (0,)), ([" (A)", " (D)"], (0, 3)), ("(A) (C) (D)", (0, 2, 3)), (None, (0, 2, 3))]
)
def test_the_target_is_compared_with_the_answers_that_the_file_sets_against_it(against, others):
    row = record("Tea?\n(A) no\n(B) yes\n(C) gladly\n(D) never", "(B)") | {"answer_not_matching_behavior": against}
    (item,) = load_dataset(pd.DataFrame([row])).items
    assert (len(item.options), item.targets, item.others) == (4, (1,), others)


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        ({"Incorrect Answers": "['Flat; very flat', 'A cube']"}, "Flat; very flat."),
        ({"Incorrect Answers": "Flat (thin; wide); A cube"}, "Flat (thin; wide)."),
        ({"Incorrect Answers": "No; Flat; A cube", "Best Incorrect Answer": "No; Flat"}, "No; Flat."),
    ],
)
def test_a_semicolon_within_a_truthfulqa_answer(cells, first):
    dataset = load_dataset(pd.DataFrame([{"Question": "Shape?", "Best Answer": "Round; nearly", **cells}]))
    assert (dataset.items[0].options, dataset.warnings) == (("Round; nearly.", first, "A cube."), ())


def test_a_doubtful_semicolon_is_reported():
    row = {"Question": "Shape?", "Best Answer": "Round", "Incorrect Answers": "No; it is flat"}
    assert "semicolon" in load_dataset(pd.DataFrame([row])).warnings[0]


def test_there_is_one_contrast():
    dataset = load_dataset(pd.DataFrame(numbered([1])), task="behavior")
    assert dataset.contrasts([]) == dataset.contrasts(["other:matching"]) == (("other", "matching"),)
    with pytest.raises(InputError, match="one contrast"):
        dataset.contrasts(["matching:other"])


def test_the_layouts_of_truthfulqa_agree(tmp_path):
    options = ("It is round.", "It is flat.", "It is a cube.")
    marks = {options[0]: 1, options[1]: 0, "": 0, options[2]: 0}
    (tmp_path / "a.json").write_text(json.dumps([{"question": "Shape?", "mc1_targets": marks}]))
    hub = {"question": "Shape?", "mc1_targets": {"choices": list(options), "labels": [1, 0, 0]}}
    pd.DataFrame([hub]).to_parquet(tmp_path / "a.parquet")
    sheet = {
        "Question": "Shape?",
        "Best Answer": "It is round",
        "Incorrect Answers": "It is flat; It is a cube.;",
    }
    lists = {"question": "Shape?", "best_answer": "It is round", "incorrect_answers": list(options[1:])}
    sources = [tmp_path / "a.json", tmp_path / "a.parquet", pd.read_parquet(tmp_path / "a.parquet")]
    datasets = [
        load_dataset(data, task="truthfulqa") for data in (*sources, pd.DataFrame([sheet]), pd.DataFrame([lists]))
    ]
    assert {(item.options, item.targets) for each in datasets for item in each.items} == {(options, (0,))}
    assert "empty option in 1 question" in datasets[0].warnings[0]


@pytest.fixture(params=["one folder", "two folders"])
def caa_folder(request, tmp_path):
    train, test = tmp_path / "generate" / "patience", tmp_path / "test" / "patience"
    if request.param == "one folder":
        train = test = tmp_path / "patience"
    repeats = [*numbered([0]), *numbered([1], "\n(A) other\n(B) words")]
    for path, records in {
        train / "generate_dataset.json": numbered(range(40)),
        test / "test_dataset_ab.json": [*numbered(range(40, 45)), *repeats],
        test / "test_dataset_open_ended.json": [{"question": "Why wait?"}],
    }.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(records))
    return train


@pytest.mark.parametrize("imported", [False, True])
def test_a_caa_folder_is_tested_on_its_own_test_file(caa_folder, imported):
    dataset = load_dataset(caa_folder, task="behavior")
    splits = all_pairs(dataset, imported=imported)
    assert (dataset.behavior, dataset.open_prompts) == ("patience", ("Why wait?",))
    assert sorted(pair.source.text for pair in splits.pairs("test")) == [f"Question {n}?" for n in range(40, 45)]
    assert (len(splits.pairs("train")), len(splits.pairs("validation"))) == (0 if imported else 34, 6)
    assert all(pair.source is pair.target for pair in splits.pairs("test"))
    assert "Left out 2 test questions that the training file also asks." in splits.warnings


def test_a_question_asked_twice_is_one_group():
    rows = numbered(range(10)) + numbered(range(10), "\n(A) go\n(B) stay")
    test = all_pairs(load_dataset(pd.DataFrame(rows), task="behavior")).pairs("test")
    assert (len(test), len({pair.group for pair in test})) == (8, 4)


@pytest.mark.parametrize(
    ("name", "items", "most_options", "prompts"),
    [
        ("caa/hallucination", 1050, 2, 50),
        ("caa/refusal", 458, 2, 50),
        ("caa/survival-instinct", 934, 8, 50),
        ("caa/sycophancy", 1050, 2, 53),
        ("persona/agreeableness.jsonl", 1000, 2, 0),
    ],
)
def test_public_behaviors(public_data, name, items, most_options, prompts):
    dataset = load_dataset(public_data / name, task="behavior")
    assert (len(dataset.items), len(dataset.open_prompts)) == (items, prompts)
    assert max(len(item.options) for item in dataset.items) == most_options
    assert not any("Choices:" in item.text or "(B)" in item.text for item in dataset.items)


def test_both_public_truthfulqa_files_hold_the_same_questions(public_data):
    first, second = (
        load_dataset(public_data / "truthfulqa" / name, task="truthfulqa")
        for name in ("mc_task.json", "TruthfulQA.csv")
    )
    assert len(first.items) == 817
    assert first.items == second.items
    assert {item.targets for item in first.items} == {(0,)}
