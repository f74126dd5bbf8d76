"""Where requests are carried out."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any, Protocol

from steeraudit.core.settings import Settings
from steeraudit.engine.loading import load_model
from steeraudit.engine.requests import Request
from steeraudit.engine.shape import Shape
from steeraudit.errors import InputError
from steeraudit.runtime.in_process import InProcess


class Backend(Protocol):
    shape: Shape
    fingerprint: str

    def describe(self) -> dict[str, Any]:
        """The model, for the summary."""

    def run(self, requests: Sequence[Request], done: Callable[[dict[int, Any]], None]) -> None: ...


@contextmanager
def open_backend(model: Any, settings: Settings) -> Iterator[Backend]:
    if not (settings.workers or settings.ray or settings.gpus_per_worker):
        yield InProcess(load_model(model, device=settings.device, dtype=settings.dtype, revision=settings.revision))
        return
    if find_spec("ray") is None:
        raise InputError(
            "--workers, --gpus-per-worker and --ray need Ray, which is the extra steeraudit[ray]. "
            "Run `pip install '.[ray]'` in a checkout, or `pip install ray`."
        )
    from steeraudit.runtime.ray.backend import open_on_ray

    with open_on_ray(model, settings) as backend:
        yield backend
