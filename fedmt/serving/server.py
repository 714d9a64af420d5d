"""Listening on an address, and running the app there."""

import ipaddress
import socket
from collections.abc import Callable, Sequence

import uvicorn

from fedmt.corpus.languages import get_language_name
from fedmt.errors import FedmtError
from fedmt.serving.access import AccessPolicy
from fedmt.serving.app import create_app
from fedmt.serving.directions import Direction

_MAX_CONNECTIONS = 512
_SHUTDOWN_SECONDS = 10


def open_listener(host: str, port: int) -> socket.socket:
    """Opened before the models load, so that a port that is in use is reported immediately."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        reason = (getattr(error, "strerror", None) or str(error)).partition(" (while")[0]
        raise FedmtError(f"cannot listen on {host}, port {port}: {reason}. Change --host or --port") from None


def run_server(
    listener: socket.socket,
    directions: Sequence[Direction],
    policy: AccessPolicy,
    log_message: Callable[[str], None],
) -> None:
    for direction in directions:
        languages = " into ".join(map(get_language_name, direction.language_pair))
        log_message(f"{languages}: corrections are appended to {direction.corrections.path}")
    address, port, *_ = listener.getsockname()
    host = socket.gethostname() if ipaddress.ip_address(address).is_unspecified else address
    log_message(f"Serving on http://{f'[{host}]' if ':' in host else host}:{port}/ (Ctrl-C stops it)")
    config = uvicorn.Config(
        create_app(directions, policy),
        ws="none",
        access_log=False,  # a URL may contain text or the API key
        log_level="error",
        server_header=False,
        limit_concurrency=_MAX_CONNECTIONS,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    uvicorn.Server(config).run([listener])
