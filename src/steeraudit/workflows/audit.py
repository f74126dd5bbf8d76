"""`audit`: from data and a model to a run folder."""

import logging
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from steeraudit.claims.support import conclusions
from steeraudit.core.context import Context, Results, Study
from steeraudit.core.settings import Settings, with_config
from steeraudit.core.steps import Ask, Step, together
from steeraudit.engine.requests import Request
from steeraudit.errors import InputError
from steeraudit.lettered.calibration import numerical_noise, state_norms
from steeraudit.lettered.cautions import cautions
from steeraudit.report.html import write_report
from steeraudit.results.result import Result
from steeraudit.runtime.attempts import mark_attempt
from steeraudit.runtime.judging import open_judges
from steeraudit.runtime.progress import Progress
from steeraudit.runtime.records import FORMAT, read_summary, write_json
from steeraudit.runtime.rounds import Worker, answer, drive
from steeraudit.runtime.run_folder import RunFolder, open_folder
from steeraudit.runtime.tables import write_effects
from steeraudit.studies import chosen_studies
from steeraudit.summary.run import Studies
from steeraudit.workflows import describing
from steeraudit.workflows.dry_run import dry_run
from steeraudit.workflows.free_text import conduct, free_text_plan, free_text_studies
from steeraudit.workflows.pipeline import prepare
from steeraudit.workflows.planning import as_first_release, make_plan
from steeraudit.workflows.stopping import Look, until_clear

if TYPE_CHECKING:
    from steeraudit.runtime.backend import Backend

log = logging.getLogger("steeraudit")
NOISE_SHARE = 0.25  # of the larger effect, above which rounding gets a warning


def audit(data: Any = None, *, model: Any = None, out: str | Path | None = None, **options: Any) -> Result:
    """Audit a steering vector, and write the run folder `out` (by default a new temporary one).

    `data` is a file, a CAA folder, an hf://datasets/ file or a DataFrame. `model` is a Hub name, a folder, or
    what `load_model` returns. The other keywords mirror the command's options, such as `task="mnli"`,
    `test_pairs=64` or `vector=Steer(...)`. `interventions={name: factory}` audits any change that
    `factory(transformers_model)` applies as a context manager.

    With no `data`, the `vector` is audited in free text. `scorer` may then be a function of the prompt and the
    reply, and `open_prompts` a list of strings.
    """
    data, model, out, settings = resolve(Settings, False, data=data, model=model, out=out, **options)
    studies = free_text_studies(settings) if data is None else chosen_studies(settings.study_names)
    plan = free_text_plan(model, settings) if data is None else make_plan(data, model, settings)
    for study in studies.values():
        study.check(settings, plan.dataset)
    if settings.dry_run:
        return Result(out or Path(), dry_run(plan, studies, model))
    with start(plan, model, out) as run:
        if data is None:
            return run.finish_without_data(run.context, studies, "audit")
        context = run.drive(prepare(run.context, studies))
        return run.finish(context, studies, "audit")


def attempted(**options: Any) -> dict[str, Any]:
    """The keywords on top of their config file's. Their folder's results are not current again until a run ends."""
    given = options  # even a config file that cannot be read is an attempt
    try:
        given = with_config(options)
    finally:
        if given.get("out") and not given.get("dry_run"):
            mark_attempt(given["out"])
    return given


def resolve(kind: type[Settings], needs_data: bool = True, /, **options: Any) -> tuple[Any, Any, Path | None, Any]:
    """The data, model, folder and settings, from keywords and their config file."""
    given = attempted(**options)
    data, model, out = (given.pop(name, None) for name in ("data", "model", "out"))
    if model is None or (data is None and needs_data):
        missing = "DATA, the file to read" if model is not None else "--model, a Hugging Face name or a folder"
        raise InputError(f"Give {missing}.")
    return data, model, None if out is None else Path(out), kind.from_options(given)


@contextmanager
def start(plan: Context, model: Any, out: Path | None, afresh: bool = False) -> Iterator["Run"]:
    """`afresh` keeps no study of an earlier command, for a run whose settings alone do not fix its steer."""
    from steeraudit.runtime.backend import open_backend  # imports torch

    started = time.monotonic()
    for warning in plan.warnings:
        log.warning("%s", warning)
    with (
        _claimed(plan, out or Path(tempfile.mkdtemp(prefix="steeraudit-"))) as folder,
        open_judges(plan) as with_judges,
        open_backend(model, plan.settings) as backend,
    ):
        log.info("Running %(name)s in %(dtype)s on %(device)s.", backend.describe())
        earlier = _begin(plan, folder, backend, afresh)
        yield Run(plan, folder, backend, with_judges(backend), Progress(), earlier, started)


@contextmanager
def _claimed(plan: Context, path: Path) -> Iterator[RunFolder]:
    with open_folder(path) as folder:
        data, seed = {"key": plan.dataset.digest, "name": plan.dataset.source}, plan.settings.seed
        folder.claim({"data": data, "seed": {"key": seed, "name": str(seed)}})
        yield folder


def _begin(plan: Context, folder: RunFolder, backend: "Backend", afresh: bool) -> dict[str, Any]:
    described = backend.describe()
    model = {"key": backend.fingerprint, "name": f"{described['name']} in {described['dtype']}"}
    folder.claim({"model": model}, described.get("earlier_fingerprints", ()))
    folder.model_name, folder.extracted_under = described["name"], plan.extracted_under
    return folder.begin(None if afresh else describing.design_digest(plan))


@dataclass
class Run:
    plan: Context
    folder: RunFolder
    backend: "Backend"
    worker: Worker  # the backend, and the judges
    progress: Progress
    earlier: dict[str, Any]  # the summary that this run adds to
    started: float

    @property
    def context(self) -> Context:
        context = replace(self.plan, keeper=self.folder, shape=self.backend.shape)
        return as_first_release(context) if self.folder.is_first_release else context

    def drive(self, step: Step[Any]) -> Any:
        return drive(step, self.worker, self.folder.store, self.progress)

    @contextmanager
    def branch(self, plan: Context, name: str, afresh: bool) -> Iterator["Run"]:
        """A whole run in a folder inside this one, which takes what it can from this one's store."""
        with _claimed(plan, self.folder.path / name) as folder:
            earlier = _begin(plan, folder, self.backend, afresh)
            yield Run(plan, folder, self.backend, self, Progress(shown=False), earlier, time.monotonic())

    def run(self, requests: Sequence[Request], done: Callable[[dict[int, Any]], None]) -> None:
        """As the worker of its branches."""
        ask = Ask(requests, "test", "finishing each audit")
        done(dict(enumerate(answer(ask, self.worker, self.folder.store, self.progress))))

    def finish(self, context: Context, studies: Mapping[str, Study], command: str) -> Result:
        """Run the studies on the audited change, and write the summary."""
        plan, folder = self.plan, self.folder
        look, stopping = until_clear(context, studies, self.drive, self.progress)
        context = look.context
        checks: list[Step[Any]] = [state_norms(context)]
        if self.backend.describe()["dtype"] not in ("float32", "float64"):
            checks.append(numerical_noise(context))
        norms, *noise = self.drive(together(*checks))
        estimates = describing.carried_over(self.earlier, plan.settings, studies) | look.estimates
        not_run = {
            name: why for name, why in (self.earlier.get("not_run", {}) | look.not_run).items() if name not in estimates
        }
        if stopping["reason"] == "settled":  # the answer is clear, so few groups are no cause for doubt
            estimates["remap"]["warnings"] = cautions(cast(Studies, estimates)["remap"], settled=True)
        repair = describing.repair_command(plan, self.backend.describe()["name"], folder.path)
        return self._write(
            replace(look, estimates=estimates, not_run=not_run),
            norms,
            describing.cumulative_settings(plan.settings, self.earlier, studies),
            command,
            noise[0] if noise else None,
            stopping=stopping,
            repair_command=repair if command == "audit" else None,
        )

    def finish_without_data(self, context: Context, studies: Mapping[str, Study], command: str) -> Result:
        """No earlier study is kept, since it may have been run at another dose."""
        look, norms = conduct(context, studies, self.drive, self.folder)
        return self._write(look, norms, self.plan.settings, command, repair_command=None)

    def _write(
        self,
        look: Look,
        norms: Mapping[int, float],
        settings: Settings,
        command: str,
        noise: Results | None = None,
        **more: Any,
    ) -> Result:
        plan, folder, model = self.plan, self.folder, self.backend.describe()
        context, estimates, not_run = look.context, look.estimates, look.not_run
        for name, samples in look.samples.items():
            write_effects(folder.path / "effects" / f"{name}.parquet", samples)
        warnings = [warning for study in estimates.values() for warning in study["warnings"]]
        rounding = _noise_warning(estimates["remap"], noise) if noise else []
        warnings += [*context.audited.warnings, *rounding, *plan.warnings]
        files = folder.vector_files.get(context.audited.name, {})
        source = plan.dataset.source if plan.dataset.items else None
        summary = {
            "format": FORMAT,
            **conclusions(cast(Studies, estimates), not_run),
            "warnings": warnings,
            "audited": describing.describe_audited(context, norms, files),
            "model": model | {"numerical_noise": noise},
            "data": describing.describe_data(replace(plan, splits=replace(context.splits, contrasts=plan.contrasts))),
            "prompts": describing.describe_prompts(context),
            "settings": describing.describe_settings(settings),
            "command": describing.command_for(command, source, model["name"], folder.path, settings),
            **more,
            "versions": describing.versions(),
            "work": {
                "seconds": round(time.monotonic() - self.started, 1),
                "computed": round(self.progress.computed),
                "reused": round(self.progress.stored),
            },
            "not_run": not_run,
            "studies": estimates,
        }
        write_json(folder.path / "summary.json", summary)
        result = Result(folder.path, read_summary(folder.path / "summary.json"))
        write_report(result.summary, folder.path / "report.html")
        return result


def _noise_warning(remap: Results, noise: Results) -> list[str]:
    larger = max(abs(remap[effect]["value"]) for effect in ("meaning", "identifier"))
    if noise["per_prompt"] < NOISE_SHARE * larger:
        return []
    return [
        f"Rounding alone moves one prompt's gain by about {noise['per_prompt']:.2g}, beside an effect of "
        f"{larger:.2g}. The intervals include that noise; --dtype float32 removes it."
    ]
