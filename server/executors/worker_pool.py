"""The scheduling that the in-process and Ray executors share.

Any worker serves any client, so no core is idle when a client is sampled twice.
"""

import queue
import threading
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol, Self

from fedmt.core.cancellation import CancellationToken, WorkerCancelled
from fedmt.models.pool import ModelPoolProvider
from fedmt.protocol.calls import CallHandler, CallResult, ClientCall, ClientFailure
from fedmt.server.executors.base import ClientExecutor

_CHECK_INTERVAL_SECONDS = 0.1  # for timeouts and cancellation; a result wakes the caller at once

HandlerFactory = Callable[[ModelPoolProvider], CallHandler]


class Worker(CallHandler, Protocol):
    def terminate_worker(self) -> None:
        """Abandon its current call without waiting. The worker is not used again."""


@dataclass(eq=False)
class _PendingCall:
    index: int
    call: ClientCall
    results: queue.SimpleQueue[tuple[int, CallResult]]


class WorkerPoolExecutor(ClientExecutor):
    """One thread drives each worker. They start with the first request, so a rejected run starts none."""

    def __init__(self, node_count: int, worker_count: int) -> None:
        self._node_states: list[Any] = [None] * node_count
        self._worker_count, self._thread_count = worker_count, 0
        self._queue: queue.SimpleQueue[_PendingCall | None] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._running: dict[_PendingCall, tuple[Worker, float]] = {}  # with its deadline
        self._startup_error: Exception | None = None
        self._is_closed = False

    @abstractmethod
    def start_runtime(self) -> None:
        """Called once in the caller's thread, before any worker is created."""

    @abstractmethod
    def create_worker(self) -> Worker: ...

    @abstractmethod
    def stop_runtime(self) -> None:
        """Terminate every worker, and release what `start_runtime` acquired."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._is_closed = True
        for _thread in range(self._thread_count):
            self._queue.put(None)
        self.stop_runtime()

    def get_node_ids(self) -> list[int]:
        return list(range(len(self._node_states)))

    def send_requests(
        self, calls: Sequence[ClientCall], cancellation: CancellationToken
    ) -> Iterator[tuple[int, CallResult]]:
        if not self._thread_count:
            self.start_runtime()
            for _ in range(self._worker_count):
                self._start_thread()
        results = queue.SimpleQueue[tuple[int, CallResult]]()
        for index, call in enumerate(calls):
            self._queue.put(_PendingCall(index, call, results))
        for _ in calls:
            yield self._wait_for_result(results, cancellation)

    def _wait_for_result(
        self, results: queue.SimpleQueue[tuple[int, CallResult]], cancellation: CancellationToken
    ) -> tuple[int, CallResult]:
        while True:
            cancellation.raise_if_cancelled()
            if self._startup_error:
                raise self._startup_error
            with suppress(queue.Empty):
                return results.get(timeout=_CHECK_INTERVAL_SECONDS)
            with self._lock:
                for pending, (_, deadline) in list(self._running.items()):
                    if deadline < time.monotonic():
                        self._replace_worker(pending, f"timed out after {pending.call.timeout_seconds:.0f} s")

    def _start_thread(self) -> None:
        self._thread_count += 1
        threading.Thread(target=self._run_worker, daemon=True).start()

    def _run_worker(self) -> None:
        try:
            worker = self.create_worker()
        except Exception as error:
            self._startup_error = error
            return
        # No local variable holds a call or a result while the thread waits, since they may be large.
        while self._execute_call(worker, self._queue.get()):
            pass

    def _execute_call(self, worker: Worker, pending: _PendingCall | None) -> bool:
        """False once the worker must not be used again."""
        with self._lock:
            if pending is None or self._is_closed:
                return False
            self._running[pending] = worker, time.monotonic() + pending.call.timeout_seconds
        node_id = pending.call.node_id
        result: CallResult | None
        try:
            result, node_state = worker.handle_call(pending.call, self._node_states[node_id])
        except Exception, SystemExit, WorkerCancelled:
            result = node_state = None
        with self._lock:
            if pending not in self._running or self._is_closed:
                return False
            if result is None:
                self._replace_worker(pending, "crashed")
                return False
            del self._running[pending]
            if node_state is not None:
                self._node_states[node_id] = node_state
        pending.results.put((pending.index, result))
        return True

    def _replace_worker(self, pending: _PendingCall, reason: str) -> None:
        worker, _ = self._running.pop(pending)
        worker.terminate_worker()
        pending.results.put((pending.index, ClientFailure(reason)))
        self._start_thread()
