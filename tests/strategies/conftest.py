import pytest


@pytest.fixture(autouse=True)
def use_small_chunks(monkeypatch):
    """Split even the smallest test tensors into several chunks."""
    monkeypatch.setattr("fedmt.compute.flat_tensors._CPU_CHUNK_SIZE", 3)
