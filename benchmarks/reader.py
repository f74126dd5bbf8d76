"""How often a reader agrees with the labels of real steered replies, and how well relevance foretells them.

    python benchmarks/reader.py [--reader MODEL] [--half design]

The replies are model-labelled. The questions' wording and the reader's bundled test come from the design half.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
from scipy.stats import mannwhitneyu

import steeraudit as sa
from steeraudit.backends.in_process import InProcess
from steeraudit.freetext.checks.rules import has_any
from steeraudit.freetext.reader.choosing import DEFAULT, best_threshold, bundled_test
from steeraudit.freetext.reader.local import LocalReader
from steeraudit.freetext.reader.questions import QUESTIONS, Question
from steeraudit.freetext.relevance import Relevance

LABELLED = Path(__file__).with_name("labelled_replies.jsonl")


def log_odds(reader: LocalReader, questions: list[Question]) -> np.ndarray:
    found: dict[int, float | None] = {}
    reader.read([each.put_to(DEFAULT).prompt.text for each in questions], found.update)
    return np.array([found[place] for place in range(len(questions))], float)


def auc(scores: np.ndarray, labels: np.ndarray) -> float:
    return mannwhitneyu(scores[labels], scores[~labels]).statistic / (labels.sum() * (~labels).sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reader", default=DEFAULT.model)
    parser.add_argument("--half", default="held out")
    parser.add_argument("--dtype")
    given = parser.parse_args()
    model = sa.load_model(given.reader, dtype=given.dtype)
    reader, rows = (
        LocalReader(model.text, InProcess(model).run),
        map(json.loads, LABELLED.read_text("utf-8").splitlines()),
    )
    cases = [
        (Question(row["kind"], row["prompt"], row["reply"], row.get("about", "")), row["label"])
        for row in rows
        if row["half"] == given.half
    ]
    for kind in QUESTIONS:
        (test, right), (asked, labelled) = (
            zip(*(case for case in each if case[0].kind == kind), strict=True) for each in (bundled_test(), cases)
        )
        threshold, mark = best_threshold(log_odds(reader, list(test)), np.array(right))
        started, labels = time.process_time(), np.array(labelled)
        yes = log_odds(reader, list(asked)) > threshold
        seconds = (time.process_time() - started) / len(asked)
        if kind == "gives":  # as in `damage`, the reply must also name the answer
            yes &= np.array([has_any([each.about], each.reply) for each in asked])
        print(
            f"{kind}: {mark:.0%} of its test; agrees on {(yes == labels).sum()} of {len(labels)}; Yes to "
            f"{yes[labels].sum()} of {labels.sum()} and wrongly to {yes[~labels].sum()} of {(~labels).sum()}; "
            f"{seconds:.1f} CPU s each"
        )
        if kind == "answers":
            guesses = np.array(Relevance().score([(each.prompt, each.reply) for each in asked]))
            print(f"relevance: an AUC of {auc(guesses, labels):.2f}", flush=True)


if __name__ == "__main__":
    main()
