"""A compose file's services as processes, each in a network namespace of its own, joined by a bridge."""

import fcntl
import json
import os
import secrets
import select
import shutil
import signal
import struct
import subprocess
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

SERVER_ADDRESS = "10.77.0.2"
requires_namespaces = pytest.mark.skipif(
    os.geteuid() != 0 or not all(map(shutil.which, ("caddy", "ip", "unshare"))),
    reason="needs root, iproute2 and Caddy",
)


def run_ip_command(*arguments):
    subprocess.run(["ip", *arguments], check=True)


class DelayedLink:
    """Two TAP devices, between which a thread forwards each frame after a delay. It needs no netem module."""

    _TUNSETIFF, _TAP_WITHOUT_HEADER = 0x400454CA, 0x1002

    def __init__(self, endpoints, delay_seconds):
        self._descriptors, self._is_closed = [], False
        for namespace, device in endpoints:
            self._descriptors.append(descriptor := os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK))
            name = f"tap{secrets.token_hex(4)}"
            fcntl.ioctl(
                descriptor, self._TUNSETIFF, struct.pack("16sH", name.encode(), self._TAP_WITHOUT_HEADER)
            )
            run_ip_command("link", "set", name, "netns", namespace)
            run_ip_command("-n", namespace, "link", "set", name, "name", device, "txqueuelen", "20000")
        self._thread = threading.Thread(target=self._forward_frames, args=[delay_seconds])
        self._thread.start()

    def _forward_frames(self, delay_seconds):
        frames, peers = deque(), dict(zip(self._descriptors, self._descriptors[::-1], strict=True))
        while not self._is_closed:
            timeout = max(0, frames[0][0] - time.monotonic()) if frames else 0.2
            for descriptor in select.select(self._descriptors, [], [], timeout)[0]:
                with suppress(BlockingIOError):
                    for _ in range(64):
                        frames.append(
                            (time.monotonic() + delay_seconds, peers[descriptor], os.read(descriptor, 2048))
                        )
            while frames and frames[0][0] <= time.monotonic():
                with suppress(OSError):  # the device is not up yet
                    os.write(*frames.popleft()[1:])

    def close(self):
        self._is_closed = True
        self._thread.join()
        for descriptor in self._descriptors:
            os.close(descriptor)


class Network:
    """An isolated network, in which the host name `server` resolves to the service of that name."""

    def __init__(self, directory, round_trip_seconds=0):
        self._round_trip_seconds, self._delayed_link = round_trip_seconds, None
        self.directory, self.containers = directory, []
        self._bridge, self._namespaces = f"fedmt-{secrets.token_hex(3)}", []
        (directory / "hosts").write_text(f"127.0.0.1 localhost\n{SERVER_ADDRESS} server\n")
        run_ip_command("netns", "add", self._bridge)
        run_ip_command("-n", self._bridge, "link", "add", "bridge0", "up", "type", "bridge")

    def create_container(self, compose_file, service_name):
        service = yaml.safe_load(Path(compose_file).read_text())["services"][service_name]
        self._namespaces.append(namespace := f"{self._bridge}-{len(self._namespaces)}")
        run_ip_command("netns", "add", namespace)
        run_ip_command("-n", namespace, "link", "set", "lo", "up")
        if service.get("network_mode") != "none":
            port, address = (
                f"port{len(self._namespaces)}",
                SERVER_ADDRESS if service_name == "server" else f"10.77.0.{10 + len(self._namespaces)}",
            )
            if service_name == "server" and self._round_trip_seconds:
                self._delayed_link = DelayedLink(
                    [(self._bridge, port), (namespace, "eth0")], self._round_trip_seconds / 2
                )
            else:
                run_ip_command(
                    "-n", self._bridge, *f"link add {port} type veth peer name eth0 netns {namespace}".split()
                )
            run_ip_command("-n", self._bridge, "link", "set", port, "master", "bridge0", "up")
            run_ip_command("-n", namespace, "address", "add", f"{address}/24", "dev", "eth0")
            run_ip_command("-n", namespace, "link", "set", "eth0", "up")
        self.containers.append(Container(service, Path(compose_file).parent, namespace, self.directory))
        return self.containers[-1]

    def close(self):
        for container in self.containers:
            container.stop_service()
        if self._delayed_link:
            self._delayed_link.close()
        for name in (*self._namespaces, self._bridge):
            run_ip_command("netns", "delete", name)


class Container:
    """Mounts the service's volumes under a directory that represents the container's root."""

    def __init__(self, service, project_directory, namespace, temporary_directory):
        self.service, self._namespace, self.root = service, namespace, temporary_directory / namespace
        self._mounts, self.log_file = (
            [f"mount --bind {temporary_directory}/hosts /etc/hosts"],
            temporary_directory / f"{namespace}.log",
        )
        self.start_count, self.process, self._is_stopped, self._supervisor = 0, None, False, None
        (self.root / "state").mkdir(parents=True)
        for volume in service.get("volumes", []):
            source, mount_point, *options = volume.split(":")
            source = (
                project_directory / source
                if source.startswith(".")
                else temporary_directory / "volumes" / project_directory.name / source
            )
            for directory in (source, Path(f"{self.root}{mount_point}")):
                directory.mkdir(parents=True, exist_ok=True)
            self._mounts.append(
                f"mount --bind -o {options[0] if options else 'rw'} {source} {self.root}{mount_point}"
            )

    @property
    def log_text(self):
        return self.log_file.read_text()

    def start_process(self, *arguments, **options):
        script = " && ".join([*self._mounts, 'exec "$@"'])
        excluded_prefixes = ("FLWR_", "RAY_", "FEDMT_CACHE", "XDG_")
        environment = {
            key: value
            for key, value in os.environ.items()
            if not key.startswith(excluded_prefixes) and "proxy" not in key.lower()
        }
        return subprocess.Popen(
            ["ip", "netns", "exec", self._namespace, "sh", "-c", script, "-", *map(str, arguments)],
            env=environment | {"HOME": str(self.root / "state")},
            start_new_session=True,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True} | options,
        )

    def start_fedmt(self, arguments, **options):
        return self.start_process(
            sys.executable,
            "-P",
            "-m",
            "fedmt",
            *(f"{self.root}{argument}" if argument.startswith("/") else argument for argument in arguments),
            **options,
        )

    def start_service(self, should_restart=True):
        self._is_stopped = False

        def supervise_process():
            while not self._is_stopped:
                with self.log_file.open("a") as log:
                    self.process, self.start_count = (
                        self.start_fedmt(self.service["command"], stdout=log),
                        self.start_count + 1,
                    )
                if self.process.wait() == 0 or not (
                    should_restart and self.service.get("restart") == "on-failure"
                ):
                    return

        self.log_file.touch()
        self._supervisor = threading.Thread(target=supervise_process)
        self._supervisor.start()
        return self

    def check_health(self):
        _, program, *arguments = self.service["healthcheck"]["test"]
        assert program == "fedmt"
        process = self.start_fedmt(arguments)
        output = process.communicate()[0]
        return process.returncode == 0, output

    def count_wire_bytes(self):
        """Both directions, with every header."""
        output = subprocess.check_output(["ip", "-n", self._namespace, "-s", "-j", "link", "show", "eth0"])
        return sum(counters["bytes"] for counters in json.loads(output)[0]["stats64"].values())

    def kill_process(self):
        with suppress(ProcessLookupError):
            os.kill(self.process.pid, signal.SIGKILL)

    def wait_for_exit(self, timeout_seconds=280):
        self._supervisor.join(timeout_seconds)
        assert not self._supervisor.is_alive() and "Traceback" not in self.log_text, self.log_text
        return self.process.returncode

    def stop_service(self):
        self._is_stopped = True
        while self._supervisor and self._supervisor.is_alive():
            self.kill_process()
            self._supervisor.join(0.2)
