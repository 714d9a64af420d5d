"""Stopping a run, or one worker's request, at a point where no state is lost."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType

from fedmt.errors import FedmtError


class ResumableError(FedmtError):
    """The run cannot continue now, but its state is valid and is checkpointed."""


class SignalError(ResumableError):
    def __init__(self, signal_number: int) -> None:
        super().__init__(f"stopped by {signal.Signals(signal_number).name}")
        self.exit_code = 128 + signal_number


class RestartRequested(ResumableError):
    """The run stops in order to resume immediately, with other clients."""


class CancellationToken:
    """A request to stop, which the run checks between rounds."""

    def __init__(self) -> None:
        self._signal_number: int | None = None
        self._reason: str | None = None
        self._is_restart_requested, self._can_restart = False, True

    def request_cancellation(self, reason: str) -> None:
        self._reason = reason

    def raise_if_cancelled(self) -> None:
        if self._reason is not None:
            raise ResumableError(self._reason)
        if self._signal_number is not None:
            raise SignalError(self._signal_number)
        if self._is_restart_requested and self._can_restart:
            self._is_restart_requested = False
            raise RestartRequested("the clients have changed")

    def request_restart(self) -> None:
        self._is_restart_requested = True

    def disable_restarts(self) -> None:
        self._can_restart = False

    @contextmanager
    def handle_signals(self) -> Iterator[None]:
        is_main_thread = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if is_main_thread else ()
        previous_handlers = {number: signal.signal(number, self._receive_signal) for number in numbers}
        try:
            yield
        finally:
            for number, handler in previous_handlers.items():
                signal.signal(number, handler)

    def _receive_signal(self, signal_number: int, _frame: FrameType | None) -> None:
        if self._signal_number is not None:
            raise KeyboardInterrupt  # a second signal stops at once; the last checkpoint remains
        self._signal_number = signal_number


class WorkerCancelled(BaseException):
    """Not an Exception, so that neither a ClientApp nor its mods catch it."""


class WorkerCancellation:
    """Cooperative cancellation of one thread's local training."""

    def __init__(self) -> None:
        self.is_cancelled = False
        self._training_lock = threading.Lock()

    def raise_if_cancelled(self) -> None:
        if self.is_cancelled:
            raise WorkerCancelled

    @contextmanager
    def guard_training(self) -> Iterator[None]:
        with self._training_lock:
            self.raise_if_cancelled()
            yield

    def wait_until_idle(self, timeout_seconds: float) -> None:
        """Wait for the current batch, since a thread inside PyTorch at exit can crash the process."""
        if self._training_lock.acquire(timeout=timeout_seconds):
            self._training_lock.release()


# A context variable, because it must pass through a user's ClientApp to reach local training.
worker_cancellation: ContextVar[WorkerCancellation] = ContextVar("worker_cancellation")
