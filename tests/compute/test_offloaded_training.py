"""Training with the flat tensors offloaded to disk."""

from support import TINY, list_differences, read_outcome

import fedmt


def test_offloading_to_disk_does_not_change_the_result(tiny_run, tmp_path, monkeypatch):
    monkeypatch.setattr("fedmt.compute.disk_offload.MIN_OFFLOADED_BYTES", 0)
    assert not list_differences(
        read_outcome(tiny_run.path), read_outcome(fedmt.train(TINY, out=tmp_path / "run").path)
    )
