"""`audit`, from its options to its report. Sweep, compare and repair each end in this file's `finish`."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from steeraudit.claims.support import conclusions
from steeraudit.core.plan import Plan, Results
from steeraudit.core.settings import Settings
from steeraudit.core.steps import NotApplicable, Step, attempt, together
from steeraudit.errors import InputError
from steeraudit.freetext.dose_search import claimed_multiplier, reply_steers
from steeraudit.lettered.calibration import numerical_noise
from steeraudit.results.gate import require_claims
from steeraudit.results.result import Result, read_result
from steeraudit.runtime.records import FORMAT
from steeraudit.runtime.run_folder import TESTED
from steeraudit.runtime.sharing import COMMANDS
from steeraudit.studies.open_ended import settle_steer
from steeraudit.summary.run import Studies
from steeraudit.tasks import shareable_keys
from steeraudit.workflows import describing
from steeraudit.workflows.carrying import carry_over
from steeraudit.workflows.dry_run import dry_run
from steeraudit.workflows.fitting import fit_steer, steered_state_norms
from steeraudit.workflows.options import plan_for, read_command
from steeraudit.workflows.run import Run, start
from steeraudit.workflows.stopping import until_clear

NOISE_SHARE = 0.25  # of the larger effect, above which rounding gets a warning


def audit(data: Any = None, *, model: Any = None, out: str | Path | None = None, **options: Any) -> Result:
    """Audit a steering vector, and write the run folder `out` (by default a new temporary one).

    `data` is a file, a CAA folder, an hf://datasets/ file or a DataFrame. `model` is a Hub name, a folder, or
    what `load_model` returns. The other keywords mirror the command's options, such as `task="mnli"`,
    `test_pairs=64`, `vector=Steer(...)` or `method=function`, where `function(training)` returns a vector.
    `interventions={name: factory}` audits any change that
    `factory(transformers_model)` applies as a context manager. `require=CLAIM` raises `GateFailed` unless the
    run supports that claim.

    With no `data`, the `vector` is audited in free text. `scorer` may then be a function of the prompt and the
    reply, and `open_prompts` a list of strings.
    """
    command = read_command(Settings, {"data": data, "model": model, "out": out, **options})
    plan = plan_for(command.data, command.model, command.settings)
    if command.settings.dry_run:
        return Result(command.out or Path(), dry_run(plan, command.model, freeze))
    with start(command, plan) as run:
        conduct(run)
    return gated(run)


def conduct(run: Run) -> None:
    plan = run.drive(freeze(run.plan))
    keep_vectors(run, plan)
    finish(run, plan)


def freeze(plan: Plan) -> Step[Plan]:
    """Fit or adopt the steer, and settle its dose. Every study then measures that one steer."""
    plan = yield from fit_steer(plan)
    if "open-ended" not in plan.studies:
        return plan
    settled = yield from attempt(settle_steer(plan))
    return plan if isinstance(settled, NotApplicable) else settled  # the study itself then says why it cannot run


def keep_vectors(run: Run, plan: Plan) -> None:
    """Save a vector that was built before any study runs, so that a run which is stopped still has it."""
    if plan.builds_vector and plan.is_lettered:
        run.folder.keep_vectors(plan.audited.name, plan.audited.steers, plan.pairs_in(plan.method.fits_on))


def finish(run: Run, plan: Plan, offers_vector: Callable[[Results], bool] = lambda studies: True) -> None:
    """Run the studies until the answer is clear, then write the summary and the report."""
    folder, model = run.folder, run.backend.describe()
    look, stopping = until_clear(plan, run.drive, run.progress)
    plan = look.plan
    if not plan.is_lettered and "scorer" in (free_text := look.estimates["open-ended"]) and "verdict" not in free_text:
        raise InputError(" ".join(["Too few replies were scored for a verdict.", *free_text["warnings"]]))
    checks: list[Step[Any]] = [steered_state_norms(plan)]
    if plan.is_lettered and model["dtype"] not in ("float32", "float64"):
        checks.append(numerical_noise(plan))
    norms, *noise = run.drive(together(*checks))

    audited = describing.describe_audited(plan, norms, folder.vector_files.get(plan.audited.name, {}))
    if "open-ended" in look.estimates and offers_vector(look.estimates):
        _keep_tested(run, plan, audited)
    carried = carry_over(run.earlier, plan, run.inputs, audited["steers"], look.estimates)
    folder.carry_files(carried.files)
    settings = _with_vector_saved(run, carried.settings)
    studies = carried.studies | look.estimates
    not_run = {name: why for name, why in (carried.not_run | look.not_run).items() if name not in studies}
    warnings = [warning for study in studies.values() for warning in study["warnings"]]
    warnings += [*plan.audited.warnings, *_noise_warning(studies, *noise), *plan.warnings, *sorted(run.caveats)]
    summary: dict[str, Any] = {
        "format": FORMAT,
        **conclusions(cast(Studies, studies), not_run),
        "warnings": warnings,
        "audited": audited,
        "model": model | {"numerical_noise": noise[0] if noise else None},
        "data": describing.describe_data(replace(plan, splits=replace(plan.splits, contrasts=run.plan.contrasts))),
        "prompts": describing.describe_prompts(plan),
        "settings": describing.describe_settings(settings),
        "command": describing.command_for(
            plan.dataset.source if plan.is_lettered else None, model["name"], folder.path, settings
        ),
        **({"stopping": stopping} if plan.is_lettered else {}),
        "repair_command": describing.repair_command(run.plan, model["name"], folder.path),
        "versions": describing.versions(),
        "work": run.work(),
        "not_run": not_run,
        "studies": studies,
    }
    private = {"settings": summary["settings"], "commands": {key: summary[key] for key in COMMANDS}}
    private["options"] = describing.typed_options(plan, model["name"], settings)
    config = run.command.config and str(run.command.config.absolute())
    if plan.is_lettered:
        folder.keep_table("items", describing.describe_items(plan))
    folder.keep_summary(summary, look.samples, inputs=carried.inputs, config=config, **private)
    read_result(folder.path).write_pages()


def gated(run: Run) -> Result:
    """The finished run, once its folder is released and any claims of `require` have been checked."""
    return require_claims(read_result(run.folder.path), run.plan.settings.require)


def _with_vector_saved(run: Run, settings: Settings) -> Settings:
    """Settings that name a file in place of a vector that was given in memory."""
    if not (vector := run.plan.vector) or isinstance(settings.vector, str | Path):
        return settings
    provenance = replace(
        vector.provenance, fitted_on=shareable_keys(vector.provenance.fitted_on, run.plan.dataset.items)
    )
    saved = run.folder.keep_given("vector", vector.steer, provenance)
    return type(settings).from_options({**settings.typed, "vector": saved, "row": None, "vector_format": None})


def _keep_tested(run: Run, plan: Plan, audited: dict[str, Any]) -> None:
    """Save the steer with the dose and tokens that the verdict on free text is about, and note its file."""
    steers = reply_steers(plan, claimed_multiplier(plan))
    if len(steers) != 1:
        return
    [(contrast, steer)] = steers.items()
    run.folder.keep_tested(plan.audited.name, contrast, steer)
    audited["tested_file"], record = TESTED, audited["steers"][str(contrast)]
    if not record["file"] and steer.digest == plan.audited.steers[contrast].digest:
        record["file"] = TESTED


def _noise_warning(studies: Results, noise: Results | None = None) -> list[str]:
    if not noise:
        return []
    larger = max(abs(studies["remap"][effect]["value"]) for effect in ("meaning", "identifier"))
    if noise["per_prompt"] < NOISE_SHARE * larger:
        return []
    return [
        f"Rounding alone moves one prompt's gain by about {noise['per_prompt']:.2g}, beside an effect of "
        f"{larger:.2g}. The intervals include that noise; --dtype float32 removes it."
    ]
