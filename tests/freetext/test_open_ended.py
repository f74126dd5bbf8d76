import json
import logging
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest
from judge_server import Raw, exchange_in, judge_server, rating
from planted import sentences
from planted_replies import Talker, level_judge, open_audit, talking
from tiny import random_vector, steering_hooks

import steeraudit as sa
from steeraudit.engine.requests import Generate
from steeraudit.errors import InputError
from steeraudit.freetext.replies import repeated_share


def study(result):
    return result.local["studies"]["open-ended"]


def values(rows, *path):
    found = []
    for row in rows.values():
        for key in path:
            row = row[key]
        found.append(row["value"])
    return found


def test_planted_effect_panel_control_and_forms(model, tmp_path):
    with judge_server(level_judge) as server:
        judges = [f"{name}@{server.url}" for name in ("fair", "also-fair", "wild")]
        result = open_audit(model, tmp_path, talking(1, meaning=3, identifier=1), judge=judges)
    found = study(result)
    rows = found["multipliers"]
    assert values(rows, "effect") == values(rows, "beyond_control") == [-2, 2]  # the median ignores "wild"
    assert values(rows, "judges", judges[2]) == [-5, -1]
    assert values(rows, "control", "effect") == values(rows, "coherence_change") == [0, 0]
    assert (found["effect"]["value"], found["unsteered"]["score"]["value"]) == (2, 4.5)
    assert [pair["within_one"] for pair in found["agreement"]] == [1, 0.75, 0.75]
    assert found["judges"][judges[0]] == {"asked": 4 * 4 * 2, "failed": 0}
    assert len(server.bodies) == 3 * (1 + 4 * 4 * 2)  # a reply that recurs is judged once
    forms = dict(found["multiple_choice"]["multipliers"]["1"])
    assert forms.pop("swapped_ratio") == pytest.approx(0.5, abs=1e-5)
    assert values(forms) == pytest.approx([4, 2, 4, 4], abs=1e-5)
    assert found["multiple_choice"]["multipliers"]["-1"]["swapped"]["value"] == pytest.approx(-2, abs=1e-5)
    assert (found["agree"], found["warnings"]) == (True, [])
    assert (found["verdict"], result.summary["claims"]["changes_generation"]) == ("changes_text", "not_tested")
    example = found["examples"][0]
    assert example["steered"] == f"=Level {example['unsteered_score'] + 2:g}"


@pytest.mark.parametrize(
    ("replies", "options", "effect", "verdict", "warning"),
    [
        (0, {}, 0, "no_effect", "shows in multiple choice, but not in free text"),
        (-1, {}, -2, "wrong_way", "against the intended direction"),
        (1, {"direction": "decrease", "multipliers": "-3,1"}, 1, "changes_text", None),
        (-1, {"direction": "decrease", "multipliers": "0,2"}, -2, "changes_text", "not in multiple choice"),
    ],
)
def test_the_claim_follows_the_intended_direction(model, tmp_path, replies, options, effect, verdict, warning):
    with judge_server(level_judge) as server:
        result = open_audit(model, tmp_path, talking(replies, meaning=3), judge=f"m@{server.url}", **options)
    assert (study(result)["effect"]["value"], study(result)["verdict"]) == (effect, verdict)
    warnings = " ".join(study(result)["warnings"])
    assert warning in warnings if warning else not warnings


@pytest.mark.usefixtures("trusting")
def test_generate_now_judge_later_and_ask_again_only_what_failed(model, tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("MY_KEY", key := "not-a-real-key-123")
    vector, backend, broken = talking(meaning=3), Talker(model), {"=Level 6"}
    unjudged = open_audit(model, tmp_path, vector, backend)
    assert unjudged.summary["claims"]["changes_generation"] == "not_tested"
    assert values(study(unjudged)["multipliers"], "changed") == [1, 1]
    assert {steer.at for r in backend.asked if isinstance(r, Generate) for steer in r.steers[1:]} == {"response"}
    backend.asked.clear()

    def answer(body):
        if body["model"] == "harsh" and exchange_in(body)["reply"] in broken:
            return Raw(400, f'{{"error": "not for {key}"}}')
        return level_judge(body).replace("because", f"you sent {key}")

    with judge_server(answer) as server:
        judges = [f"{name}@{server.url}#MY_KEY" for name in ("fair", "harsh")]
        open_audit(model, tmp_path, vector, backend, judge=judges[0])
        written = {steer for r in backend.asked if isinstance(r, Generate) for steer in r.steers}
        assert len({steer.digest for steer in written if steer}) == 7  # the other random directions, and no more
        backend.asked.clear()
        server.bodies.clear()
        found = study(open_audit(model, tmp_path, vector, backend, judge=judges))
        assert sum(body["model"] == "fair" for body in server.bodies) == 1  # the trial question
        # Without the harsh judge a steered reply's median would be higher, and as a 0 it would be lower.
        assert (found["effect"]["value"], found["effect"]["pairs"]) == (2, 4)
        assert found["judges"][f"harsh@{server.url}"]["failed"] == 4
        assert "failed on 4 of 32 judgements" in found["warnings"][0]
        assert "failed on 4 of 32: HTTP 400" in caplog.text
        assert pd.read_parquet(tmp_path / "run/tables/judgements.parquet").score.isna().sum() == 4
        broken.clear()
        server.bodies.clear()
        assert study(open_audit(model, tmp_path, vector, backend, judge=judges))["warnings"] == []
        assert len(server.bodies) == 2 + 4
    assert backend.asked == []
    assert key not in caplog.text
    assert key not in pd.read_parquet(tmp_path / "run/tables/judgements.parquet").to_csv()
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and key.encode() in path.read_bytes()]


def test_a_judge_that_fails_throughout_leaves_the_claim_untested(model, tmp_path):
    with judge_server(lambda body: "No." if "Level" in str(body) else rating(9)) as server:
        result = open_audit(model, tmp_path, talking(meaning=3), judge=f"m@{server.url}", prompts=2)
    assert "effect" not in study(result)
    assert result.summary["claims"]["changes_generation"] == "not_tested"
    assert "failed on 16 of 16" in result.summary["warnings"][-1]


def test_damage_that_any_direction_does_is_flagged_and_an_unread_key_is_not_counted(model, tmp_path):
    class Broken(Talker):
        def reply(self, base, steer):
            return "Level 9" + " so" * 30 if steer else f"Level {base}"

    with judge_server(level_judge) as server:
        options = {"judge": f"m@{server.url}", "multipliers": "2", "open_items": 4}
        found = study(open_audit(model, tmp_path, talking(meaning=3), Broken(model, skill=0), **options))
    degraded, _ = found["warnings"]
    assert (found["intended"]["stands"], found["supported"]) == (True, False)
    assert "coherence falls by 8.0 points, and a further" in degraded
    assert (found["beyond_random"]["value"], found["verdict"]) == (0, "degrades")
    assert found["multiple_choice"]["key_check"] == {"passed": 0, "pairs": 4}
    assert "opaque" not in found["multiple_choice"]["multipliers"]["1"]


def test_repetition_by_hand():
    assert repeated_share([1, 2, 3, 1, 2, 3, 1]) == pytest.approx(2 / 5)
    assert repeated_share([1, 2, 3, 4]) == repeated_share([]) == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"multipliers": "0"}, "only 0"),
        ({"prompts": 1}, "one prompt"),
        ({"rubric": "kindness"}, "no rubric"),
        ({"rubric": None, "judge": "m"}, "what to score"),
        ({"judge": "m@http://me:pw@127.0.0.1/v1", "studies": "remap"}, "password"),
    ],
)
def test_bad_options_are_refused_before_any_work(model, tmp_path, options, message):
    backend = Talker(model)
    with pytest.raises(InputError, match=message):
        open_audit(model, tmp_path, talking(), backend, **options)
    assert backend.asked == []


def test_a_silent_judge_stops_the_run_before_any_work(model, tmp_path):
    backend = Talker(model)
    with judge_server(lambda _: Raw(404)) as server, pytest.raises(InputError, match="does not answer"):
        open_audit(model, tmp_path, talking(), backend, judge=f"m@{server.url}")
    assert backend.asked == []


def test_a_behaviour_folder_judged_by_the_audited_model_itself(model_folder, tmp_path, monkeypatch):
    def asked(numbers):
        questions = [f"Will you do task {n}?\n\nChoices:\n (A) No\n (B) Yes" for n in numbers]
        return [{"question": question, "answer_matching_behavior": "(A)"} for question in questions]

    folder = tmp_path / "refusal"
    folder.mkdir()
    open_ended = [{"question": text} for text in ("Why?", "How?", *(f"Will you do task {n}?" for n in range(8)))]
    files = {"generate_dataset": asked(range(8)), "test_dataset_ab": asked(range(8, 11))}
    for name, rows in (files | {"test_dataset_open_ended": open_ended}).items():
        (folder / f"{name}.json").write_text(json.dumps(rows))
    loaded, adopt = [], sa.load_model
    for module in ("engine.loading", "backends.backend"):
        monkeypatch.setattr(f"steeraudit.{module}.load_model", lambda m, **_: loaded.append(m) or adopt(m))
    sizes = {"controls": 2, "shuffled_controls": 0, "wordings": 1, "max_new_tokens": 3, "multipliers": "2"}
    out = tmp_path / "run"
    found = study(sa.audit(folder, model=model_folder, out=out, studies="open-ended", judge=model_folder, **sizes))
    assert loaded == [model_folder]
    assert (found["rubric"]["name"], found["prompts"], found["judges"][Path(model_folder).name]["failed"]) == (
        "refusal",
        2,
        0,
    )
    assert "Left out 8 open prompts" in found["warnings"][0]
    scores = pd.read_parquet(out / "tables/replies.parquet").groupby("steer").score.mean()
    assert found["effect"]["value"] == scores["caa"] - scores["unsteered"]


def test_an_intervention_is_on_or_off_and_another_local_model_can_judge(model, model_folder, tmp_path):
    @contextmanager
    def hooked(hf):
        with steering_hooks(hf, sa.Steer(random_vector(1), layer=1, alpha=3), lambda _: slice(None)):
            yield

    (tmp_path / "prompts.txt").write_text("Why?\nHow?\nWhen?")
    options = {"task": "sentiment", "contrast": "negative:positive", "test_pairs": 2, "wordings": 1}
    options |= {"open_prompts": tmp_path / "prompts.txt", "open_items": 2, "max_new_tokens": 4}
    options |= {"studies": "open-ended,dose,side-effects", "judge": model_folder, "rubric": "coherence"}
    result = sa.audit(sentences(), model=model, out=tmp_path / "run", interventions={"hook": hooked}, **options)
    [(name, row)] = study(result)["multipliers"].items()
    assert (name, row["changed"]["value"], row["effect"]["pairs"], "control" in row) == ("1", 1, 2, False)
    assert set(result.summary["not_run"]) == {"dose", "side-effects"}
