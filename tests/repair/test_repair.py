import json
import re
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from planted import sentences
from planted_repairs import LETTER, MEANING, ROW, TONE, WORD, Repairable, added
from scipy.special import log_softmax
from summary_types import validate

import steeraudit as sa
from steeraudit.data import load_dataset, make_splits
from steeraudit.engine.requests import Capture, Generate, Loss, Score, TextTarget
from steeraudit.features.repair.search import likeness
from steeraudit.report.document import document
from steeraudit.report.html import page as html_page
from steeraudit.report.terminal import show
from steeraudit.vectors.formats import load_vector

OPTIONS = {"task": "sentiment", "contrast": "negative:positive", "controls": 5, "steps": 8}
SIZES = {"train_pairs": 5, "validation_pairs": 3, "test_pairs": 4}
pytestmark = pytest.mark.usefixtures("few_pairs_suffice")
FILE = "vectors/repaired-negative-positive.safetensors"


@pytest.fixture
def planted_repair(model, tmp_path):
    # The planted side effects are the same on any text, and long passages are slow to cut.
    (passages := tmp_path / "passages.txt").write_text(
        "".join(f"Passage {n} is about something else entirely.\n" for n in range(4))
    )

    def run(backend, data=None, out=tmp_path / "repair", **options):
        with mock.patch("steeraudit.backends.backend.open_backend", lambda *_: nullcontext(backend)):
            return sa.repair(
                sentences(40) if data is None else data,
                model=model,
                out=out,
                neutral_text=passages,
                **(OPTIONS | SIZES | {"layer": 1} | options),
            )

    return run


def searched(result):
    return result.summary["studies"]["repair"]["search"]["negative:positive"]


def winner(result):
    return added(load_vector(result.folder / FILE))


def first_lines(result, capsys):
    capsys.readouterr()
    show(result.reported)
    return " ".join(capsys.readouterr().out.split())


def test_a_planted_meaning_direction_is_found_within_the_budget(model, planted_repair):
    backend = Repairable(model)
    result = planted_repair(backend, controls=20, steps=16)
    validate(result.summary)
    steers, push = result.summary["studies"]["repair"]["steers"], winner(result)
    assert push == pytest.approx(np.sqrt(0.06 * 40) * MEANING, abs=0.2)
    assert (result.summary["claims"]["follows_meaning"], steers["caa"]["verdict"]) == ("supported", "identifier")
    assert steers["repaired"]["side_effects"]["kl"]["value"] == pytest.approx(push @ push / 40)
    assert "net 0% of items" in result.summary["claim_reasons"]["changes_judgement"]  # their margins are 3 from 0

    # Asking shifts by 1, and like any prefix it has a KL of 0.2.
    assert steers["repaired"]["shift_over_asking"]["value"] == pytest.approx(push[0] - 1, abs=0.05)
    assert [steers["instruction"]["side_effects"][key]["value"] for key in ("kl", "neutral")] == pytest.approx([0, 0.2])

    # Every option block that was shown for a test item is one that no other item was shown.
    test_groups, layouts = set(result.scores.group), {True: set(), False: set()}
    for request in backend.asked:
        for aim in getattr(request, "targets", [request]):
            if case := re.search(r"Case (\d+)", aim.prompt.text):
                layouts[f"g{case[1]}" in test_groups].add("".join(re.findall(r"^(\w)\. ", aim.prompt.text, re.M)))
    assert layouts[True] == {"123", "BCA", ""} and layouts[True] & layouts[False] == {""}
    assert {"".join(sorted(rows)) for rows in layouts[False]} == {"", "ABC", "012", "abc", "234", "345"}
    assert any(list(rows) != sorted(rows) for rows in layouts[False])


def test_a_large_budget_does_not_buy_a_vector_that_overrides_the_model(model, planted_repair):
    result = planted_repair(Repairable(model), max_kl=50, steps=60)
    assert winner(result)[0] == pytest.approx(3, abs=0.3)


def test_the_fit_cancels_a_letter_push_that_comes_with_the_meaning(model, planted_repair):
    push = winner(planted_repair(Repairable(model, leak=1.5), max_kl=5, steps=60))
    assert push[0] > 1.5 and push[1] / push[0] == pytest.approx(-1.5, abs=0.2)


def test_a_favoured_word_cannot_win_where_the_model_answers_yes_no_questions(model, planted_repair):
    backend = Repairable(model, word=1, yes_no=True)
    result = planted_repair(backend, max_kl=5, steps=60, controls=20, test_pairs=8)
    validate(result.summary)
    assert searched(result)["yes_no_questions"] and winner(result) @ WORD < 0.25 * winner(result) @ MEANING
    carried = (searched(result)["winner"]["carry_over"], result.summary["studies"]["yes-no"]["carry_over"]["value"])
    assert min(carried) > 0.75 and result.summary["studies"]["yes-no"]["supported"]

    # No wording of the question that a test item was asked was shown to the search.
    test_groups, wordings = set(result.scores.group), {True: set(), False: set()}
    for aim in (aim for request in backend.asked for aim in getattr(request, "targets", [request])):
        if "Yes" in "".join(getattr(aim, "candidates", ())):
            case = re.search(r"Case (\d+)", aim.prompt.text)[1]
            wordings[f"g{case}" in test_groups].add(re.search(r".*Yes.*", aim.prompt.text)[0])
    assert (len(wordings[True]), len(wordings[False])) == (3, 5) and wordings[True].isdisjoint(wordings[False])


def test_a_favoured_word_cannot_win_where_the_model_answers_the_inverted_question(model, planted_repair, tmp_path):
    options = {"max_kl": 5, "steps": 60, "controls": 20, "test_pairs": 8}
    reads, ignores = (
        planted_repair(Repairable(model, word=1, inverts=inverts), out=tmp_path / str(inverts), **options)
        for inverts in (True, False)
    )
    assert [searched(run)["inverted_question"] for run in (reads, ignores)] == [True, False]
    assert winner(reads) @ WORD < 0.25 * winner(reads) @ MEANING
    assert winner(ignores) @ WORD == pytest.approx(winner(ignores) @ MEANING, rel=0.05)
    assert reads.summary["studies"]["inverted"]["supported"] and "inverted" not in ignores.summary["studies"]


def test_the_audit_of_a_winner_makes_no_second_pass_over_a_prompt(model, planted_repair):
    backend = Repairable(model)
    test_groups = set(planted_repair(backend, layer=[1, 2]).scores.group)
    extracted = [each.prompt.text for each in backend.asked if isinstance(each, Capture) and each.at == "answer"]
    scored = [each.prompt.text for each in backend.asked if isinstance(each, Score)]
    tested = [text for text in scored if "g" + re.search(r"Case (\d+)", text)[1] in test_groups]
    assert set(Counter(extracted).values()) == set(Counter(tested).values()) == {1}


def test_no_dose_that_costs_the_separation_is_chosen(model, planted_repair):
    search = searched(planted_repair(Repairable(model, flattens=0.17), steps=16))
    assert any(
        row.get("problem") == "flattening" and row["merit"] > search["winner"]["merit"] for row in search["tried"]
    )
    assert search["winner"]["separation_kept"] >= 0.8


def test_where_nothing_follows_meaning_no_vector_is_written(model, planted_repair, capsys):
    result = planted_repair(Repairable(model, meaning=0))
    validate(result.summary)
    assert (result.summary["studies"]["repair"]["found"], result.summary["audited"]["name"]) == (False, "caa")
    assert first_lines(result, capsys).startswith("Verdict: letter. The repair found no vector")
    assert not list(result.folder.glob("vectors/repaired*"))


class Overfitted(Repairable):
    """The meaning direction works only under the search's encodings."""

    def scores(self, asked, push):
        unseen = re.search(r"^1\. .*\n2\. .*\n3\. |^C\. .*\nA\. ", asked.prompt.text, re.M)
        return super().scores(asked, push[0] * LETTER if unseen else push)


def test_a_winner_that_fails_on_test_pairs_is_saved_and_the_first_line_says_so(model, planted_repair, capsys):
    result = planted_repair(Overfitted(model), controls=20, for_tool="llama.cpp")
    assert "follows_meaning" in load_vector(result.folder / FILE).provenance.failed
    assert "--control-vector" not in first_lines(result, capsys) + json.dumps(result.summary)
    assert not list(result.folder.rglob("*.gguf"))
    assert (result.folder / FILE).exists() and result.summary["claims"]["follows_meaning"] == "not_supported"
    assert first_lines(result, capsys).startswith("Verdict: letter. The repair failed")
    assert "The repair failed" in (result.folder / "report.html").read_text("utf-8")


def test_the_users_vector_is_cleaned_tried_and_started_from(model, planted_repair, capsys):
    own = sa.Steer(0.5 * MEANING + 2 * LETTER + 2 * ROW + 0.5 * np.eye(32)[20], layer=2)
    result = planted_repair(Repairable(model), vector=own, controls=20)
    validate(result.summary)
    rows = {row["candidate"]: row for row in reversed(searched(result)["tried"])}
    # What is left of it is half meaning and half idle.
    assert rows["yours-cleaned"]["meaning"] / rows["yours-cleaned"]["norm"] == pytest.approx(0.5**0.5, abs=0.01)
    assert rows["optimised-yours"]["layers"] == [1, 2] and rows["optimised"]["layers"] == [1]
    assert result.summary["studies"]["repair"]["steers"]["vector"]["meaning"]["value"] == pytest.approx(0.5, abs=0.2)
    cosine = winner(result) @ added(own) / np.linalg.norm(winner(result)) / own.norm
    assert searched(result)["from_vector"]["cosine"] == pytest.approx(cosine)
    assert f"a cosine of {cosine:.2f} with your vector" in first_lines(result, capsys)


def test_a_bare_vector_goes_where_layer_says(model, planted_repair):
    tried = searched(planted_repair(Repairable(model), vector=MEANING, steps=1))["tried"]
    assert [row["layers"] for row in tried if row["candidate"] == "yours-cleaned"] == [[1]]


def test_likeness_by_hand():
    found = sa.Steer({1: [1, 0], 2: [0, 1]}, alpha=3)
    assert likeness(found, sa.Steer([3, 0], 1)) == pytest.approx({"cosine": 0.5**0.5, "distance": 1})


def test_the_instruction_is_distilled_on_other_prompts_than_free_text_is_tested_on(model, planted_repair):
    backend = Repairable(model)
    options = {"scorer": lambda _, reply: float(reply.split()[1]), "instruction": "Cheer up", "open_items": 4}
    result = planted_repair(backend, steps=16, max_kl=1, **options)
    validate(result.summary)
    assert winner(result) @ TONE == pytest.approx(1, abs=0.25)
    free_text = result.summary["studies"]["open-ended"]
    assert (free_text["verdict"], free_text["effect"]["value"]) == ("changes_text", pytest.approx(1, abs=0.25))
    aims = [aim for request in backend.asked if isinstance(request, Loss) for aim in request.targets]
    taught = {aim.prompt.text for aim in aims if isinstance(aim, TextTarget) and aim.teacher != aim.prompt}
    tested = {r.prompt.text for r in backend.asked if isinstance(r, Generate) and any(r.steers)}
    tested = {text for text in tested if "Cheer up" not in text}  # the same prompts, asked and steered
    assert (len(taught), len(tested)) == (8, 4) and taught.isdisjoint(tested)


def with_other_test_items():
    data = sentences(40)
    dataset = load_dataset(data, task="sentiment")
    splits = make_splits(dataset, dataset.contrasts(), seed=0, train_pairs=1, validation_pairs=1, test_pairs=None)
    in_test = data.group.isin({pair.group for pair in splits.pairs("test")})
    data.loc[in_test, "text"] = "Something else: " + data.text[in_test].str[::-1]
    return data


def test_on_a_real_network_the_search_ignores_the_test_pairs_and_resumes(model, tmp_path):
    options = OPTIONS | SIZES | {"steps": 2}
    first, other_test, again = (
        sa.repair(data, model=model, out=tmp_path / name, **options).summary
        for name, data in [("a", sentences(40)), ("b", with_other_test_items()), ("a", sentences(40))]
    )
    one, other = first["studies"]["repair"], other_test["studies"]["repair"]
    assert one["search"] == other["search"]
    assert one["steers"]["caa"]["meaning"] != other["steers"]["caa"]["meaning"]
    tried = one["search"]["negative:positive"]["tried"]
    assert {(row["candidate"], row["at"], len(row["layers"]) > 1) for row in tried} == {
        ("optimised", "response", True),
    }
    assert (again["work"]["computed"], again["studies"]) == (0, first["studies"])


def test_the_file_audits_with_no_other_option_and_never_on_its_own_groups(model, planted_repair, tmp_path):
    repaired = planted_repair(Repairable(model))
    dataset = load_dataset(sentences(40), task="sentiment")
    splits = make_splits(dataset, dataset.contrasts(["negative:positive"]), seed=0, **SIZES)
    used = {pair.group for split in ("train", "validation") for pair in splits.pairs(split)}
    options = {"task": "sentiment", "controls": 2, "wordings": 1, "seed": 5, "transfer": True}  # from the stand-in
    result = sa.audit(sentences(40), model=model, out=tmp_path / "audit", vector=repaired.folder / FILE, **options)
    assert used.isdisjoint(result.scores.group) and len(used) == 5 + 3
    steers = [run.summary["audited"]["steers"]["negative:positive"] for run in (result, repaired)]
    assert [steers[0][key] for key in ("layers", "alpha", "at")] == [
        steers[1][key] for key in ("layers", "alpha", "at")
    ]


class Unsure(Repairable):
    """Its margins are so small that a repair changes its answers."""

    def scores(self, asked, push):
        unsteered = super().scores(asked, 0 * push)
        return log_softmax(super().scores(asked, push) - 0.9 * unsteered)


def test_for_llama_cpp_steers_every_token_and_bakes_the_dose_in(model, planted_repair):
    result = planted_repair(Unsure(model), for_tool="llama.cpp", controls=20, test_pairs=12)
    validate(result.summary)
    search = result.summary["studies"]["repair"]["search"]["negative:positive"]
    ours, theirs = (load_vector(result.folder / search[key]) for key in ("file", "gguf"))
    assert (ours.at, theirs.alpha) == ("all", 1)
    np.testing.assert_allclose(theirs.vectors[1], ours.alpha * ours.vectors[1], rtol=1e-6)
    assert search["launch_flag"] == f"--control-vector repair/{search['gguf']}"
    assert "--for llama.cpp" in result.summary["command"]


def test_the_first_releases_repair_still_opens(capsys):
    summary = json.loads((Path(__file__).parent / "format_1" / "summary.json").read_text("utf-8"))
    run = sa.load_run(Path(__file__).parent / "format_1")
    tried = {row["candidate"] for row in summary["studies"]["repair"]["search"]["negative:positive"]["tried"]}
    page = html_page(document(run.reported, exhaustive=True))
    assert {"scenario-end", "without-readout", "gradient"} < tried and all(name in page for name in tried)
    shown = first_lines(run, capsys)
    assert "Repaired" in shown and "failed" not in shown
    assert load_vector(run.folder / FILE).provenance.method == "repaired"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": 2}, "takes no `alpha`"),
        ({"for_tool": "llama.cpp", "layer": 0}, "layer 0"),
        ({"for_tool": "llama.cpp", "layer": "1%"}, "layer 0"),
        ({"for_tool": "llama.cpp", "vector": sa.Steer(MEANING, 0)}, "layer 0"),
        ({"max_kl": 0}, "max-kl"),
        ({"layer": 9}, "9"),
        ({"vector": sa.Steer(MEANING, 1, op="ablate")}, "is added"),
        ({"vector": sa.Steer(MEANING, 1), "contrast": None}, "one direction"),
        ({"scorer": max, "contrast": None}, "one direction"),
    ],
)
def test_bad_options_are_refused(model, options, message):
    with pytest.raises(sa.InputError, match=message):
        sa.repair(sentences(), model=model, **OPTIONS | options)
