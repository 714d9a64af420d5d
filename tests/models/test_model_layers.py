"""The fused loss and dropout."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from fedmt.models.layers import Dropout, PackedSequences, compute_smoothed_cross_entropy
from fedmt.tokenization.vocabulary import UNK_ID


def test_the_fused_loss_is_smoothed_cross_entropy():
    torch.manual_seed(0)
    hidden, embedding = torch.randn(9, 4, requires_grad=True), torch.randn(6, 4, requires_grad=True)
    labels = torch.randint(6, (9,))
    actual = compute_smoothed_cross_entropy(hidden @ embedding.T, labels, 0.1)
    expected = functional.cross_entropy(hidden @ embedding.T, labels, label_smoothing=0.1)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(3 * loss, (hidden, embedding)) for loss in (actual, expected))
    )


def test_dropout_matches_its_rate_and_preserves_the_mean():
    dropped = (dropout := Dropout(0.25, seed=0))(torch.ones(100_001, 3))
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([0.25] * 3, abs=0.005)
    assert dropped.mean().item() == pytest.approx(1, abs=0.005)
    assert ((dropped == 0) & (dropout(torch.ones(100_001, 3)) == 0)).float().mean() == pytest.approx(
        0.25**2, abs=0.005
    )


def test_word_dropout_matches_its_rate_in_training_and_keeps_the_first_token():
    packed = PackedSequences([np.full(9, 7)] * 2000, (4,), (), 1, torch.device("cpu"))
    is_dropped = (Dropout(0, 0, 0.25).drop_words(packed, UNK_ID)[: packed.token_count] == UNK_ID).view(-1, 10)
    assert is_dropped.float().mean(0).tolist() == pytest.approx([0] + [0.25] * 9, abs=0.03)
    assert not is_dropped[:, 0].any() and UNK_ID not in packed.ids  # the labels are derived from packed.ids
    assert torch.equal(Dropout(0, None, 0.25).drop_words(packed, UNK_ID), packed.ids)
