"""What a client keeps between rounds, in versions, so that a retried or resumed round has the same input."""

from dataclasses import dataclass, field
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from fedmt.compute.flat_tensors import clip_norm
from fedmt.compute.tensor_files import save_tensors
from fedmt.errors import FedmtError
from fedmt.protocol.messages import StateVersions
from fedmt.protocol.tensor_encoding import EncodedTensor, is_low_bit

_OPTIMIZER_PREFIX = "optimizer_state."
_MAX_RETAINED_VERSIONS = 4  # whatever the server requests


@dataclass
class ClientState:
    optimizer_state: dict[str, Tensor] = field(default_factory=dict)
    # These two exist only with low-bit transfers.
    parameters: Tensor | None = None  # the copy that the server's changes add up to
    residual: Tensor | None = None  # the quantization error that is still to be sent

    def receive_parameters(self, encoded: EncodedTensor, update_encoding: str) -> Tensor:
        values = encoded.to_tensor()
        if is_low_bit(encoded.encoding):
            if self.parameters is None or len(self.parameters) != len(values):
                raise FedmtError("has lost its copy of the parameters")
            values += self.parameters
        if is_low_bit(update_encoding):
            self.parameters = values.cpu()
        return values

    def encode_update(self, update: Tensor, encoding: str, max_norm: float) -> EncodedTensor:
        """With error feedback (Seide et al. 2014): a round's error is added to the next round's update."""
        if not is_low_bit(encoding):
            return EncodedTensor.from_tensor(update, encoding)
        values = update.float().cpu()
        values = clip_norm(values if self.residual is None else values + self.residual, max_norm)
        encoded = EncodedTensor.from_tensor(values, encoding)
        self.residual = values - encoded.to_tensor()
        return encoded


@dataclass(frozen=True)
class ClientStateStore:
    directory: Path

    def load_state(self, version: str, device: str) -> ClientState | None:
        """None if that version is missing or corrupted."""
        try:
            tensors = load_file(self.directory / f"{version}.safetensors")
        except FileNotFoundError, SafetensorError:
            return None
        parameters, residual = tensors.pop("parameters", None), tensors.pop("residual", None)
        optimizer_state = {
            name.removeprefix(_OPTIMIZER_PREFIX): value.to(device, copy=True)
            for name, value in tensors.items()
        }
        return ClientState(optimizer_state, parameters, residual)

    def save_state(self, state: ClientState, versions: StateVersions) -> None:
        """Also deletes every version that the server can no longer request."""
        tensors = {_OPTIMIZER_PREFIX + name: value.cpu() for name, value in state.optimizer_state.items()}
        if state.parameters is not None and state.residual is not None:
            tensors |= {"parameters": state.parameters, "residual": state.residual}
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)  # gradients reveal the corpus
        try:
            save_tensors(tensors, self.directory / f"{versions.current}.safetensors")
        except FedmtError:  # its message has a local path, and this one reaches the server
            raise FedmtError("cannot write its training state") from None
        retained = {versions.current, versions.previous, *versions.retained[:_MAX_RETAINED_VERSIONS]}
        for file in self.directory.iterdir():
            if file.stem not in retained:
                file.unlink(missing_ok=True)
