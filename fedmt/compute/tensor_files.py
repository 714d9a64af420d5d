"""Writing tensors to a safetensors file atomically."""

from pathlib import Path

import safetensors.torch
from torch import Tensor

from fedmt.core.filesystem import replace_atomically
from fedmt.errors import FedmtError


def save_tensors(tensors: dict[str, Tensor], file: Path, metadata: dict[str, str] | None = None) -> None:
    with replace_atomically(file) as temporary_file:
        try:
            safetensors.torch.save_file(tensors, temporary_file, metadata)
        except safetensors.SafetensorError as error:
            raise FedmtError(f"{file} cannot be written: {error}") from None
