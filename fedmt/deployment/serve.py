"""Running a deployment's server: the simulation's ServerApp, on a SuperLink."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import httpx

from fedmt.config.corpus import Corpus
from fedmt.core.cancellation import CancellationToken, RestartRequested, SignalError
from fedmt.core.filesystem import lock_directory, write_atomically
from fedmt.deployment.delivery import deliver_model, list_undelivered_sites, reset_deliveries
from fedmt.deployment.directories import ServerDirectory
from fedmt.deployment.keys import read_public_key
from fedmt.deployment.services import Services, start_services
from fedmt.deployment.status import ServerStatus
from fedmt.errors import FedmtError
from fedmt.flower import Context, Grid, RecordDict
from fedmt.observer import Observer
from fedmt.server.app import create_server_app
from fedmt.server.executors.flower import FlowerExecutor
from fedmt.server.training.options import RunOptions
from fedmt.storage.run_directory import RunDirectory
from fedmt.strategies.stage import load_strategy

_POLL_SECONDS = 1


def serve_federation(
    server: ServerDirectory,
    observer: Observer,
    allow_code: bool,
    handle_result: Callable[[RunDirectory], None],
) -> None:
    """Starts or resumes the directory's run, calls `handle_result`, and sends the model to the sites."""
    run, config = server.run, server.config.model_copy(update={"runtime": "local"})
    cancellation, strategy = CancellationToken(), load_strategy(config, allow_code)
    is_finished = run.is_finished and run.config.budget == config.budget
    if is_finished:
        observer.notice(
            f"the run in {run.path} has already finished; "
            f"to start another, increment `run` in {server.settings_file}"
        )
        if not list_undelivered_sites(server, run):
            return handle_result(run)
    with (
        lock_directory(server.path, f"another server is running in {server.path}"),
        cancellation.handle_signals(),
        start_services(server) as services,
    ):
        registry = NodeRegistry(server, config.clients, services, cancellation)
        options = RunOptions(
            config,
            strategy,
            run.path,
            False,
            observer,
            cancellation,
            get_online_nodes=registry.get_online_nodes,
        )
        try:
            with registry.monitor_nodes(observer), services.superlink.start_run() as grid:
                if not is_finished:
                    observer.preparing(f"waiting for the sites at {server.settings.address}")
                    reset_deliveries(run)
                    _train_with_current_clients(options, registry, grid)
                cancellation.disable_restarts()
                handle_result(run := RunDirectory(run.path))  # anew, since it caches its configuration
                with suppress(SignalError):
                    deliver_model(
                        server,
                        run,
                        FlowerExecutor(grid),
                        registry.get_online_nodes,
                        cancellation,
                        observer.notice,
                    )
        except httpx.HTTPError as error:
            services.check_processes()
            raise FedmtError(f"the SuperLink failed: {error}") from None


def _train_with_current_clients(options: RunOptions, registry: NodeRegistry, grid: Grid) -> None:
    """When a client is added or dropped, the run writes a checkpoint and resumes from it."""
    while True:
        config = options.config.model_copy(update={"clients": registry.clients})
        resume = RunDirectory(options.output_directory).metadata_file.exists()
        try:
            app = create_server_app(
                replace(options, config=config, resume=resume, start_time=time.monotonic())
            )
            return app(grid, Context(1, 1, {}, RecordDict(), {}))
        except RestartRequested:
            options.observer.notice(f"the clients are now {', '.join(registry.clients)}")


class NodeRegistry:
    """Follows the configuration's clients and the key files, so that changes apply to a running server."""

    def __init__(
        self,
        server: ServerDirectory,
        clients: dict[str, Corpus],
        services: Services,
        cancellation: CancellationToken,
    ) -> None:
        self._server, self._services, self._cancellation = server, services, cancellation
        self.clients, self._online_nodes, self._config_time = clients, dict[str, int](), 0
        self._synchronize_keys()

    def get_online_nodes(self) -> dict[str, int]:
        return self._online_nodes

    @contextmanager
    def monitor_nodes(self, observer: Observer) -> Iterator[None]:
        stop_event = threading.Event()

        def poll_nodes() -> None:
            while not stop_event.wait(_POLL_SECONDS):
                try:
                    self._services.check_processes()
                    previous_nodes = self._online_nodes
                    self._synchronize_clients(observer)
                    self._synchronize_keys()
                    status = ServerStatus(
                        time=time.time(), online=list(self._online_nodes), batches=observer.batches
                    )
                    write_atomically(self._server.status_file, status.model_dump_json())
                except (FedmtError, httpx.HTTPError, OSError) as error:
                    self._cancellation.request_cancellation(str(error))
                    return
                for name in sorted(previous_nodes.keys() ^ self._online_nodes.keys()):
                    observer.notice(f"{name} {'is no longer' if name in previous_nodes else 'has'} connected")

        polling_thread = threading.Thread(target=poll_nodes, daemon=True)
        polling_thread.start()
        try:
            yield
        finally:
            stop_event.set()
            polling_thread.join()
            with suppress(OSError):
                write_atomically(self._server.status_file, ServerStatus().model_dump_json())

    def _synchronize_clients(self, observer: Observer) -> None:
        try:
            if (config_time := self._server.config_file.stat().st_mtime_ns) == self._config_time:
                return
            self._config_time = config_time
            clients = self._server.config.clients
        except (FedmtError, OSError) as error:  # an edit in progress must not stop the run
            return observer.notice(f"the edited configuration is ignored: {error}")
        if clients.keys() != self.clients.keys():
            self.clients = clients
            self._cancellation.request_restart()

    def _synchronize_keys(self) -> None:
        public_keys = {}
        for name in self.clients:
            with suppress(FileNotFoundError):
                public_keys[name] = read_public_key(self._server.get_key_file(name))
        self._online_nodes = self._services.superlink.synchronize_nodes(public_keys)
