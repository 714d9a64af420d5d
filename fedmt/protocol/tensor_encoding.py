"""A flat tensor in the precision in which it is transferred."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional

from fedmt.compute.flat_tensors import split_into_chunks
from fedmt.protocol import low_bit

_FLOAT_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}
_BLOCK_SIZE = 128  # values that share a scale in int8
_ALIGNMENT = 64


@dataclass(frozen=True)
class EncodedTensor:
    """It stays on its device, and may share the tensor's memory, until it is serialized."""

    encoding: str
    length: int
    data: Tensor  # uint8

    @classmethod
    def from_tensor(cls, values: Tensor, encoding: str) -> Self:
        if encoding in _FLOAT_DTYPES:
            return cls(encoding, len(values), values.to(_FLOAT_DTYPES[encoding]).view(torch.uint8))
        if bits := low_bit.BITS_BY_ENCODING.get(encoding):
            return cls(encoding, len(values), low_bit.quantize_values(values, bits))
        data = values.new_empty(_count_int8_bytes(len(values)), dtype=torch.uint8)
        scales, levels = _split_int8_data(data, len(values))
        for span in split_into_chunks(values):
            chunk = values[span].float()
            blocks = functional.pad(chunk, (0, -len(chunk) % _BLOCK_SIZE)).view(-1, _BLOCK_SIZE)
            rows = slice(span.start // _BLOCK_SIZE, _count_blocks(span.stop))
            scales[rows] = scale = blocks.abs().amax(1, keepdim=True) / 127
            levels[rows] = (blocks / scale.clamp_min(1e-30)).round_()
        return cls(encoding, len(values), data)

    @classmethod
    def from_buffer(cls, encoding: str, length: int, buffer: Any) -> Self:
        """Without copying. Raises ValueError unless `buffer` has the size of `encoding` and `length`."""
        if len(buffer) != (byte_count := count_encoded_bytes(encoding, length)):
            raise ValueError(f"cannot decode tensor: got {len(buffer)} bytes, expected {byte_count}")
        return cls(encoding, length, torch.frombuffer(buffer, dtype=torch.uint8))

    def to_buffer(self) -> Any:
        """A NumPy array, which pickle protocol 5 and Ray transfer without copying."""
        return self.data.cpu().numpy()

    def to_tensor(self) -> Tensor:
        """Read-only, since it may share the encoded data."""
        if bits := low_bit.BITS_BY_ENCODING.get(self.encoding):
            return low_bit.dequantize_values(self.data, self.length, bits)
        if self.encoding == "int8":
            scales, levels = _split_int8_data(self.data, self.length)
            return levels.bfloat16().mul_(scales).view(-1)[: self.length]
        values = self.data.view(_FLOAT_DTYPES[self.encoding])
        # BLAS libraries order their sums by alignment, which would make the executors disagree.
        return values.clone() if self.encoding == "float32" and values.data_ptr() % _ALIGNMENT else values

    def __reduce__(self) -> tuple[Any, ...]:
        return EncodedTensor.from_buffer, (self.encoding, self.length, self.to_buffer())


def count_encoded_bytes(encoding: str, length: int) -> int:
    if bits := low_bit.BITS_BY_ENCODING.get(encoding):
        return low_bit.count_bytes(length, bits)
    if encoding not in (*_FLOAT_DTYPES, "int8"):
        raise ValueError(f"cannot decode tensor: unknown encoding {encoding!r:.20}")
    return _count_int8_bytes(length) if encoding == "int8" else length * _FLOAT_DTYPES[encoding].itemsize


def is_low_bit(encoding: str) -> bool:
    return encoding in low_bit.BITS_BY_ENCODING


def get_parameter_encoding(transfer: str) -> str:
    """Of the whole parameters. With low-bit transfers they are exact, since later changes add up on them."""
    return "float32" if transfer == "float32" or is_low_bit(transfer) else "bfloat16"


def _count_blocks(length: int) -> int:
    return -(-length // _BLOCK_SIZE)


def _count_int8_bytes(length: int) -> int:
    return _count_blocks(length) * (4 + _BLOCK_SIZE)


def _split_int8_data(data: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """Views of each block's float32 scale, and of its int8 levels."""
    offset = 4 * _count_blocks(length)
    return data[:offset].view(torch.float32)[:, None], data[offset:].view(torch.int8).view(-1, _BLOCK_SIZE)


warnings.filterwarnings("ignore", "The given buffer is not writable", module=__name__)
