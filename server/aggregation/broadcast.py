"""A round's parameters, as the clients receive them."""

import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from torch import Tensor

from fedmt.protocol.tensor_encoding import EncodedTensor, get_parameter_encoding, is_low_bit


@dataclass(frozen=True)
class Broadcast:
    """With low-bit transfers, all clients share a copy that follows the parameters by quantized changes.

    Each change is the copy's whole remaining distance, so quantization errors do not accumulate.
    """

    round_number: int
    whole: EncodedTensor
    change: EncodedTensor | None = None  # since the previous round
    client_parameters: Tensor | None = None  # the copy, after this round's change

    @classmethod
    def from_parameters(
        cls, round_number: int, parameters: Tensor, previous: Tensor | None, transfer: str
    ) -> Self:
        encoding = get_parameter_encoding(transfer)
        if not is_low_bit(transfer):
            return cls(round_number, EncodedTensor.from_tensor(parameters, encoding))
        change = None if previous is None else EncodedTensor.from_tensor(parameters - previous, transfer)
        values = (
            parameters.clone()
            if previous is None or change is None
            else previous + change.to_tensor().to(previous.device)
        )
        return cls(round_number, EncodedTensor.from_tensor(values, encoding), change, values)

    @cached_property
    def state_version(self) -> str:
        """Of a client's state after this round. The checksum distinguishes it from another run's."""
        return f"{self.round_number}-{zlib.crc32((self.change or self.whole).to_buffer()):08x}"

    def select_encoding(self, client_state_version: str | None) -> EncodedTensor:
        """The change, for a client that trained in the previous round."""
        is_current = client_state_version and client_state_version.startswith(f"{self.round_number - 1}-")
        return self.change if self.change and is_current else self.whole
