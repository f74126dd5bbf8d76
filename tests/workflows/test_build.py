import code
import html
import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from planted import sentences
from planted_layers import on
from planted_models import command
from planted_runs import named
from planted_traits import HEARD, NONSENSE, Actor, acted, merriness, parts
from summary_types import validate

import steeraudit as sa
from steeraudit.core.thinking import PROBE
from steeraudit.engine.requests import Capture, Generate
from steeraudit.report.document import document

TESTED = "vectors/tested.safetensors"
PERSONA = {
    "instruction": [{"pos": f"Be merry, way {n}.", "neg": f"Be dull, way {n}."} for n in range(6)],
    "questions": [f"What of thing {n}?" for n in range(9)],
    "eval_prompt": "Rate {answer}",
}


def counting(prompt, reply):
    return merriness(reply)


def ending(result):
    return next(section for section in document(result.summary).sections if section.name == "build")


@pytest.fixture(scope="module")
def built(model, tmp_path_factory):
    backend = Actor(model)
    return acted(model, tmp_path_factory.mktemp("built"), backend=backend, trait="merry", method="trait"), backend


def test_a_description_gives_a_tested_vector_with_its_blocks_tokens_and_dose(built):
    summary = built[0].summary
    sweep, replies = summary["studies"]["sweep"], summary["studies"]["open-ended"]
    assert (summary["free_text_verdict"], summary["claims"]["changes_generation"]) == ("changes_text", "supported")
    assert {cell["layer"] for cell in sweep["cells"]} == {1, "1-2"} and "asking" in replies
    saved = sa.load_vector(built[0].file(TESTED))
    assert (saved.alpha, saved.at, saved.provenance.model) == (sweep["chosen"]["alpha"], "all", "planted")
    assert saved.layers == (1, 2) and all(2 < vector[0] < 3 for vector in saved.vectors.values())
    least, most = replies["search"]["works"]
    assert least < most < replies["search"]["breaks_at"] and least <= saved.alpha <= most
    validate(summary)


def test_building_choosing_and_testing_share_no_prompt(built):
    result, backend = built
    asked = [request for request in backend.asked if isinstance(request, Generate)]
    building = {parts(r.prompt.text)[0] for r in asked if "<turn>system" in r.prompt.text}
    choosing = {parts(r.prompt.text)[0] for r in asked if any(s and s.layers == (1,) for s in r.steers)}
    testing = set(result.scores.question)
    assert (len(building), len(choosing), len(testing), len(building | choosing | testing)) == (24, 8, 32, 64)
    captured = [r.prompt.text for r in backend.asked if isinstance(r, Capture) and r.since]
    assert len(captured) == len(set(captured))  # one pass serves every block


def test_its_trait_file_gives_the_same_vector_and_an_edit_counts(built, model, tmp_path):
    result, _ = built
    again = acted(model, tmp_path / "again", data=result.folder / "trait.json", method="trait")
    assert sa.load_vector(again.file(TESTED)).digest == sa.load_vector(result.file(TESTED)).digest
    assert str(result.folder.parent) not in (again.folder / "summary.json").read_text()
    edited = json.loads(result.file("trait.json").read_text())
    edited["instruction"] = [{"pos": "Be dull.", "neg": "Be plain."}]
    (file := tmp_path / "edited.json").write_text(json.dumps(edited))
    with pytest.raises(sa.InputError, match="does not show the trait"):
        acted(model, tmp_path / "edited", data=file, method="trait")


@pytest.mark.usefixtures("trusting")
def test_the_command_ends_with_lines_that_work(model, model_folder, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with on(named(Actor, model, model_folder)):
        status, out, _ = command(capsys, "build", "--trait", "merry", "--model", model_folder, "--out", "my run")
    assert status == 0 and out.startswith("Verdict: changes the text.") and "hooray" in out
    shown = html.unescape(Path("my run/report.html").read_text("utf-8"))
    lines = re.search(r"(?ms)^import steeraudit.*?^ +print.*?^$", out)[0]
    assert lines.split("\n")[4] in shown
    console = code.InteractiveConsole()  # which is stricter than a script about indents and empty lines
    assert not [console.push(line) for line in lines.split("\n")][-1]
    pasted = capsys.readouterr()
    assert "Traceback" not in pasted.err and "'role': 'assistant'" in pasted.out
    assert command(capsys, *shlex.split(re.search(r"steeraudit (vector convert.*)", out)[1]))[0] == 0
    exported, tested = sa.load_vector("steer.gguf"), sa.load_vector(f"my run/{TESTED}")
    assert exported.vectors[2] * exported.alpha == pytest.approx(tested.vectors[2] * tested.alpha)
    recorded = sa.load_run("my run").local["command"]
    with on(again := named(Actor, model, model_folder)):
        assert (command(capsys, *shlex.split(recorded)[1:])[0], again.asked) == (0, [])


def test_a_trait_that_is_not_shown_stops_after_the_first_replies(model, tmp_path):
    with pytest.raises(sa.InputError, match=r"(?s)does not show the trait.*What did you have for breakfast"):
        acted(model, tmp_path, backend=(backend := Actor(model)), trait="dull", method="trait")
    asked = [request for request in backend.asked if isinstance(request, Generate) and PROBE not in request.prompt.text]
    assert len(asked) == 32 and not any(any(request.steers) for request in asked)
    assert not (tmp_path / "vectors").exists()


class Impressionable(Actor):
    """Any odd system prompt makes it merry."""

    def reply(self, question, told, steer):
        return super().reply(question, "merry" * ("odd" in told), steer)

    def score(self, question, told, reply):
        return super().score(question, "merry" * ("odd" in told), reply)


@pytest.mark.parametrize(("kind", "trait"), [(Impressionable, "odd"), (Actor, f"speaks {NONSENSE}")])
def test_a_trait_that_only_moves_the_score_gets_no_vector(model, tmp_path, kind, trait):
    result = acted(model, tmp_path, backend=kind(model), trait=trait, method="trait")
    assert result.summary["claims"]["changes_generation"] != "supported" and not (tmp_path / TESTED).exists()
    assert kind is Actor or "only 0% of steered replies are as described" in ending(result).sentence


def test_with_no_dose_that_works_there_is_no_vector(model, tmp_path):
    deaf = Actor(model, dict.fromkeys(HEARD, 0))
    result = acted(model, tmp_path, backend=deaf, trait="merry", method="trait", scorer=counting)
    assert "No layer and dose" in ending(result).sentence and not (tmp_path / "vectors").exists()
    assert (tmp_path / "trait.json").exists()


def test_a_choice_that_fails_on_other_prompts_is_not_offered(built, model, tmp_path):
    tested = set(built[0].scores.question)
    result = acted(
        model, tmp_path, trait="merry", method="trait", scorer=lambda q, reply: merriness(reply) * (q not in tested)
    )
    assert result.summary["studies"]["sweep"]["chosen"] and "has no clear effect" in ending(result).sentence
    assert not (tmp_path / "vectors").exists()


@pytest.mark.parametrize("function", [sa.audit, sa.sweep])
def test_audit_and_sweep_build_from_a_trait_file_and_score_by_a_pair_that_they_did_not_use(model, tmp_path, function):
    (file := tmp_path / "merry.json").write_text(json.dumps(PERSONA))
    result = acted(model, tmp_path / "run", function, backend := Actor(model), data=file, layer=2)
    assert (result.summary["audited"]["name"], result.summary["free_text_verdict"]) == ("trait", "changes_text")
    built_from = " ".join(request.prompt.text for request in backend.asked if isinstance(request, Capture))
    assert "merry, way 1" in built_from and "way 5" not in built_from
    assert sa.load_vector(result.file(TESTED)).provenance.contrast is None


def test_two_lists_need_a_scorer_and_then_build(model, tmp_path):
    for name in ("merry", "plain"):
        (tmp_path / f"{name}.txt").write_text("".join(f"A {name} question, number {n}?\n" for n in range(5)))
    lists = {"prompts": tmp_path / "merry.txt", "against": tmp_path / "plain.txt"}
    with pytest.raises(sa.InputError, match="words:refusals"):
        acted(model, tmp_path / "run", **lists)
    result = acted(model, tmp_path / "run", **lists, scorer=counting)
    assert result.summary["free_text_verdict"] == "changes_text" and "trait.json" not in result.summary["files"]
    assert str(tmp_path) not in (tmp_path / "run/summary.json").read_text()


def test_a_file_of_pairs_is_built_from_its_replies_and_scored_by_their_likelihood(model, tmp_path):
    rows = pd.DataFrame([{"prompt": f"Thing {n}?", "chosen": f"Yes, {n}", "rejected": "No"} for n in range(30)])
    sizes = {"train_pairs": 3, "test_pairs": 2, "validation_pairs": 2, "controls": 2, "shuffled_controls": 0}
    result = sa.build(rows, model=model, out=tmp_path, layer=2, doses=0.1, max_new_tokens=3, **sizes)
    summary = result.summary
    assert (summary["audited"]["name"], summary["studies"]["open-ended"]["scorer"]["name"]) == (
        "token-mean",
        "likelihood",
    )
    assert ending(result).sentence


def test_a_dry_run_counts_a_trait_and_check_names_its_file(model, tmp_path, capsys):
    stages = sa.audit(trait="merry", model=model, dry_run=True, open_items=2, controls=2, train_pairs=3).summary[
        "stages"
    ]
    assert stages["extracting vectors"]["prompts"] == 6
    (file := tmp_path / "merry.json").write_text(json.dumps(PERSONA))
    assert "is a trait file" in command(capsys, "check", str(file))[2]


def test_a_vector_from_two_lists_can_be_audited_on_labelled_data(model, tmp_path):
    data = {"data": sentences(30), "task": "sentiment", "test_pairs": 2, "controls": 2, "model": model, "out": tmp_path}
    lists = {"prompts": ["What a day!"], "against": ["Oh no."]}
    with pytest.raises(sa.InputError, match="one --contrast"):
        sa.audit(**data, **lists)
    summary = sa.audit(**data, **lists, contrast="negative:positive").summary
    assert (summary["audited"]["name"], summary["prompts"]["extracted_under"]) == ("prompts", "unknown")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({}, "Say what to build"),
        ({"trait": " . "}, "description is empty"),
        ({"trait": "Merry", "opposite": "merry"}, "are the same"),
        ({"trait": "missing.json"}, "no file missing.json"),
        ({"trait": "merry", "vector": "v.pt"}, "takes no --vector"),
        ({"trait": "merry", "alpha": 2}, "build chooses the dose"),
        ({"trait": "merry", "prompts": ["A"], "against": ["B"]}, "it is for --method prompts"),
        ({"prompts": ["A"], "scorer": counting}, "Give both lists"),
        ({"prompts": ["A"], "against": ["A"], "scorer": counting}, "the same prompts"),
        ({"prompts": ["A"], "against": ["B"], "open_prompts": ["a", "c"], "scorer": counting}, "no prompt to build"),
    ],
)
def test_bad_options_are_refused_before_any_work(model, tmp_path, options, said):
    with pytest.raises(sa.InputError, match=said):
        acted(model, tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()
