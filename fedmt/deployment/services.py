"""The server's child processes: Flower's SuperLink on loopback, and Caddy as the only public endpoint."""

import ctypes
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from fedmt.deployment.directories import ServerDirectory
from fedmt.errors import FedmtError
from fedmt.flower.superlink import SuperLink

_START_TIMEOUT_SECONDS = 120
_PR_SET_PDEATHSIG = 1
# The SuperLink serves its Control API, which runs code without authentication, on the Fleet API's port.
# So only Fleet paths are proxied, and they are rewritten, so that no encoding can resolve to another path.
_CADDYFILE = """\
{{
	admin off
	auto_https off
	servers {{
		protocols h1
	}}
}}
:{public_port} {{
	tls server.crt server.key
	@fleet {{
		method POST
		path_regexp call ^/v1/fleet/([a-z-]+)$
	}}
	handle @fleet {{
		request_body {{
			max_size 16MB
		}}
		rewrite * /v1/fleet/{{re.call.1}}?
		reverse_proxy https://127.0.0.1:{superlink_port} {{
			transport http {{
				{trust_directive} ca.crt
			}}
		}}
	}}
	handle {{
		respond 404
	}}
}}
"""


@dataclass(frozen=True)
class Services:
    superlink: SuperLink
    processes: dict[str, subprocess.Popen[bytes]]
    log_directory: Path

    def check_processes(self) -> None:
        for name, process in self.processes.items():
            if process.poll() is not None:
                log_text = (self.log_directory / f"{name}.log").read_text("utf-8", "replace")
                last_line = log_text.strip().rpartition("\n")[2]
                raise FedmtError(f"{name} exited with code {process.returncode}: {last_line:.300}")

    def wait_until_ready(self, public_port: int) -> None:
        deadline = time.monotonic() + _START_TIMEOUT_SECONDS
        while True:
            self.check_processes()
            if self.superlink.is_ready() and _is_port_open(public_port):
                return
            if time.monotonic() > deadline:
                raise FedmtError(
                    f"the SuperLink or the proxy did not start within {_START_TIMEOUT_SECONDS} s: "
                    f"see {self.log_directory}"
                )
            time.sleep(0.1)


@contextmanager
def start_services(server: ServerDirectory) -> Iterator[Services]:
    """The SuperLink stores nothing on disk: the keys and the checkpoint are the server's entire state."""
    if not (caddy_path := shutil.which("caddy")):
        raise FedmtError("the server needs the proxy Caddy: install it, for example with `apt install caddy`")
    public_port, log_directory = server.settings.address.port, server.path / "logs"
    log_directory.mkdir(exist_ok=True)
    if _is_port_open(public_port):
        raise FedmtError(
            f"port {public_port} is in use: stop the program that listens on it, or change the port in the "
            "server directory and in every site directory"
        )
    with ExitStack() as exit_stack:
        home_directory = Path(exit_stack.enter_context(tempfile.TemporaryDirectory(prefix="fedmt-")))
        superlink_port, secret = _find_free_port(), secrets.token_bytes(32)
        secret_file, caddyfile = home_directory / "secret", home_directory / "Caddyfile"
        secret_file.write_bytes(secret)
        caddyfile.write_text(
            _CADDYFILE.format(
                public_port=public_port,
                superlink_port=superlink_port,
                trust_directive=_select_trust_directive(caddy_path),
            )
        )
        superlink_command = [
            *(sys.executable, "-P", "-c", "from flwr.superlink.cli import flower_superlink as run; run()"),
            *("--host", "127.0.0.1", "--port", superlink_port, "--enable-supernode-auth"),
            *("--ssl-ca-certfile", server.ca_file, "--ssl-certfile", server.certificate_file),
            *("--ssl-keyfile", server.private_key_file),
            # In this mode the SuperLink starts no executor, so it never runs a submitted bundle.
            *("--isolation", "process", "--superexec-auth-secret-file", secret_file),
            "--disable-runtime-dependency-installation",
        ]
        commands = {"superlink": superlink_command, "caddy": [caddy_path, "run", "--config", caddyfile]}
        processes = {
            name: exit_stack.enter_context(
                _start_process(command, server.path, home_directory, log_directory / f"{name}.log")
            )
            for name, command in commands.items()
        }
        superlink = SuperLink(f"127.0.0.1:{superlink_port}", server.ca_file.read_bytes(), secret)
        services = Services(superlink, processes, log_directory)
        services.wait_until_ready(public_port)
        yield services


@contextmanager
def _start_process(
    command: Sequence[object], working_directory: Path, home_directory: Path, log_file: Path
) -> Iterator[subprocess.Popen[bytes]]:
    home_variables = dict.fromkeys(("FLWR_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"), str(home_directory))
    # The access log would grow by 20 lines per second per site.
    logging_variables = {"FLWR_LOG_LEVEL": "ERROR", "UVICORN_ACCESS_LOG": "0"}
    prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
    with log_file.open("wb") as output:
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=working_directory,
            env=os.environ | home_variables | logging_variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,  # Ctrl-C must reach the run first, so that it can save a checkpoint
            preexec_fn=prctl and (lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)),
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def _select_trust_directive(caddy_path: str) -> str:
    """Caddy 2.8 deprecated the directive that Debian's 2.6 needs."""
    version = subprocess.run([caddy_path, "version"], capture_output=True, text=True).stdout
    return "tls_trusted_ca_certs" if re.match(r"v?2\.[0-7]\.", version) else "tls_trust_pool file"


def _find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _is_port_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
