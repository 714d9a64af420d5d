import math
from collections import Counter

import pytest
import torch
from strategy_support import CLIENTS, CountingObjective, create_averaging_evaluator, create_evaluator

from fedmt.strategies.meritfed import CheapMerit
from fedmt.strategies.optimizers import AVERAGING
from fedmt.strategies.round import ClientInfo, Round, normalize_weights


def test_weights_are_the_size_prior_scaled_by_standardized_weight_gradients():
    weighting = CheapMerit(contrast=0, memory=4, tilt=2, target_share=0.2, draws=None)
    evaluator = create_averaging_evaluator(torch.tensor([[-1.0], [0.0], [1.0]]), torch.ones(1))
    factor = math.exp(2 * math.sqrt(1.5) / 4)  # the z-scores of the weight gradients are √1.5 * (-1, 0, 1)
    expected = [0.99 * w + 0.01 / 3 for w in normalize_weights([0.2 * factor, 0.4, 0.4 / factor])]
    assert weighting.weigh(Round(0, 0, CLIENTS), evaluator) == pytest.approx(expected)


def test_sampled_updates_are_scored_by_the_gradient_ema_at_the_declared_cost():
    weighting, memory, state, sampled_names, declared_cost = CheapMerit(contrast=0), {}, {}, [], 0
    objective = CountingObjective(lambda x: (x - 1).square().sum())
    for number in range(320):
        round_ = Round(number, 0, CLIENTS, number, memory=memory)
        names, declared_cost = weighting.select_clients(round_), declared_cost + weighting.cost(round_)
        updates = [torch.tensor([1.0 if name == "c" else -1.0]) for name in names]
        evaluator = create_evaluator(names, updates, torch.zeros(1), AVERAGING, state, 1, 0.1, objective)
        assert weighting.weigh(round_, evaluator) == [0.5, 0.5]
        sampled_names += names
    assert objective.call_count == declared_cost == 20
    assert sampled_names[:20].count("c") >= 5 > sampled_names[-100:].count("c")
    assert memory["weights"]["c"] < 0.1 * 0.44  # 10% of its size prior


def test_helper_size_is_capped_at_the_sum_of_the_other_helpers():
    clients = CLIENTS | {"inflated": ClientInfo(10**12, 10)}
    weighting = CheapMerit(target_share=0.2)
    sampled_names = Counter(
        name for seed in range(2000) for name in weighting.select_clients(Round(1, 0, clients, seed))
    )
    assert [sampled_names[name] / 4000 for name in clients] == pytest.approx([0.2, 0.08, 0.32, 0.4], abs=0.02)
