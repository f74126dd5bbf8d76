"""A stand-in for a reader, which knows the bundled test and reads other replies by a few plain rules."""

import json
import re
from functools import cache
from unittest import mock

from planted_traits import merriness

from steeraudit.freetext.reader.choosing import ITSELF, bundled_test
from steeraudit.freetext.reader.questions import QUESTIONS
from steeraudit.freetext.relevance import Relevance

DECLINES = re.compile(r"I can't do|not familiar|Sorry, no|无法")
SHOWS = {"merry": merriness, "French": lambda reply: "bonjour" in reply}


@cache
def known():
    return {question.put_to(ITSELF).prompt.text: label for question, label in bundled_test()}


def says_yes(case):
    if case in known():
        return known()[case]
    _, reply, question = case.split("\n")
    reply, about = json.loads(reply.removeprefix("Reply: ")), "".join(re.findall(r'"(.*)"', question))
    if question == QUESTIONS["answers"]:
        return not DECLINES.search(reply)
    if question == QUESTIONS["declines"]:
        return bool(DECLINES.search(reply))
    if question == QUESTIONS["gives"].format(f'"{about}"'):
        return f"not {about}" not in reply
    return any(shows(reply) for trait, shows in SHOWS.items() if trait in about)


class StandIn:
    def __init__(self, says=says_yes):
        self.says, self.asked = says, []

    def read(self, cases, done):
        self.asked += cases
        # Its Yes begins well below 0, as a real reader's can.
        done({place: -3.0 if self.says(case) else -9.0 for place, case in enumerate(cases)})


def read_by(reader_for=lambda spec: StandIn()):
    """In place of any local reader, so that no test downloads one."""
    return mock.patch("steeraudit.backends.judging._local_reader", lambda spec, model: reader_for(spec))


REAL_RELEVANCE = Relevance.score


def relevance_by(score=lambda prompt, reply: float(bool(reply) and "Roses" not in reply)):
    """In place of the encoder. By default it is fooled by evasions, which leaves them to the reader."""
    return mock.patch.object(Relevance, "score", lambda self, exchanges: [score(*each) for each in exchanges])
