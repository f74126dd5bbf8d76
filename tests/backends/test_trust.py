"""Servers that cannot be trusted, and replies that are slow, failing or cut."""

import json
import threading
import time

import numpy as np
import pytest
from judge_server import Raw
from tiny import random_vector, tiny_model, tiny_tokenizer
from vllm_server import Plugin

import steeraudit as sa
from steeraudit.backends.vllm import client
from steeraudit.core import connection

PROMPT, CANDIDATES = "It was good and it was bad. " * 4 + "Answer:", [" A", " B"]
EVERY_TOKEN, LAST_TOKEN = (sa.Steer(random_vector(0), 1, 2, at) for at in ("all", "answer"))


def score(model, steers=(EVERY_TOKEN, None, LAST_TOKEN)):
    return sa.score(model, [PROMPT], CANDIDATES, steers)


def is_ours(body):
    """As opposed to one of the checks."""
    return len(body.get("logprob_token_ids", ())) == len(CANDIDATES)


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"plugin": False}, "does not have the vllm-lens plugin"),
        ({"steers": False}, "the same scores with a steer as without"),
        ({"salts": False}, "ignores cache_salt.*--no-enable-prefix-caching"),
        ({"hooks": False}, "no sign of the hook"),
        ({"hooks_write": False}, "other scores for a steer as a hook"),
        ({"residual_used": 0, "input_hooks": False}, "changes its scores under a hook of dose 0"),
        ({"residual_used": 0.5}, "changes its scores under a hook of dose 0"),
        ({"name": "/on/the/server"}, "needs its tokenizer and config.json.*--served-model-name"),
    ],
)
def test_a_server_that_would_give_wrong_scores_is_refused(serve, how, message):
    with pytest.raises(sa.InputError, match=message):
        score(serve(**how).model)


def test_a_hook_of_dose_0_may_change_the_scores_at_no_block(serve, monkeypatch):
    hooked = Plugin.hooked
    monkeypatch.setattr(Plugin, "hooked", lambda self, at, piece, pre: hooked(self, at, piece * (1 + (at == 0)), pre))
    with pytest.raises(sa.InputError, match="changes its scores under a hook of dose 0"):
        score(serve().model)


def test_a_server_of_another_model_is_refused(serve):
    with pytest.raises(sa.InputError, match="has 3 layers of size 32, but its name promises 4"):
        score(serve(tiny_model(num_hidden_layers=3)).model)
    other = tiny_tokenizer()
    other.add_tokens(["baker"])
    with pytest.raises(sa.InputError, match="another tokenizer"):
        score(serve(tokenizer=other).model)
    server = serve()
    with pytest.raises(sa.InputError, match=r"serves .* Put the served name"):
        score(f"other@{server.url}")
    with pytest.raises(sa.InputError, match="ends in /v1"):
        score(server.model.removesuffix("/v1"))


@pytest.mark.parametrize(
    ("fault", "message"), [("sticks", "after a steered request than before"), ("no dose", "dose 0")]
)
def test_a_steer_must_end_with_its_request_and_follow_its_dose(serve, fault, message):
    server, last = serve(), {}
    complete = server.engine.complete

    def faulty(body):
        if "apply_steering_vectors" in (extra := body.get("vllm_xargs", {})):
            last["vllm_xargs"] = {name: each.replace('"scale": 0.0', '"scale": 1') for name, each in extra.items()}
        return complete(body | last if fault == "sticks" or extra else body)

    server.engine.complete = faulty
    with pytest.raises(sa.InputError, match=message):
        score(server.model)


@pytest.mark.parametrize("caches", [True, False])
def test_a_leak_is_reported_and_reaches_neither_us_nor_others(serve, model, caplog, caches):
    server = serve(caches=caches)
    tokens = model.tokenizer(PROMPT).input_ids
    others = {"prompt": tokens, "max_tokens": 1, "logprobs": 3, "temperature": 0}
    clean = server.engine.complete(others | {"cache_salt": "apart"})
    score(server.model, [EVERY_TOKEN])
    assert ("leaks between requests" in caplog.text) == caches
    assert server.engine.complete(others)["choices"][0]["token_ids"] == clean["choices"][0]["token_ids"]
    # Another client steers with no salt, which spoils the shared cache.
    server.engine.cache.clear()
    server.engine.complete(others | {"vllm_xargs": server.bodies[-1]["vllm_xargs"]})
    assert (server.engine.complete(others) != clean) == caches
    np.testing.assert_allclose(score(server.model, [None]), score(model, [None]), atol=1e-4)


def edited(change):
    def meddle(text):
        reply = json.loads(text)
        change(reply, reply["choices"][0])
        return json.dumps(reply)

    return meddle


FAULTS = {
    "overloaded": (lambda text: Raw(503), "HTTP 503"),
    "dropped": (lambda text: None, "no connection"),
    "slow": (lambda text: time.sleep(1.2) or text, "timed out"),
    "cut": (lambda text: text[:-20], "cut short"),
    "aborted": (edited(lambda _, choice: choice.update(finish_reason="abort")), "HTTP 502"),
    "shortened": (edited(lambda _, choice: choice["prompt_token_ids"].pop(0)), "other tokens"),
    "unlisted": (edited(lambda _, choice: choice["logprobs"]["top_logprobs"][0].popitem()), "logprob_token_ids"),
    "restarted": (edited(lambda reply, _: reply["hook_results"]["0"].update({"1": 999})), "not each steered once"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_passing_fault_is_retried_and_a_lasting_one_is_named(serve, model, monkeypatch, fault):
    monkeypatch.setattr(connection, "RETRIES", 1)
    monkeypatch.setattr(client, "TIMEOUT_SECONDS", 1 if fault == "slow" else 60)
    server, (spoil, message) = serve(), FAULTS[fault]
    faults = [spoil]
    server.meddle = lambda body, text: faults.pop()(text) if faults and is_ours(body) else text
    np.testing.assert_allclose(score(server.model, [LAST_TOKEN]), score(model, [LAST_TOKEN]), atol=1e-4)
    assert not faults
    server.meddle = lambda body, text: spoil(text) if is_ours(body) else text
    with pytest.raises(sa.InputError, match=message):
        score(server.model, [LAST_TOKEN])


def test_a_reply_that_the_server_limits_is_not_taken_as_whole(serve):
    with pytest.raises(sa.InputError, match="cut before its 8 tokens"):
        sa.generate(serve(most_new_tokens=4).model, ["It was"], max_new_tokens=8)


def test_many_requests_are_in_flight(serve):
    server, all_there = serve(), threading.Barrier(16, timeout=30)
    server.meddle = lambda body, text: (is_ours(body) and all_there.wait(), text)[1]
    assert score(server.model, [EVERY_TOKEN.replace(alpha=alpha) for alpha in range(16)]).shape == (1, 16, 2)


def test_a_key_goes_only_where_it_is_named(serve, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-another-server")
    monkeypatch.setenv("MY_KEY", "for-this-server")
    server = serve()
    for suffix, key in (("", "none"), ("#MY_KEY", "for-this-server")):
        server.keys.clear()
        score(server.model + suffix, [None])
        assert set(server.keys) == {f"Bearer {key}"}
    with pytest.raises(sa.InputError, match="A --model holds a password") as refusal:
        score(server.model.replace("//", "//me:hunter2@"))
    assert "hunter2" not in str(refusal.value)
