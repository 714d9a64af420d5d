"""A client of the local SuperLink: registering nodes, and running a ServerApp in this process."""

import hashlib
import logging
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import httpx
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePublicKey
from flwr.cli.build import build_fab_from_files
from flwr.common.constant import SubStatus
from flwr.common.serde import fab_to_proto, run_from_proto
from flwr.proto import control_pb2 as control
from flwr.proto import runtime_pb2 as runtime
from flwr.supercore.constant import TaskType
from flwr.supercore.control import ControlHttpClient
from flwr.supercore.fab import Fab
from flwr.supercore.heartbeat import HeartbeatSender, make_task_heartbeat_fn_http
from flwr.supercore.interceptors import SuperExecAuthHttpInterceptor
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supercore.runtime import RuntimeHttpClient
from flwr.supercore.superexec.run_superexec import _SUPEREXEC_AUTH_METHODS
from flwr.superlink.grid import http_grid

from fedmt.flower import Grid, Message
from fedmt.flower.patches import patch_http_grid, set_task_identity

# Flower requires an app bundle to start a run. Neither the server nor a site opens it.
EMPTY_APP_FILES = {
    "pyproject.toml": b"""
[project]
name = "fedmt"
version = "1.0.0"
[tool.flwr.app]
publisher = "fedmt"
components = {serverapp = "fedmt.server.app:app", clientapp = "fedmt.clients.app:app"}
"""
}


class _FaultTolerantGrid(http_grid.HttpGrid):
    def pull_messages(self, reply_to_message_ids: Iterable[str] | None = None, **_: Any) -> Iterable[Message]:
        """A malformed reply must not abort the run. The next call reports its message as unanswered."""
        try:
            return super().pull_messages(reply_to_message_ids)
        except httpx.HTTPError:
            raise
        except Exception:
            logging.getLogger(__name__).debug("cannot deserialize a reply", exc_info=True)
            return []


class SuperLink:
    """Connects over loopback. `secret` prevents other local users from acquiring the SuperLink's tasks."""

    def __init__(self, address: str, ca_certificate: bytes, secret: bytes) -> None:
        logging.getLogger("flwr").setLevel(logging.CRITICAL)
        self._address, self._ca_certificate, self._secret = address, ca_certificate, secret
        self._control_client = ControlHttpClient.from_server_address(address, False, ca_certificate, [])

    def is_ready(self) -> bool:
        with suppress(httpx.HTTPError):
            self._control_client.ListNodes(control.ListNodesRequest())
            return True
        return False

    def synchronize_nodes(self, public_keys: Mapping[str, EllipticCurvePublicKey]) -> dict[str, int]:
        """Registers `public_keys` and unregisters all others. Returns the online node IDs by key name."""
        names_by_key = {public_key_to_bytes(key): name for name, key in public_keys.items()}
        all_nodes = self._control_client.ListNodes(control.ListNodesRequest()).nodes_info
        registered_nodes = {node.public_key: node for node in all_nodes if node.status != "unregistered"}
        for key in registered_nodes.keys() - names_by_key.keys():
            self._control_client.UnregisterNode(
                control.UnregisterNodeRequest(node_id=registered_nodes[key].node_id)
            )
        for key in names_by_key.keys() - {node.public_key for node in all_nodes}:
            self._control_client.RegisterNode(control.RegisterNodeRequest(public_key=key))
        return {
            names_by_key[key]: node.node_id
            for key, node in registered_nodes.items()
            if key in names_by_key and node.status == "online"
        }

    @contextmanager
    def start_run(self, app_files: Mapping[str, bytes] = EMPTY_APP_FILES) -> Iterator[Grid]:
        """Starts a run and acquires its task in this process, where upstream would start a new process."""
        bundle = build_fab_from_files(app_files)[0]
        self._control_client.StartRun(
            control.StartRunRequest(fab=fab_to_proto(Fab(hashlib.sha256(bundle).hexdigest(), bundle, {})))
        )
        auth_interceptor = SuperExecAuthHttpInterceptor(
            master_secret=self._secret, protected_methods=_SUPEREXEC_AUTH_METHODS
        )
        with RuntimeHttpClient.from_server_address(
            self._address, False, self._ca_certificate, [auth_interceptor]
        ) as executor_client:
            acquire_request = runtime.AcquireTaskRequest(supported_task_types=[TaskType.SERVER_APP])
            while not (token := executor_client.AcquireTask(acquire_request).token):
                time.sleep(0.05)
        grid = _FaultTolerantGrid(self._address, root_certificates=self._ca_certificate, token=token)
        runtime_client = patch_http_grid(grid)
        task = runtime_client.PullTaskInput(runtime.PullTaskInputRequest())
        set_task_identity(task.task_id, task.run.run_id, task.context.node_id)
        grid.set_run(run_from_proto(task.run))
        heartbeat = HeartbeatSender(make_task_heartbeat_fn_http(runtime_client))
        heartbeat.start()
        try:
            yield grid
        finally:
            with suppress(httpx.HTTPError, RuntimeError):
                heartbeat.stop()
                runtime_client.PushTaskOutput(runtime.PushTaskOutputRequest(sub_status=SubStatus.COMPLETED))
            grid.close()
