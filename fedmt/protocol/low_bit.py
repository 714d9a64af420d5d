"""Quantization to 2, 3 or 4 bits per value. Its error is large, so the sender must carry it forward."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fedmt.compute.flat_tensors import split_into_chunks

BITS_BY_ENCODING = {"int2": 2, "int3": 3, "int4": 4}
_BLOCK_SIZE = 128  # values that share a bfloat16 scale
# The spacing of uniform levels with the least error for normally distributed values (Max 1960).
_SPACING_BY_BITS = {2: 0.996, 3: 0.586, 4: 0.335}


def count_bytes(length: int, bits: int) -> int:
    return -(-length // _BLOCK_SIZE) * (2 + bits * _BLOCK_SIZE // 8)


def quantize_values(values: Tensor, bits: int) -> Tensor:
    """On the CPU: the blocks' scales, and then each bit plane of the levels."""
    data = torch.empty(count_bytes(len(values), bits), dtype=torch.uint8)
    scales, planes = _split_data(data, len(values), bits)
    center = (2**bits - 1) / 2
    for span in split_into_chunks(values):
        chunk = values[span].float()
        blocks = functional.pad(chunk, (0, -len(chunk) % _BLOCK_SIZE)).view(-1, _BLOCK_SIZE)
        rows = slice(first_row := span.start // _BLOCK_SIZE, first_row + len(blocks))
        spacing = blocks.norm(dim=1, keepdim=True) * (_SPACING_BY_BITS[bits] / _BLOCK_SIZE**0.5)
        levels = (blocks / spacing.clamp_min(1e-30)).add_(center).round_().clamp_(0, 2 * center)
        level_bytes, centered = levels.to("cpu", torch.uint8).numpy(), levels.sub_(center)
        # The least-squares scale makes the error shorter than the block, whatever its distribution.
        scales[rows] = (centered * blocks).sum(1, keepdim=True) / centered.square().sum(1, keepdim=True)
        for bit, plane in enumerate(planes):
            plane[rows] = torch.from_numpy(np.packbits(level_bytes & (1 << bit), axis=1))
    return data


def dequantize_values(data: Tensor, length: int, bits: int) -> Tensor:
    """In float32. Every product is exact, so all machines get the same values."""
    scales, planes = _split_data(data.cpu(), length, bits)
    levels = np.zeros((len(scales), _BLOCK_SIZE), np.uint8)
    for bit, plane in enumerate(planes):
        levels |= np.unpackbits(plane.numpy(), axis=1) << bit
    return torch.from_numpy(levels).float().sub_((2**bits - 1) / 2).mul_(scales).view(-1)[:length]


def _split_data(data: Tensor, length: int, bits: int) -> tuple[Tensor, Tensor]:
    offset = 2 * -(-length // _BLOCK_SIZE)
    return data[:offset].view(torch.bfloat16)[:, None], data[offset:].view(bits, -1, _BLOCK_SIZE // 8)
