"""Memory-mapping large buffers, so that the operating system pages them in only while they are used."""

import mmap
import tempfile
from pathlib import Path

import torch
from torch import Tensor

MIN_OFFLOADED_BYTES = 2**29


def offload_to_disk(values: Tensor, directory: Path, copy: bool = False) -> Tensor:
    """Return `values` backed by a temporary file. Small tensors and GPU tensors stay in memory."""
    if values.nbytes < MIN_OFFLOADED_BYTES or not values.is_cpu:
        return values.clone() if copy else values
    # In the run directory, since /tmp may be a tmpfs. Written before mapping, so a full disk raises here.
    with tempfile.TemporaryFile(dir=directory) as file:
        file.write(values.view(torch.uint8).numpy().data)
        file.flush()
        return torch.frombuffer(mmap.mmap(file.fileno(), 0), dtype=values.dtype)
