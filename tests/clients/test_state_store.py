"""A client's versioned state, and error feedback in both directions."""

import pytest
import torch
from pydantic import ValidationError

from fedmt import FedmtError
from fedmt.clients.state_store import ClientState, ClientStateStore
from fedmt.protocol.messages import StateVersions
from fedmt.server.aggregation.broadcast import Broadcast


def name_version(number):
    return f"{number}-00000000"


def test_only_the_versions_that_the_server_can_request_are_kept(tmp_path):
    store = ClientStateStore(tmp_path / "state")
    for number in range(1, 7):
        versions = StateVersions(
            previous=name_version(number - 1), current=name_version(number), retained=[name_version(2)]
        )
        store.save_state(ClientState({"moment": torch.tensor([number])}), versions)
    states = [store.load_state(name_version(number), "cpu") for number in range(1, 7)]
    assert [state and int(state.optimizer_state["moment"]) for state in states] == [None, 2, None, None, 5, 6]
    assert store.directory.stat().st_mode & 0o077 == 0


def test_a_version_cannot_name_another_file():
    with pytest.raises(ValidationError):
        StateVersions(previous="../privacy", current=name_version(1), retained=[])


def test_quantization_errors_do_not_accumulate_in_either_direction():
    generator, client = torch.Generator().manual_seed(0), ClientState()
    exact_sum, parameters, shared_copy, version = torch.zeros(1000), torch.zeros(1000), None, None
    for number in range(200):
        broadcast = Broadcast.from_parameters(number, parameters, shared_copy, "int2")
        encoded = broadcast.select_encoding(version)
        assert encoded.encoding == ("int2" if number else "float32")
        shared_copy = broadcast.client_parameters
        assert torch.equal(client.receive_parameters(encoded, "int2"), shared_copy)
        exact_sum += (update := torch.randn(1000, generator=generator))
        assert (shared_copy - parameters).norm() < 0.6 * update.norm()
        parameters, version = (
            parameters + client.encode_update(update, "int2", 1e9).to_tensor(),
            broadcast.state_version,
        )
    assert (parameters - exact_sum).norm() < 0.6 * update.norm()  # without feedback, about 5 times its norm
    assert broadcast.select_encoding(name_version(100)).encoding == "float32"
    with pytest.raises(FedmtError, match="lost its copy"):
        ClientState().receive_parameters(broadcast.change, "int2")
