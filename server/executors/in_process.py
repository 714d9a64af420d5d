"""Clients in threads of the server's process. Tensors are passed by reference and stay on their device."""

from typing import Any

from fedmt.core.cancellation import WorkerCancellation, worker_cancellation
from fedmt.models.pool import ModelPoolProvider
from fedmt.protocol.calls import CallHandler, CallResult, ClientCall
from fedmt.server.executors.worker_pool import HandlerFactory, WorkerPoolExecutor

_MAX_BATCH_SECONDS = 120


class InProcessWorker:
    def __init__(self, handler: CallHandler) -> None:
        self._handler, self.cancellation = handler, WorkerCancellation()

    def handle_call(self, call: ClientCall, node_state: Any) -> tuple[CallResult, Any]:
        with worker_cancellation.set(self.cancellation):
            return self._handler.handle_call(call, node_state)

    def terminate_worker(self) -> None:
        self.cancellation.is_cancelled = True


class InProcessExecutor(WorkerPoolExecutor):
    def __init__(
        self,
        node_count: int,
        worker_count: int,
        create_handler: HandlerFactory,
        model_pools: ModelPoolProvider,
    ) -> None:
        super().__init__(node_count, worker_count)
        self._create_handler, self._model_pools = create_handler, model_pools
        self._workers: list[InProcessWorker] = []

    def start_runtime(self) -> None:
        self._handler = self._create_handler(self._model_pools)

    def create_worker(self) -> InProcessWorker:
        self._workers.append(worker := InProcessWorker(self._handler))
        return worker

    def stop_runtime(self) -> None:
        for worker in self._workers:
            worker.terminate_worker()
        for worker in self._workers:
            worker.cancellation.wait_until_idle(_MAX_BATCH_SECONDS)
