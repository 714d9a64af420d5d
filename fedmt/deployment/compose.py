"""The Docker Compose files of the server directory and of each site directory."""

from pathlib import Path
from typing import Any

from fedmt.core.version import __version__
from fedmt.deployment.directories import write_yaml

_HEADER = "# `docker compose up` here. For a GPU, add `-f compose.yaml -f compose.gpu.yaml` before `up`.\n"


def write_server_compose(directory: Path, port: int) -> None:
    service = _build_service("serve", "/server") | {
        "volumes": [".:/server", "state:/state"],
        "ports": [f"{port}:{port}"],
    }
    _write_compose_files(directory, "server", service)


def write_site_compose(directory: Path) -> None:
    _write_compose_files(
        directory,
        "site",
        _build_service("join", "/site", "--state", "/state") | {"volumes": [".:/site:ro", "state:/state"]},
    )


def _build_service(subcommand: str, *arguments: str) -> dict[str, Any]:
    return {
        "image": f"fedmt:{__version__}",
        "pull_policy": "never",  # the name is unclaimed on public registries
        "command": ["deploy", subcommand, *arguments],
        "user": "${FEDMT_USER:-1000:1000}",  # the directory's owner, who alone can read the key
        "init": True,
        "cap_drop": ["ALL"],
        "security_opt": ["no-new-privileges:true"],
        "restart": "on-failure",
        "stop_grace_period": "2m",
        "healthcheck": {
            "test": ["CMD", "fedmt", "deploy", "status", *arguments],
            "interval": "30s",
            "start_period": "2m",
        },
    }


def _write_compose_files(directory: Path, service_name: str, service: dict[str, Any]) -> None:
    write_yaml(
        directory / "compose.yaml", {"services": {service_name: service}, "volumes": {"state": None}}, _HEADER
    )
    gpu_overrides = {"image": f"fedmt:{__version__}-cuda", "gpus": "all"}
    write_yaml(directory / "compose.gpu.yaml", {"services": {service_name: gpu_overrides}})
