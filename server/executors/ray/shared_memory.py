"""Shared memory between the server and a Ray worker on the same machine.

Ray's object store maps new pages for every message, which takes a third as long as a small model's batch.
"""

import pickle
import shutil
from multiprocessing.shared_memory import SharedMemory
from pathlib import Path
from typing import Any, Self, cast

import torch

ByteRanges = list[tuple[int, int]]
_ALIGNMENT = 64
# A model with larger messages spends its time computing, so those go through the object store.
_MAX_CAPACITY = 2**26
_LINUX_MOUNT = Path("/dev/shm")


class SharedMemoryBuffer:
    """Holds one pickled object at a time."""

    def __init__(self, segment: SharedMemory) -> None:
        self.segment, self._view = segment, cast(memoryview, segment.buf)

    @classmethod
    def create_segment(cls, buffer_count: int) -> Self:
        """One of `buffer_count` buffers. Writing past a container's small /dev/shm would raise SIGBUS."""
        capacity = _MAX_CAPACITY
        if _LINUX_MOUNT.is_dir():
            capacity = min(capacity, shutil.disk_usage(_LINUX_MOUNT).free // (2 * buffer_count))
        return cls(SharedMemory(create=True, size=max(capacity, 1), track=False))

    @classmethod
    def attach_segment(cls, name: str) -> Self | None:
        """None on another machine, or for another user."""
        try:
            return cls(SharedMemory(name, track=False))
        except OSError:
            return None

    def write_object(self, value: object) -> ByteRanges | None:
        """None if `value` exceeds the capacity."""
        buffers = list[pickle.PickleBuffer]()
        header = pickle.dumps(value, 5, buffer_callback=buffers.append)
        chunks, ranges, end = [memoryview(header), *(buffer.raw() for buffer in buffers)], [], 0
        for chunk in chunks:
            start = -(-end // _ALIGNMENT) * _ALIGNMENT
            ranges.append((start, end := start + len(chunk)))
        if end > len(self._view):
            return None
        for (start, stop), chunk in zip(ranges, chunks, strict=True):
            self._view[start:stop] = chunk
        return ranges

    def read_object(self, ranges: ByteRanges, copy: bool) -> Any:
        """Without `copy`, the object's buffers are valid only until the next `write_object`."""
        header, *buffers = (self._view[start:stop] for start, stop in ranges)
        return pickle.loads(header, buffers=map(_copy_aligned, buffers) if copy else buffers)


def _copy_aligned(buffer: memoryview) -> Any:
    copy = torch.empty(len(buffer), dtype=torch.uint8).numpy()
    copy[:] = buffer
    return copy
