import copy
from unittest import mock

import pandas as pd
import pytest
from blank_figures import no_drawing
from judge_server import judge_server
from planted import planted_audit, push, sentences
from planted_models import Named
from planted_replies import level_judge, open_audit, talking
from planted_use import User, used

import steeraudit as sa
from steeraudit.freetext.checks import CHECKS
from steeraudit.report.figures import svg
from steeraudit.vectors.formats import save_vector

AWKWARD = [
    "<script>alert(1)</script> $x^2$ & 50%",
    r"[b]a|b[/b] \input{x} *c* _d_ #1 ~ `e`",
    "非常に肯定的な意見 положительный " + "very long " * 8 + "label",
]


@pytest.fixture(scope="session")
def awkward_labels():
    return AWKWARD


@pytest.fixture(scope="session")
def letter_run(model, tmp_path_factory):
    """A push of 0.5 on meaning and 2 on the letter, beside an instruction. Its report always has figures."""
    folder = tmp_path_factory.mktemp("letter")
    sentences().to_csv(folder / "data.csv", index=False)
    options = {"data": folder / "data.csv", "compare": "instruction"}
    save_vector(push(0.5, 2), folder / "push.safetensors")
    with mock.patch("steeraudit.report.figures.svg", svg):
        return planted_audit(model, folder / "run", folder / "push.safetensors", Named(model, "one"), **options)


@pytest.fixture(scope="session")
def judged_run(model, tmp_path_factory):
    with judge_server(level_judge) as server, no_drawing():
        judges = [f"{name}@{server.url}" for name in ("fair", "harsh")]
        return open_audit(model, tmp_path_factory.mktemp("judged"), talking(1, meaning=3), judge=judges)


@pytest.fixture(scope="session")
@no_drawing()
def tiny_run(model, tmp_path_factory):
    """All multiple-choice studies on the tiny model, with awkward labels."""
    rows = [(f"Case {g} <b>{n}</b>\x1b[2J", label, g) for g in range(30) for n, label in enumerate(AWKWARD)]
    sizes = {"train_pairs": 3, "validation_pairs": 2, "test_pairs": 2, "controls": 2, "shuffled_controls": 0}
    exam = tmp_path_factory.mktemp("exam") / "exam.csv"
    exam.write_text("question,A,B,answer\nOne and one?,two,six,A\nTwo and two?,ten,four,B\n")
    few = exam.with_name("few.csv")
    few.write_text("prompt,rule,answer\nOne and one?,words:99,two\nTwo and two?,words:99,four\n")
    return sa.audit(
        pd.DataFrame(rows, columns=["text", "label", "group"]),
        model=model,
        out=tmp_path_factory.mktemp("every-study"),
        **{name: name for name in ("text", "label", "group")},
        contrast=[(AWKWARD[0], AWKWARD[2]), (AWKWARD[0], AWKWARD[1])],
        studies="all",
        wordings=1,
        doses="-1,1",
        capability=exam,
        check_set=[f"{check}:{few}" for check in CHECKS],
        **sizes,
    )


@pytest.fixture(scope="session")
def every_study(tiny_run, judged_run, model, tmp_path_factory):
    """That run's summary, with a judged open-ended study that has awkward replies."""
    summary = copy.deepcopy(tiny_run.summary)
    replies = copy.deepcopy(judged_run.local["studies"]["open-ended"])
    replies["examples"][0] |= {
        "question": "# Heading\n\n- <img src=x onerror=alert(1)> ![a](b)",
        "steered": "```\n</pre>\\end{document}\n\n\u202e\x00😀",
    }
    summary["studies"]["open-ended"] = replies
    summary["claims"]["changes_generation"] = "supported"
    with no_drawing():
        options = {"studies": "in-use", "open_items": 4, "controls": 2, "instruction": "Be good."}
        in_use = used(model, tmp_path_factory.mktemp("in-use"), User(model), **options)
    summary["studies"]["in-use"] = in_use.summary["studies"]["in-use"]
    del summary["not_run"]["open-ended"], summary["not_run"]["in-use"]
    return summary
