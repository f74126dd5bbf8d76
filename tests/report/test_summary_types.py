"""The summary's types describe real summaries, and every study reaches the report."""

import copy
import json
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import get_type_hints
from unittest import mock

import pytest
from planted import planted_audit, push
from planted_models import Named
from pydantic import ValidationError
from summary_types import validate
from typing_extensions import is_typeddict

import steeraudit as sa
from steeraudit import summary as summary_package
from steeraudit.choice.gain_split import score_mappings
from steeraudit.core.plan import Study
from steeraudit.core.settings import Settings
from steeraudit.registry import CLAIMS, SECTIONS, STUDIES
from steeraudit.report.document import document, study_sections
from steeraudit.report.terminal import show
from steeraudit.results.pooling import pool


def test_real_summaries_have_their_declared_types(tiny_run, judged_run, letter_run):
    for run in (tiny_run, judged_run, letter_run, sa.load_run(Path(__file__).parents[1] / "runs/format_1/run")):
        validate(run.summary)


def test_an_undeclared_key_or_a_wrong_value_is_noticed(letter_run):
    for change in ({"standz": True}, {"low": "0.1"}):
        summary = copy.deepcopy(letter_run.summary)
        summary["studies"]["remap"]["gain"] |= change
        with pytest.raises(ValidationError, match=f"studies.remap.gain.{next(iter(change))}"):
            validate(summary)


def test_reports_ask_only_for_keys_that_are_declared(every_study, judged_run):
    """mypy does not check `x.get("key")` or `"key" in x`, where a misspelling would only hide a figure."""
    missed = set()

    class Watched(dict):
        def __contains__(self, key):
            return super().__contains__(key) or bool(missed.add(key))

        def get(self, key, default=None):
            return self[key] if key in self else default  # noqa: SIM401

    for summary in (every_study, judged_run.summary):
        document(json.loads(json.dumps(summary), object_hook=Watched), exhaustive=True)
    modules = [import_module(f"steeraudit.summary.{each.name}") for each in iter_modules(summary_package.__path__)]
    modules += [import_module(f"steeraudit.features.{name}.summary") for name in ("compare", "repair", "paper")]
    declared = {
        key
        for module in modules
        for kind in vars(module).values()
        if is_typeddict(kind)
        for key in kind.__annotations__
    }
    assert {"pooled", "comparison"} <= missed
    names = {*STUDIES, *SECTIONS, *CLAIMS, *Settings.model_fields, "label_word"}  # the last is an artefact
    assert missed - declared <= names


def test_every_study_has_a_section_or_words_its_own_finding(every_study):
    studies = every_study["studies"]
    assert set(studies) == set(STUDIES)
    assert [name for name in studies if name not in SECTIONS and "finding" not in studies[name]] == ["remap"]
    for name in studies.keys() - {"remap"}:
        validate(studies[name], STUDIES[name].result)
    for name in SECTIONS.keys() & STUDIES.keys():
        assert get_type_hints(SECTIONS[name])["study"] is STUDIES[name].result


def test_a_new_study_is_reported_and_pooled_with_no_other_code(model, tmp_path, capsys):
    def run(context):
        doubled = {contrast: steer.replace(alpha=2) for contrast, steer in context.audited.steers.items()}
        remapped = yield from score_mappings(context, {"doubled": doubled})
        return {"meaning": remapped.split("doubled")["meaning"]}

    def conclude(study):
        study["finding"] = f"Twice the dose moves the meaning by {study['meaning']['value']:.1f}."
        return []

    with mock.patch.dict(STUDIES, doubled=Study(run, conclude)):
        options = {"studies": "doubled", "test_pairs": 2, "controls": 2}
        runs = [planted_audit(model, tmp_path / n, push(int(n)), Named(model, n), **options) for n in "12"]
        pooled = pool(runs)
    page = (runs[0].folder / "report.html").read_text("utf-8")
    assert "Twice the dose moves the meaning by 2.0." in page and ">+2.0000<" in page
    show(pooled)
    assert "The doubled study: Twice the dose moves the meaning by 3.0." in capsys.readouterr().out
    del pooled["studies"]["doubled"]["finding"]
    [section] = study_sections(pooled)
    assert section.blocks[0].cells[0][1].text == "+3.0000"
