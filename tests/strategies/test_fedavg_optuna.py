import pytest
import torch
from strategy_support import CLIENTS, create_averaging_evaluator

from fedmt.strategies.fedavg_optuna import Tuned
from fedmt.strategies.round import Round, normalize_weights


def test_tuning_evaluates_baseline_weights_first_and_finds_the_optimum():
    optimal_weights, updates = [0.75, 0.05, 0.2], -torch.eye(3)
    round_ = Round(25, 0.5, CLIENTS, seed=1, memory={"weights": {"a": 0.1, "b": 0.8, "c": 0.1}})
    evaluator = create_averaging_evaluator(updates, torch.tensor(optimal_weights))

    assert Tuned(trials=100).weigh(round_, evaluator) == pytest.approx(optimal_weights, abs=0.05)
    assert evaluator.objective.call_count == 100
    evaluated_weights = [
        weight for optuna_trial in round_.study[:3] for weight in optuna_trial["weights"].values()
    ]
    assert evaluated_weights == pytest.approx([1 / 3] * 3 + normalize_weights([1, 4, 16]) + [0.1, 0.8, 0.1])


def test_tuning_schedule_matches_the_paper():
    tuning_rounds = [n for n in range(50) if Tuned().cost(Round(n, n / 50, CLIENTS, loss_cost=1))]
    assert tuning_rounds == [25, 30, 35, 40, 45]
