"""Sending rounds to the clients, with timeouts, retries, and exclusion of those that keep failing."""

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from fedmt.config.schema import Config
from fedmt.core.cancellation import CancellationToken
from fedmt.protocol.calls import CallResult, ClientCall, ClientFailure
from fedmt.protocol.messages import (
    ExclusionRequest,
    HelloRequest,
    HelloResponse,
    JoinRequest,
    JoinResponse,
    Request,
    TokenCountRequest,
    TokenCountResponse,
)
from fedmt.server.aggregation.broadcast import Broadcast
from fedmt.server.aggregation.discovery import (
    Membership,
    OnlineNodesGetter,
    collect_responses,
    discover_clients,
    find_identity_problem,
    wait_for_quorum,
)
from fedmt.server.aggregation.update_validation import ClientUpdate, TrainAssignment, validate_update
from fedmt.server.executors.base import ClientExecutor
from fedmt.storage.schemas import ClientRecord

_HELPER_RETRIES, _TARGET_RETRIES = 1, 3
_MAX_BACKOFF_SECONDS = 600
_REGISTRY_LAG_SECONDS = 3
_NOTIFICATION_SECONDS = 10
_NOT_CONNECTED = ClientFailure("is not connected")


@dataclass
class _ClientState:
    node_id: int
    join_request: JoinRequest | None = None
    record: ClientRecord | None = None  # None until it first joins
    seconds_per_batch: float | None = None  # as measured at the server
    exclusion_reason: str | None = None
    failure_count: int = 0
    reconnect_time: float = 0


class ClientManager:
    def __init__(
        self,
        executor: ClientExecutor,
        config: Config,
        cancellation: CancellationToken,
        log_message: Callable[[str], None],
        offload_directory: Path,
        get_online_nodes: OnlineNodesGetter | None,
        membership: Membership | None = None,
    ) -> None:
        """Without `membership`, every client must connect, and any client's failure to join ends the run."""
        self._executor, self._config, self._cancellation = executor, config, cancellation
        self._log_message, self._offload_directory = log_message, offload_directory
        self._get_online_nodes, self._membership = get_online_nodes, membership
        self.departed_names = frozenset(membership.departed_names if membership else ())
        if not (membership and get_online_nodes):
            node_ids = discover_clients(executor, config, cancellation, get_online_nodes)
            self._clients = {name: _ClientState(node_id) for name, node_id in node_ids.items()}
            return
        node_ids = wait_for_quorum(config, membership, cancellation, get_online_nodes)
        self._clients = {
            name: _ClientState(node_ids.get(name, 0), record=membership.records.get(name))
            for name in sorted(config.clients)
        }
        for name, client in self._clients.items():
            if name in self.departed_names:
                client.exclusion_reason, client.reconnect_time = "has left the federation", math.inf
            elif failure := self._identify_client(name):
                self._exclude_client(name, failure, time.monotonic())

    def join_clients(self, requests: Mapping[str, JoinRequest]) -> dict[str, JoinResponse]:
        """The responses of the clients that are not excluded."""
        for name, client in self._clients.items():
            client.join_request = requests[name]
        calls, responses = self._create_startup_calls(requests), {}
        if self._membership is None:
            responses = collect_responses(self._executor, calls, JoinResponse, self._cancellation)
            for name, response in responses.items():
                self._record_join(name, response)
            return responses
        results = dict(self._executor.send_requests(list(calls.values()), self._cancellation))
        for index, name in enumerate(calls):
            if isinstance(result := self._accept_join(name, results[index]), ClientFailure):
                self._exclude_client(name, result, time.monotonic())
            else:
                responses[name] = result
        return responses

    def collect_token_counts(self, request: TokenCountRequest) -> dict[str, TokenCountResponse]:
        calls = self._create_startup_calls(dict.fromkeys(self._clients, request))
        return collect_responses(self._executor, calls, TokenCountResponse, self._cancellation)

    def get_records(self) -> dict[str, ClientRecord]:
        """Of the clients that have ever joined."""
        return {name: client.record for name, client in self._clients.items() if client.record}

    def get_exclusion_reasons(self) -> dict[str, str]:
        return {
            name: client.exclusion_reason for name, client in self._clients.items() if client.exclusion_reason
        }

    def reconnect_excluded_clients(self, names: Iterable[str]) -> None:
        for name in names:
            client, start_time = self._clients[name], time.monotonic()
            if client.exclusion_reason and start_time >= client.reconnect_time:
                if failure := self._rejoin_client(name):
                    self._exclude_client(name, failure, start_time)
                else:
                    client.exclusion_reason = None
                    self._log_message(f"{name} has reconnected")

    def collect_updates(
        self, assignments: Sequence[TrainAssignment], broadcast: Broadcast
    ) -> list[ClientUpdate]:
        """The valid updates, in the order of `assignments`. A client whose retries also fail is excluded."""
        start_time, results = time.monotonic(), self._request_updates(assignments, broadcast, is_retry=False)
        for index, assignment in enumerate(assignments):
            name, result = assignment.client_name, results[index]
            if isinstance(result, ClientUpdate) or self._clients[name].exclusion_reason:
                continue
            self._log_message(f"{name} {result}; retrying")
            for retry in range(_TARGET_RETRIES if name in self._config.target_clients else _HELPER_RETRIES):
                self._wait_before_retry(name, delay_seconds=retry)
                result = (
                    self._rejoin_client(name)
                    or self._request_updates([assignment], broadcast, is_retry=True)[0]
                )
                if isinstance(result, ClientUpdate):
                    break
            if isinstance(result, ClientFailure):
                self._exclude_client(name, result, start_time)
            results[index] = result
        return [
            result
            for result in results
            if isinstance(result, ClientUpdate)
            and not self._clients[result.assignment.client_name].exclusion_reason
        ]

    def _create_startup_calls(self, requests: Mapping[str, Request]) -> dict[str, ClientCall]:
        return {
            name: ClientCall(client.node_id, requests[name], self._config.faults.start_seconds)
            for name, client in self._clients.items()
            if not client.exclusion_reason
        }

    def _request_updates(
        self, assignments: Sequence[TrainAssignment], broadcast: Broadcast, is_retry: bool
    ) -> list[ClientUpdate | ClientFailure]:
        """A retry sends the whole parameters, in case the client has lost its copy."""
        calls = [
            ClientCall(
                self._clients[assignment.client_name].node_id,
                assignment.request,
                self._compute_timeout(assignment),
                broadcast.whole if is_retry else broadcast.select_encoding(assignment.state_version),
            )
            for assignment in assignments
        ]
        start_time, results = time.monotonic(), {}
        for index, result in self._executor.send_requests(calls, self._cancellation):
            assignment = assignments[index]
            results[index] = validate_update(assignment, result, broadcast, self._offload_directory)
            del result  # a large update is now on disk
            if isinstance(update := results[index], ClientUpdate):
                if update.response.has_lost_state:
                    self._log_message(
                        f"{assignment.client_name} has lost its stored state, and continues with a new one"
                    )
                client = self._clients[assignment.client_name]
                seconds = (time.monotonic() - start_time) / assignment.batch_count
                client.seconds_per_batch = 0.9 * (client.seconds_per_batch or seconds) + 0.1 * seconds
                client.failure_count = 0
        return [results[index] for index in range(len(assignments))]

    def _compute_timeout(self, assignment: TrainAssignment) -> float:
        """Relative to the client's own history, so that slow hardware is not a failure."""
        faults, seconds_per_batch = (
            self._config.faults,
            self._clients[assignment.client_name].seconds_per_batch,
        )
        if seconds_per_batch is None:
            return faults.start_seconds
        return max(faults.least_seconds, faults.slowdown * seconds_per_batch * assignment.batch_count)

    def _wait_before_retry(self, name: str, delay_seconds: float) -> None:
        """A restarted site needs some time to connect."""
        time.sleep(delay_seconds + (_REGISTRY_LAG_SECONDS if self._get_online_nodes else 0))
        deadline = time.monotonic() + self._config.faults.least_seconds
        while self._get_online_nodes and name not in self._get_online_nodes() and time.monotonic() < deadline:
            self._cancellation.raise_if_cancelled()
            time.sleep(0.2)

    def _send_request(self, name: str, request: Request, timeout_seconds: float) -> CallResult:
        call = ClientCall(self._clients[name].node_id, request, timeout_seconds)
        ((_, result),) = self._executor.send_requests([call], self._cancellation)
        return result

    def _identify_client(self, name: str) -> ClientFailure | None:
        """A site may return as another node, or with another version."""
        if self._get_online_nodes is None:
            return None
        if (node_id := self._get_online_nodes().get(name)) is None:
            return _NOT_CONNECTED
        self._clients[name].node_id = node_id
        result = self._send_request(name, HelloRequest(), self._config.faults.least_seconds)
        if isinstance(result, ClientFailure):
            return result
        return find_identity_problem(name, cast(HelloResponse, result.response))

    def _rejoin_client(self, name: str) -> ClientFailure | None:
        """A restarted client has lost its session."""
        client, faults = self._clients[name], self._config.faults
        if failure := self._identify_client(name):
            return failure
        assert client.join_request
        timeout_seconds = faults.least_seconds if client.record else faults.start_seconds
        result = self._accept_join(name, self._send_request(name, client.join_request, timeout_seconds))
        return result if isinstance(result, ClientFailure) else None

    def _accept_join(self, name: str, result: CallResult) -> JoinResponse | ClientFailure:
        if isinstance(result, ClientFailure):
            return result
        response, record = cast(JoinResponse, result.response), self._clients[name].record
        if record and not response.fingerprint.startswith(record.fingerprint or ""):
            return ClientFailure("has a changed corpus")
        self._record_join(name, response)
        return response

    def _record_join(self, name: str, response: JoinResponse) -> None:
        self._clients[name].record = ClientRecord(
            language=self._config.clients[name].language or name,
            pairs=response.pair_count,
            dropped=response.dropped,
            unknown_tokens=response.unknown_token_count,
            fingerprint=response.fingerprint[:16],
            alignment_problems=response.alignment_problems,
            batches_per_epoch=response.batches_per_epoch,
        )

    def _exclude_client(self, name: str, failure: ClientFailure, start_time: float) -> None:
        client = self._clients[name]
        if failure.reason != client.exclusion_reason:
            self._log_message(f"{name} {failure}; it is excluded until it reconnects")
        client.exclusion_reason = failure.reason
        if failure is _NOT_CONNECTED:  # checking that again costs nothing
            return
        if self._get_online_nodes and name in self._get_online_nodes():
            self._send_request(name, ExclusionRequest(reason=failure.reason), _NOTIFICATION_SECONDS)
        # At least 4 times the failed attempt's duration, so that timeouts take at most 20% of the time.
        now = time.monotonic()
        backoff_seconds = max(min(2.0**client.failure_count, _MAX_BACKOFF_SECONDS), 4 * (now - start_time))
        client.reconnect_time, client.failure_count = now + backoff_seconds, min(client.failure_count + 1, 10)
