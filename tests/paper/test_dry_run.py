"""A dry run counts the work of the paper's studies, which have the most kinds of request."""

from unittest import mock

import pytest
from planted import push, sentences
from summary_types import validate
from workflows.test_dry_run import ONE, SMALL, dry

import steeraudit as sa
from steeraudit.backends.in_process import InProcess
from steeraudit.choice.comprehension import Understanding
from steeraudit.engine.requests import Capture


def real(model, out, **options):
    """A real run's summary, and the requests of each of its rounds."""
    with mock.patch.object(InProcess, "run", autospec=True, side_effect=InProcess.run) as run:
        summary = sa.audit(sentences(), model=model, out=out, **SMALL | ONE | options).summary
    return summary, [call.args[1] for call in run.call_args_list]


def prompts_in(rounds):
    return sum(len({(type(request), request.prompt.text) for request in requests}) for requests in rounds)


@pytest.mark.parametrize("options", [{"studies": "depth,position"}, {"method": "iti"}], ids=["caa", "iti"])
def test_without_gates_the_count_is_that_of_the_real_run(model, tmp_path, options):
    """The real run's tokens are counted here, with none of the dry run's code."""

    def ids(text):
        return tuple(model.tokenizer(text, add_special_tokens=False)["input_ids"])  # the chat template has the BOS

    def plain_tokens(request):
        prompt = request.prompt
        if isinstance(request, Capture):
            return len(ids(prompt.text[: prompt.scenario_end] if request.at == "scenario" else prompt.text))
        # A candidate's last token is predicted, and never read.
        return len(request.steers) * sum(map(len, {ids(prompt.text + each)[:-1] for each in request.candidates}))

    options = options | {"studies": "yes-no," + options.get("studies", "remap")}  # or it would wait for a verdict
    audited, rounds = real(model, tmp_path, space=True, **options)
    summary = dry(model, space=True, **options)
    assert summary["work"]["prompts"] == prompts_in(rounds)
    assert summary["work"]["plain_tokens"] == sum(plain_tokens(request) for each in rounds for request in each)
    assert summary["data"] == audited["data"] and summary["notes"] == []


def test_gated_work_is_counted_as_if_every_gate_passed(model, tmp_path):
    options = {"studies": "subspace,yes-no", "space": True}
    failing, fewer = real(model, tmp_path / "failing", **options)
    with mock.patch.object(Understanding, "passes", True):
        passing, every = real(model, tmp_path / "passing", **options)
    assert "transfer" in passing["studies"]["subspace"].keys() - failing["studies"]["subspace"].keys()
    validate(passing)
    summary = dry(model, **options)
    assert prompts_in(fewer) < prompts_in(every) == summary["work"]["prompts"]
    assert "upper bounds" in summary["notes"][0]


def test_a_study_that_cannot_apply_is_named(model):
    assert list(dry(model, vector=push(1), at="all", studies="position")["not_run"]) == ["position"]
