"""Sentences are worded from the numbers, and figures draw the numbers."""

import copy
import shlex

import pytest
from planted import planted_audit, push

from steeraudit.choice.verdict import verdict_of
from steeraudit.registry import SECTIONS
from steeraudit.report import commands, figures, words
from steeraudit.report.blocks import Code, exact
from steeraudit.report.document import document, study_sections
from steeraudit.report.html import page as html_page
from steeraudit.report.sections.opening import main_figure
from steeraudit.report.sections.remap import in_points
from steeraudit.report.terminal import show


def split(meaning, identifier, detectable):
    def effect(value):
        limits = {"low": value - detectable, "high": value + detectable, "pairs": 32}
        return {"value": value, "stands": abs(value) > detectable, "detectable": detectable, "band": {}} | limits

    parts = {"gain": meaning + identifier, "meaning": meaning, "identifier": identifier, "remainder": 0}
    parts |= {"boundary_shift": meaning, "letter_push": abs(identifier)}
    letter_lead = {"low": abs(identifier) - 2 * abs(meaning)}
    effects = {part: effect(value) for part, value in (parts | {"median": meaning, "separation_kept": 1}).items()}
    effects |= {
        "leads": {"identifier": letter_lead, "letter_push": letter_lead},
        "separation": {"unsteered": effect(3)},
        "slices": {"lettering": {"these": effect(meaning + identifier), "those": effect(meaning - identifier)}},
    }
    return effects | verdict_of(effects)


@pytest.mark.parametrize(
    ("effects", "said"),
    [
        ((0, 0, 0), "it moves neither meaning nor letter"),
        ((0, 0, 0.00003), "could detect an effect of 0.000030 or more"),
        ((0.003, -0.002, 0.001), "negligible effect"),
        ((-1, 0.1, 0.2), "the meaning of the answer away from the target"),
        ((0.1, -1, 0.2), "away from the target's original letter"),
        ((-1, 1.5, 0.2), "away from the target on average, but it works backwards with these"),
        ((0.3, 0.19, 0.2), "but it is not shown to work with those"),
    ],
)
def test_verdict_sentences(effects, said):
    assert said in words.verdict_sentence(split(*effects))


def test_study_sentences_follow_what_was_planted(model, tmp_path):
    options = {"studies": "factorial,selectivity,completions", "test_pairs": 2}
    summary = planted_audit(model, tmp_path, push(0.5, row=2), **options).summary
    said = {section.name: section.sentence for section in study_sections(summary)}
    assert "the row effect is the largest: meaning +0.50, letter 0.00, row +2.00" in said["factorial"]
    assert "is not shown to tell" in said["selectivity"]  # a planted push is the same on both items
    direct = summary["studies"]["completions"]["direct"]["gain"]["value"]
    assert f"the gain is {direct:+.2f} when the answer is written out" in said["completions"]


def test_a_repair_shows_before_and_after(letter_run, capsys):
    remap = letter_run.summary["studies"]["remap"]

    def steer(meaning, worst, flipped):
        effects = {"meaning": exact(meaning), "worst_mapping": exact(worst)}
        confusion = {"negative:positive": {"negative": {"negative": 1 - flipped, "positive": flipped}}}
        return remap | effects | {"side_effects": {"kl": exact(0.06)}, "confusion": confusion}

    row = {"candidate": "gradient", "layers": [1], "norm": 2, "meaning": 1, "worst_mapping": 1, "kl": 0.05}
    row |= {"kept_mass": 1, "within_budget": True}
    search = {"caa": row | {"candidate": "caa"}, "tried": [row], "winner": row, "file": "vectors/fixed"}
    repair = {
        "found": True,
        "budget": {"max_kl": 0.1},
        "search": {"negative:positive": search},
        "unsteered": steer(0, 0, 0),
        "steers": {
            "caa": steer(0.25, -1, 0.13),
            "repaired": steer(1.5, 0.75, 0.42),
            "instruction": steer(3, 2, 1),
        },
    }
    summary = letter_run.summary | {"studies": {"remap": remap, "repair": repair}}
    show(summary)
    printed = " ".join(capsys.readouterr().out.split())
    assert "goes from +0.25 to +1.50, and under the worst lettering from -1.00 to +0.75" in printed
    assert "Simply asking has a meaning effect of +3.00" in printed and "vectors/fixed" in printed
    assert document(summary).sections[0].name == "repair"
    page = html_page(document(summary, exhaustive=True))
    assert all(shown in page for shown in ("87%", "58%", "<small>chosen</small>"))
    repair["found"] = False
    assert "no vector was written" in document(summary).sections[0].sentence


def test_the_free_text_sentence_with_and_without_judges(judged_run):
    [section] = (each for each in study_sections(judged_run.summary) if each.name == "open-ended")
    assert "changes free text: at alpha 2, the judged score goes from 3.00 to 5.00" in section.sentence
    summary = copy.deepcopy(judged_run.summary)
    for key in ("supported", "verdict", "effect", "intended", "agree"):
        summary["studies"]["open-ended"].pop(key, None)
    [section] = (each for each in study_sections(summary) if each.name == "open-ended")
    assert "100% of replies change, but no score says how" in section.sentence


def test_every_study_has_a_figure_and_a_sentence_in_the_terminal(every_study, capsys):
    show(every_study)
    printed = " ".join(capsys.readouterr().out.split())
    for section in study_sections(every_study):
        assert f"{section.title}: {section.sentence}" in printed
    charts = [chart.name for chart in document(every_study).charts]
    assert len(set(charts)) == len(charts) > len(SECTIONS)  # each is a file of its own


def test_the_main_figure_draws_each_value_and_centres_the_band(letter_run):
    remap = letter_run.summary["studies"]["remap"]
    patches = figures._draw(main_figure(letter_run.summary)).axes[0].patches
    *drawn, random = patches
    parts = ("ordinary_gain", "meaning", "identifier", "remainder")
    for part, band, bar in zip(parts, drawn[::2], drawn[1::2], strict=True):
        null = remap[part]["band"]
        left = null["low"] if part == "ordinary_gain" else null["low"] - null["value"]
        assert (band.get_x(), band.get_width()) == pytest.approx((left, null["high"] - null["low"]))
        assert (bar.get_x(), bar.get_width()) == (0, remap[part]["value"])
    assert drawn[1].get_width() == pytest.approx(sum(bar.get_width() for bar in (*drawn[3::2], random)))


def test_untested_claims_show_their_command(letter_run):
    summary = letter_run.summary
    assert commands.claim_command(summary, "selective") == summary["command"] + " --studies selectivity"
    flags = shlex.split(commands.claim_command(summary, "changes_generation"))
    assert {"open-ended", "--scorer"} <= set(flags)
    assert commands.claim_command(summary | {"not_run": {"selectivity": "it cannot"}}, "selective") is None


def test_the_first_screen_says_what_was_steered_whether_it_worked_and_what_next(letter_run):
    skipped, doubt = "Skipped 3 rows with no label, first at line 2.", "The data may be misread: it is odd."
    report = document(letter_run.summary | {"warnings": [skipped, doubt], "bookkeeping": [skipped]})
    assert report.title == "Steering one from “negative” toward “positive”"
    assert report.subtitle.startswith("The vector push.safetensors, added at layer 2, on the answer token, with")
    verdict, letter, warning, columns, sure, _, command = report.opening
    assert (verdict.label, warning.text) == ("Verdict: letter.", doubt)
    assert verdict.text.startswith("An ordinary test reports a gain of +2.") and letter.text.startswith(
        "Mostly: of +2."
    )
    assert sure.text.startswith("24 test pairs of data.csv, beside 20 random directions")
    assert command == Code(letter_run.summary["repair_command"])
    evidence = [row[2].text for row in columns.blocks[1].cells]
    assert evidence[0].startswith("gain +2.") and len(evidence) == 3
    assert [section.sentence for section in report.sections if section.name == "notes"] == [skipped]


def test_only_a_letter_or_mixed_verdict_points_to_repair(letter_run, judged_run, capsys):
    for run, pointed in ((letter_run, True), (judged_run, False)):
        show(run.summary, run.folder)
        assert (f"\n{run.summary['repair_command']}\n" in capsys.readouterr().out) == pointed
        assert ("steeraudit repair" in (run.folder / "report.html").read_text("utf-8")) == pointed


def test_a_change_in_points_claims_no_impossible_or_perfect_interval():
    assert in_points({"value": 0.9, "low": 0.6, "high": 1.2}).interval == "+60 to +100"
    assert in_points({"value": 1.0, "low": 1.0, "high": 1.0}).interval == ""
