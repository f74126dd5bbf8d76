"""Holding steered results back until the server has shown that it still steers.

Each steered reply shows that the plugin ran for it. That the plugin still applies a steer shows only in a probe.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from steeraudit.backends.vllm.client import Client, CompletionCall, Delivery

K = TypeVar("K")
HELD_FOR_A_PROBE = 32  # more would save few calls, and a run that is killed loses those that are held


@dataclass(eq=False)
class _Awaiting:
    """Results that came back before their probe was sent."""

    results: dict[Any, Any]


def complete_confirmed(
    client: Client, calls: Iterable[tuple[K, CompletionCall]], at_once: int, probes: Mapping[Delivery, CompletionCall]
) -> Iterator[dict[K, Any]]:
    """As `Client.complete_all`. A probe's result is the error to raise, or None where its route still steers."""
    held: dict[Delivery, dict[K, Any]] = defaultdict(dict)
    routes: dict[K, Delivery | None] = {}

    def probing(fewest: int) -> list[tuple[Any, CompletionCall]]:
        due = [route for route, results in held.items() if len(results) >= fewest]
        return [(_Awaiting(held.pop(route)), probes[route]) for route in due]

    def with_probes() -> Iterator[tuple[Any, CompletionCall]]:
        """Probes go among the other calls, so that the server is never left waiting."""
        for key, call in calls:
            yield from probing(HELD_FOR_A_PROBE)
            routes[key] = client.route(call)
            yield key, call

    def released(sent: Iterable[tuple[Any, CompletionCall]]) -> Iterator[dict[K, Any]]:
        for some in client.complete_all(sent, at_once):
            ready: dict[K, Any] = {}
            for key, result in some.items():
                if isinstance(key, _Awaiting):
                    if result:
                        raise result
                    ready |= key.results
                elif route := routes.pop(key):
                    held[route][key] = result
                else:
                    ready[key] = result
            yield ready

    yield from released(with_probes())
    yield from released(probing(1))
