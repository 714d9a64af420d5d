"""What a client computes in a round."""

import pytest
from safetensors.torch import load_file
from support import train_tiny

from fedmt.clients.local_client import LocalClient


@pytest.mark.parametrize(
    "rule", [{"name": "gradient"}, {"name": "steps", "steps": 2}], ids=["gradient", "steps"]
)
def test_freeze_inner_zeroes_the_inner_layers_of_an_update(rule, tmp_path, monkeypatch):
    """The server also restores frozen parameters, so the trained model alone would not show this."""
    zero_counts, compute_update = [], LocalClient.compute_update

    def count_zeros(client, request, *arguments):
        response, update = compute_update(client, request, *arguments)
        zero_counts.append(int((update == 0).sum()))
        return response, update

    monkeypatch.setattr(LocalClient, "compute_update", count_zeros)
    strategy = {"name": "stages", "stages": [{"freeze_inner": True, "rule": rule}]}
    run = train_tiny(tmp_path, "budget.batches=12", "validation.times=1", strategy=strategy)
    inner_count = sum(
        tensor.numel() for name, tensor in load_file(run.model_file).items() if ".layers." in name
    )
    assert inner_count <= min(zero_counts) <= max(zero_counts) < run.read_metadata().parameters
