import json

import pytest
from planted import planted_audit, push, sentences
from planted_models import Named, command
from scipy import stats

import steeraudit as sa
from steeraudit.errors import InputError
from steeraudit.results.comparability import effects_of
from steeraudit.results.gate import gate
from steeraudit.results.result import Result


@pytest.fixture(scope="module")
def audit(model, tmp_path_factory):
    def run(meaning, name="one", noise=0.0, **options):
        backend, options = Named(model, name, noise=noise), {"test_pairs": 6} | options
        return planted_audit(model, tmp_path_factory.mktemp("run"), push(meaning), backend, **options)

    return run


@pytest.fixture(scope="module")
def strong(audit):
    return audit(2)


@pytest.mark.parametrize(
    ("required", "status", "said"),
    [
        (["moves_score"], 0, "PASS  moves_score is supported"),
        (["moves_score", "follows_meaning"], 3, "FAIL  follows_meaning is not supported"),
        (["moves_score,selective"], 3, "--studies selectivity"),
        (["follows"], 2, "Unknown claim 'follows'"),
        ([], 2, "nothing to check"),
    ],
)
def test_exit_status(letter_run, capsys, required, status, said):
    flags = [word for claim in required for word in ("--require", claim)]
    found, *printed = command(capsys, "gate", letter_run.folder, *flags)
    assert found == status and said in "".join(printed)


def test_a_drop_beyond_the_limit_fails_and_a_rise_passes(audit, strong, capsys):
    weak = audit(1)
    drop = strong.summary["studies"]["remap"]["meaning"]["value"] / 2
    cases = [
        (weak, strong, drop - 0.01, 3),
        (weak, strong, drop + 0.01, 0),
        (strong, weak, 0, 0),
        (weak, weak, 0, 0),
    ]
    for run, baseline, limit, status in cases:
        assert command(capsys, "gate", run.folder, "--baseline", baseline.folder, "--max-drop", limit)[0] == status


def test_the_whole_paired_interval_must_be_within_the_limit(audit):
    run, baseline = audit(1, noise=0.5), audit(2, noise=0.5)
    now, before = (effects_of(each, "remap")["meaning",].adjusted for each in (run, baseline))
    worst = stats.ttest_rel(before, now).confidence_interval().high
    [passing], [failing] = (gate(run, [], baseline, worst + shift) for shift in (1e-6, -1e-6))
    assert passing.passed and not failing.passed
    assert "more --test-pairs" in failing.message


@pytest.mark.parametrize(
    ("options", "difference"),
    [({"name": "two"}, "in model"), ({"chat": False}, "chat template"), ({"data": sentences(99)}, "in data")],
)
def test_baselines_that_differ_are_refused(audit, strong, options, difference):
    with pytest.raises(InputError, match=difference):
        gate(strong, [], audit(2, **options), 1)


def test_a_repair_is_not_compared_with_an_audit_under_other_encodings(strong):
    repair = Result(
        strong.folder, strong.summary | {"studies": strong.summary["studies"] | {"repair": {}}}, strong.record
    )
    with pytest.raises(InputError, match="encodings"):
        gate(repair, [], strong, 1)


@pytest.mark.parametrize("limit", [None, -1, float("nan")])
def test_a_baseline_needs_a_usable_limit(strong, limit):
    with pytest.raises(InputError, match="--max-drop"):
        gate(strong, ["moves_score"], strong, limit)


def test_a_limit_is_judged_by_the_whole_interval(audit):
    run = audit(2, noise=0.5)
    value, low, high = (run.summary["studies"]["remap"]["meaning"][end] for end in ("value", "low", "high"))
    assert sa.gate(run.folder, min={"meaning": low}, max={"remap.meaning": high})
    for limits in ({"min": {"meaning": (low + value) / 2}}, {"max": f"meaning={(value + high) / 2}"}):
        assert not (checked := sa.gate(run, "moves_score", **limits))
        assert [check.passed for check in checked] == [True, False] and "More test data" in str(checked)


@pytest.mark.parametrize(
    ("limit", "status", "said"),
    [
        ("letter=0.9", 0, "which is at most 0.9"),
        ("kl=9", 3, "--studies side-effects"),
        ("capability_loss=2", 3, "--capability FILE"),
        ("meanng=1", 2, "Did you mean 'meaning'"),
        ("meaning", 2, "--max meaning=0.5"),
        ("meaning=nan", 2, "needs a number"),
        ("accuracy=80", 2, "Write 0.8"),
    ],
)
def test_limits_that_cannot_be_judged_never_pass(strong, capsys, limit, status, said):
    exit_status, *printed = command(capsys, "gate", strong.folder, "--max", limit)
    assert exit_status == status and said in "".join(printed)


def test_json_has_each_check_and_its_interval(strong, capsys):
    status, out, _ = command(capsys, "gate", strong.folder, "--require", "moves_score", "--min", "gain=9", "--json")
    claim, limit = (printed := json.loads(out))["checks"]
    assert (status, printed["passed"], claim["name"], claim["passed"]) == (3, False, "moves_score", True)
    assert (limit["low"], limit["min"]) == (strong.summary["studies"]["remap"]["gain"]["low"], 9)
