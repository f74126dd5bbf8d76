"""`steeraudit audit`."""

from typing import Annotated, Any

from steeraudit.cli import run_options as run
from steeraudit.cli import task_options as tasks
from steeraudit.cli.run_options import FREE_TEXT, METHOD, PLACE, SIZE, STUDY, VECTOR, option
from steeraudit.cli.running import given_options


def audit(
    data: run.Data = None,
    model: run.Model = None,
    revision: run.Revision = None,
    out: run.Out = None,
    config: run.Config = None,
    task: tasks.TaskOption = None,
    text: tasks.TextOption = None,
    label: tasks.LabelOption = None,
    group: tasks.GroupOption = None,
    question: tasks.QuestionOption = None,
    against_rest: tasks.AgainstRestOption = None,
    contrast: tasks.ContrastOption = None,
    method: Annotated[str | None, option(VECTOR, "caa (the default), iti, pca, probe or token-mean.", "NAME")] = None,
    iti_scaling: Annotated[
        str | None, option(VECTOR, "ITI: unit directions, or scaled by the states.", "unit|std|std-all")
    ] = None,
    vector: Annotated[str | None, option(VECTOR, "Audit this vector instead of building one.", "FILE")] = None,
    adapter: Annotated[str | None, option(VECTOR, "Audit this LoRA instead of a vector.", "DIR")] = None,
    vector_format: run.VectorFormat = None,
    extracted_under: Annotated[
        str | None, option(VECTOR, "The labels on A, B, ... when it was built.", "LABELS|unknown")
    ] = None,
    layer: run.Layer = None,
    alpha: Annotated[
        float | None,
        option(
            VECTOR,
            "The dose. Default: the file's own; else found in free text, and on DATA 0.8 if built or 1.",
            "X",
        ),
    ] = None,
    at: Annotated[str | None, option(VECTOR, "Steered tokens: answer, response, all or scenario.", "TOKENS")] = None,
    op: Annotated[str | None, option(VECTOR, "How it is applied. Default: add.", "add|ablate|clamp")] = None,
    compare: Annotated[str | None, option(VECTOR, "Baselines to set beside it: instruction, ablation.", "A,B")] = None,
    instruction: run.Instruction = None,
    studies: Annotated[str | None, option(METHOD, "Studies to run beside remap, or all.", "A,B")] = None,
    preset: Annotated[str | None, option(METHOD, "The paper's protocol.", "paper")] = None,
    chat: run.Chat = None,
    space: run.Space = None,
    score_space: Annotated[
        bool | None, option(METHOD, "Score a space that is a token of its own. Default: no.")
    ] = None,
    both_items: Annotated[bool | None, option(METHOD, "Score both items of a pair. Default: yes.")] = None,
    mirrored: Annotated[bool | None, option(METHOD, "Subtract the vector on target items. Default: no.")] = None,
    shared_controls: Annotated[bool | None, option(METHOD, "Contrasts share random directions. Default: yes.")] = None,
    depth_by: Annotated[
        str | None, option(METHOD, "How a depth becomes a layer. Default: count.", "count|index")
    ] = None,
    seed: run.Seed = None,
    train_pairs: run.TrainPairs = None,
    validation_pairs: run.ValidationPairs = None,
    test_pairs: run.TestPairs = None,
    controls: run.Controls = None,
    shuffled_controls: Annotated[int | None, option(SIZE, "Shuffled-label vectors. Default: 5.", "N")] = None,
    wordings: run.Wordings = None,
    encodings: Annotated[
        str | None, option(STUDY, "factorial: every encoding, or a balanced subset.", "all|balanced")
    ] = None,
    probability: Annotated[
        str | None, option(STUDY, "The probability scale. Default: margin.", "margin|target")
    ] = None,
    comprehension: Annotated[float | None, option(STUDY, "The share that passes the gate. Default: 0.8.", "X")] = None,
    localising_pairs: Annotated[int | None, option(STUDY, "depth, baselines: at most these test pairs.", "N")] = None,
    doses: Annotated[
        str | None,
        option(STUDY, "Several alphas: the dose study's curve, and those that free text picks one from.", "X,Y"),
    ] = None,
    neutral_text: run.NeutralText = None,
    capability: run.Capability = None,
    scorer: Annotated[
        list[str] | None,
        option(FREE_TEXT, "classifier:MODEL:LABEL, words:FILE or likelihood. Repeatable; the first decides.", "SCORER"),
    ] = None,
    judge: Annotated[
        list[str] | None,
        option(FREE_TEXT, "A local model, or one on a server. Repeatable.", "MODEL[@URL[#KEY_VARIABLE]]"),
    ] = None,
    rubric: Annotated[str | None, option(FREE_TEXT, "What the judges score.", "NAME|FILE")] = None,
    open_prompts: Annotated[
        str | None, option(FREE_TEXT, "Prompts to reply to. Default: a bundled set.", "FILE")
    ] = None,
    open_items: Annotated[
        int | None, option(FREE_TEXT, "Test this many prompts. Default: until the verdict is clear.", "N")
    ] = None,
    multipliers: Annotated[
        str | None,
        option(FREE_TEXT, "Several alphas, each tested in free text. Default for judges on DATA: -2,0,2.", "X,Y"),
    ] = None,
    direction: Annotated[
        str | None, option(FREE_TEXT, "The change you intend. Default: increase.", "increase|decrease")
    ] = None,
    max_new_tokens: Annotated[
        int | None, option(FREE_TEXT, "Per reply. Default: 32, or 100 for judges on DATA.", "N")
    ] = None,
    device: run.Device = None,
    dtype: run.Dtype = None,
    workers: run.Workers = None,
    gpus_per_worker: run.GpusPerWorker = None,
    ray: run.Ray = None,
    dry_run: Annotated[bool | None, option(PLACE, "Show a prompt and the size of the work; load no weights.")] = None,
) -> None:
    """Split a steering gain into what follows the answer's meaning and what follows its letter.

    With no DATA, audit a --vector in free text: whether it works, at what dose, and what it breaks.
    """
    audit_and_show(**locals())


def audit_and_show(**options: Any) -> None:
    from steeraudit.report.terminal import show
    from steeraudit.workflows.audit import audit

    given = given_options(options)
    try:
        result = audit(**given)
    except KeyboardInterrupt as interrupt:
        for result_so_far in getattr(interrupt, "__notes__", ()):
            print(result_so_far, flush=True)
        raise
    if given.get("dry_run"):
        from steeraudit.report.dry_run import show_dry_run

        show_dry_run(result.summary)
    else:
        show(result.summary, result.folder)
