"""What a run lends to a method of the user's own: the model, and a place for its fits."""

import hashlib
from collections.abc import Callable
from functools import cached_property
from typing import Any

from steeraudit.core.address import without_server
from steeraudit.core.settings import Settings
from steeraudit.runs.store import Store


class RunWorkbench:
    def __init__(self, store: Store, backend: Any, model: Any, settings: Settings) -> None:
        self._store, self._backend, self._given, self._settings = store, backend, model, settings
        self._made: list[tuple[Any, Any]] = []  # a list, since a callable object may have no hash

    def model(self) -> Any:
        return self._model

    @cached_property
    def _model(self) -> Any:
        """Where other processes hold the model, a method that asks for it gets a copy in this one."""
        from steeraudit.engine.loading import load_model

        place = {name: getattr(self._settings, name) for name in ("device", "dtype", "revision")}
        weights = without_server(self._given) if isinstance(self._given, str) else self._given
        return getattr(self._backend, "model", None) or load_model(weights, **place)

    def once(self, key: Any, make: Callable[[Any], Any]) -> Any:
        for known, made in self._made:
            if known == key:
                return made
        self._made.append((key, made := make(key)))
        return made

    def stored(self, key: str, make: Callable[[], Any]) -> Any:
        subject = hashlib.sha256(f"Fit {key}".encode()).digest()[:16]
        if "fit" not in (rows := self._store.get(subject)):
            self._store.put(subject, rows := {"fit": make()})
            self._store.commit()
        return rows["fit"]
