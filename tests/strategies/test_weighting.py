import pytest
from hypothesis import given
from hypothesis import strategies as st
from strategy_support import CLIENTS

from fedmt.strategies.round import Round, normalize_weights
from fedmt.strategies.weighting import Fixed, sample_clients


@given(st.lists(st.floats(0, 1), min_size=1, max_size=9).filter(any), st.integers(1, 8), st.integers(0, 999))
def test_sample_count_per_client_is_within_one_of_its_expectation(weights, count, seed):
    names, weights = list(map(str, range(len(weights)))), normalize_weights(weights)
    sampled_names = sample_clients(Round(0, 0, {}, seed), names, weights, count)
    assert len(sampled_names) == count
    assert all(
        abs(sampled_names.count(name) - weight * count) < 1
        for name, weight in zip(names, weights, strict=True)
    )


@pytest.mark.parametrize(
    ("weighting", "expected"),
    [
        (Fixed(by="equal"), [1, 1, 1]),
        (Fixed(by="size"), [1, 4, 16]),
        (Fixed(by="size", temperature=2), [1, 2, 4]),
        (Fixed(by="size", target_share=0.5), [20, 4, 16]),
        (Fixed(by="equal", target_share=0.1), [1, 1, 1]),
        (Fixed(by="batches"), [2, 10, 28]),
        (Fixed(weights={"a": 3, "b": 0, "c": 1}), [3, 0, 1]),
    ],
)
def test_fixed_weights_follow_their_settings(weighting, expected):
    assert weighting.compute_weights(Round(0, 0, CLIENTS), "abc") == pytest.approx(
        normalize_weights(expected)
    )
