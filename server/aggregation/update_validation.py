"""Checking a client's update before it can affect the model."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from torch import Tensor

from fedmt.compute.disk_offload import offload_to_disk
from fedmt.compute.flat_tensors import compute_norm
from fedmt.protocol.calls import CallResult, ClientFailure
from fedmt.protocol.messages import TrainRequest, TrainResponse
from fedmt.server.aggregation.broadcast import Broadcast

_NORM_TOLERANCE = 1.01  # for the rounding of the encodings


@dataclass(frozen=True)
class TrainAssignment:
    client_name: str
    request: TrainRequest
    batch_count: int
    max_update_norm: float
    state_version: str | None = None  # the client's, before this round


@dataclass(frozen=True)
class ClientUpdate:
    assignment: TrainAssignment
    response: TrainResponse
    values: Tensor
    byte_count: int  # in both directions


def validate_update(
    assignment: TrainAssignment, result: CallResult, broadcast: Broadcast, offload_directory: Path
) -> ClientUpdate | ClientFailure:
    if isinstance(result, ClientFailure):
        return result
    response, update, parameters = cast(TrainResponse, result.response), result.update, broadcast.whole
    if response.request_id != assignment.request.request_id:
        return ClientFailure("sent a stale update")
    if update is None:
        return ClientFailure("sent no update")
    if update.length != parameters.length:
        return ClientFailure(
            f"sent an update of the wrong size ({update.length:,} values, expected {parameters.length:,})"
        )
    values = update.to_tensor().to(parameters.data.device)
    norm = compute_norm(values)
    if not math.isfinite(response.loss) or not (math.isfinite(norm) or values.isfinite().all()):
        return ClientFailure("sent an update that is not finite")
    if norm > _NORM_TOLERANCE * assignment.max_update_norm:
        return ClientFailure(
            f"sent an update with L2 norm {norm:.3g}, expected at most {assignment.max_update_norm:.3g}"
        )
    # Like a retry's other traffic, its whole parameters are not counted.
    byte_count = len(broadcast.select_encoding(assignment.state_version).data) + len(update.data)
    return ClientUpdate(assignment, response, offload_to_disk(values, offload_directory), byte_count)
