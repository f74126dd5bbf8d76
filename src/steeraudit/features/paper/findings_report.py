"""A replication's report: each of the paper's findings beside ours, the split by model and task, and its tables."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import get_args

from steeraudit.core.address import without_server
from steeraudit.features.paper.findings import FINDINGS, Finding, Outcome
from steeraudit.features.paper.measured import Measured
from steeraudit.features.paper.replication import Audited, Behaviour, can_take_test
from steeraudit.features.paper.tables import CREDIT, side_by_side
from steeraudit.report.blocks import Block, Cells, Chart, Paragraph, Section, Table, effect_series, exact, number
from steeraudit.report.document import Document
from steeraudit.report.words import listed, verdict_name
from steeraudit.results.result import Result
from steeraudit.summary.estimate import Estimate

TASKS = {"normbank": "NormBank", "mnli": "MNLI", "sc101": "SC101"}
TALLIED: dict[Outcome, tuple[str, str]] = {
    "recurs": ("recurs", "recur"),
    "does not": ("does not", "do not"),
    "inconclusive": ("is inconclusive", "are inconclusive"),
    "not run": ("was not run", "were not run"),
}
RULE = (
    "A lead is the letter effect less the meaning effect, under the other mappings. A finding recurs if each 95% "
    "interval lies on the paper's side of 0, or of a half for a share, and does not if one lies on the other side."
)


def findings_report(audits: Sequence[Audited]) -> Document:
    runs: dict[str, dict[str, Result]] = {}
    for each in audits:
        runs.setdefault(each.experiment, {})[each.options["model"]] = each.run
    measured = Measured(runs, all_noise=True)
    tested = [(finding, *finding.test(measured)) for finding in FINDINGS]
    rows = [row for each in tested for row in _rows(*each)]
    opening: list[Block] = [
        Paragraph(_tally([outcome for *_, outcome in tested]), "verdict"),
        Table(["Finding", "Result", "Measure", "The paper", "Ours"], rows, RULE, text_columns=3),
        *_split(audits),
    ]
    sections = [Section("audits", "The audits", "", [_audits(audits)])]
    if theirs := [each.run for each in audits if each.experiment in (*TASKS, *get_args(Behaviour))]:
        tables = side_by_side(theirs)
        sections += [Section("tables", "The paper's tables", "", tables.opening), *tables.sections]
    return Document("The paper's findings on other models", CREDIT, opening, sections)


def _tally(outcomes: Sequence[Outcome]) -> str:
    counts = Counter(outcomes)
    parts = [f"{counts[outcome]} {words[counts[outcome] > 1]}" for outcome, words in TALLIED.items() if counts[outcome]]
    return f"Of {len(outcomes)} findings, {listed(parts)}."


def _rows(finding: Finding, ours: Sequence[Estimate | None], outcome: Outcome) -> Iterator[Cells]:
    for place, (sign, estimate) in enumerate(zip(finding.signs, ours, strict=True)):
        theirs = None if sign.paper is None else exact(sign.paper)
        figures = (number(each, sign.digits, sign.unit) for each in (theirs, estimate))
        yield [*(("", "") if place else (finding.says, outcome)), sign.name, *figures]


def _model(audited: Audited) -> str:
    return PurePath(without_server(audited.run.reported["model"]["name"])).name


def _split(audits: Sequence[Audited]) -> Iterator[Chart]:
    splits = {
        f"{TASKS[each.experiment]}: {_model(each)}": each.run.summary["studies"]["remap"]
        for each in audits
        if each.experiment in TASKS
    }
    scale = "Changes in log-odds over all mappings, less what random directions do."
    caption = f"The gain split, by task and model. {scale} Lines are 95% intervals; a star means clear of noise."
    if splits:
        series = effect_series(splits, ("meaning", "identifier"))
        yield Chart("split", caption, "Change in log-odds", "Task and model", list(splits), series, scale=scale)


def _audits(audits: Sequence[Audited]) -> Table:
    rows: list[Cells] = []
    for each in audits:
        summary, remap = each.run.summary, each.run.summary["studies"]["remap"]
        verdict = verdict_name(remap) if can_take_test(each.run) else "cannot take the test"
        described = [_model(each), summary["data"]["task"], "yes" if summary["prompts"]["chat"] else "no", verdict]
        rows.append([each.experiment, *described, number(remap["answer_mass"]["unsteered"], unit="share")])
    headings = ["Experiment", "Model", "Task", "Chat template", "Lettered verdict", "Answer mass"]
    return Table(headings, rows, "Each has its own report, in the folder of its experiment.", text_columns=5)
