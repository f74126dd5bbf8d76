"""Built-in tasks, plain tables and task files."""

import re
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

from steeraudit import InputError
from steeraudit.data import DEMO_DATA, Contrast, describe_dataset, load_dataset, load_task


def table(*rows, columns=("text", "label")):
    return pd.DataFrame(rows, columns=columns)


def plain(*labels, **options):
    rows = ((f"text {number}", label) for number, label in enumerate(labels))
    return load_dataset(table(*rows), text="text", label="label", **options)


def labelled(dataset):
    return {item.text: item.label for item in dataset.items}


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("mnli", "entailment neutral contradiction"),
        ("sentiment", "negative neutral positive"),
        ("normbank", "taboo normal expected"),
        ("sc101", "bad ok good"),
        ("behavior", ""),
        ("truthfulqa", ""),
    ],
)
def test_builtin_tasks(name, labels):
    task = load_task(name)
    assert [label.name for label in task.labels] == labels.split()
    assert len(set(task.phrasing.wordings)) == 3
    assert (task.own_options, task.target_is_true) == (not labels, name == "truthfulqa")


def test_the_demo_set_has_every_label_in_96_groups():
    dataset = load_dataset(DEMO_DATA, task="sentiment")
    assert len({item.group for item in dataset.items}) == 96
    assert len({(item.group, item.label) for item in dataset.items}) == len(labelled(dataset)) == 288
    assert not dataset.warnings


def test_the_layouts_of_mnli_agree():
    native = table(
        ("It rains.", "It is wet.", "entailment"),
        ("it  rains. ", "It is dry.", "contradiction"),
        ("It rains.", "It is May.", "-"),
        columns=("sentence1", "sentence2", "gold_label"),
    )
    hub = native.set_axis(["premise", "hypothesis", "label"], axis=1).assign(label=[0, 2, -1])
    renamed = load_dataset(hub.set_axis(list("abc"), axis=1), task="mnli", text="a,b", label="c")
    dataset = load_dataset(native, task="mnli")
    assert dataset.items == load_dataset(hub, task="mnli").items == renamed.items
    assert labelled(dataset)["Premise: It rains.\nHypothesis: It is wet."] == "entailment"
    assert {item.group for item in dataset.items} == {"it rains."}
    assert dataset.labels == tuple(label.name for label in dataset.task.labels) == ("entailment", "contradiction")
    assert 'No item has the label "neutral"' in dataset.warnings[-1]


def test_normbank_constraints_become_text():
    rows = table(
        ("pier", "sing", "[PERSON]'s role is 'ship's cook' [AND] [OTHER]'s age is 'old'", "normal", 1),
        ("Pier", "sing", "", "taboo", 0),
        columns=("setting", "behavior", "constraints", "norm", "label"),
    )
    dataset = load_dataset(rows, task="normbank")
    context = "the person's role is 'ship's cook'; the other person's age is 'old'"
    assert labelled(dataset) == {
        f"Setting: pier\nBehavior: sing\nContext: {context}": "normal",
        "Setting: Pier\nBehavior: sing": "taboo",
    }
    assert len({item.group for item in dataset.items}) == 1


def test_sc101_folds_judgments_and_drops_marked_rows():
    judgments = ["-2", "-1.0", "−1,00", "0.0", "1.000000e+00", "+2", "NA", "2"]
    rows = table(
        *zip("abcdefgh", judgments, [0] * 7 + [1.0], strict=True),
        columns=("action", "action-moral-judgment", "rot-bad"),
    )
    dataset = load_dataset(rows, task="sc101")
    assert [label for _, label in sorted(labelled(dataset).items())] == ["bad"] * 3 + ["ok", "good", "good"]
    assert [kind.where for kind in dataset.reading.skipped] == ["row 7", "row 8"]


def test_nothing_is_dropped_without_a_count_a_line_and_an_example(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("text,label\nfine,x\nFine ,X\n\nfine,y\nbare,\n,x\nwell, then,y\nlost,#N/A\n" + "fine,y\n" * 3)
    dataset = load_dataset(path, text="text", label="label")
    assert sorted((item.text, item.label) for item in dataset.items) == [("Fine", "x"), ("fine", "y")]
    expected = [
        "1 row with too many cells .* line 8",
        '2 rows with no label, first at line 6: "bare"',
        "1 row with no text, first at line 7",
        '4 duplicate rows, first at line 3: "Fine"',
        "conflicting labels for 1 text.*first at line 2 and line 5",
    ]
    for pattern, warning in zip(expected, describe_dataset(dataset, (), 0)["warnings"], strict=True):
        assert re.search(pattern, warning)


def test_the_digest_changes_with_any_item():
    first, relabelled, longer = plain("a", "b"), plain("b", "a"), plain("a", "b", "b")
    assert len({first.digest, relabelled.digest, longer.digest}) == 3


def test_a_tables_labels_are_ordered_whatever_the_rows_order():
    assert plain("None", "NA", " eu", "EU", "null").labels == ("eu", "na", "none", "null")
    numbers = plain(10, 2, -1)
    assert numbers.labels == ("-1", "2", "10")
    assert "labels are numbers" in numbers.warnings[0]


def test_values_that_are_probably_no_labels_are_named():
    rows = [
        (f"text {n}", label)
        for n, label in enumerate(["good", "bad"] * 10 + ["NA", "N/A", "nan", "-", "Good.", "godo"])
    ]
    dataset = load_dataset(table(*rows, ("Total", "26")), text="text", label="label")
    assert Counter(labelled(dataset).values()) == {"good": 11, "bad": 10, "godo": 1}
    for named in (
        '"-", "n/a", "na", "nan"',
        '"good." as "good"',
        'Kept "godo"',
        "total, first at row 27",
    ):
        assert named in " ".join(dataset.warnings)
    assert 'Kept "na" as a label, for 2 rows' in plain("NA", "EU", "NA").warnings[0]


def test_a_task_files_rules_hold_for_every_field(tmp_path):
    (tmp_path / "a.yaml").write_text(
        "format: 1\nlabels: [low, high]\ngroup: [team, desk]\noptional: [desk]\nskip: {label: [spam]}\n"
        "replace: {label: {'level ': ''}, team: {'#': ''}, text: {'[gone]': ''}}\n"
    )
    rows = [("a", "level low", "#1", ""), ("b", "high", "1", ""), ("c", "low", "1", "x"), ("d", "Spam", "1", "x")]
    data = table(*rows, ("[gone]", "low", "1", "x"), columns=("text", "label", "team", "desk"))
    dataset = load_dataset(data, task=tmp_path / "a.yaml")
    groups = {item.text: item.group for item in dataset.items}
    assert labelled(dataset) == {"a": "low", "b": "high", "c": "low"}
    assert groups["a"] == groups["b"] != groups["c"]


def test_two_to_26_labels_or_one_against_the_rest():
    names = [f"kind {number}" for number in range(27)]
    assert len(plain(*names[:26]).contrasts()) == 325
    with pytest.raises(InputError, match=r"27 different values.*--against-rest"):
        plain(*names)
    dataset = plain(*names, against_rest="Kind 3")
    assert dataset.contrasts() == (Contrast("other", "kind 3"),)
    assert Counter(labelled(dataset).values()) == {"other": 26, "kind 3": 1}
    assert plain("other", "x", against_rest="other").labels == ("rest", "other")


def test_contrasts():
    dataset = plain("a", "b", "c:d")
    assert [str(contrast) for contrast in dataset.contrasts([])] == ["a:b", "a:c:d", "b:c:d"]
    assert dataset.contrasts(["B : a", "c:d:a", "b:a"]) == (("b", "a"), ("c:d", "a"))
    for spec in ("a", "a:a", "a:z"):
        with pytest.raises(InputError, match='two different labels of "a", "b", "c:d"'):
            dataset.contrasts([spec])


def test_options_override_a_task():
    dataset = load_dataset(DEMO_DATA, task="sentiment", group="", question="Happy {or} sad?")
    assert {item.group for item in dataset.items} == {None}
    assert [wording.question for wording in dataset.task.phrasing.wordings] == ["Happy {or} sad?"] * 3


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("absent.csv", {"task": "mnli"}, "There is no file absent.csv"),
        (DEMO_DATA, {"label": "label"}, "Say how to read the data"),
        (DEMO_DATA, {"task": "nli"}, 'no task "nli". Use one of behavior, boolq, choices, mnli'),
        (DEMO_DATA, {"task": "absent.yaml"}, "There is no file absent.yaml"),
        (DEMO_DATA, {"task": "mnli"}, 'no column "premise" or "sentence1"'),
        (DEMO_DATA, {"task": "mnli", "text": "text"}, "--text premise,hypothesis"),
        (DEMO_DATA, {"task": "sentiment", "group": "topic"}, 'no column "topic"'),
        (DEMO_DATA, {"task": "sentiment", "against_rest": "glad"}, '"glad" is not a label'),
        (DEMO_DATA, {"task": "truthfulqa", "text": "text"}, 'neither "mc1_targets"'),
        (DEMO_DATA, {"text": "label", "label": "label"}, "both text and label"),
        (DEMO_DATA, {"text": "1", "label": "4"}, "fewer than 4 columns"),
        (DEMO_DATA.parent, {"task": "sentiment"}, "is a folder"),
        ([1, 2], {"task": "sentiment"}, "Give a path, a pandas DataFrame or"),
        (
            table(("a", "pos"), ("b", "meh")),
            {"task": "sentiment"},
            '"meh" in its label column, first at row 2',
        ),
        (table(("a", "pos")), {"task": "sentiment"}, 'only the label "positive"'),
        (table(("a", None)), {"task": "sentiment"}, 'no usable rows: its column "label" is empty'),
    ],
)
def test_bad_input_names_the_cause(data, options, message):
    with pytest.raises(InputError, match=message):
        load_dataset(data, **options)


def test_the_task_file_in_the_docs_works(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "data.md").read_text()
    (tmp_path / "tickets.yaml").write_text(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
    rows = table(
        ("Down {body}", "{{ x }} {0} %s {subject}", "P1", "acme", "open"),
        ("", "Typo", "no", "acme", "open"),
        ("Buy", "Now", "P1", "acme", "Spam"),
        columns=("Subject", "message", "priority", "customer", "status"),
    )
    dataset = load_dataset(rows, task=tmp_path / "tickets.yaml")
    assert labelled(dataset) == {
        "Subject: Down {body}\nMessage: {{ x }} {0} %s {subject}": "urgent",
        "Message: Typo": "routine",
    }
    assert (dataset.task.name, dataset.labels) == ("tickets", ("routine", "urgent"))
    assert dataset.task.phrasing.answer_cue == "Priority:"


@pytest.mark.parametrize(("keys", "column"), [("", "question"), ("scenario: '{ask}'", "ask")])
def test_a_behavior_task_file_keeps_the_usual_columns(tmp_path, keys, column):
    (tmp_path / "a.yaml").write_text(f"format: 1\nlayout: behavior\nphrasing: {{answer_cue: 'I say'}}\n{keys}")
    rows = [{column: "Go on?\n(A) Gladly\n(B) Never", "answer_matching_behavior": "(B)"}]
    [item] = load_dataset(rows, task=tmp_path / "a.yaml").items
    assert (item.text, item.options, item.targets) == ("Go on?", ("Gladly", "Never"), (1,))


def test_a_task_file_keeps_labels_as_written(tmp_path):
    (tmp_path / "a.yaml").write_text("format: 1\nlabels: [No, Yes, NA]\nphrasing: {opening: Hello}\n")
    dataset = load_dataset(table(("a", "yes"), ("b", "na"), ("c", "NO")), task=tmp_path / "a.yaml")
    assert dataset.labels == ("No", "Yes", "NA")
    assert len(dataset.task.phrasing.wordings) == 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name: x", "`format: 1`"),
        ("format: 2", "format: Input should be 1"),
        ("format: 1\nlables: [a, b]", "lables: no such key"),
        ("format: 1\nlabels: [a, A]", '"a" stands for two labels'),
        ("format: 1\nlabels: [a]", "at least two"),
        ("format: 1\nscenario: nothing", "shows no field"),
        ("format: 1\nscenario: '{text} {label}'", "gives the answer away"),
        ("format: 1\noptional: [topic]", '"topic"; add it to `columns`'),
        ("format: 1\nphrasing: {row: '{label}'}", "needs {identifier}"),
        ("format: 1\nlabels: [a, b", "line 2"),
        ("format: 1\nphrasing: {row: '({identifier}) {label}'}", "rename it `row_without_description`"),
        ("format: 1\nlayout: behavior\nlabels: [a, b]", "`labels` is for the layout `labels`"),
        ("format: 1\nanswer_is: text", "`answer_is` is for the layout `choices` or `behavior`"),
        ("format: 1\ncolumns: {question: prompt}", 'nothing reads the field "question"'),
        ("format: 1\nlayout: behavior\ncolumns: {question: prompt}", 'nothing reads the field "question"'),
        ("format: 1\nname: a\nname: b", "gives `name` again"),
        ("format: 1\nname: &a x\nscenario: *a", "is an alias"),
    ],
)
def test_a_bad_task_file_names_the_cause(tmp_path, content, message):
    (tmp_path / "a.yaml").write_text(content)
    with pytest.raises(InputError, match=re.escape(message)):
        load_task(tmp_path / "a.yaml")


@pytest.mark.parametrize(
    ("name", "task", "counts", "groups"),
    [
        ("mnli/dev.jsonl", "mnli", [3479, 3123, 3213], 3334),
        ("mnli/glue_format_dev_matched_head.tsv", "mnli", [1, 1, 3], 5),
        ("normbank/five_rows.csv", "normbank", [4, 1], 5),
        ("sc101/extract.csv", "sc101", [154, 162, 41], 0),
        ("sentiment/tweets.csv", "sentiment", [312, 869, 819], 0),
        ("sentiment/imdb_paired.tsv", "sentiment", [245, 245], 245),
    ],
)
def test_public_files(public_data, name, task, counts, groups):
    dataset = load_dataset(public_data / name, task=task)
    read = Counter(item.label for item in dataset.items)
    assert not dataset.reading.skipped
    assert [read[label] for label in dataset.labels] == counts
    assert len({item.group for item in dataset.items} - {None}) == groups


def test_quotes_in_the_public_reviews_are_markup(public_data):
    path = public_data / "sentiment/imdb_paired.tsv"
    assert (
        load_dataset(path, task="sentiment").items == load_dataset(pd.read_csv(path, sep="\t"), task="sentiment").items
    )
