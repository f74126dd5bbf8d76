"""A run in progress: its plan, its folder, and the model and judges that answer its requests."""

import logging
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from steeraudit.backends.judging import open_judges
from steeraudit.backends.limits import within
from steeraudit.backends.progress import Progress
from steeraudit.backends.rechecking import Recheck
from steeraudit.backends.rounds import Worker, answer, drive
from steeraudit.backends.workbench import RunWorkbench
from steeraudit.core.address import ON_SERVER, shareable_address
from steeraudit.core.command_settings import facts
from steeraudit.core.plan import Plan, Workbench
from steeraudit.core.settings import STEER
from steeraudit.core.steps import Ask, Step, watching
from steeraudit.data import read_prompts
from steeraudit.data.traits import load_trait
from steeraudit.engine.requests import Request
from steeraudit.freetext.prompts import given_prompts
from steeraudit.inputs import note_user_modules
from steeraudit.runs.folder import RunFolder, open_folder
from steeraudit.workflows.options import Arguments
from steeraudit.workflows.provenance import provenance_of, require_its_model
from steeraudit.workflows.summarising import describe_settings, digest

if TYPE_CHECKING:
    from steeraudit.backends.backend import Backend

log = logging.getLogger("steeraudit")


@dataclass
class Run:
    command: Arguments
    plan: Plan
    folder: RunFolder
    backend: "Backend"
    worker: Worker  # the backend, and the judges
    progress: Progress
    recheck: Recheck
    started: float = field(default_factory=time.monotonic)
    caveats: set[str] = field(default_factory=set)  # on the results that the backend could only estimate

    def drive(self, step: Step[Any]) -> Any:
        return drive(watching(step, self._before_round), self.worker, self.folder.store, self.progress)

    def _before_round(self, requests: Sequence[Request]) -> None:
        self.recheck(requests)
        self.caveats.update(filter(None, map(self.backend.limits.caveat, requests)))

    def on_this_model(self, plan: Plan) -> Plan:
        """Another plan for this run's model and store, which keeps no files."""
        return _adapted(plan, self.backend, self.plan.workbench)

    @contextmanager
    def branch(self, command: Arguments, plan: Plan, name: str) -> Iterator["Run"]:
        """A whole run in a folder inside this one, which takes what it can from this one's store."""
        with _claimed(plan, self.folder.path / name) as folder:
            yield _begin(command, plan, folder, self.backend, self, Progress(shown=False), self.plan.workbench)

    def run(self, requests: Sequence[Request], done: Callable[[dict[int, Any]], None]) -> None:
        """Answer the requests of a branch."""
        ask = Ask(requests, "test", "finishing each audit")
        done(dict(enumerate(answer(ask, self.worker, self.folder.store, self.progress))))

    def work(self) -> dict[str, float]:
        counts = {"computed": round(self.progress.computed), "reused": round(self.progress.stored)}
        return {"seconds": round(time.monotonic() - self.started, 1), **counts}


@contextmanager
def start(command: Arguments, plan: Plan) -> Iterator[Run]:
    """Take the folder, then check the judges, then load the model: the slowest step comes last."""
    from steeraudit.backends.backend import open_backend  # imports torch

    started = time.monotonic()
    if plan.settings.has_functions:
        note_user_modules()
    for warning in plan.warnings:
        log.warning("%s", warning)
    with (
        _claimed(plan, command.out or Path(tempfile.mkdtemp(prefix="steeraudit-"))) as folder,
        open_judges(plan) as with_judges,
        open_backend(command.model, plan.settings) as backend,
    ):
        model = backend.describe()
        log.info("Running %s in %s on %s.", _shown(model["name"]), model["dtype"], model["device"])
        yield replace(_begin(command, plan, folder, backend, with_judges(backend), Progress()), started=started)


@contextmanager
def _claimed(plan: Plan, path: Path) -> Iterator[RunFolder]:
    with open_folder(path) as folder:
        folder.refuse_own_outputs()
        data, seed = {"key": plan.dataset.digest, "name": plan.dataset.source}, plan.settings.seed
        folder.claim({"data": data, "seed": {"key": seed, "name": str(seed)}})
        yield folder


def _begin(
    command: Arguments,
    plan: Plan,
    folder: RunFolder,
    backend: "Backend",
    worker: Worker,
    progress: Progress,
    workbench: Workbench | None = None,
) -> Run:
    described = backend.describe()
    model = {"key": backend.fingerprint, "name": f"{_shown(described['name'])} in {described['dtype']}"}
    folder.claim({"model": model}, described.get("earlier_fingerprints", ()))
    workbench = workbench or RunWorkbench(folder.store, backend, command.model, plan.settings)
    plan = replace(_adapted(plan, backend, workbench), keeper=folder)
    folder.provenance = provenance_of(plan, described)
    folder.begin(_design(plan))
    recheck = Recheck(folder.store, worker, backend.shape.low_precision, folder.path, backend.limits)
    return Run(command, plan, folder, backend, worker, progress, recheck)


def _adapted(plan: Plan, backend: "Backend", workbench: Workbench | None) -> Plan:
    """The plan with the backend's shape and limits."""
    require_its_model(plan, backend.describe())
    return within(replace(plan, shape=backend.shape, workbench=workbench), backend.limits)


def _design(plan: Plan) -> str:
    """A hash of what the steer is asked to be: its options, and what their files hold."""
    settings = describe_settings(plan.settings)
    asked = {option: settings[option] for option in plan.settings.typed if option in settings}
    of_steer = sorted((option, value) for option, value in asked.items() if facts(option).panel == STEER)
    trait = plan.settings.trait and load_trait(plan.settings.trait, plan.settings.opposite)
    lists = [
        read_prompts(each) if isinstance(each, Path) else each
        for each in (plan.settings.prompts, plan.settings.against)
    ]
    learnt_under = (plan.prompter.phrasing.system, given_prompts(plan.settings, plan.dataset))
    is_imitated = plan.settings.source == "imitate"
    return digest(of_steer, trait, lists, plan.vector and plan.vector.digest, *(learnt_under if is_imitated else ()))


def _shown(model: str) -> str:
    """A server's address may hold a token, which should not reach a log."""
    return shareable_address(model) if ON_SERVER.fullmatch(model) else model
