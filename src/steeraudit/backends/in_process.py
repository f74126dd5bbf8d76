"""Carrying out requests on a model in this process."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from steeraudit.backends.limits import NO_LIMITS
from steeraudit.engine.executor import Executor
from steeraudit.engine.model import Model
from steeraudit.engine.requests import Request


class InProcess:
    limits = NO_LIMITS

    def __init__(self, model: Model) -> None:
        self.model, self.shape, self.text = model, model.shape, model.text
        self._executor = Executor(model)

    @cached_property
    def _fingerprints(self) -> tuple[str, Sequence[str]]:
        """Hashing the weights is slow, and only a run folder needs it."""
        return self.model.fingerprints()

    @property
    def fingerprint(self) -> str:
        return self._fingerprints[0]

    def describe(self) -> dict[str, Any]:
        model = self.model
        return {
            "name": model.name,
            "revision": model.revision,
            "fingerprint": self.fingerprint,
            "earlier_fingerprints": list(self._fingerprints[1]),
            "dtype": model.dtype,
            "device": model.device,
            "blocks": self.shape.n_blocks,
            "hidden_size": self.shape.hidden_size,
            "path": model.path,
            "fallback_reason": model.fallback,
            "reply_fallback_reason": model.reply_fallback,
        }

    def run(self, requests: Sequence[Request], done: Callable[[dict[int, Any]], None]) -> None:
        self._executor.run(requests, done)
