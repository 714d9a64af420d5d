"""Closing the in-process executor. A thread that is inside PyTorch at exit can crash the process."""

import threading
import time

import pytest

from fedmt.core.cancellation import CancellationToken, ResumableError, worker_cancellation
from fedmt.protocol.calls import ClientCall
from fedmt.protocol.messages import HelloRequest
from fedmt.server.executors.in_process import InProcessExecutor


class ScriptedHandler:
    def __init__(self, cancellation, script):
        self.cancellation, self.script, self.events = cancellation, script, []

    def handle_call(self, call, node_state):
        return self.script(self)


def cancel_during_call(script):
    """Run one call that cancels the run, and return the handler once the executor has closed."""
    handler = ScriptedHandler(CancellationToken(), script)
    with InProcessExecutor(1, 1, lambda _: handler, None) as executor, pytest.raises(ResumableError):
        list(executor.send_requests([ClientCall(0, HelloRequest(), 600)], handler.cancellation))
    return handler


def test_closing_waits_for_the_current_batch_and_starts_no_further_batch():
    def train_forever(handler):
        with worker_cancellation.get().guard_training():
            while True:
                worker_cancellation.get().raise_if_cancelled()
                handler.events.append("batch started")
                handler.cancellation.request_cancellation("cancelled")
                time.sleep(1)
                handler.events.append("batch finished")

    assert cancel_during_call(train_forever).events == ["batch started", "batch finished"]


def test_closing_does_not_wait_for_a_blocked_client_which_then_never_trains():
    unblocked, exited = threading.Event(), threading.Event()

    def block_then_train(handler):
        handler.cancellation.request_cancellation("cancelled")
        try:
            unblocked.wait(60)
            with worker_cancellation.get().guard_training():
                handler.events.append("trained")
        finally:
            exited.set()

    handler = cancel_during_call(block_then_train)
    assert not exited.is_set()
    unblocked.set()
    assert exited.wait(60) and handler.events == []
