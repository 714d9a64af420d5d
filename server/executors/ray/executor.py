"""Clients in Ray actors."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import ray

from fedmt.config.schema import Hardware
from fedmt.core.cancellation import ResumableError
from fedmt.models.pool import ModelPoolProvider
from fedmt.protocol.calls import CallResult, ClientCall
from fedmt.server.executors.ray.cluster import CALLER_PRIORITY, HOME_VARIABLES, connect_to_ray
from fedmt.server.executors.ray.shared_memory import ByteRanges, SharedMemoryBuffer
from fedmt.server.executors.worker_pool import HandlerFactory, WorkerPoolExecutor

_STARTUP_TIMEOUT_SECONDS = 600


class ClientActor:
    def __init__(self, create_handler: HandlerFactory, environment: dict[str, str]) -> None:
        os.environ.update(environment)
        self._handler = create_handler(ModelPoolProvider())
        self._buffers: list[SharedMemoryBuffer] = []

    def attach_buffers(self, names: list[str]) -> bool:
        self._buffers = [buffer for name in names if (buffer := SharedMemoryBuffer.attach_segment(name))]
        return bool(self._buffers)

    def handle_call(self, call: ClientCall, node_state: Any) -> tuple[CallResult, Any]:
        return self._handler.handle_call(call, node_state)

    def handle_shared_call(self, ranges: ByteRanges) -> ByteRanges | tuple[CallResult, Any]:
        requests, responses = self._buffers
        response = self.handle_call(*requests.read_object(ranges, copy=False))
        return responses.write_object(response) or response


class RayWorker:
    def __init__(self, actor: Any, worker_count: int) -> None:
        self._actor = actor
        # Wait for the actor first, so that the segments have names only briefly and a kill leaks none.
        ray.get(actor.attach_buffers.remote([]), timeout=_STARTUP_TIMEOUT_SECONDS)
        self._buffers = [SharedMemoryBuffer.create_segment(2 * worker_count) for _ in range(2)]
        try:
            self._is_local = ray.get(
                actor.attach_buffers.remote([buffer.segment.name for buffer in self._buffers])
            )
        finally:
            for buffer in self._buffers:
                buffer.segment.unlink()

    def handle_call(self, call: ClientCall, node_state: Any) -> tuple[CallResult, Any]:
        requests, responses = self._buffers
        ranges = self._is_local and requests.write_object((call, node_state))
        response: Any = ray.get(
            self._actor.handle_shared_call.remote(ranges)
            if ranges
            else self._actor.handle_call.remote(call, node_state)
        )
        result, node_state = (
            responses.read_object(response, copy=True) if isinstance(response, list) else response
        )
        return result, node_state

    def terminate_worker(self) -> None:
        ray.kill(self._actor)


class RayExecutor(WorkerPoolExecutor):
    def __init__(
        self, node_count: int, hardware: Hardware, create_handler: HandlerFactory, address: str | None
    ) -> None:
        super().__init__(node_count, hardware.workers or 1)
        self._hardware, self._create_handler, self._address = hardware, create_handler, address
        self._cleanup = ExitStack()
        self._actors: list[Any] = []

    def start_runtime(self) -> None:
        hardware, is_private = self._hardware, self._cleanup.enter_context(connect_to_ray(self._address))
        # A private cluster has its own home directory, but the clients' caches are in the user's.
        self._environment = dict.fromkeys(HOME_VARIABLES, str(Path.home())) if is_private else {}
        self._actor_class = ray.remote(ClientActor).options(
            num_cpus=0 if is_private else hardware.threads or 1,
            num_gpus=1 / self._worker_count if hardware.device == "cuda" else 0,
            scheduling_strategy="SPREAD",
            enable_task_events=False,
            runtime_env=None if is_private else {"env_vars": CALLER_PRIORITY},
        )

    def create_worker(self) -> RayWorker:
        with self._lock:  # after shutdown, creating an actor would start a Ray with default settings
            if self._is_closed:
                raise ResumableError("the Ray executor is closed")
            self._actors.append(actor := self._actor_class.remote(self._create_handler, self._environment))
        try:
            return RayWorker(actor, self._worker_count)
        except ray.exceptions.GetTimeoutError:
            raise ResumableError(
                f"Ray did not start a worker within {_STARTUP_TIMEOUT_SECONDS} s: "
                f"reduce hardware.workers (currently {self._worker_count})"
            ) from None
        except ray.exceptions.RayError as error:
            raise ResumableError(
                f"a Ray worker could not start: {str(error).strip().splitlines()[-1]}"
            ) from None

    def stop_runtime(self) -> None:
        with self._cleanup:
            for actor in self._actors:
                ray.kill(actor)
