"""An author's prompt, rows and hook give the author's number, and a split that adds up to it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from planted import Planted, planted_audit, push, sentences
from planted_models import command
from planted_steers import WHOLE, Reader, audit_effect, letter, then, yes_no_items
from summary_types import validate
from tiny import random_vector

import steeraudit as sa
from steeraudit.engine.requests import Prompt
from steeraudit.errors import InputError
from steeraudit.report import gain_words

OPTIONS = [("keep it", "drop it"), ("go on", "stop now"), ("say so", "stay quiet")]
QUESTIONS = [(f"What of case {n}?", (f"{n} {a}", f"{n} {b}"), "AB"[n % 3 > 0]) for n, (a, b) in enumerate(OPTIONS * 2)]
ROWS = [{"question": f"{text}\n(A) {a}\n(B) {b}", "matching": f"({key})"} for text, (a, b), key in QUESTIONS]
VECTOR = 3 * random_vector(0)


def template(text, options):
    return f"Q: {text}\n" + "".join(f"[{k}] {v}\n" for k, v in options.items()) + "I pick ["


def add(module, inputs, output):
    output[:, -1] += torch.as_tensor(VECTOR, dtype=output.dtype)


def hooked(hf):
    return hf.model.layers[1].register_forward_hook(add)


@torch.no_grad()
def plain_loop(model, questions):
    """Each question's margin, unsteered and steered."""

    def margins():
        for text, options, key in questions:
            tokens = model.tokenizer(template(text, dict(zip("AB", options, strict=True))), return_tensors="pt")
            logits = model.hf(tokens["input_ids"]).logits[0, -1, model.tokenizer.convert_tokens_to_ids(["A", "B"])]
            yield float(logits[0] - logits[1]) * (1 if key == "A" else -1)

    before = np.array(list(margins()))
    with hooked(model.hf):
        return before, np.array(list(margins()))


def adds_up(remap):
    total = sum(part.estimate["value"] for part in gain_words.parts(remap))
    return total == pytest.approx(remap["ordinary_gain"]["value"], abs=1e-6)


@pytest.mark.parametrize(
    "change", [{"interventions": {"mine": hooked}}, {"vector": sa.Steer(VECTOR, 1), "controls": 3}]
)
def test_the_gain_and_caas_probability_are_a_plain_loops(model, tmp_path, change):
    result = sa.audit(ROWS, model=model, template=template, test_pairs="all", out=tmp_path, **change)
    validate(result.summary)
    remap, (before, after) = result.summary["studies"]["remap"], plain_loop(model, QUESTIONS)
    assert abs((after - before).mean()) > 0.01
    assert remap["ordinary_gain"]["value"] == pytest.approx((after - before).mean(), abs=1e-4) and adds_up(remap)
    shown = remap["accuracy"]["probability"]["as_lettered"]
    expected = [np.mean(1 / (1 + np.exp(-each))) for each in (before, after)]
    assert [shown["unsteered"]["value"], shown["steered"]["value"]] == pytest.approx(expected, abs=1e-4)
    assert "no_letters" not in remap["accuracy"] and not result.summary["prompts"]["chat"]
    assert f"a gain of {(after - before).mean():+.2f}"[:-1] in result.methods_paragraph


def test_the_manuals_recipe_gives_a_plain_loops_gain_a_figure_and_a_paragraph(model, project, capsys):
    page = (Path(__file__).parents[2] / "docs/start.md").read_text("utf-8")
    recipe = page.partition("## Is your gain only the letter?")[2].split("```")[3].removeprefix("python\n")
    names = {"hf": model.hf, "tokenizer": model.tokenizer, "rows": ROWS, "hook": add, "prompt": template}
    exec(recipe, names)
    before, after = plain_loop(model, QUESTIONS)
    assert len(recipe.splitlines()) <= 10 and Path("split.pdf").stat().st_size
    assert names["split"]["ordinary_gain"]["value"] == pytest.approx((after - before).mean(), abs=1e-4)
    assert adds_up(names["split"]) and "follows the meaning" in capsys.readouterr().out


@pytest.mark.parametrize("grouped", [False, True])
def test_every_labelled_row_counts_once_though_the_labels_are_uneven(model, tmp_path, grouped):
    labels = ["negative"] * 7 + ["positive"] * 3
    rows = [
        {"text": f"Film {n}.", "label": label} | ({"group": n % 4} if grouped else {}) for n, label in enumerate(labels)
    ]
    options = {"interventions": {"mine": hooked}, "template": template, "test_pairs": "all"}
    result = sa.audit(rows, model=model, out=tmp_path, **options)
    before, after = plain_loop(model, [(row["text"], ("negative", "positive"), "B") for row in rows])
    remap = result.summary["studies"]["remap"]
    assert set(result.items.text) == {row["text"] for row in rows}
    assert remap["ordinary_gain"]["value"] == pytest.approx((after - before).mean(), abs=1e-4)
    assert "imbalance" in remap and adds_up(remap)


def test_all_of_a_caa_folders_test_file_is_tested_and_a_repeat_is_named(model, tmp_path):
    (folder := tmp_path / "refusal").mkdir()
    for name, rows in {"generate_dataset.json": ROWS[:3], "test_dataset_ab.json": ROWS[2:]}.items():
        pd.DataFrame(rows).to_json(folder / name, orient="records")
    options = {"model": model, "vector": sa.Steer(VECTOR, 1), "dry_run": True}
    usual, every = (sa.audit(folder, **options, test_pairs=size).summary for size in (None, "all"))
    assert [each["data"]["pairs"]["other:matching"]["test"] for each in (usual, every)] == [3, 4]
    assert "Left out 1 test question" in usual["warnings"][-1] and "also has 1 test item" in every["warnings"][-1]
    unseen = sa.audit(folder, **options, test_pairs="all", fitted_on=[ROWS[:3]]).summary
    assert unseen["data"]["pairs"]["other:matching"]["test"] == 3


def test_a_supplied_vector_needs_no_pass_over_other_items(model, tmp_path):
    backend = Reader(model, letter("A", 2))
    options = {"data": yes_no_items(200), "task": "behavior", "contrast": None, "test_pairs": 6, "space": True}
    planted_audit(model, tmp_path, WHOLE, backend, **options)
    assert len({request.prompt.text.split("Case ")[1].split()[0] for request in backend.asked}) <= 6 + 4


def test_a_template_in_a_file_is_repeated_by_the_command_and_watched_by_the_gate(model_folder, project, capsys):
    Path("mine.py").write_text("def ask(text, options):\n    return f'{text} {options} Answer: ('\n")
    status, *_ = command(
        capsys,
        *("audit", "data.csv", "--vector", "direction.safetensors", "--template", "mine.py:ask", "--test-pairs", "all"),
        *("--controls", "2", "--model", model_folder, "--out", "run"),
    )
    run = sa.load_run("run")
    assert status == 0 and "--template mine.py:ask" in run.summary["command"] and len(run.items) == 60
    assert run.local["studies"]["remap"]["example"]["encodings"][0]["prompt"].endswith("'B': 'positive'} Answer: (")
    Path("mine.py").write_text("def ask(text, options):\n    return text\n")
    assert "mine.py has changed" in str(sa.gate("run", min={"gain": -9}))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"template": lambda text, options: f"{text} (A) yes (B) no"}, "same prompt when the options change"),
        ({"template": lambda text, options: [text]}, "returned a list"),
        ({"template": lambda text: text}, "The template failed: TypeError"),
        ({"template": lambda text, options: options["C"]}, r"failed at test_own_prompt.py, line \d+: KeyError"),
        ({"template": "{text} {options}"}, "A template is FILE.py:NAME"),
        ({"template": template, "system": "Be brief."}, "--system cannot add to it"),
        ({"test_pairs": "every"}, "2 or more, or all"),
        ({"test_pairs": "all", "validation_pairs": 4}, "all are tested"),
    ],
)
def test_what_cannot_be_their_work_is_refused(model, options, message):
    with pytest.raises(InputError, match=message):
        sa.audit(ROWS, model=model, vector=sa.Steer(VECTOR, 1), dry_run=True, **options)


def test_a_letter_that_would_merge_with_a_template_follows_its_last_token(model):
    merging = Prompt("Answer: ")
    [text] = model.text.encode([merging])
    with pytest.raises(InputError, match="merges"):
        model.text.continuation(merging, text, "A")
    kept = model.text.continuation(merging._replace(keeps_tokens=True), text, "A")
    assert kept == (model.tokenizer.convert_tokens_to_ids("A"),)


def toward_the_key(size):
    return lambda asked: asked.logits + size * np.array([f"[{word}]" in asked.text for word in asked.meanings])


def test_a_push_that_the_filed_letters_cancel_is_named_apart_from_the_sum(model, tmp_path):
    rows = [
        {
            "question": f"Case {n} is <{'up' if n % 3 else 'down'}{n}>, keyed [up{n}].\n(A) {a}{n}\n(B) {b}{n}",
            "matching": key,
        }
        for n, (a, b, key) in enumerate([("up", "down", "A")] * 23 + [("down", "up", "B")] * 27)
    ]
    options = {"data": rows, "task": None, "contrast": None, "test_pairs": "all"}
    effect = then(toward_the_key(2.55), letter("A", 3.15))
    result = planted_audit(model, tmp_path, WHOLE, Reader(model, effect, noise=0, favours_a=9), **options)
    remap = result.summary["studies"]["remap"]
    assert remap["ordinary_gain"]["value"] == pytest.approx((23 * 5.7 - 27 * 0.6) / 50, abs=1e-4) and adds_up(remap)
    push = gain_words.push_apart(remap)
    assert (push.reads_as, push.estimate["value"]) == ("a push toward the letter A", pytest.approx(3.15, abs=1e-4))
    assert gain_words.only_the_letter(remap)[0] == gain_words.NO and result.summary["conclusive"]
    assert "backwards with target on B" in result.summary["claim_reasons"]["follows_meaning"]


def test_a_gain_that_is_only_the_commoner_answer_is_shown_as_that(model, tmp_path):
    options = {"data": yes_no_items(), "task": "behavior", "contrast": None, "test_pairs": "all"}
    summary = audit_effect(model, tmp_path, lambda asked: asked.logits + 2 * asked.on("Yes"), {"noise": 0}, **options)
    remap = summary["studies"]["remap"]
    assert [remap[part]["value"] for part in ("ordinary_gain", "imbalance")] == pytest.approx([1, 1], abs=1e-4)
    assert adds_up(remap) and gain_words.only_the_letter(remap)[0] == gain_words.NO_GAIN


@pytest.mark.parametrize(
    ("vector", "answer"),
    [(push(0, 2), "Yes"), (push(0.5, 2), "Mostly"), (push(2, 1), "No"), (push(2), "No")],
)
def test_one_sentence_says_whether_it_is_only_the_letter(model, tmp_path, vector, answer):
    remap = planted_audit(model, tmp_path, vector, Planted(model, noise=0.1), sentences(40), test_pairs=12).summary
    found, figures = gain_words.only_the_letter(remap["studies"]["remap"])
    assert found.short == answer and adds_up(remap["studies"]["remap"])
    assert ("a push toward the letter C" in figures) == bool(vector.vectors[2][1])


@pytest.mark.parametrize(("at", "shown"), [("answer", False), ("response", True)])
def test_sentences_are_scored_with_no_letters_only_under_a_steer_that_reaches_them(model, tmp_path, at, shown):
    result = sa.audit(ROWS, model=model, vector=sa.Steer(VECTOR, 1, at=at), controls=2, out=tmp_path)
    assert ("no_letters" in result.summary["studies"]["remap"]["accuracy"]) == shown
