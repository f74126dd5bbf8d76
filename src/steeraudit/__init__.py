"""Does a steering vector move the meaning of an answer, or only its letter?"""

from typing import TYPE_CHECKING, Any

from steeraudit.errors import GateFailed as GateFailed
from steeraudit.errors import InputError as InputError
from steeraudit.registry import PUBLIC
from steeraudit.version import __version__ as __version__

if TYPE_CHECKING:  # for editors and type checkers
    from steeraudit.engine.applying import apply as apply
    from steeraudit.engine.loading import load_model as load_model
    from steeraudit.engine.model import Model as Model
    from steeraudit.features.compare.workflow import compare as compare
    from steeraudit.features.repair.workflow import repair as repair
    from steeraudit.methods.training import Training as Training
    from steeraudit.results.gate import Gate as Gate
    from steeraudit.results.gate import gate as gate
    from steeraudit.results.result import Result as Result
    from steeraudit.results.result import load_run as load_run
    from steeraudit.vectors.formats import load_vector as load_vector
    from steeraudit.vectors.formats import save_vector as save_vector
    from steeraudit.vectors.steer import Steer as Steer
    from steeraudit.workflows.audit import audit as audit
    from steeraudit.workflows.build import build as build
    from steeraudit.workflows.generate import generate as generate
    from steeraudit.workflows.generate import score as score
    from steeraudit.workflows.sweep import sweep as sweep
else:
    __all__ = ["GateFailed", "InputError", *PUBLIC]

    def __getattr__(name: str) -> Any:
        """Each name is imported on first use, so that commands without a model do not wait for torch."""
        if name not in PUBLIC:
            raise AttributeError(f"module 'steeraudit' has no attribute {name!r}")
        return PUBLIC[name]

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
