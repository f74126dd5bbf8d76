"""Starting Ray on this machine, or joining a cluster, and what each worker gets of it."""

import logging
import os
import re
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import Any, NamedTuple
from unittest import mock

import ray
import torch

from steeraudit.core.settings import Settings
from steeraudit.errors import InputError

log = logging.getLogger("steeraudit")

LOCAL_ENVIRONMENT = {
    # Despite its name, this is on every system the switch between loopback and the address that Ray finds by
    # opening a socket towards a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
}
QUIET = {"log_to_driver": False, "logging_level": logging.ERROR}
OBJECT_STORE_BYTES = 2**29  # it holds only the chunks in flight; Ray's default is a third of the memory
CONNECT_SECONDS = 10


class Placement(NamedTuple):
    workers: int
    cpus: int  # reserved for each worker
    gpus: int
    threads: int  # that each worker computes on


@contextmanager
def open_cluster(settings: Settings) -> Iterator[Placement]:
    """A Ray session that the caller has already opened is used as it is, and left open."""
    if ":" in (settings.device or ""):
        raise InputError(
            f"Ray gives each worker its own GPU, so --device {settings.device} cannot hold. "
            "Leave it out, and choose GPUs with CUDA_VISIBLE_DEVICES."
        )
    if settings.gpus_per_worker and settings.device == "cpu":
        raise InputError("--gpus-per-worker and --device cpu contradict each other. Leave one out.")
    if ray.is_initialized():
        yield _place_on_cluster(settings)
    elif settings.ray:
        with _joined(settings.ray):
            yield _place_on_cluster(settings)
    else:
        placement = place_locally(settings, torch.cuda.device_count(), torch.get_num_threads())
        with local_ray(placement.workers, placement.workers * placement.gpus):
            yield placement


@contextmanager
def local_ray(cpus: int, gpus: int) -> Iterator[str]:
    """Run Ray on loopback, contacting nothing else, and yield its address."""
    with (
        mock.patch.dict(os.environ, LOCAL_ENVIRONMENT),
        _on_loopback(),
        # With no dashboard, Ray's API server would only gather usage data. It asks cloud providers' metadata
        # services where it is even when reporting is off, and has no switch, so it is not started.
        mock.patch("ray._private.node.Node.start_api_server"),
        # Under `uv run`, Ray would copy the working folder and build an environment for each worker.
        mock.patch("ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV", False, create=True),
        _session(
            address="local",
            num_cpus=cpus,
            num_gpus=gpus,
            resources={"TPU": 0},  # describing a TPU would also ask a metadata service
            include_dashboard=False,
            object_store_memory=OBJECT_STORE_BYTES,
        ) as address,
    ):
        yield address


def place_locally(settings: Settings, gpus: int, threads: int) -> Placement:
    each = settings.gpus_per_worker or int(gpus > 0 and settings.device != "cpu")
    workers = settings.workers or max(1, gpus // max(1, each))
    if workers * each > gpus:
        fix = (
            "Lower --workers or --gpus-per-worker"
            if settings.gpus_per_worker
            else "Lower --workers, or add --device cpu"
        )
        raise InputError(f"The workers need {workers} × {each} GPUs, and this machine has {gpus}. {fix}.")
    return Placement(workers, 1, each, max(1, threads // workers))


def place_on_nodes(settings: Settings, nodes: list[dict[str, float]]) -> Placement:
    """By default as many workers as the GPUs hold, or else one for each node. `nodes` are their resources."""
    gpus_each = settings.gpus_per_worker or 1
    gpu_workers = sum(int(node.get("GPU", 0)) // gpus_each for node in nodes)  # a worker's GPUs are on one node
    on_gpu = settings.device == "cuda" or settings.gpus_per_worker or (gpu_workers > 0 and settings.device != "cpu")
    cpus = [int(node["CPU"]) for node in nodes if node.get("CPU", 0) >= 1]
    workers = settings.workers or max(1, gpu_workers if on_gpu else len(cpus))
    if workers > (room := gpu_workers if on_gpu else sum(cpus)):
        log.warning("The cluster has room for %d of %d workers. The rest start when it grows.", room, workers)
    if on_gpu:
        return Placement(workers, 1, gpus_each, 1)
    shares = range(1, max(cpus, default=1) + 1)
    each = max((share for share in shares if sum(count // share for count in cpus) >= workers), default=1)
    return Placement(workers, each, 0, each)


def _place_on_cluster(settings: Settings) -> Placement:
    return place_on_nodes(settings, [node["Resources"] for node in ray.nodes() if node["Alive"]])


@contextmanager
def _joined(address: str) -> Iterator[None]:
    host_port = re.fullmatch(r"\[?([^\s/]+?)\]?:(\d{1,5})", address)
    if address != "auto" and not host_port:
        raise InputError(f"--ray {address} is not an address. Give the HOST:PORT that `ray start` printed, or auto.")
    with ExitStack() as stack:
        try:
            if host_port:  # Ray itself keeps trying a wrong address for many minutes
                socket.create_connection((host_port[1], int(host_port[2])), CONNECT_SECONDS).close()
                if host_port[1] in ("localhost", "127.0.0.1", "::1"):
                    stack.enter_context(_on_loopback())
            stack.enter_context(_session(address=address))
        except (OSError, OverflowError, RuntimeError) as error:
            raise InputError(
                f"Cannot join a Ray cluster at {address}: {error}\n"
                "Check the address, and run this command on one of the cluster's nodes."
            ) from error
        yield


def _on_loopback() -> Any:
    """Ray reads its environment when it is imported, so this process needs the switch set directly."""
    return mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)


@contextmanager
def _session(**options: Any) -> Iterator[str]:
    on_sigterm = signal.getsignal(signal.SIGTERM)
    # Ray prints its notices of lost workers where results belong.
    with redirect_stdout(sys.stderr), ExitStack() as stack:
        stack.callback(ray.shutdown)
        try:
            plan = ray.init(**QUIET, **options)
        finally:  # Ray puts its own handler in place of the caller's
            if on_sigterm is not None and threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, on_sigterm)
        yield plan.address_info["gcs_address"]
