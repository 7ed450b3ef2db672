"""Stations on a Ray cluster. The lab connects to the cluster that the user names, and never starts one."""

from __future__ import annotations

import os
import queue
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any, TypeVar
from urllib.parse import urlsplit

from kernellab.devices import discovery
from kernellab.devices.discovery import DeviceInfo
from kernellab.errors import ArgumentError, LaunchError
from kernellab.trials import Runner
from kernellab.tuning.jobs import Job, Measured, measure
from kernellab.tuning.stations import Station

try:
    import ray
except ImportError:
    raise LaunchError('cluster= needs Ray. Run: pip install "kernellab[ray]"') from None

T = TypeVar("T")
CONNECT_SECONDS = 5
PATIENCE_SECONDS = 120  # with no actor at all, before the search gives up
POLL_SECONDS = 0.2
MOST_LOSSES = 3  # of actors under one trial, before the trial is suspected
KEPT_OBJECTS = 16


class TrialActor:
    """The same workers as a notebook has, on the node's device."""

    def __init__(self, device: str) -> None:
        self._runner = Runner(discovery.find(device))
        self._runner.warm()

    def device(self) -> DeviceInfo:
        return self._runner.device

    def measure(self, job: Job, arguments: Any, criteria: Any, baseline: Any) -> Measured | Exception:
        launch = replace(job.launch, arguments=arguments)
        try:
            return measure(self._runner, job._replace(launch=launch, criteria=criteria, baseline=baseline))
        except Exception as error:  # returned, so that it reaches the user as itself
            return error


class _Remote:
    def __init__(self, actor: Any, share: Callable[[object, object], Any]) -> None:
        self.actor, self._share = actor, share

    def measure(self, job: Job) -> Measured:
        arguments = job.launch.arguments
        large = [
            self._share(arguments.digest, arguments),
            *(self._share(x, x) for x in (job.criteria, job.baseline)),
        ]
        empty: Any = None
        small = Job(replace(job.launch, arguments=empty), empty, job.settings, None, job.returns_outputs)
        answer: Measured | Exception = ray.get(self.actor.measure.remote(small, *large))
        if isinstance(answer, Exception):
            raise answer
        return answer


class ClusterStations:
    """An actor for each GPU, or with no GPU for each CPU. A lost actor's trial goes to another."""

    def __init__(self, address: str) -> None:
        self._connected = _connect(address)
        resources = ray.cluster_resources()
        self._kind = "cuda" if resources.get("GPU", 0) >= 1 else "cpu"
        self.count = max(1, int(resources.get("GPU" if self._kind == "cuda" else "CPU", 0)))
        self._closed, self._lock = threading.Event(), threading.RLock()
        self._actors: list[Any] = []
        self._idle: queue.SimpleQueue[_Remote] = queue.SimpleQueue()
        self._objects: dict[object, Any] = {}
        self._devices: list[DeviceInfo] = []
        self._working = 0  # actors that have started, and are not known to be lost
        self._failures: list[str] = []
        self._threads = ThreadPoolExecutor(self.count, "kernellab trials")
        self._hiring = ThreadPoolExecutor(self.count, "kernellab actors")
        try:
            for _ in range(self.count):
                self._hiring.submit(self._hire)
            self._idle.put(self._take())
        except BaseException:
            self.close()
            raise
        self.device = self._devices[0]

    def submit(self, work: Callable[[Station], T]) -> Future[T]:
        return self._threads.submit(self._run, work)

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            for actor in self._actors:
                ray.kill(actor)
        for threads in (self._threads, self._hiring):
            threads.shutdown(cancel_futures=True)
        self._actors.clear()
        self._objects.clear()
        if self._connected:
            ray.shutdown()

    def _run(self, work: Callable[[Station], T]) -> T:
        for _ in range(MOST_LOSSES):
            station = self._take()
            try:
                result = work(station)
            except ray.exceptions.RayActorError:
                self._replace(station)
            else:
                self._idle.put(station)
                return result
        raise LaunchError(
            f"{MOST_LOSSES} actors in a row were lost during one trial; their nodes may be out of memory. "
            "Finished trials are in the journal, so the same call goes on from here."
        )

    def _replace(self, station: _Remote) -> None:
        with self._lock:
            if self._closed.is_set():
                raise CancelledError
            self._working -= 1
            ray.kill(station.actor)
            self._hiring.submit(self._hire)

    def _take(self) -> _Remote:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not self._closed.is_set():
            try:
                return self._idle.get(timeout=POLL_SECONDS)
            except queue.Empty:
                if self._working:
                    deadline = time.monotonic() + PATIENCE_SECONDS
                elif len(self._failures) >= self.count or time.monotonic() > deadline:
                    why = self._failures[-1] if self._failures else "none of its nodes has room for one."
                    raise LaunchError(
                        f"No actor could start on the Ray cluster: {why}\nEach node needs this kernellab. "
                        "Finished trials are in the journal, so the same call goes on from here."
                    ) from None
        raise CancelledError

    def _hire(self) -> None:
        """Start an actor, which may wait long for a node, and put it to work if its device fits."""
        needs = {"num_gpus": 1, "num_cpus": 0} if self._kind == "cuda" else {"num_cpus": 1}
        with self._lock:
            if self._closed.is_set():
                return
            self._actors.append(actor := ray.remote(TrialActor).options(**needs).remote(self._kind))
        try:
            device = ray.get(actor.device.remote())
        except ray.exceptions.RayError as error:
            self._failures.append(str(error).strip().splitlines()[-1])
            return
        with self._lock:
            self._devices.append(device)
            if device == self._devices[0]:  # times from another model or driver cannot be ranked with these
                self._working += 1
                self._idle.put(_Remote(actor, self._share))

    def _share(self, key: object, value: object) -> Any:
        """Large values cross the network once for each node, and not once for each trial."""
        with self._lock:
            self._objects[key] = self._objects.pop(key, None) or ray.put(value)
            if len(self._objects) > KEPT_OBJECTS:
                del self._objects[next(iter(self._objects))]
            return self._objects[key]


def check_address(address: object) -> str:
    """Ray takes "local", and no address, as orders to start a cluster."""
    named = os.environ.get("RAY_ADDRESS") or "auto" if address == "auto" else address
    if not isinstance(named, str) or not (named == "auto" or named.rpartition(":")[2].isdigit()):
        raise ArgumentError(
            f'cluster is {named!r}. Give a running Ray cluster\'s address: "host:6379", '
            '"ray://host:10001" or "auto".'
        )
    return named


def _connect(cluster: str) -> bool:
    """Whether the connection is the lab's own, to close."""
    address = check_address(cluster)
    if ray.is_initialized():
        if (
            address != "auto"
            and "://" not in address
            and not _same(address, ray.get_runtime_context().gcs_address)
        ):
            raise ArgumentError(
                f'Ray is connected to another cluster than {address}. Pass cluster="auto" to use that one, '
                "or call ray.shutdown() first."
            )
        return False
    try:
        if address != "auto":  # Ray itself would go on trying for minutes
            socket.create_connection(_endpoint(address), CONNECT_SECONDS).close()
        ray.init(address=address, logging_level="error", log_to_driver=False)
    except (OSError, ValueError) as error:
        raise LaunchError(
            f"Cannot reach a Ray cluster at {address}: {error}. Start one with `ray start`."
        ) from None
    return True


def _endpoint(address: str) -> tuple[str, int]:
    parts = urlsplit(address if "://" in address else f"//{address}")
    return parts.hostname or "", parts.port or 0


def _same(address: str, connected: str) -> bool:
    (host, port), (its_host, its_port) = _endpoint(address), _endpoint(connected)
    found = socket.gethostbyname(host)
    return port == its_port and (found == its_host or found.startswith("127."))
