"""`audit`, from its options to its report. Every other command ends in this file's `conclude` and `publish`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Unpack, cast

from steeraudit.choice.calibration import numerical_noise
from steeraudit.core.claims import conclusions
from steeraudit.core.command import with_commands
from steeraudit.core.keywords import AuditOptions
from steeraudit.core.plan import Plan, Results
from steeraudit.core.settings import Settings
from steeraudit.core.steps import NotApplicable, Step, attempt, together
from steeraudit.data import shareable_keys
from steeraudit.errors import InputError
from steeraudit.freetext.dose_search import claimed_multiplier, reply_steers
from steeraudit.freetext.open_ended import choose_dose
from steeraudit.inputs import note_user_modules, noted_warnings, noting_inputs
from steeraudit.results.gate import require_claims
from steeraudit.results.result import Result, read_result
from steeraudit.runs.folder import TESTED
from steeraudit.runs.records import FORMAT
from steeraudit.runs.sharing import COMMANDS
from steeraudit.summary.notes import code_of
from steeraudit.summary.run import Studies, Summary
from steeraudit.vectors.steer import Steer
from steeraudit.workflows import summarising
from steeraudit.workflows.dry_run import dry_run
from steeraudit.workflows.fitting import fit_steer, steered_state_norms
from steeraudit.workflows.options import plan_for, read_command
from steeraudit.workflows.provenance import as_tested, with_results
from steeraudit.workflows.run import Run, start
from steeraudit.workflows.stopping import until_clear

NOISE_SHARE = 0.25  # of the larger effect, above which rounding gets a warning


class Findings(NamedTuple):
    plan: Plan  # with the pairs that were tested
    summary: Summary
    samples: dict[str, Results]  # by study

    @property
    def meets_requirements(self) -> bool:
        return all(self.summary["claims"][claim] == "supported" for claim in self.plan.settings.require)


@noting_inputs()
def audit(
    data: Any = None, *, model: Any = None, out: str | Path | None = None, **options: Unpack[AuditOptions]
) -> Result:
    """Audit a steering vector, and write the run folder `out` (by default a new temporary one).

        result = audit("reviews.csv", model="HuggingFaceTB/SmolLM2-135M-Instruct", out="runs/reviews")
        print(result.summary["verdict"])

    `data` is a file, a CAA folder, an hf://datasets/ file, a DataFrame or a list of dicts. `model` is a Hub name, a
    folder, or what `load_model` returns. The other keywords mirror the command's options, such as `task="mnli"`,
    `test_pairs="all"`, `vector=Steer(...)` or `method=function`, where `function(training)` returns a vector.
    `template(text, options)` returns your own prompt, given an item's options as {letter: text}.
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
    found = conclude(run, plan)
    keep_tested(run, found)
    publish(run, found)


def freeze(plan: Plan) -> Step[Plan]:
    """Fit or adopt the steer, and choose its dose. Every study then measures that one steer."""
    plan = yield from fit_steer(plan)
    if "open-ended" not in plan.studies:
        steers = reply_steers(plan) if "damage" in plan.studies else {}
        return replace(plan, audited=plan.audited.but(at=next(iter(steers.values())).at)) if steers else plan
    dosed = yield from attempt(choose_dose(plan))
    return plan if isinstance(dosed, NotApplicable) else dosed  # the study itself then says why it cannot run


def keep_vectors(run: Run, plan: Plan) -> None:
    """Save a vector that was built before any study runs, so that a run which is stopped still has it."""
    if plan.builds_vector and plan.is_lettered:
        run.folder.keep_vectors(plan.audited.name, plan.audited.steers, plan.pairs_in(plan.method.fits_on))


def conclude(run: Run, plan: Plan, searches: Mapping[str, Any] = {}) -> Findings:
    """Run the studies until the answer is clear, and sum them up beside the `searches` that found the steer."""
    analysis, stopping = until_clear(plan, run.drive, run.progress)
    folder, model = run.folder, run.backend.describe()  # which now has any shortcut that was given up on the way
    plan, studies = analysis.plan, {**analysis.estimates, **searches}
    if not plan.is_lettered and "scorer" in (free_text := studies["open-ended"]) and "verdict" not in free_text:
        raise InputError(" ".join(["Too few replies were scored for a verdict.", *free_text["warnings"]]))
    checks: list[Step[Any]] = [steered_state_norms(plan)]
    if plan.is_lettered and model["dtype"] not in ("float32", "float64"):
        checks.append(numerical_noise(plan))
    norms, *noise = run.drive(together(*checks))

    settings = _with_vector_saved(run, plan.settings)
    audited = summarising.describe_audited(plan, norms, folder.vector_files.get(plan.audited.name, {}))
    if plan.vector:
        audited["supplied"] = summarising.describe_supplied(plan, settings)
    warnings = [warning for study in studies.values() for warning in study["warnings"]]
    warnings += [*plan.audited.warnings, *_noise_warning(studies, *noise), *plan.warnings, *sorted(run.caveats)]
    warnings += noted_warnings()
    summary: Any = {
        "format": FORMAT,
        **conclusions(cast(Studies, studies), analysis.not_run),
        "warnings": warnings,
        "bookkeeping": [warning for warning in warnings if code_of(warning) == "bookkeeping"],
        "audited": audited,
        "model": model | {"numerical_noise": noise[0] if noise else None},
        "data": summarising.describe_data(replace(plan, splits=replace(plan.splits, contrasts=run.plan.contrasts))),
        "prompts": summarising.describe_prompts(plan),
        "settings": summarising.describe_settings(settings),
        "invocation": summarising.command_for(plan, model["name"], folder.path, settings).as_dict(),
        **({"stopping": stopping} if plan.is_lettered else {}),
        "versions": summarising.versions(),
        "work": run.work(),
        "not_run": analysis.not_run,
        "studies": studies,
    }
    for file in folder.vector_files.get(plan.audited.name, {}).values():
        folder.keep_vector(file, with_results(folder.vectors[file], plan, summary))
    return Findings(plan, summary, analysis.samples)


def keep_tested(run: Run, found: Findings) -> None:
    """Save the steer with the dose and tokens that were tested, unless a file already holds just that."""
    plan, audited = found.plan, found.summary["audited"]
    if len(plan.audited.steers) != 1:
        return
    [(contrast, steer)], [record] = plan.audited.steers.items(), audited["steers"].values()
    if "open-ended" in found.summary["studies"]:
        steer = reply_steers(plan, claimed_multiplier(plan))[contrast]
    elif record["file"] or audited.get("supplied") == {"alpha": steer.alpha, "at": steer.at}:
        return
    steer = steer.replace(alpha=steer.alpha, at=steer.at)  # they are now chosen, even where they are the defaults
    run.folder.keep_vector(TESTED, with_results(as_tested(steer, plan, run.folder.provenance), plan, found.summary))
    audited["tested_file"] = TESTED
    if not record["file"] and steer.digest == plan.audited.steers[contrast].digest:
        record["file"] = TESTED


def publish(run: Run, found: Findings) -> None:
    """Write the summary and the report."""
    plan, summary = found.plan, with_commands(found.summary)
    if plan.is_lettered:
        run.folder.keep_table("items", summarising.describe_items(plan))
    if plan.settings.has_functions:
        note_user_modules()
    as_typed = {key: summary[key] for key in ("settings", "invocation")}
    options = {option: value for option, value in summary["invocation"]["options"].items() if option != "out"}
    commands = {key: summary[key] for key in COMMANDS}
    run.folder.keep_summary(summary, found.samples, **as_typed, options=options, commands=commands)
    read_result(run.folder.path).write_pages()


def gated(run: Run) -> Result:
    """The finished run, once its folder is released and any claims of `require` have been checked."""
    return require_claims(read_result(run.folder.path), run.plan.settings.require)


def _with_vector_saved(run: Run, settings: Settings) -> Settings:
    """Settings that name a file in place of a vector that was given in memory."""
    if not (vector := run.plan.vector) or isinstance(settings.vector, str | Path):
        return settings
    made = vector.provenance
    provenance = replace(made, fitted_on=shareable_keys(made.fitted_on, run.plan.dataset.items))
    steer = vector.replace(provenance=provenance)
    if not steer.has_tokens:  # with the dose of --alpha in it, the file would be tested on its default token
        steer = Steer(steer.vectors, site=steer.site, op=steer.op, provenance=provenance)
    saved = run.folder.keep_given("vector", steer)
    return type(settings).from_options({**settings.typed, "vector": saved, "row": None, "vector_format": None})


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
