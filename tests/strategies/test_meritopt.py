import math

import pytest
import torch
from strategy_support import (
    CLIENTS,
    CONSTANT_LR,
    CountingObjective,
    apply_reference_optimizer,
    create_averaging_evaluator,
    create_evaluator,
    create_random_tensor,
)

from fedmt.strategies.meritopt import Merit, apply_mirror_descent_step
from fedmt.strategies.optimizers import Adam, Sgd
from fedmt.strategies.round import Round


def test_mirror_descent_matches_equation_2():
    assert apply_mirror_descent_step([0.25, 0.75], [-math.log(3), 0], 1) == pytest.approx([0.5, 0.5])
    assert apply_mirror_descent_step([0.5, 0.5], [-1e9, 1e9], 10) == [1, 0]


def test_meritopt_matches_algorithm_1():
    initial_parameters, matrix = create_random_tensor(6), create_random_tensor(6, 6, seed=1)
    optimizer = Adam(lr=0.3, **CONSTANT_LR)
    objective = CountingObjective(lambda x: (matrix @ x).square().sum())
    parameters, state, memory = initial_parameters.clone(), {}, {}
    weights, aggregated_updates = torch.full((3,), 1 / 3, dtype=torch.float64), []
    for number, updates in enumerate(create_random_tensor(4, 3, 6, seed=2)):
        evaluator = create_evaluator(
            "abc", list(updates), parameters, optimizer, state, number + 1, 0.3, objective
        )
        evaluator.server_step.apply_step(Merit().weigh(Round(number, 0, CLIENTS, memory=memory), evaluator))
        for _ in range(5):
            w = weights.requires_grad_()
            objective.function(
                apply_reference_optimizer(optimizer, initial_parameters, [*aggregated_updates, w @ updates])
            ).backward()
            weights = (w * (-0.1 * w.grad).exp()).detach()
            weights = weights / weights.sum()
        aggregated_updates.append(weights @ updates)
    assert list(memory["weights"].values()) == pytest.approx(weights.tolist())
    assert abs(weights[0] - 1 / 3) > 0.05
    torch.testing.assert_close(
        parameters, apply_reference_optimizer(optimizer, initial_parameters, aggregated_updates)
    )


def run_mean_estimation(seed, dimensions=10, rounds=300):
    """MeritOpt, Appendix B: the mean aggregation weights over the second half of the rounds."""
    torch.manual_seed(seed)
    unit_shift = torch.nn.functional.normalize(torch.randn(dimensions), dim=0)
    sizes_and_shifts = (20, 0), (1000, 1e-4), (1000, unit_shift)
    data = [torch.randn(size, dimensions) + shift for size, shift in sizes_and_shifts]
    valid = torch.randn(100, dimensions)

    def compute_sample_mean(rows):
        return rows[torch.randperm(len(rows))[: len(rows) // 10]].mean(0)

    class SampledObjective:
        def compute_gradient(self, x, contrast=0):
            return 2 * (x - compute_sample_mean(valid))

    x, memory, history = torch.zeros(dimensions), {}, []
    for number in range(rounds):
        evaluator = create_evaluator(
            "abc",
            [2 * (x - compute_sample_mean(rows)) for rows in data],
            x,
            Sgd(),
            {},
            number + 1,
            0.01,
            SampledObjective(),
        )
        history.append(Merit(lr=10, steps=1).weigh(Round(number, 0, CLIENTS, memory=memory), evaluator))
        evaluator.server_step.apply_step(history[-1])
    return torch.tensor(history[rounds // 2 :]).mean(0)


def test_mean_estimation_reproduces_the_papers_client_ranking():
    runs = torch.stack([run_mean_estimation(seed) for seed in range(10)])
    target_weight, similar_weight, distant_weight = runs.mean(0)
    assert similar_weight > 0.5
    assert target_weight < 1 / 3
    assert distant_weight < 1 / 3
    assert (runs.argmax(1) == 1).sum() >= 8


def test_drop_variant_removes_low_weight_helpers_after_an_epoch():
    def get_remaining_clients(weighting, number):
        round_ = Round(number, 0, CLIENTS, memory={"weights": {"a": 0.05, "b": 0.9, "c": 0.05}})
        weighting.weigh(round_, create_averaging_evaluator(torch.zeros(3, 2), torch.ones(2)))
        return weighting.select_clients(round_)

    assert get_remaining_clients(Merit(drop_below=0.15), 0) == ["a", "b", "c"]
    assert get_remaining_clients(Merit(drop_below=0.15), 1) == ["a", "b"]
    assert get_remaining_clients(Merit(drop_below=0.15, drop_target=True), 1) == ["b"]


def test_cycle_variant_selects_only_the_top_client_between_optimization_epochs():
    rounds = [Round(n, 0, CLIENTS, memory={"weights": {"a": 0.2, "b": 0.7, "c": 0.1}}) for n in range(8)]
    selections = ["".join(Merit(cycle=3).select_clients(round_)) for round_ in rounds]
    assert selections == ["abc"] * 2 + ["b"] * 4 + ["abc"] * 2
    assert [Merit(cycle=3).cost(round_) for round_ in rounds] == [5, 5, 0, 0, 0, 0, 5, 5]
