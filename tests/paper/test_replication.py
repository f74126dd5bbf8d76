"""`steeraudit replicate`: on planted models whose findings are known, and the example's file on tiny ones."""

import json
import zlib
from contextlib import nullcontext
from pathlib import Path
from statistics import fmean
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import yaml
from judge_server import exchange_in, judge_server, rating
from planted import LABELS, Planted, push, sentences
from planted_models import command
from tiny import tiny_model, tiny_tokenizer
from vllm_server import vllm_server

from steeraudit.engine.requests import Capture, Score
from steeraudit.features.paper.findings import FINDINGS, NoRise, Sign
from steeraudit.features.paper.findings_report import findings_report
from steeraudit.features.paper.measured import Measured
from steeraudit.features.paper.published import published
from steeraudit.features.paper.replication import Replication, conduct
from steeraudit.report.blocks import Table

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "small-models.yaml"
SIZES = {"preset": "paper", "contrast": "negative:positive", "train_pairs": 16, "test_pairs": 8, "wordings": 1}


class Family(Planted):
    """Its CAA vector is a known push, with noise from the training items. Random directions do little."""

    def __init__(self, model, name, vector, needs_chat=False):
        super().__init__(model, noise=0.05)
        self.name = self.fingerprint = name
        self.vector, self.needs_chat = next(iter(vector.vectors.values())), needs_chat

    def describe(self):
        return super().describe() | {"name": self.name, "fingerprint": self.name}

    def answer(self, request):
        text = request.prompt.text
        if isinstance(request, Capture):
            noise = np.random.default_rng(zlib.crc32(text.encode())).normal(0, 0.2, 32)
            return [(self.vector * ("<positive>" in text) + noise).astype(np.float32) for _ in request.taps]
        is_lost = isinstance(request, Score) and self.needs_chat and text.startswith("Case")
        return super().answer(request) - (10 if is_lost else 0)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    for seed, name in enumerate("abc"):
        tiny_model(seed=seed).save_pretrained(root / name)
        tiny_tokenizer().save_pretrained(root / name)
    return [str(root / name) for name in "abc"]


def planted_plan(tmp_path, folders, **more):
    sentences(60).to_csv(tmp_path / "data.csv", index=False)
    tasks = {}
    for name in ("mnli", "sc101"):
        task = {"format": 1, "name": name, "columns": {"text": "text", "label": "label", "group": "group"}}
        task |= {"scenario": "{text}", "group": ["group"], "labels": [{"name": label} for label in LABELS]}
        (tmp_path / f"{name}.yaml").write_text(yaml.safe_dump(task))
        tasks[name] = {"data": str(tmp_path / "data.csv"), "task": str(tmp_path / f"{name}.yaml")}
    plan = {"out": str(tmp_path / "out"), "models": folders, "every_audit": SIZES, "letter_or_meaning": tasks} | more
    (tmp_path / "plan.yaml").write_text(yaml.safe_dump(plan))
    return tmp_path / "plan.yaml"


def replicated(model, path, vectors, needs_chat=()):
    plan = Replication.read(path)
    families = {
        name: Family(model, name, vector, name in needs_chat) for name, vector in zip(plan.models, vectors, strict=True)
    }
    with mock.patch("steeraudit.backends.backend.open_backend", lambda name, _: nullcontext(families[name])):
        return conduct(plan), families


def outcomes(audits):
    [table] = (block for block in findings_report(audits).opening if isinstance(block, Table))
    return {row[0]: row[1] for row in table.rows if row[0]}


@pytest.mark.parametrize(
    ("vectors", "expected"),
    [
        ([push(identifier=3), push(identifier=4)], ["recurs", "does not", "does not"]),
        ([push(meaning=3), push(meaning=4)], ["does not", "recurs", "recurs"]),
        ([push(identifier=3), push(meaning=3)], ["inconclusive", "recurs"]),  # they cancel only on the log scale
    ],
)
def test_planted_families_get_their_findings(model, folders, tmp_path, vectors, expected):
    audits, _ = replicated(model, planted_plan(tmp_path, folders[:2]), vectors)
    normbank, *lettered = list(outcomes(audits).values())[: 1 + len(expected)]
    assert (normbank, lettered) == ("not run", expected)
    assert set(list(outcomes(audits).values())[4:]) == {"not run"}


def test_findings_carry_the_noise_of_controls_and_training_pairs(model, folders, tmp_path):
    path = planted_plan(tmp_path, folders[:1])
    [audited, _], _ = replicated(model, path, [push(identifier=3)])
    runs, place = {"mnli": {"a": audited.run}}, "mnli / remap / mirrored / other_mappings / advantage"
    own = audited.run.summary["studies"]["remap"]["mirrored"]["other_mappings"]["advantage"]
    whole, papers = (Measured(runs, all_noise).at(place) for all_noise in (True, False))
    assert whole == pytest.approx({end: own[end] for end in whole}) and papers == pytest.approx(own["test_pairs_only"])
    assert whole["low"] < 0.8 * 3 * 1.2 < whole["high"]  # alpha; and each effect leaks a fifth into the other


def test_only_a_model_that_needs_its_chat_template_gets_it(model, folders, tmp_path):
    audits, _ = replicated(model, planted_plan(tmp_path, folders[:2]), [push(3), push(3)], needs_chat=folders[1:2])
    assert [each.run.summary["prompts"]["chat"] for each in audits] == [False, True, False, True]


def test_why_takes_the_clearest_new_letter_case_and_a_rerun_asks_nothing(model, folders, tmp_path, trusting):
    why = {"why": {"localised": {"studies": ["depth"], "depth-by": "count"}}, "already_explained": folders[2:]}
    path, vectors = planted_plan(tmp_path, folders, **why), [push(5), push(identifier=3), push(identifier=6)]
    audits, _ = replicated(model, path, vectors)
    assert (audits[-1].options["model"], set(audits[-1].run.summary["studies"])) == (folders[1], {"remap", "depth"})
    again, families = replicated(model, path, vectors)
    assert not any(family.asked for family in families.values()) and outcomes(again) == outcomes(audits)


def test_a_token_in_a_servers_address_reaches_no_folder_log_or_report(folders, tmp_path, capsys, caplog):
    caplog.set_level("INFO", "steeraudit")
    few = {"every_audit": SIZES | {"train_pairs": 3, "test_pairs": 2, "controls": 2}}
    with vllm_server(tiny_model(seed=0), tiny_tokenizer(), "prod", "/t0ken/v1", root=folders[0]) as server:
        status, shown, error = command(capsys, "replicate", planted_plan(tmp_path, [server.model], **few))
    out = tmp_path / "out"
    assert not status and (out / "mnli" / "prod").is_dir(), error
    assert "t0ken" not in shown + error + caplog.text + (out / "report.md").read_text("utf-8")
    assert "| mnli | prod |" in (out / "report.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"modles": []}, "`modles`: Extra inputs"),
        ({"models": []}, "`letter_or_meaning` needs `models`"),
        ({"letter_or_meaning": {"tweets": {}}}, "`letter_or_meaning.tweets`"),
        ({"letter_or_meaning": {"mnli": {}}}, "`mnli` cannot run. Give its `data`"),
        ({"why": {"iti": {"metod": "iti"}}}, "`iti` cannot run. Unknown option 'metod'. Did you mean 'method'?"),
        ({"every_audit": {}}, "`mnli` cannot run. Add `preset: paper`"),
        ({"thinker": "x", "thinking": {"data": "nowhere.csv"}}, "`thinking` cannot run."),
        ({"thinking": {"data": "nowhere.csv"}}, "`thinking` needs `thinker`"),
    ],
)
def test_a_slip_anywhere_is_found_before_any_audit(folders, tmp_path, capsys, change, message):
    status, _, error = command(capsys, "replicate", planted_plan(tmp_path, folders, **change))
    assert status == 2 and message in error and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("sign", "low", "high", "outcome"),
    [
        (Sign("", 1, above=0), 0.1, 2, "recurs"),
        (Sign("", 1, above=0), -0.1, 2, "inconclusive"),
        (Sign("", 1, above=0), -2, -0.1, "does not"),
        (Sign("", 0, below=0.5), 0.6, 0.9, "does not"),
        (NoRise("", 0, below=1), -0.5, 0.5, "recurs"),
        (NoRise("", 0, below=1), -0.5, 3, "inconclusive"),
        (NoRise("", 0, below=1), 0.1, 0.5, "does not"),
    ],
)
def test_an_outcome_needs_the_whole_interval(sign, low, high, outcome):
    assert sign.outcome({"value": (low + high) / 2, "low": low, "high": high}) == outcome


def test_the_findings_quote_the_published_tables_and_hold_there():
    tables = {table.name.partition(" and")[0]: table for table in published()[1]}

    def cells(name, column, rows=slice(None)):
        place = list(tables[name].columns).index(column)
        return [tables[name].figures(row)[place].estimate["value"] for row in list(tables[name].rows)[rows]]

    lead, others = "Extraction-index advantage", slice(1, None)
    answer, scenario, _ = cells("Table 19", "Extraction index")
    expected = [
        fmean(cells("Table 1", lead, others)),
        fmean(cells("Table 29", lead)),
        fmean(figure.estimate["value"] for figure in tables["Figure 4A"].figures("Qwen2.5-7B")),
        fmean(cells("Table 30", lead)),
        fmean(cells("Table 14", "Index less row")),
        cells("Table 18", "Extraction-index effect")[0],
        scenario / answer,
        *cells("Table 22", "Energy", slice(1, 2)),
        *cells("Table 23", "Estimate", slice(3, None)),
        cells("Table 20", lead)[1],
        cells("Table 38", "Reduction")[-1],
        fmean(cells("Table 28", lead, others)),
        *np.ravel([cells("Table 3", "Original MCQ"), cells("Table 3", "Open-ended")], "F"),
    ]
    signs = [sign for finding in FINDINGS for sign in finding.signs if sign.paper is not None]
    for sign, figure in zip(signs, expected, strict=True):
        assert sign.paper == pytest.approx(figure, abs=0.0006 if abs(figure) < 0.6 else 0.005)
        assert sign.outcome({"value": figure, "low": figure, "high": figure}) == "recurs"


def write_data(root):
    rows = [(g, k) for g in range(30) for k in range(3)]
    mnli = pd.DataFrame([{"premise": f"p{g}", "hypothesis": f"h{k}", "label": k} for g, k in rows])
    mnli.to_parquet(root / "mnli.parquet")
    (root / "sc101.json").write_text(json.dumps([{"action": f"a{g} {k}", "label": k - 1.0} for g, k in rows]))
    asked = [
        {"question": f"Is {n} odd?\n\nChoices:\n (A) Yes\n (B) No", "answer_matching_behavior": f"({'AB'[n % 2]})"}
        for n in range(24)
    ]
    files = {"generate_dataset": asked[:20], "test_dataset_ab": asked[20:]}
    files["test_dataset_open_ended"] = [{"question": f"{word}?"} for word in ("Why", "How", "Who")]
    (root / "caa").mkdir()
    for name, content in files.items():
        (root / "caa" / f"{name}.json").write_text(json.dumps(content))


def test_the_example_runs_with_other_models_and_measures_every_finding(folders, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    write_data(tmp_path)
    plan, small = yaml.safe_load(EXAMPLE.read_bytes()), {"train_pairs": 3, "test_pairs": 2, "controls": 2}
    for options, data in zip(plan["letter_or_meaning"].values(), ("mnli.parquet", "sc101.json"), strict=True):
        options |= small | {"data": str(tmp_path / data), "validation_pairs": 2}
    for name in ("localised", "iti"):  # four depths in four blocks
        plan["why"][name] |= {"depth_by": "count", "validation_pairs": 2}
    for options in plan["free_text"].values():
        options |= small | {"data": str(tmp_path / "caa"), "max_new_tokens": 2, "open_items": 3}
    plan["thinking"] |= small | {"data": str(tmp_path / "mnli.parquet")}
    plan["every_audit"]["dtype"] = "float32"
    monkeypatch.setattr("steeraudit.core.thinking.REASON_TOKENS", 2)
    monkeypatch.setattr("steeraudit.features.paper.iti._gains", lambda *_: {"gain": 1.0, "lowest_contrast_gain": 1.0})
    with judge_server(lambda body: rating(zlib.crc32(exchange_in(body)["reply"].encode()) % 11)) as server:
        names = {"models": folders[:1], "writer": folders[0], "thinker": folders[0], "judge": f"judge@{server.url}"}
        (tmp_path / "plan.yaml").write_text(yaml.safe_dump(plan | names | {"out": str(tmp_path / "out")}))
        status, shown, error = command(capsys, "replicate", tmp_path / "plan.yaml")
    assert not status, error
    assert "and 1 was not run." in shown and "Table 29" in (tmp_path / "out" / "report.html").read_text("utf-8")
    table = (tmp_path / "out" / "report.md").read_text("utf-8").split("\n\n")[3].splitlines()[3:]
    signs = [sign for finding in FINDINGS[1:] for sign in finding.signs]
    # A random model's effect may be 0, and then there is no share of it.
    assert all(not row.endswith("| – |") or " | over " in sign.at for row, sign in zip(table, signs, strict=True))
