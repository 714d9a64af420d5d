"""The shared memory buffers of a Ray worker, and the fallback to Ray's object store."""

import subprocess
import sys

import pytest
import torch
from support import list_differences, read_outcome, write_config

from fedmt.protocol.tensor_encoding import EncodedTensor
from fedmt.server.executors.ray import shared_memory

SMALL_CAPACITY, LARGE_CAPACITY = 4096, 2**22
# `fedmt`, with the capacities of one worker's request and response buffers as its first two arguments.
TRAIN_SCRIPT = """
import sys
from multiprocessing.shared_memory import SharedMemory

from fedmt.cli.main import main
from fedmt.server.executors.ray.shared_memory import SharedMemoryBuffer

capacities = [int(capacity) for capacity in sys.argv[1:3]]
SharedMemoryBuffer.create_segment = classmethod(
    lambda cls, _: cls(SharedMemory(create=True, size=capacities.pop(0), track=False))
)
assert main(sys.argv[3:]) == 0 and not capacities
"""


@pytest.fixture
def small_buffer(monkeypatch):
    monkeypatch.setattr(shared_memory, "_MAX_CAPACITY", SMALL_CAPACITY)
    small_buffer = shared_memory.SharedMemoryBuffer.create_segment(1)
    small_buffer.segment.unlink()
    return small_buffer


def encode_constant(value, length):
    return EncodedTensor.from_tensor(torch.full((length,), float(value)), "float32")


def test_an_object_that_exceeds_the_capacity_is_not_written(small_buffer):
    ranges = small_buffer.write_object(encode_constant(1, 100))
    assert small_buffer.write_object(encode_constant(2, small_buffer.segment.size // 4)) is None
    assert small_buffer.read_object(ranges, copy=True).to_tensor().tolist() == [1] * 100


def test_a_copied_object_is_unaffected_by_the_next_write(small_buffer):
    copied = small_buffer.read_object(small_buffer.write_object(encode_constant(1, 100)), copy=True)
    small_buffer.write_object(encode_constant(2, 100))
    assert copied.to_tensor().tolist() == [1] * 100


@pytest.mark.slow
@pytest.mark.parametrize(
    "capacities",
    [(SMALL_CAPACITY, LARGE_CAPACITY), (LARGE_CAPACITY, SMALL_CAPACITY)],
    ids=["request", "response"],
)
def test_a_message_larger_than_its_buffer_gives_the_same_model(capacities, tiny_run, tmp_path):
    assert SMALL_CAPACITY < 4 * tiny_run.read_metadata().parameters < LARGE_CAPACITY / 2
    arguments = [
        "train",
        write_config(tmp_path),
        "runtime=ray",
        "hardware.workers=1",
        "--out",
        tmp_path / "run",
    ]
    completed = subprocess.run(
        [sys.executable, "-c", TRAIN_SCRIPT, *map(str, [*capacities, *arguments])],
        capture_output=True,
        text=True,
        timeout=280,
    )
    assert completed.returncode == 0 and "retrying" not in completed.stderr, completed.stderr
    assert not list_differences(read_outcome(tiny_run.path), read_outcome(tmp_path / "run"))
