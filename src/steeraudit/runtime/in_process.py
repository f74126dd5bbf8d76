"""Carrying out requests on a model in this process."""

from collections.abc import Callable, Sequence
from typing import Any

from steeraudit.engine.executor import Executor
from steeraudit.engine.model import Model
from steeraudit.engine.requests import Request


class InProcess:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.shape = model.shape
        self.fingerprint, self._earlier = model.fingerprints()
        self._executor = Executor(model)

    def describe(self) -> dict[str, Any]:
        model = self.model
        return {
            "name": model.name,
            "revision": model.revision,
            "fingerprint": self.fingerprint,
            "earlier_fingerprints": list(self._earlier),
            "dtype": model.dtype,
            "device": model.device,
            "blocks": self.shape.n_blocks,
            "hidden_size": self.shape.hidden_size,
            "path": "plain" if model.fallback else "shared",
            "fallback_reason": model.fallback,
        }

    def run(self, requests: Sequence[Request], done: Callable[[dict[int, Any]], None]) -> None:
        self._executor.run(requests, done)
