"""Length-bucketed batch sampling."""

import numpy as np
import pytest

from fedmt.config.schema import BatchSize
from fedmt.tokenization.batch_sampler import BatchSampler, SpecialTokenTemplate
from fedmt.tokenization.token_sequences import TokenSequences
from fedmt.tokenization.vocabulary import EOS_ID

TEMPLATE = SpecialTokenTemplate((4,), (EOS_ID,), (EOS_ID,), EOS_ID)


@pytest.mark.parametrize("size", [BatchSize(tokens=300), BatchSize(sentences=16)])
def test_epoch_contains_each_pair_once_in_batches_of_similar_length(size):
    lengths = np.random.default_rng(0).integers(2, 40, 1000)
    sequences = TokenSequences(np.repeat(np.arange(1000), lengths), np.concatenate([[0], np.cumsum(lengths)]))
    batches = BatchSampler(sequences, sequences, TEMPLATE, size, 1, max_sequence_length=40)

    def get_rows(index, sampler=batches):
        return [int(ids[0]) for ids in sampler[index].inputs]

    epochs = [[get_rows(index + epoch * len(batches)) for index in range(len(batches))] for epoch in (0, 1)]
    assert all(sorted(np.concatenate(epoch)) == list(range(1000)) for epoch in epochs)
    assert epochs[0] != epochs[1]
    assert sum(lengths[batch].max() * len(batch) for batch in epochs[0]) < 1.25 * lengths.sum()
    costs = [len(batch) if size.sentences else (lengths[batch] + 1).sum() for batch in epochs[0]]
    assert np.mean(costs) == pytest.approx(size.sentences or size.tokens, rel=0.03)
    assert (
        get_rows(len(batches) + 3, BatchSampler(sequences, sequences, TEMPLATE, size, 1, 40)) == epochs[1][3]
    )
