"""The connection state and training progress that `fedmt deploy status` prints."""

import time
from typing import ClassVar

from pydantic import Field

from fedmt.deployment.directories import ServerDirectory, SiteDirectory
from fedmt.storage.schemas import StoredDocument

_STALE_SECONDS = 30


class ServerStatus(StoredDocument):
    """status.json, which a running server rewrites periodically."""

    kind: ClassVar = "status"

    time: float = 0  # zero once the server has stopped
    online: list[str] = Field(default_factory=list)
    batches: float = 0


class SiteStatus(StoredDocument):
    """status.json in a site's state directory, which a running site rewrites periodically."""

    kind: ClassVar = "site_status"

    time: float = 0
    is_running: bool = False
    is_connected: bool = False
    state: str = "not started"
    run_fraction: float | None = None
    weight: float | None = None
    sent_bytes: int = 0  # of messages, over all runs
    received_bytes: int = 0
    model: str | None = None  # the directory of the latest finished run's model


def read_site_status(site: SiteDirectory) -> SiteStatus:
    return SiteStatus.read_file(site.status_file) if site.status_file.exists() else SiteStatus()


def get_server_status(server: ServerDirectory) -> tuple[list[str], bool]:
    """Returns the lines to print, and whether the server is healthy: running, or finished with its run."""
    run, config, status_file = server.run, server.config, server.status_file
    status = ServerStatus.read_file(status_file) if status_file.exists() else ServerStatus()
    is_running, metrics = time.time() - status.time < _STALE_SECONDS, run.metrics()
    lines = [f"the server is {f'running at {server.settings.address}' if is_running else 'not running'}"]
    for name in config.clients:
        connection_state = "connected" if is_running and name in status.online else "not connected"
        lines.append(f"  {name}: {connection_state if server.get_key_file(name).exists() else 'has no key'}")
    if run.is_finished:
        return [
            *lines,
            f"the run in {run.path} has finished, with test chrF++ {run.result.test.chrf:.1f}",
        ], True
    batches = max(status.batches * is_running, metrics[-1].batches if metrics else 0)
    score_text = f", validation chrF++ {metrics[-1].valid_chrf:.1f}" if metrics else ""
    return [*lines, f"{batches:,.0f} of {config.budget.batches:,} batches{score_text}"], is_running


def get_site_status(site: SiteDirectory) -> tuple[list[str], bool]:
    settings, status = site.settings, read_site_status(site)
    is_killed = status.is_running and time.time() - status.time > _STALE_SECONDS
    is_connected = status.is_connected and not is_killed
    lines = [
        f"{settings.name} is {'' if is_connected else 'not '}connected to {settings.server}",
        f"state: {'stopped unexpectedly' if is_killed else status.state}",
    ]
    if status.run_fraction is not None:
        lines.append(f"progress: {status.run_fraction:.0%} of the run")
    if status.weight is not None:
        lines.append(f"weight: {status.weight:.2f}")
    lines.append(
        f"traffic: {status.sent_bytes / 1e6:,.1f} MB sent, {status.received_bytes / 1e6:,.1f} MB received"
    )
    if status.model:
        lines.append(f"model: {status.model}")
    if settings.privacy:
        from fedmt.clients.privacy_accountant import PrivacyAccountant

        epsilon = PrivacyAccountant(site.accountant_file, settings.privacy).compute_epsilon()
        lines.append(f"epsilon {epsilon:.3g} spent, at delta {settings.privacy.delta:g}")
    return lines, is_connected or status.state == "finished"
