"""Encoding flat tensors for transfer."""

import pickle

import pytest
import torch
from support import TINY

import fedmt
from fedmt.flower import Array, ArrayRecord
from fedmt.flower.conversion import pack_content, unpack_content
from fedmt.protocol.messages import MessageBody
from fedmt.protocol.tensor_encoding import EncodedTensor


@pytest.mark.parametrize(
    ("encoding", "bytes_per_value", "max_relative_error"),
    [
        ("float32", 4, 0),
        ("bfloat16", 2, 0.002),
        ("int8", 1.04, 0.008),
        ("int4", 0.516, 0.12),
        ("int3", 0.391, 0.21),
        ("int2", 0.266, 0.36),
    ],
)
def test_an_encoding_bounds_the_relative_error_of_small_and_large_values(
    encoding, bytes_per_value, max_relative_error
):
    values = torch.randn(300_001, generator=torch.Generator().manual_seed(0))
    values[:1280] *= 1e-6
    values[1280:1536] = 0
    encoded = EncodedTensor.from_tensor(values, encoding)
    decoded = pickle.loads(pickle.dumps(encoded, 5)).to_tensor().float()
    assert len(encoded.data) <= bytes_per_value * len(values)
    for span in (slice(1280), slice(1280, 1536), slice(None)):
        assert (decoded[span] - values[span]).norm() <= max_relative_error * values[span].norm()


@pytest.mark.parametrize("encoding", ["int2", "int3", "int4"])
def test_a_low_bit_error_is_shorter_than_the_values_even_with_outliers(encoding):
    """Error feedback would diverge otherwise."""
    values = torch.randn(50, 128, generator=torch.Generator().manual_seed(0)) ** 9
    decoded = EncodedTensor.from_tensor(values.flatten(), encoding).to_tensor().view(values.shape)
    assert ((decoded - values).norm(dim=1) < values.norm(dim=1)).all()


@pytest.mark.parametrize(
    ("dtype", "shape", "data"),
    [
        ("int8", (10**12,), b"x" * 132),
        ("float32", (1,), b"abc"),
        ("object", (1,), b"abcd"),
        ("int8", (), b""),
    ],
)
def test_a_malformed_array_raises_value_error(dtype, shape, data):
    content = pack_content(MessageBody())
    content["buffer"] = ArrayRecord({"flat": Array(dtype, shape, "raw", data)})
    with pytest.raises(ValueError):
        unpack_content(content, MessageBody)


@pytest.mark.parametrize("setting", ["transfer=int8", "hardware.precision=bfloat16"])
def test_lower_precision_halves_the_bytes_and_reaches_the_same_loss(setting, tiny_run, tmp_path):
    result = fedmt.train(TINY, [setting], out=tmp_path / "run").result
    assert result.bytes <= tiny_run.result.bytes / 2
    assert result.valid_loss == pytest.approx(tiny_run.result.valid_loss, abs=0.05)


def test_an_unaligned_buffer_decodes_to_an_aligned_tensor():
    """BLAS orders its sums by alignment, so an unaligned tensor would make the executors disagree."""
    values = torch.arange(33.0)
    decoded = EncodedTensor.from_buffer("float32", 32, values[1:].view(torch.uint8).numpy()).to_tensor()
    assert decoded.data_ptr() % 64 == 0 and torch.equal(decoded, values[1:])
