"""Pools that process images: in this process, in local workers, or on a Ray cluster."""

import contextlib
import logging
import os
import signal
import socket
import threading
import time
import uuid
from concurrent.futures import BrokenExecutor, Future
from itertools import cycle, islice
from typing import Any, Protocol

import cloudpickle
from loky import ProcessPoolExecutor
from loky.backend import get_context

from detexplain.core.errors import InputError, require
from detexplain.runs.record import Record
from detexplain.runs.work import Job, Task, process
from detexplain.system.gpus import visible_gpus
from detexplain.system.threads import THREADS_VARIABLE, usable_cores

_jobs: dict[str, Job] = {}  # in a worker: the job it has loaded, model included
_THREAD_VARIABLES = (THREADS_VARIABLE, "OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS")
_MIN_QUEUE = 8


class Pool(Protocol):
    """Runs one job's tasks, and returns a future record for each."""

    @property
    def capacity(self) -> int:
        """Return how many tasks should be submitted at a time."""

    def submit(self, task: Task) -> Future[Record[Any]]: ...
    def close(self) -> None: ...


class InlinePool:
    """Runs each task in this process, as soon as it is submitted."""

    capacity = 1

    def __init__(self, job: Job) -> None:
        self._job = job

    def submit(self, task: Task) -> Future[Record[Any]]:
        future: Future[Record[Any]] = Future()
        future.set_result(process(self._job, task))
        return future

    def close(self) -> None:
        """Do nothing, since this pool holds no resource."""


class LocalPool:
    """Runs tasks in worker processes on this machine.

    loky starts workers without importing the caller's script, so that script needs no main guard.
    """

    def __init__(self, job: Job, workers: int) -> None:
        self.capacity = workers
        self._job = _serialize(job)
        is_gpu_chosen = str(job.model.source.options.get("device", "")).startswith("cuda:")
        self._gpus = visible_gpus() if job.model.on_gpu and not is_gpu_chosen else []
        self._executor = self._start()

    def submit(self, task: Task) -> Future[Record[Any]]:
        try:
            return self._executor.submit(_work, "", task)
        except BrokenExecutor:
            self._executor = self._start()
            return self._executor.submit(_work, "", task)

    def close(self) -> None:
        self._executor.shutdown(kill_workers=True)

    def _start(self) -> Any:
        """Start the workers, sharing the cores and GPUs among them."""
        threads = max(1, usable_cores() // self.capacity)
        gpus = None
        if len(self._gpus) > 1:
            gpus = get_context().Queue()
            # With an entry for each worker, it doesn't matter in which order they are put back.
            for gpu in islice(cycle(self._gpus), self.capacity):
                gpus.put(gpu)
        arguments = self._job, threads, os.getpid(), gpus
        return ProcessPoolExecutor(self.capacity, initializer=_start_worker, initargs=arguments)


class RayPool:
    """Runs tasks on a Ray cluster.

    The model, images and records travel through Ray's object store, so no shared disk is needed.
    """

    def __init__(self, job: Job, address: str) -> None:
        self._ray = ray = require("ray", "ray")
        self._connected_here = not ray.is_initialized()
        if self._connected_here:
            if address.startswith("ray://"):
                require("grpc", "ray")
            try:
                _check_reachable(address)
                ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
            except (OSError, ValueError, RuntimeError) as error:
                raise InputError(
                    f"Can't reach a Ray cluster at {address!r}. Check the address, or start one "
                    "with `ray start --head` and use --ray auto."
                ) from error
        on_gpu = job.model.takes_gpu and _may_have_gpus(ray)
        self._resource = "GPU" if on_gpu else "CPU"
        self._key = uuid.uuid4().hex
        self._job = ray.put(_serialize(job))
        # max_calls=0 keeps a GPU worker, and so its model, from one image to the next.
        as_remote = ray.remote(num_gpus=int(bool(on_gpu)), max_retries=0, max_calls=0)
        self._remote = as_remote(_work_on_ray)
        self._running: dict[Future[Record[Any]], Any] = {}

    @property
    def capacity(self) -> int:
        # The cluster is asked each time, since nodes come and go. More tasks are submitted than
        # can run, because an autoscaler adds nodes only for tasks that wait.
        return max(2 * int(self._ray.cluster_resources().get(self._resource, 0)), _MIN_QUEUE)

    def submit(self, task: Task) -> Future[Record[Any]]:
        # Inside a list, the job is fetched only by a worker that doesn't have it yet.
        reference = self._remote.remote(self._key, [self._job], task)
        self._running = {f: ref for f, ref in self._running.items() if not f.done()}
        future: Future[Record[Any]] = reference.future()
        self._running[future] = reference
        return future

    def close(self) -> None:
        for future, reference in self._running.items():
            if not future.done():
                self._ray.cancel(reference, force=True)
        if self._connected_here:
            self._ray.shutdown()


def open_pool(
    job: Job, images: int, workers: int | None, ray: str | None, *, isolate: bool
) -> Pool:
    """Return the pool that fits the settings and the number of images.

    `isolate` keeps the work out of this process, as is needed for an image that has killed a
    worker.
    """
    if ray is not None:
        return RayPool(job, ray)
    isolate = isolate or (workers or 1) > 1
    if workers is None:
        workers = 1 if job.model.on_gpu else usable_cores()
    workers = min(workers, images)
    return LocalPool(job, workers) if workers > 1 or isolate else InlinePool(job)


def _may_have_gpus(ray: Any) -> bool:
    """Return whether the cluster has a GPU, or its autoscaler may start a node with one."""
    if ray.cluster_resources().get("GPU"):
        return True
    # Ray has no public call for its autoscaler's limits. Older releases have none at all, and a
    # client that connects through ray:// can't make the private one.
    with contextlib.suppress(Exception):
        return bool(ray._private.state.state.get_max_resources_from_cluster_config().get("GPU"))
    return False


def _check_reachable(address: str) -> None:
    """Raise ConnectionError if nothing listens at an address, which Ray would retry for minutes."""
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if host and port.isdecimal():
        # Ray listens on this machine's network address when it is given a local one.
        local = host in ("localhost", "127.0.0.1")
        hosts = [host, require("ray.util", "ray").get_node_ip_address()] if local else [host]
        for tried in hosts:
            with (
                contextlib.suppress(OSError),
                socket.create_connection((tried.strip("[]"), int(port)), 5),
            ):
                return
        raise ConnectionError(address)


def _serialize(job: Job) -> bytes:
    try:
        return cloudpickle.dumps(job)
    except Exception as error:
        raise InputError(
            f"The model can't be sent to worker processes ({error}). Use --workers 1."
        ) from error


def _load(key: str, job: bytes, threads: int) -> None:
    """Set a worker's thread count, then unpickle the job and keep it under `key`."""
    # The variables must be set first, because unpickling the model imports its engine.
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(threads)))
    _jobs.clear()
    _jobs[key] = cloudpickle.loads(job)


def _start_worker(job: bytes, threads: int, parent: int, gpus: Any) -> None:
    """Load the job in a new worker. `gpus` is a queue from which workers take GPUs in turn."""

    def follow_parent() -> None:
        """End this worker once its parent process is gone."""
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    # The parent handles Ctrl-C. If the parent is killed instead, no worker may outlive it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":
        threading.Thread(target=follow_parent, daemon=True).start()
    if gpus is not None:
        gpu = gpus.get()
        gpus.put(gpu)
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    _load("", job, threads)


def _work(key: str, task: Task) -> Record[Any]:
    return process(_jobs[key], task)


def _work_on_ray(key: str, job: list[Any], task: Task) -> Record[Any]:
    """Process a task on a Ray worker, fetching the job first if the worker lacks it."""
    if key not in _jobs:
        _load(key, require("ray", "ray").get(job[0]), threads=1)
    return _work(key, task)
