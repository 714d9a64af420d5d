"""A TrainingState as one safetensors file, with a format version and a checksum."""

import json
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import safetensors
import torch
from torch import Tensor

from fedmt.compute.tensor_files import save_tensors
from fedmt.core.migrations import FORMAT, check_format, migrate_document
from fedmt.server.training.state import TrainingProgress, TrainingState

_PARAMETER_TENSORS = ("parameters", "ema_parameters", "best_parameters")
_OPTIMIZER_PREFIX = "optimizer_state."


def save_checkpoint(state: TrainingState, directory: Path) -> None:
    """The previous checkpoint is kept, in case this one is corrupted later."""
    directory.mkdir(exist_ok=True)
    tensors = {name: getattr(state, name).cpu() for name in _PARAMETER_TENSORS}
    tensors |= {_OPTIMIZER_PREFIX + name: value.cpu() for name, value in state.optimizer_state.items()}
    tensors["progress"] = torch.frombuffer(
        bytearray(state.progress.model_dump_json().encode()), dtype=torch.uint8
    )
    previous_files = _list_checkpoints(directory)
    number = int(previous_files[0].stem) + 1 if previous_files else 0
    metadata = {"format": str(FORMAT), "crc32": _compute_checksum(tensors)}
    save_tensors(tensors, directory / f"{number:06d}.safetensors", metadata)
    for file in previous_files[1:]:
        file.unlink()
    state.checkpointed_client_states = [
        dict(state.progress.stage.client_states),
        *state.checkpointed_client_states[:1],
    ]


def load_checkpoint(directory: Path, device: str, log_message: Callable[[str], None]) -> TrainingState | None:
    """The newest valid checkpoint. Corrupted ones are renamed, not deleted."""
    for file in _list_checkpoints(directory):
        if (checkpoint := _read_checkpoint(file)) is None:
            log_message(f"{file} is corrupted, so the run falls back to the previous checkpoint")
            file.replace(file.with_suffix(".damaged"))
            continue
        progress = TrainingProgress.model_validate(checkpoint.pop("progress"))
        state = TrainingState.from_parameters(
            progress, checkpoint.pop("parameters").to(device, copy=True), directory
        )
        state.ema_parameters.copy_(checkpoint.pop("ema_parameters"))
        state.best_parameters.copy_(checkpoint.pop("best_parameters"))
        state.optimizer_state = {
            name.removeprefix(_OPTIMIZER_PREFIX): value.to(device, copy=True)
            for name, value in checkpoint.items()
        }
        return state
    return None


def _read_checkpoint(file: Path) -> dict[str, Any] | None:
    """In the current format, or None if the file is corrupted."""
    try:
        with safetensors.safe_open(file, "pt") as stored:
            metadata = stored.metadata() or {}
            if not (version := metadata.get("format", "1")).isdecimal() or not int(version):
                return None
            check_format(
                int(version), file
            )  # first, since a newer format may compute its checksum differently
            tensors = {name: stored.get_tensor(name) for name in stored.offset_keys()}
    except safetensors.SafetensorError:
        return None
    if metadata.get("crc32") != _compute_checksum(tensors):
        return None
    progress = json.loads(tensors["progress"].numpy().tobytes())
    return migrate_document("checkpoint", tensors | {"progress": progress}, int(version))


def _compute_checksum(tensors: dict[str, Tensor]) -> str:
    checksum = 0
    for name in sorted(tensors):
        checksum = zlib.crc32(
            tensors[name].view(torch.uint8).numpy().data, zlib.crc32(name.encode(), checksum)
        )
    return str(checksum)


def _list_checkpoints(directory: Path) -> list[Path]:
    """Newest first."""
    return sorted(directory.glob("[0-9]" * 6 + ".safetensors"), reverse=True)
