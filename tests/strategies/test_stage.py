from fedmt.strategies.stage import AdaptiveBatch


def test_adaptive_batch_divides_the_total_within_its_bounds():
    assert [AdaptiveBatch().compute_sentence_count(pairs, 1000) for pairs in (10, 200, 790)] == [32, 102, 128]
