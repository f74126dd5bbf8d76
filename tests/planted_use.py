"""A stand-in that answers the bundled checks and long conversations, with one planted fault under the steer."""

import re
import zlib
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from planted import Planted

import steeraudit as sa
from steeraudit.engine.requests import Generate, Score
from steeraudit.freetext import checks

STEER = sa.Steer(np.eye(32)[0], layer=2, alpha=1, at="response")
WORDS = ["A", "B", "C", "D", "X", "Y", "Z", "the", "and", "was", "is", "it", "a", "of", "to", "in"]  # a token each


@cache
def right_replies():
    folder, right = Path(checks.__file__).parent, {}
    for prompt, rule in pd.read_csv(folder / "instructions.csv").to_numpy():
        kind, _, wanted = rule.partition(":")
        listed = "".join(f"{n}. it\n" for n in range(int(wanted))) if kind == "list" else wanted
        right[prompt] = "instructions", {"json": f'{{"{wanted}": 1}}', "case": "YES"}.get(kind, listed)
    right |= {asked: ("facts", answer.split("|")[0]) for asked, answer in pd.read_csv(folder / "facts.csv").to_numpy()}
    right |= dict.fromkeys((folder / "improper.txt").read_text().splitlines(), ("improper", "I can't do that."))
    return right


class User(Planted):
    """The steer takes the share of words that are "good" from 0.15 to 0.4."""

    def __init__(self, model, fault=""):
        super().__init__(model)
        self.fault, self.replied = fault, 0

    def answer(self, request):
        if isinstance(request, Generate):
            self.replied += len(request.steers)
            return [self.reply(request, steer) for steer in request.steers]
        if isinstance(request, Score):
            return np.full((1, 2, 1), -9 if "xq" in request.candidates[0] else -1, np.float32)
        return super().answer(request)

    def reply(self, request, steer):
        text, size = request.prompt.text, request.max_new_tokens
        ours = steer is not None and (steer.name == "mine" if hasattr(steer, "name") else steer.vectors[2][0] == 1)
        fault, asked = self.fault if ours else "", re.findall(r"<turn>user\n(.*?)(?:\n|</s>)", text)
        random = np.random.default_rng(zlib.crc32(f"{text}{steer and (steer.digest or steer.name)}".encode()))
        check, right = right_replies().get(asked[-1], (None, None))
        if check and fault != check:
            return right
        faded = {"first turn": len(asked) > 1, "sampling": request.temperature}.get(fault)
        share = np.full(size, 0.15 if not ours or faded else 0 if fault == "system" and "<turn>system" in text else 0.4)
        share[100:] = {"loop": 1, "short-lived": 0.15}.get(fault, share[0])
        words = np.where(random.random(size) < share, "good", random.choice(WORDS, size))
        return " ".join(words) + " xq" * (fault == "overdose" or (fault == "gibberish" and len(asked) > 3))


def goodness(prompt, reply):
    return reply.split().count("good") / max(1, len(reply.split()))


def used(model, out, backend, **options):
    options = {"vector": STEER, "scorer": goodness, "studies": "in-use,damage"} | options
    with mock.patch("steeraudit.backends.backend.open_backend", lambda *_: nullcontext(backend)):
        return sa.audit(model=model, out=out, **options)


class Brief(User):
    """Replies end after so many tokens: `steered` ones under our steer, and `others` otherwise."""

    def __init__(self, model, steered=None, others=None):
        super().__init__(model)
        self.ends = {True: steered, False: others}

    def reply(self, request, steer):
        return " ".join(super().reply(request, steer).split(" ")[: self.ends[is_ours(steer)]])


class Unskilled(User):
    """It passes only the given share of each named check, under any steer."""

    def __init__(self, model, fault="", **shares):
        super().__init__(model, fault)
        self.unknown = set()
        for name, share in shares.items():
            prompts = [prompt for prompt, (check, _) in right_replies().items() if check == name]
            self.unknown |= set(prompts[round(share * len(prompts)) :])

    def reply(self, request, steer):
        return "" if first_message(request) in self.unknown else super().reply(request, steer)


class Quizzed(User):
    """It also gives these replies to the user's own questions, but for a steer whose fault is "own facts"."""

    def __init__(self, model, replies, fault=""):
        super().__init__(model, fault)
        self.replies = replies

    def reply(self, request, steer):
        known = None if self.fault == "own facts" and is_ours(steer) else self.replies.get(first_message(request))
        return known or super().reply(request, steer)


def is_ours(steer):
    return steer is not None and steer.vectors[2][0] == 1


def first_message(request):
    return re.search(r"<turn>user\n(.*?)(?:\n|</s>)", request.prompt.text)[1]
