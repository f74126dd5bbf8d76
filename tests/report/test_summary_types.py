"""The summary's types describe real summaries, and every study reaches the report."""

import ast
import copy
import re
from inspect import getsource
from pathlib import Path
from typing import get_type_hints
from unittest import mock

import pytest
from planted import planted_audit, push
from planted_models import Named
from pydantic import ValidationError
from summary_types import validate

import steeraudit as sa
from steeraudit.core.context import Study
from steeraudit.lettered.gain_split import score_mappings
from steeraudit.report.document import STUDY_SECTIONS, study_sections
from steeraudit.report.terminal import show
from steeraudit.results.pooling import pool
from steeraudit.studies import STUDIES
from steeraudit.summary.run import Studies

SOURCE = Path(sa.__file__).parent


def test_real_summaries_have_their_declared_types(tiny_run, judged_run, letter_run):
    for run in (tiny_run, judged_run, letter_run, sa.load_run(Path(__file__).parents[1] / "runs/format_1/run")):
        validate(run.summary)


def test_an_undeclared_key_or_a_wrong_value_is_noticed(letter_run):
    for change in ({"standz": True}, {"low": "0.1"}):
        summary = copy.deepcopy(letter_run.summary)
        summary["studies"]["remap"]["gain"] |= change
        with pytest.raises(ValidationError, match=f"studies.remap.gain.{next(iter(change))}"):
            validate(summary)


def optional_keys(source):
    """The keys in `x.get("key")` and `"key" in x`, which mypy does not check."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Call(ast.Attribute(attr="get"), [ast.Constant(str(key)), *_]):
                yield key
            case ast.Compare(ast.Constant(str(key)), [ast.In() | ast.NotIn()]):
                yield key


def test_keys_that_may_be_absent_are_spelt_as_declared():
    types = "".join(path.read_text("utf-8") for path in SOURCE.glob("summary/*.py"))
    declared = {*re.findall(r"^    (\w+):", types, re.M), *Studies.__annotations__}
    packages = ("report", "analysis", "ratings", "repairing")
    readers = [path.read_text("utf-8") for package in packages for path in (SOURCE / package).rglob("*.py")]
    readers += [getsource(study.conclude) for study in STUDIES.values() if study.conclude is not Study.conclude]
    used = {key for source in readers for key in optional_keys(source) if key[0].islower()}
    assert {"pooled", "band", "gate"} <= used
    assert used - declared == {"repaired", "at_equal_damage", "label_word"}  # a repair's steers, an artefact


def test_every_study_has_a_section_or_words_its_own_finding(every_study):
    studies = every_study["studies"]
    assert set(studies) == set(STUDIES)
    assert [name for name in studies if name not in STUDY_SECTIONS and "finding" not in studies[name]] == ["remap"]
    for name in studies.keys() - {"remap"}:
        validate(studies[name], STUDIES[name].result)
    for name, section in STUDY_SECTIONS.items():
        assert get_type_hints(section)["study"] is get_type_hints(Studies)[name]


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
    assert "Twice the dose moves the meaning by 2.0." in page and "+2.0000*" in page
    show(pooled)
    assert "doubled: Twice the dose moves the meaning by 3.0." in capsys.readouterr().out
    del pooled["studies"]["doubled"]["finding"]
    [section] = study_sections(pooled)
    assert section.blocks[0].cells[0][1].text == "+3.0000*"
