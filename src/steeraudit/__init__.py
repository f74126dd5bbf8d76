"""Does a steering vector move the meaning of an answer, or only its letter?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from steeraudit.errors import GateFailed, InputError

if TYPE_CHECKING:
    from steeraudit.engine.applying import apply
    from steeraudit.engine.loading import load_model
    from steeraudit.results.gate import gate
    from steeraudit.results.result import load_run
    from steeraudit.vectors.steer import Steer
    from steeraudit.vectors.steer_files import load_vector, save_vector
    from steeraudit.workflows.audit import audit
    from steeraudit.workflows.build import build
    from steeraudit.workflows.compare import compare
    from steeraudit.workflows.repair import repair
    from steeraudit.workflows.scoring import score
    from steeraudit.workflows.sweep import sweep
    from steeraudit.workflows.trying import generate

__version__ = "0.3.0"
__all__ = [
    "GateFailed",
    "InputError",
    "Steer",
    "apply",
    "audit",
    "build",
    "compare",
    "gate",
    "generate",
    "load_model",
    "load_run",
    "load_vector",
    "repair",
    "save_vector",
    "score",
    "sweep",
]

# Imported on first use, so that commands without a model do not wait for torch.
_HOMES = {
    "Steer": "vectors.steer",
    "apply": "engine.applying",
    "audit": "workflows.audit",
    "build": "workflows.build",
    "compare": "workflows.compare",
    "gate": "results.gate",
    "generate": "workflows.trying",
    "load_model": "engine.loading",
    "load_run": "results.result",
    "load_vector": "vectors.steer_files",
    "repair": "workflows.repair",
    "save_vector": "vectors.steer_files",
    "score": "workflows.scoring",
    "sweep": "workflows.sweep",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'steeraudit' has no attribute {name!r}")
    return getattr(import_module(f"steeraudit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
