"""Sending a finished run's model to every site, also to one that was away when the run ended."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar

import torch
from safetensors.torch import load_file

from fedmt.core.cancellation import CancellationToken
from fedmt.core.filesystem import write_atomically
from fedmt.deployment.directories import ServerDirectory
from fedmt.models.registry import get_model_family
from fedmt.models.spec import ModelSpec
from fedmt.protocol.calls import ClientCall, ClientFailure
from fedmt.protocol.messages import GoodbyeRequest
from fedmt.protocol.tensor_encoding import EncodedTensor
from fedmt.server.aggregation.discovery import OnlineNodesGetter
from fedmt.server.executors.base import ClientExecutor
from fedmt.storage.run_directory import RunDirectory
from fedmt.storage.schemas import StoredDocument

_POLL_SECONDS, _RETRY_SECONDS = 0.5, 10
_MIN_BYTES_PER_SECOND = 20_000


class DeliveryLog(StoredDocument):
    """runs/N.delivered.json. A run without it finished in a release that delivered no model."""

    kind: ClassVar = "delivery"

    names: list[str]


def _get_log_file(run: RunDirectory) -> Path:
    return run.path.with_suffix(".delivered.json")


def reset_deliveries(run: RunDirectory) -> None:
    run.path.parent.mkdir(exist_ok=True)
    write_atomically(_get_log_file(run), DeliveryLog(names=[]).model_dump_json())


def list_undelivered_sites(server: ServerDirectory, run: RunDirectory) -> list[str]:
    """The run's clients that still have a key."""
    if not (file := _get_log_file(run)).exists():
        return []
    delivered_names = DeliveryLog.read_file(file).names
    return [
        name
        for name in run.config.clients
        if name not in delivered_names and server.get_key_file(name).exists()
    ]


def deliver_model(
    server: ServerDirectory,
    run: RunDirectory,
    executor: ClientExecutor,
    get_online_nodes: OnlineNodesGetter,
    cancellation: CancellationToken,
    log_message: Callable[[str], None],
) -> None:
    """Waits up to `faults.start_seconds` for the sites that are not connected."""
    config, faults, tensors = run.config, server.config.faults, load_file(run.model_file)
    parameters = EncodedTensor.from_tensor(
        torch.cat([tensor.flatten() for tensor in tensors.values()]), "float32"
    )
    timeout_seconds = faults.least_seconds + len(parameters.data) / _MIN_BYTES_PER_SECOND
    vocabulary = get_model_family(config.model).read_vocabulary(run.vocabulary_file)
    request = GoodbyeRequest(
        model_spec_json=ModelSpec.from_config(config, vocabulary, config.hardware).model_dump_json(),
        is_into_shared_language=config.into is not None,
        layout=[(name, tuple(tensor.shape)) for name, tensor in tensors.items()],
        metadata=run.read_metadata().model_copy(update={"clients": {}}),  # the others' counts are private
    )
    log, deadline = DeliveryLog.read_file(_get_log_file(run)), time.monotonic() + faults.start_seconds
    retry_times: dict[str, float] = {}
    has_reported = False
    while (pending_names := list_undelivered_sites(server, run)) and time.monotonic() < deadline:
        nodes = get_online_nodes()
        names = [
            name for name in pending_names if name in nodes and retry_times.get(name, 0) < time.monotonic()
        ]
        calls = [ClientCall(nodes[name], request, timeout_seconds, parameters) for name in names]
        for index, result in executor.send_requests(calls, cancellation):
            if isinstance(result, ClientFailure):
                log_message(f"{names[index]} did not receive the model: it {result}")
                retry_times[names[index]] = time.monotonic() + _RETRY_SECONDS
            else:
                log.names.append(names[index])
                write_atomically(_get_log_file(run), log.model_dump_json())
        if not (names or has_reported):
            has_reported = True
            log_message(
                f"the run has finished with test chrF++ {run.result.test.chrf:.1f}. Waiting up to "
                f"{faults.start_seconds:,.0f} s to send its model to {', '.join(pending_names)}. "
                "You may stop the server: its next start sends the model too"
            )
        if not names:
            cancellation.raise_if_cancelled()
            time.sleep(_POLL_SECONDS)
