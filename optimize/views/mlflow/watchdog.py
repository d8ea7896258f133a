"""Giving up within seconds on a tracking server that has stopped answering.

MLflow's client would wait a minute for each request. A shorter timeout would break off large
uploads, so the work goes on a thread, and is waited for only while the server answers a probe.
"""

from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from threading import Thread
from typing import TypeVar

import httpx

from directives.registry import RegistryError, tracking_uri, without_credentials

SECONDS_BETWEEN_PROBES = 2.0
PROBE_SECONDS = 5.0
SECOND_PROBE_SECONDS = 0.5  # for a server that has already failed a probe
# It reaches the server's database too, and any answer will do, even a refusal.
PROBE_PATH = "/api/2.0/mlflow/experiments/get?experiment_id=0"

Value = TypeVar("Value")
_frozen: set[str] = set()


def unless_frozen(work: Callable[[], Value]) -> Value:
    """Do `work`, which talks to MLflow. Raises `RegistryError` if the server stops answering."""
    server = _server()
    if server is None:
        return work()
    if server in _frozen:
        _probe(server)
    return waited_for(in_background(work))


def is_frozen() -> bool:
    """Whether the tracking server failed its last probe."""
    return _server() in _frozen


def in_background(work: Callable[[], Value]) -> Future[Value]:
    """Start `work` on a thread that cannot keep the process from ending, as a pool's would."""
    future = Future[Value]()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:  # noqa: BLE001 - whoever waits for the future raises it
            future.set_exception(error)

    Thread(target=run, name="beatblind-mlflow", daemon=True).start()
    return future


def waited_for(future: Future[Value]) -> Value:
    while (server := _server()) and not wait([future], SECONDS_BETWEEN_PROBES).done:
        _probe(server)
    return future.result()


def _server() -> str | None:
    uri = without_credentials(tracking_uri())
    return uri.rstrip("/") if uri.startswith(("http://", "https://")) else None


def _probe(server: str) -> None:
    seconds = SECOND_PROBE_SECONDS if server in _frozen else PROBE_SECONDS
    with suppress(httpx.HTTPError):  # any fault but silence is MLflow's to report
        try:
            httpx.get(server + PROBE_PATH, timeout=seconds)
        except httpx.TimeoutException:
            _frozen.add(server)
            raise RegistryError(f"{server} does not answer") from None
    _frozen.discard(server)
