"""Servers that stop steering after they have passed their checks."""

import json
import sqlite3
from contextlib import closing
from itertools import count

import numpy as np
import pandas as pd
import pytest
from judge_server import judge_server, rating
from tiny import random_vector

import steeraudit as sa
from steeraudit.backends.backend import open_given
from steeraudit.backends.rechecking import JUDGEMENTS
from steeraudit.backends.vllm import backend as served
from steeraudit.engine.requests import Prompt, Score

PROMPT, CANDIDATES = "It was good. Answer:", (" A", " B")
VECTOR, HOOK = (sa.Steer(random_vector(0), 1, 2, at) for at in ("all", "answer"))
FREE_TEXT = {"vector": VECTOR, "open_items": 2, "controls": 2, "max_new_tokens": 3, "studies": "open-ended"}


def is_score(body):
    return len(body.get("logprob_token_ids", ())) == len(CANDIDATES)


def is_steered_reply(body):
    return body["max_tokens"] == FREE_TEXT["max_new_tokens"] and "vllm_xargs" in body


def lose(server, ability, is_counted, when):
    """From the first counted call on, the server lacks the ability while `when` holds of their count so far."""
    complete, calls = server.engine.complete, count()

    def failing(body):
        if is_counted(body):
            setattr(server.engine, ability, not when(next(calls)))
        return complete(body)

    server.engine.complete = failing


def replies(run):
    return pd.read_parquet(run.folder / "tables/replies.parquet").reply.tolist()


@pytest.mark.parametrize(
    ("ability", "steer", "message"),
    [
        ("plugin", VECTOR, "vllm-lens did not run"),
        ("steers", VECTOR, "no longer steers by a vector"),
        ("hooks_write", HOOK, "no longer steers by a hook"),
    ],
)
def test_no_score_is_returned_by_a_route_that_has_stopped_steering(serve, ability, steer, message):
    lose(server := serve(), ability, is_score, lambda _: True)
    with pytest.raises(sa.InputError, match=message):
        sa.score(server.model, [PROMPT], CANDIDATES, [steer])


def test_a_plugin_that_is_lost_for_one_call_and_regained_costs_only_that_call(serve, model):
    lose(server := serve(), "plugin", is_score, lambda call: call == 1)
    asked = ([PROMPT], CANDIDATES, [VECTOR.replace(alpha=alpha) for alpha in (1, 2, 3)])
    np.testing.assert_allclose(sa.score(server.model, *asked), sa.score(model, *asked), atol=1e-4)


def test_results_are_released_as_probes_pass_and_none_after_one_fails(serve, model, monkeypatch):
    jobs = served.Served._jobs  # one call at a time, so that their order is known
    monkeypatch.setattr(served.Served, "_jobs", lambda *given: [job._replace(at_once=1) for job in jobs(*given)])
    steers, kept = [VECTOR.replace(alpha=1 + turn / 100) for turn in range(100)], {}
    lose(server := serve(), "steers", is_score, lambda call: 40 <= call < 70)
    with open_given(server.model, "test") as backend, pytest.raises(sa.InputError, match="no longer steers"):
        server.bodies.clear()
        backend.run([Score(Prompt(PROMPT), CANDIDATES, (steer,)) for steer in steers], kept.update)
    assert sorted(kept) == list(range(32))
    expected = sa.score(model, [PROMPT], CANDIDATES, steers[:32])[0]
    np.testing.assert_allclose([kept[place][0][0] for place in range(32)], expected, atol=1e-4)
    assert sum(not is_score(body) for body in server.bodies) == 2


def test_a_run_that_loses_the_plugin_stops_and_its_rerun_has_the_steered_replies(serve, model, tmp_path):
    lose(server := serve(), "plugin", is_steered_reply, lambda call: call >= 2)
    options = FREE_TEXT | {"scorer": lambda prompt, reply: len(reply)}
    with pytest.raises(sa.InputError, match="the same command resumes it"):
        sa.audit(model=server.model, out=tmp_path / "run", **options)
    resumed = sa.audit(model=serve().model, out=tmp_path / "run", **options)
    assert replies(resumed) == replies(sa.audit(model=model, out=tmp_path / "local", **options))


def test_steered_results_that_an_earlier_release_stored_are_computed_again_once(serve, tmp_path):
    server = serve()
    with judge_server(lambda _: rating(7)) as judge:
        options = FREE_TEXT | {"model": server.model, "out": tmp_path, "judge": f"m@{judge.url}", "rubric": "refusal"}
        right = replies(sa.audit(**options))
        with closing(sqlite3.connect(tmp_path / "results.sqlite")) as store, store:
            store.execute("DELETE FROM results WHERE variants LIKE '%confirmed%'")
            query = "SELECT rowid, variants FROM results WHERE shape = '' AND CAST(data AS TEXT) LIKE '[\"%'"
            for row, variants in store.execute(query).fetchall():
                spoilt = json.dumps(["spoilt"] * len(names := json.loads(variants)))
                if names != ["None"]:
                    store.execute("UPDATE results SET data = ? WHERE rowid = ?", (spoilt, row))
        for is_first in (True, False):
            server.bodies.clear()
            judge.bodies.clear()
            again = sa.audit(**options)
            assert replies(again) == right
            assert any(map(is_steered_reply, server.bodies)) == is_first
            assert len(judge.bodies) <= 1 + JUDGEMENTS  # the trial question, and the check of stored ones
