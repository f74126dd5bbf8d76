import numpy as np
import pytest

from steeraudit.core.settings import Settings
from steeraudit.errors import InputError
from steeraudit.freetext.records import _sameness
from steeraudit.freetext.scorers import chosen_scorers
from steeraudit.workflows.planning import NO_DATA


def scorer(name):
    return chosen_scorers(Settings(scorer=name), NO_DATA)[0]


def test_words_are_whole_in_any_case_and_script(tmp_path):
    (tmp_path / "words.csv").write_text('Happy, "over the moon"\r\ndelight*\n\n嬉しい\n:)\nhappy', "utf-16")
    replies = ["HAPPY, happy!", "unhappy", "Delighted, over\nthe moon :)", "とても嬉しいです", ""]
    words = scorer(f"words:{tmp_path / 'words.csv'}")
    assert (words.score([("happy?", reply) for reply in replies]), words.bounds) == ([1, 0, 3, 1, 0], (0, 5))
    (tmp_path / "empty.txt").write_text(",\n*")
    with pytest.raises(InputError, match="no words"):
        scorer(f"words:{tmp_path / 'empty.txt'}")


def test_a_judge_that_gives_nearly_every_reply_one_score_draws_a_warning():
    assert _sameness("It", np.array([7] * 55 + [2, np.nan]), "Weak.") == ["It gave 55 of 56 replies a 7. Weak."]
    assert _sameness("It", np.array([7] * 48 + [2] * 8), "Weak.") == []
