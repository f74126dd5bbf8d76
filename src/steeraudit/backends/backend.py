"""Where requests are carried out."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Protocol

from steeraudit.backends.in_process import InProcess
from steeraudit.backends.limits import Limits
from steeraudit.core.address import FORM, Address
from steeraudit.core.settings import Settings
from steeraudit.engine.loading import load_model
from steeraudit.engine.model import Model
from steeraudit.engine.requests import Request
from steeraudit.engine.shape import Shape
from steeraudit.errors import InputError

if TYPE_CHECKING:
    from steeraudit.backends.vllm.backend import Served


class Backend(Protocol):
    shape: Shape
    limits: Limits  # what it cannot do

    @property
    def fingerprint(self) -> str:
        """What a run folder knows the model by."""

    def describe(self) -> dict[str, Any]:
        """The model, for the summary."""

    def run(self, requests: Sequence[Request], done: Callable[[dict[int, Any]], None]) -> None: ...


def open_backend(model: Any, settings: Settings) -> AbstractContextManager[Backend]:
    if address := Address.on_server(model):
        return _on_server(model, address, settings)
    if not (settings.workers or settings.ray or settings.gpus_per_worker):
        loaded = load_model(model, device=settings.device, dtype=settings.dtype, revision=settings.revision)
        return nullcontext(InProcess(loaded))
    if find_spec("ray") is None:
        raise InputError(
            "--workers, --gpus-per-worker and --ray need Ray, which is the extra steeraudit[ray]. "
            "Run `pip install '.[ray]'` in a checkout, or `pip install ray`."
        )
    from steeraudit.backends.ray.backend import open_on_ray

    return open_on_ray(model, settings)


def open_given(model: Any, function: str) -> AbstractContextManager["InProcess | Served"]:
    """For a public function that loads no weights of its own."""
    if isinstance(model, Model):
        return nullcontext(InProcess(model))
    if address := Address.on_server(model):
        return _on_server(model, address, Settings.from_options({}))
    raise InputError(
        f"{function} needs a model from load_model(name) or load_model(hf_model, tokenizer), or a server as {FORM}."
    )


def _on_server(model: str, address: Address, settings: Settings) -> AbstractContextManager["Served"]:
    from steeraudit.backends.vllm.backend import open_served  # the openai package is slow to import

    return open_served(model, address, settings)
