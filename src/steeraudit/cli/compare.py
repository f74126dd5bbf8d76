"""`steeraudit compare`."""

from typing import Annotated

import typer

from steeraudit.cli import run_options as run
from steeraudit.cli import sweep as swept
from steeraudit.cli import task_options as tasks
from steeraudit.cli.run_options import SIZE, VECTOR, option
from steeraudit.cli.running import run_and_show

DOSES = "Making doses comparable"


def compare(
    data: Annotated[
        list[str] | None,
        typer.Argument(metavar="DATA...|DIR...", help="Data files; or, with no --model, finished runs."),
    ] = None,
    model: Annotated[
        list[str] | None, typer.Option(metavar="NAME|FOLDER", help="A Hugging Face name or a folder. Repeatable.")
    ] = None,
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
    method: Annotated[list[str] | None, option(VECTOR, "Default: caa,pca,probe,token-mean.", "A,B")] = None,
    vector: Annotated[list[str] | None, option(VECTOR, "A vector to compare. Repeatable.", "FILE")] = None,
    adapter: Annotated[list[str] | None, option(VECTOR, "A LoRA to compare. Repeatable.", "DIR")] = None,
    asking: Annotated[bool | None, option(VECTOR, "Compare with simply asking. Default: yes.")] = None,
    instruction: run.Instruction = None,
    vector_format: run.VectorFormat = None,
    extracted_under: swept.ExtractedUnder = None,
    layer: run.Layer = None,
    at: swept.At = None,
    op: swept.Op = None,
    match: Annotated[
        str | None,
        option(DOSES, "Equal norm (the default), equal KL, a sweep each, or own doses.", "norm|kl|best|none"),
    ] = None,
    alpha: Annotated[float | None, option(DOSES, "The first steer's dose, or with none, each one's.", "X")] = None,
    max_kl: Annotated[float | None, option(DOSES, "The KL to match, or the budget of the sweeps.", "X")] = None,
    doses: Annotated[str | None, option(DOSES, "With best: the alphas to try.", "X,Y")] = None,
    neutral_text: run.NeutralText = None,
    capability: run.Capability = None,
    studies: swept.Studies = None,
    chat: run.Chat = None,
    space: run.Space = None,
    seed: run.Seed = None,
    train_pairs: swept.TrainPairs = None,
    validation_pairs: Annotated[int | None, option(SIZE, "Per contrast. Default: 32, or 16 to sweep.", "N")] = None,
    test_pairs: Annotated[int | None, option(SIZE, "Per contrast. Default: 32.", "N")] = None,
    controls: run.Controls = None,
    shuffled_controls: swept.ShuffledControls = None,
    wordings: run.Wordings = None,
    device: run.Device = None,
    dtype: run.Dtype = None,
    workers: run.Workers = None,
    gpus_per_worker: run.GpusPerWorker = None,
    ray: run.Ray = None,
) -> None:
    """Set methods, vector files and simply asking side by side, on the same test pairs."""
    options = {name: value for name, value in locals().items() if value != []}
    from steeraudit.workflows.compare import compare

    run_and_show(compare, options)
