"""The Ray actor that holds one copy of the model."""

import pickle
import tempfile
import time
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import ray
import torch
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from steeraudit.backends.in_process import InProcess
from steeraudit.engine.loading import load_model
from steeraudit.engine.requests import Request
from steeraudit.engine.shape import Shape
from steeraudit.errors import InputError

PIECE_BYTES = 2**26


class ModelSource(NamedTuple):
    """A Hub name, which each worker downloads, or a folder on the driver's node."""

    name: str
    folder: Path | None = None
    sizes: tuple[tuple[str, int], ...] = ()  # of the folder's files
    node: str = ""

    @classmethod
    def of(cls, name: str) -> "ModelSource":
        folder = Path(name).resolve()
        if not folder.is_dir():
            return cls(name)
        sizes = tuple((file.name, file.stat().st_size) for file in folder.iterdir() if file.is_file())
        return cls(name, folder, sizes, ray.get_runtime_context().get_node_id())

    def locate(self, spare: Path) -> str:
        """What to load. A worker that cannot see the folder copies it into `spare`, through Ray."""
        if self.folder is None or all((self.folder / name).is_file() for name, _ in self.sizes):
            return str(self.folder or self.name)
        self.copy_to(spare)
        return str(spare)

    def copy_to(self, target: Path) -> None:
        at_driver = NodeAffinitySchedulingStrategy(self.node, soft=False)

        @ray.remote(num_cpus=0, scheduling_strategy=at_driver)
        def read(path: Path, start: int, length: int) -> bytes:
            with path.open("rb") as file:
                file.seek(start)
                return file.read(length)

        for name, size in self.sizes:
            with (target / name).open("wb") as copy:
                for start in range(0, size, PIECE_BYTES):
                    copy.write(ray.get(read.remote(Path(self.folder or "", name), start, PIECE_BYTES)))


class ModelWorker:
    """A Ray actor with a model. It loads on first use, since Ray would hide an error in its constructor."""

    def __init__(self, source: ModelSource, loading: dict[str, str | None], threads: int) -> None:
        self.source, self.loading = source, loading
        torch.set_num_threads(threads)

    @cached_property
    def backend(self) -> InProcess:
        with tempfile.TemporaryDirectory(prefix="steeraudit-", ignore_cleanup_errors=True) as spare:
            model = load_model(self.source.locate(Path(spare)), **self.loading)
        model.name = self.source.name
        return InProcess(model)

    def start(self, interventions: bytes) -> tuple[Shape, dict[str, Any]]:
        try:
            pickle.loads(interventions)
        except (ImportError, AttributeError) as error:
            raise InputError(
                f"A worker cannot rebuild an intervention: {error}. Install its code on every node."
            ) from error
        return self.backend.shape, self.backend.describe()

    def run(self, fingerprint: str, requests: Sequence[Request]) -> tuple[dict[int, Any], dict[str, Any], float]:
        """The requests' rows, the model with any shortcut that it gave up for them, and the seconds that they took."""
        if self.backend.fingerprint != fingerprint:
            raise InputError(
                f"The workers hold different copies of {self.source.name}, and their scores cannot be mixed. "
                "Give every node the same revision and the same library versions."
            )
        rows: dict[int, Any] = {}
        started = time.perf_counter()
        self.backend.run(requests, rows.update)
        return rows, self.backend.describe(), time.perf_counter() - started
