"""`steeraudit repair`."""

from typing import Annotated

import typer

from steeraudit.cli import run_options as run
from steeraudit.cli import task_options as tasks
from steeraudit.cli.run_options import FREE_TEXT, SIZE, option
from steeraudit.cli.running import run_and_show

SEARCH = "The search"


def repair(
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
    layer: Annotated[str | None, option(SEARCH, "Blocks to steer. Default: 38 to 83% depth.", "N-M")] = None,
    at: Annotated[str | None, option(SEARCH, "Steered tokens: answer, response or all.", "TOKENS")] = None,
    max_kl: Annotated[float | None, option(SEARCH, "Side-effect budget, in nats. Default: 0.1.", "X")] = None,
    min_mass: Annotated[float | None, option(SEARCH, "Share of answer mass to keep. Default: 0.9.", "X")] = None,
    min_separation: Annotated[
        float | None, option(SEARCH, "Share of the separation to keep. Default: 0.8.", "X")
    ] = None,
    vector: Annotated[str | None, option(SEARCH, "A vector of yours, to clean and to start from.", "FILE")] = None,
    vector_format: run.VectorFormat = None,
    steps: Annotated[int | None, option(SEARCH, "Optimisation steps. Default: 16.", "N")] = None,
    neutral_text: run.NeutralText = None,
    instruction: run.Instruction = None,
    for_tool: Annotated[
        str | None,
        typer.Option(
            "--for",
            metavar="llama.cpp",
            help="Fit as that tool steers, and write its format.",
            rich_help_panel=SEARCH,
        ),
    ] = None,
    train_pairs: Annotated[int | None, option(SIZE, "Per contrast. Default: 24.", "N")] = None,
    validation_pairs: Annotated[int | None, option(SIZE, "Per contrast. Default: 12.", "N")] = None,
    test_pairs: Annotated[int | None, option(SIZE, "Per contrast. Default: 16.", "N")] = None,
    wordings: run.Wordings = None,
    controls: run.Controls = None,
    scorer: Annotated[
        list[str] | None, option(FREE_TEXT, "Fit and test in free text too, as `audit` scores it.", "SCORER")
    ] = None,
    open_prompts: run.OpenPrompts = None,
    open_items: run.OpenItems = None,
    direction: run.Direction = None,
    max_new_tokens: run.MaxNewTokens = None,
    chat: run.Chat = None,
    space: run.Space = None,
    seed: run.Seed = None,
    device: run.Device = None,
    dtype: run.Dtype = None,
    workers: run.Workers = None,
    gpus_per_worker: run.GpusPerWorker = None,
    ray: run.Ray = None,
) -> None:
    """Search for a vector that follows meaning, and audit it under encodings that the search never saw."""
    options = dict(locals())
    from steeraudit.workflows.repair import repair

    run_and_show(repair, options)
