"""Every modification of Flower's private state, valid for one checked version."""

import threading
from functools import partial
from types import SimpleNamespace
from typing import Any, NoReturn, cast

import flwr
from flwr.common.constant import HEARTBEAT_MIN_INTERVAL
from flwr.supercore.inflatable.inflatable_utils import pull_objects
from flwr.supercore.task_identity import TaskIdentity

from fedmt.errors import FedmtError
from fedmt.flower import Array, Message

_SUPPORTED_VERSION = "1.47"
# How long the SuperLink considers a killed node online, and so rejects its successor.
STALE_NODE_SECONDS = 2 * HEARTBEAT_MIN_INTERVAL

# Flower's own backoff for an object that is still uploading grows from 1 to 10 seconds.
pull_objects_eagerly = partial(pull_objects, initial_backoff=0.03, backoff_cap=0.5, max_tries_per_object=None)


class ConnectionRejectedError(Exception):
    """The connection was never established. The message is Flower's."""


def check_flower_version(version: str) -> None:
    if not version.startswith(f"{_SUPPORTED_VERSION}."):
        raise FedmtError(
            f"flwr {version} is installed, and fedmt uses internals of {_SUPPORTED_VERSION}: "
            f"pip install 'flwr~={_SUPPORTED_VERSION}.0'"
        )


def set_task_identity(task_id: int = 1, run_id: int = 1, node_id: int = 1) -> None:
    """Outside Flower's own runtimes, no Message can be created until the process has an identity."""
    TaskIdentity.task_id, TaskIdentity.run_id, TaskIdentity.node_id = task_id, run_id, node_id


def set_message_id(message: Message, message_id: str) -> None:
    message.metadata.__dict__["_message_id"] = message_id


def create_array_view(dtype: str, length: int, buffer: Any) -> Array:
    """Flower's constructor accepts only `bytes`, which would cost a copy."""
    array = Array(dtype, (length,), "raw", b"")
    array.data = buffer
    return array


def patch_http_grid(grid: Any) -> Any:
    """Shorten the grid's backoff and limit its retries. Returns its Runtime API client."""
    from flwr.superlink.grid import http_grid

    cast(Any, http_grid).pull_objects = pull_objects_eagerly
    grid._retry_invoker.max_tries = 3
    return grid._runtime_client


def patch_fleet_connection() -> None:
    """Send heartbeats more often, and raise where Flower would exit, so that a site can reconnect."""
    from flwr.supercore import heartbeat
    from flwr.supercore.retry import http_retry
    from flwr.supernode import fleet_http_connection

    def raise_rejection(_code: int, reason: str) -> NoReturn:
        raise ConnectionRejectedError(reason)

    connection, sender = cast(Any, fleet_http_connection), cast(Any, heartbeat)
    connection.HEARTBEAT_DEFAULT_INTERVAL = sender.HEARTBEAT_DEFAULT_INTERVAL = HEARTBEAT_MIN_INTERVAL
    connection.flwr_exit = raise_rejection
    # On a rejected heartbeat, Flower sends its own process SIGINT and then raises in its thread.
    connection.os = SimpleNamespace(kill=lambda *_: None, getpid=int)
    # It sends SIGINT for any other request that gets a 401 too: after a revocation, or a server's restart.
    cast(Any, http_retry).os = SimpleNamespace(kill=lambda *_: raise_rejection(0, "401"), getpid=int)
    threading.excepthook = lambda _: None


check_flower_version(flwr.__version__)
