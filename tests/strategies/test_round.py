import pytest
from strategy_support import CLIENTS

from fedmt.strategies.round import Round


def test_excluded_client_keeps_its_stored_weight():
    round_ = Round(
        0, 0, {"a": CLIENTS["a"], "b": CLIENTS["b"]}, memory={"weights": {"a": 0.1, "b": 0.3, "c": 0.6}}
    )
    assert round_.get_stored_weights("ab") == pytest.approx([0.25, 0.75])
    round_.store_weights("ab", [0.5, 0.5])
    assert round_.memory["weights"] == pytest.approx({"a": 0.2, "b": 0.2, "c": 0.6})
