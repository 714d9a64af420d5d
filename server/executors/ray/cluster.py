"""Starting a private Ray that stays on loopback and leaves nothing behind, or connecting to the user's."""

import logging
import os
import secrets
import signal
import site
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ray
from ray import _raylet
from ray._private import ray_constants

from fedmt.core.overrides import override_items
from fedmt.errors import FedmtError

HOME_VARIABLES = ("HOME", "USERPROFILE")
# Ray adds 15 to a worker's niceness by default, which starves it on a busy machine.
CALLER_PRIORITY = {"RAY_worker_niceness": "0"}
_COMMON_ENVIRONMENT = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}
# Ray's socket paths add about 70 characters, and Unix allows about 104 in all.
_MAX_TEMPORARY_ROOT_LENGTH = 16


@contextmanager
def connect_to_ray(address: str | None) -> Iterator[bool]:
    """Yields whether the cluster is private to this run. An existing connection is reused and left open."""
    if ray.is_initialized():
        yield False
    elif address:
        with _initialize_ray(_COMMON_ENVIRONMENT, address=address):
            yield False
    else:
        with _start_private_cluster():
            yield True


@contextmanager
def _start_private_cluster() -> Iterator[None]:
    with (
        _create_private_directory() as home,
        override_items(vars(ray_constants), {"ENABLE_RAY_CLUSTER": False}),
    ):
        # Without this file in its home directory, Ray queries three clouds' metadata addresses.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        environment = {
            **_COMMON_ENVIRONMENT,
            **CALLER_PRIORITY,
            **dict.fromkeys(HOME_VARIABLES, str(home)),
            "PYTHONUSERBASE": site.getuserbase(),
            # With ENABLE_RAY_CLUSTER above, this keeps Ray from binding a public interface.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            # Otherwise any other user of this machine could run code through its ports.
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
        }
        # num_cpus is 0 because Ray would start an idle process for each CPU.
        with _initialize_ray(
            environment, address="local", num_cpus=0, include_dashboard=False, _temp_dir=str(home)
        ):
            yield


@contextmanager
def _initialize_ray(environment: dict[str, str], **options: Any) -> Iterator[None]:
    sigterm_handler, exception_hook = signal.getsignal(signal.SIGTERM), sys.excepthook
    try:
        with override_items(os.environ, environment):
            _reload_ray_settings()
            ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise FedmtError(f"Ray did not start or connect ({error}); runtime=local needs no Ray") from None
    # Ray's own handler would end the process before the checkpoint is written.
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, sigterm_handler)
    sys.excepthook = exception_hook
    try:
        yield
    finally:
        ray.shutdown()
        _reload_ray_settings()


def _reload_ray_settings() -> None:
    """Ray reads its variables at import, and its token at first use. No public call reloads them."""
    native: Any = _raylet  # its type stubs lack these
    native.Config.initialize("")
    native.AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def _create_private_directory() -> Iterator[Path]:
    """A separate process creates and deletes it, so that it is deleted even if this process is killed."""
    root = tempfile.gettempdir()
    if os.name == "posix" and len(root) > _MAX_TEMPORARY_ROOT_LENGTH:
        root = "/tmp"
    directory = Path(root) / f"fedmt-{secrets.token_hex(4)}"
    command = [sys.executable, "-P", str(Path(__file__).with_name("cleanup_process.py")), str(directory)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
    ) as process:
        if not (process.stdout and process.stdout.readline()):
            raise FedmtError(f"cannot create the temporary directory {directory}")
        yield directory
