"""Finding which node is which client, and requests that every client must answer."""

import math
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from fedmt.config.schema import Config
from fedmt.core.cancellation import CancellationToken
from fedmt.core.version import __version__
from fedmt.errors import FedmtError
from fedmt.protocol.calls import ClientCall, ClientFailure
from fedmt.protocol.messages import HelloRequest, HelloResponse, MessageBody
from fedmt.server.executors.base import ClientExecutor
from fedmt.storage.schemas import ClientRecord

# Where nodes are authenticated: the online node IDs, by the name that each key is registered for.
OnlineNodesGetter = Callable[[], Mapping[str, int]]
_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Membership:
    """The clients of a deployment's run that has already started, and so needs only a quorum."""

    records: Mapping[str, ClientRecord]  # of those that have ever joined
    departed_names: Collection[str]
    awaited_names: Collection[str]  # those that trained in the last round


def compute_quorum(config: Config, client_count: int) -> int:
    return min(config.faults.least_clients or math.ceil(client_count / 2), client_count)


def wait_for_quorum(
    config: Config,
    membership: Membership,
    cancellation: CancellationToken,
    get_online_nodes: OnlineNodesGetter,
) -> dict[str, int]:
    """The online node IDs. After a quorum has connected, the others get `faults.least_seconds` to follow."""
    members = membership.records.keys() - set(membership.departed_names)
    targets, quorum = members & set(config.target_clients), compute_quorum(config, len(members))
    start_time, deadline = time.monotonic(), math.inf
    while True:
        nodes, now = dict(get_online_nodes()), time.monotonic()
        if len(members & nodes.keys()) >= quorum and (not targets or targets & nodes.keys()):
            deadline = min(deadline, now + config.faults.least_seconds)
            if now >= deadline or members & set(membership.awaited_names) <= nodes.keys():
                return nodes
        elif now > start_time + config.faults.start_seconds:
            raise FedmtError(
                f"the run needs {quorum} clients, with one in the target language, but "
                f"{', '.join(sorted(members - nodes.keys()))} did not connect "
                "within faults.start_seconds"
            )
        cancellation.raise_if_cancelled()
        time.sleep(_POLL_SECONDS)


def find_identity_problem(name: str, response: HelloResponse) -> ClientFailure | None:
    if response.name != name:
        return ClientFailure(f"claims to be {response.name!r:.70}")
    if response.version != __version__:
        return ClientFailure(
            f"runs fedmt {response.version:.20} and the server {__version__}: "
            "install the same version on both"
        )
    return None


def discover_clients(
    executor: ClientExecutor,
    config: Config,
    cancellation: CancellationToken,
    get_online_nodes: OnlineNodesGetter | None,
) -> dict[str, int]:
    """Wait for all configured clients, and return their node IDs by name, sorted."""

    def list_nodes() -> dict[str, int]:
        if get_online_nodes:
            return dict(get_online_nodes())
        return {f"node {node_id}": node_id for node_id in executor.get_node_ids()}

    expected_names, timeout_seconds = sorted(config.clients), config.faults.start_seconds
    deadline = time.monotonic() + timeout_seconds
    while len(nodes := list_nodes()) < len(expected_names):
        if time.monotonic() > deadline:
            missing = (
                f": {', '.join(sorted(set(expected_names) - nodes.keys()))} did not"
                if get_online_nodes
                else ""
            )
            raise FedmtError(
                f"only {len(nodes)} of the {len(expected_names)} clients connected "
                f"within faults.start_seconds{missing}"
            )
        cancellation.raise_if_cancelled()
        time.sleep(_POLL_SECONDS)
    calls = {label: ClientCall(node_id, HelloRequest(), timeout_seconds) for label, node_id in nodes.items()}
    responses = collect_responses(executor, calls, HelloResponse, cancellation)
    for label, response in responses.items():
        if get_online_nodes and response.name != label:
            raise FedmtError(f"the site with the key of '{label}' claims to be {response.name!r:.70}")
    discovered = sorted((responses[label].name, node_id) for label, node_id in nodes.items())
    if (names := [name for name, _ in discovered]) != expected_names:
        raise FedmtError(f"the clients are {', '.join(names)}, expected {', '.join(expected_names)}")
    for response in responses.values():
        if problem := find_identity_problem(response.name, response):
            raise FedmtError(f"client {response.name} {problem}")
    return dict(discovered)


def collect_responses[Response: MessageBody](
    executor: ClientExecutor,
    calls: Mapping[str, ClientCall],
    response_type: type[Response],
    cancellation: CancellationToken,
) -> dict[str, Response]:
    """In the order of `calls`. For the start of a run, where any client's failure ends it."""
    names, responses = list(calls), {}
    for index, result in executor.send_requests(list(calls.values()), cancellation):
        if isinstance(result, ClientFailure):
            raise FedmtError(f"client {names[index]}: {result}")
        assert isinstance(result.response, response_type)
        responses[names[index]] = result.response
    return {name: responses[name] for name in names}
