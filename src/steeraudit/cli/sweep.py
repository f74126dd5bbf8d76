"""`steeraudit sweep`."""

from typing import Annotated

from steeraudit.cli import run_options as run
from steeraudit.cli import task_options as tasks
from steeraudit.cli.run_options import FREE_TEXT, METHOD, SIZE, VECTOR, option
from steeraudit.cli.running import run_and_show

SEARCH = "The search"

Doses = Annotated[str | None, option(SEARCH, "Alphas to try. Default: 5 to 80% of the states' norm.", "X,Y")]
MinMass = Annotated[float | None, option(SEARCH, "Share of answer mass to keep. Default: 0.9.", "X")]
MinSeparation = Annotated[float | None, option(SEARCH, "Share of the separation to keep. Default: 0.5.", "X")]
ExtractedUnder = Annotated[str | None, option(VECTOR, "The labels on A, B, ... when it was built.", "LABELS|unknown")]
At = Annotated[str | None, option(VECTOR, "Steered tokens: answer, response, all or scenario.", "TOKENS")]
Op = Annotated[str | None, option(VECTOR, "How it is applied. Default: add.", "add|ablate|clamp")]
Studies = Annotated[str | None, option(METHOD, "Studies to run beside remap, or all.", "A,B")]
ValidationPairs = Annotated[int | None, option(SIZE, "Per contrast. Default: 16.", "N")]
TrainPairs = Annotated[int | None, option(SIZE, "Per contrast. Default: 32.", "N")]
ShuffledControls = Annotated[int | None, option(SIZE, "Shuffled-label vectors. Default: 5.", "N")]


def sweep(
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
    layer: Annotated[str | None, option(SEARCH, "Blocks to try. Default: 8, from 20 to 90% depth.", "N,M")] = None,
    doses: Doses = None,
    max_kl: Annotated[
        float | None, option(SEARCH, "Side-effect budget, in nats. Default: 0.1, or none in free text.", "X")
    ] = None,
    min_mass: MinMass = None,
    min_separation: MinSeparation = None,
    neutral_text: run.NeutralText = None,
    capability: run.Capability = None,
    method: Annotated[str | None, option(VECTOR, "caa (the default), pca, probe or token-mean.", "NAME")] = None,
    vector: Annotated[str | None, option(VECTOR, "Sweep this vector instead of building one.", "FILE")] = None,
    vector_format: run.VectorFormat = None,
    extracted_under: ExtractedUnder = None,
    at: At = None,
    op: Op = None,
    compare: Annotated[str | None, option(VECTOR, "Baselines to set beside it: instruction, ablation.", "A,B")] = None,
    instruction: run.Instruction = None,
    studies: Studies = None,
    chat: run.Chat = None,
    space: run.Space = None,
    seed: run.Seed = None,
    train_pairs: TrainPairs = None,
    validation_pairs: ValidationPairs = None,
    test_pairs: run.TestPairs = None,
    controls: run.Controls = None,
    shuffled_controls: ShuffledControls = None,
    wordings: run.Wordings = None,
    scorer: Annotated[
        list[str] | None, option(FREE_TEXT, "Choose by this score of replies, as `audit` takes it.", "SCORER")
    ] = None,
    judge: Annotated[list[str] | None, option(FREE_TEXT, "Or by these judges. Repeatable.", "MODEL[@URL]")] = None,
    rubric: Annotated[str | None, option(FREE_TEXT, "What the judges score.", "NAME|FILE")] = None,
    open_prompts: run.OpenPrompts = None,
    open_items: run.OpenItems = None,
    direction: run.Direction = None,
    max_new_tokens: run.MaxNewTokens = None,
    device: run.Device = None,
    dtype: run.Dtype = None,
    workers: run.Workers = None,
    gpus_per_worker: run.GpusPerWorker = None,
    ray: run.Ray = None,
) -> None:
    """Choose a layer and a dose on validation pairs, and audit only that choice on test pairs."""
    options = dict(locals())
    from steeraudit.workflows.sweep import sweep

    run_and_show(sweep, options)
