"""Each check on a client's update, without training."""

import math
from types import SimpleNamespace

import pytest
import torch

from fedmt.protocol.calls import ClientFailure, ClientReply
from fedmt.protocol.messages import TrainResponse
from fedmt.protocol.tensor_encoding import EncodedTensor
from fedmt.server.aggregation.broadcast import Broadcast
from fedmt.server.aggregation.update_validation import TrainAssignment, validate_update


def validate_reply(directory, values=(3.0, 4.0), request_id="1/qaa/0", loss=1.0):
    assignment = TrainAssignment("qaa", SimpleNamespace(request_id="1/qaa/0"), 1, max_update_norm=5)
    update = EncodedTensor.from_tensor(torch.tensor(values), "float32") if values else None
    reply = ClientReply(TrainResponse(request_id=request_id, loss=loss, token_count=1), update)
    return validate_update(
        assignment, reply, Broadcast.from_parameters(1, torch.zeros(2), None, "bfloat16"), directory
    )


def test_an_update_within_rounding_error_of_the_maximum_norm_is_accepted(tmp_path):
    update = validate_reply(tmp_path, values=(3.0, 4.03125))
    assert (update.values.tolist(), update.byte_count) == ([3, 4.03125], 4 + 8)


@pytest.mark.parametrize(
    ("changes", "expected_reason"),
    [
        ({"request_id": "0/qaa/0"}, "stale"),
        ({"values": None}, "no update"),
        ({"values": (1.0, 1.0, 1.0)}, "3 values, expected 2"),
        ({"values": (math.nan, 0.0)}, "not finite"),
        ({"values": (math.inf, 0.0)}, "not finite"),
        ({"loss": math.nan}, "not finite"),
        ({"values": (0.0, 5.1)}, "L2 norm 5.1, expected at most 5"),
    ],
)
def test_an_invalid_update_is_rejected_with_its_reason(changes, expected_reason, tmp_path):
    result = validate_reply(tmp_path, **changes)
    assert isinstance(result, ClientFailure) and expected_reason in result.reason
