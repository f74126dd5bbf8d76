"""Carrying out requests on Ray. The driver holds no weights, and alone touches the run folder."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple

import ray
from ray import cloudpickle
from ray.exceptions import RayError, RayTaskError

from steeraudit.backends.limits import NO_LIMITS
from steeraudit.backends.ray.cluster import Placement, open_cluster
from steeraudit.backends.ray.worker import ModelSource, ModelWorker
from steeraudit.core.settings import Settings
from steeraudit.engine.requests import Generate, Request
from steeraudit.engine.trie import shared_length
from steeraudit.errors import InputError

log = logging.getLogger("steeraudit")

CHUNK_SECONDS = 4  # about what a worker that dies loses
SMALLEST_CHUNK = 16
LARGE_CHUNK = 256
PATIENCE_SECONDS = 120


class RemoteCall(NamedTuple):
    worker: int
    chunk: range | None  # None where the answer is not needed


class OnRay:
    limits = NO_LIMITS

    def __init__(self, workers: Sequence[Any], interventions: bytes) -> None:
        self.workers = workers
        # Work starts with the first worker that has loaded the model, and the others join in when they have.
        self._calls = {w.start.remote(interventions): RemoteCall(number, None) for number, w in enumerate(workers)}
        [first], _ = ray.wait(list(self._calls))
        self.shape, self._described = self._collect(first)
        self.fingerprint: str = self._described["fingerprint"]
        if self._described["path"] == "plain":
            reason = self._described["fallback_reason"]
            log.warning("%s takes the plain path, exact but slower: %s.", self._described["name"], reason)

    def describe(self) -> dict[str, Any]:
        return self._described

    def run(self, requests: Sequence[Request], done: Callable[[dict[int, Any]], None]) -> None:
        chunks = Chunks(requests, len(self.workers))
        unfinished: set[range] = set()

        def send(worker: int, chunk: range) -> None:
            call = self.workers[worker].run.remote(self.fingerprint, requests[chunk.start : chunk.stop])
            self._calls[call] = RemoteCall(worker, chunk)
            unfinished.add(chunk)

        def feed() -> None:
            for worker in self._idle():
                if chunk := chunks.take():
                    send(worker, chunk)

        try:
            feed()
            while unfinished or chunks.left:
                ready, _ = ray.wait(list(self._calls), timeout=PATIENCE_SECONDS)
                if not ready:  # Ray waits without end for a lost node, so idle workers take over its chunks
                    for worker, late in zip(self._idle(), list(unfinished), strict=False):
                        send(worker, late)
                    continue
                chunk = self._calls[ready[0]].chunk
                answer = self._collect(ready[0])
                if chunk is None or chunk not in unfinished:
                    feed()
                    continue
                rows, described, seconds = answer
                if described["fallback_reason"] or described["reply_fallback_reason"]:
                    self._described = described
                unfinished.remove(chunk)
                chunks.took(chunk, seconds)
                feed()  # before storing, so that no worker waits for the disk
                done({chunk[place]: row for place, row in rows.items()})
        finally:
            self._calls = {call: RemoteCall(worker, None) for call, (worker, _) in self._calls.items()}

    def _idle(self) -> list[int]:
        return sorted(set(range(len(self.workers))) - {call.worker for call in self._calls.values()})

    def _collect(self, call: Any) -> Any:
        del self._calls[call]
        try:
            return ray.get(call)
        except RayTaskError as error:
            if isinstance(error.cause, InputError):
                raise InputError(str(error.cause)) from None
            raise
        except RayError as error:
            raise ChildProcessError(
                "A Ray worker was lost, and so was its second try. If memory ran out, lower --workers. "
                f"Finished work is kept; rerun the command to resume. Ray says:\n{error}"
            ) from error


class Chunks:
    """Runs of neighbouring requests, a few seconds' work each. Requests come sorted by their text."""

    def __init__(self, requests: Sequence[Request], workers: int) -> None:
        self._texts = [request.prompt.text for request in requests]  # type: ignore[attr-defined]
        self._workers = workers
        self._start = 0
        self._size = SMALLEST_CHUNK
        # Workers keep prompts that a search will ask for again, which helps only if they get the same chunks.
        # A batch of replies takes a GPU as long whatever its size, so its time says nothing of the size that suits.
        self._are_large = any(isinstance(r, Generate) or getattr(r, "keep_from", None) is not None for r in requests)

    @property
    def left(self) -> int:
        return len(self._texts) - self._start

    def take(self) -> range:
        """Chunks shrink towards the end, so that the workers finish together."""
        even = ceil(len(self._texts) / self._workers)
        size = min(even, self._size, max(SMALLEST_CHUNK // 2, ceil(self.left / self._workers / 2)))
        if self._are_large:
            size = min(even, LARGE_CHUNK)
        start, end = self._start, len(self._texts)
        if size < self.left:
            # Cut where neighbours have the least in common, since both sides compute that again.
            places = range(start + size - size // 3, min(end, start + size + size // 3 + 1))
            end = min(places, key=lambda at: (shared_length(*self._texts[at - 1 : at + 1]), abs(at - start - size)))
        self._start = end
        return range(start, end)

    def took(self, chunk: range, seconds: float) -> None:
        fitting = len(chunk) * min(4, CHUNK_SECONDS / max(seconds, 1e-3))
        self._size = max(SMALLEST_CHUNK, int(fitting))


@contextmanager
def open_on_ray(model: Any, settings: Settings) -> Iterator[OnRay]:
    if not isinstance(model, str | Path):
        raise InputError(
            "Each Ray worker loads the model itself, so one that is already in memory cannot be used. "
            "Give its name, or a folder from save_pretrained, or leave out `workers` and `ray`."
        )
    try:
        interventions = cloudpickle.dumps(dict(settings.interventions))
    except Exception as error:  # pickling runs the objects' own code
        raise InputError(
            f"An intervention cannot be sent to Ray's workers: {error}. "
            "Make it a plain function of the model, or leave out `workers` and `ray`."
        ) from error
    stays_open = ray.is_initialized()  # otherwise the workers end with the session
    with open_cluster(settings) as placement:
        workers = _start_workers(str(model), settings, placement)
        try:
            yield OnRay(workers, interventions)
        finally:
            for worker in workers if stays_open else ():
                ray.kill(worker)


def _start_workers(model: str, settings: Settings, placement: Placement) -> list[Any]:
    # Ray restarts a worker as often as it dies, and sends its chunk once more: a chunk that kills twice would
    # otherwise do so for ever.
    actor = ray.remote(num_cpus=placement.cpus, num_gpus=placement.gpus, max_restarts=-1, max_task_retries=1)
    device = "auto" if placement.gpus > 1 else settings.device  # a worker sees only the GPUs that Ray gave it
    loading = {"device": device, "dtype": settings.dtype, "revision": settings.revision}
    arguments = (ModelSource.of(model), loading, placement.threads)
    worker = actor(ModelWorker)
    return [worker.remote(*arguments) for _ in range(placement.workers)]
