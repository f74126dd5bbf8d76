"""Progress counts what has to be computed, and its total never grows."""

from types import SimpleNamespace

from planted import planted_audit, push

from steeraudit.backends import progress


def test_a_log_gets_the_count_and_the_time_left(monkeypatch, capsys):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", -1)
    clock = [0]
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    with progress.Progress().task("scoring, checking", 10) as task:
        task.found_stored()
        for clock[0] in (510, 512, 1536):  # the first two end together
            task.finish(2)
    assert capsys.readouterr().err.splitlines() == [
        "Scoring, and more: 2 of 9 new prompts, 0:29:45 left",
        "Scoring, and more: 4 of 9 new prompts, 0:10:40 left",
        "Scoring, and more: 6 of 9 new prompts, 0:12:48 left",
    ]


def test_no_total_of_an_audit_grows_and_each_is_reached(model, tmp_path, monkeypatch):
    rounds, start = [], progress.Round.__init__

    def watched(self, owner, total, show):
        rounds.append(shown := [])
        start(self, owner, total, lambda *counts: shown.append(counts))

    monkeypatch.setattr(progress.Round, "__init__", watched)
    planted_audit(model, tmp_path, push(1), test_pairs=12)
    assert any(rounds)
    for shown in filter(None, rounds):
        totals = [total for _, total in shown]
        assert totals == sorted(totals, reverse=True)
        assert round(shown[-1][0], 6) == totals[-1]
