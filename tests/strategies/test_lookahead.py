import math

import pytest
import torch
from strategy_support import (
    CountingObjective,
    apply_reference_optimizer,
    create_evaluator,
    create_random_tensor,
)

from fedmt.strategies.optimizers import AdaGradNorm, Adam, RmsProp, Sgd


@pytest.mark.parametrize("previous_step_count", [0, 3])
@pytest.mark.parametrize(
    "optimizer",
    [
        Adam(lr=0.1, epsilon=1e-3),
        Adam(weight_decay=0.1),
        Sgd(),
        Sgd(momentum=0.9),
        Sgd(momentum=0.9, nesterov=True),
        RmsProp(),
        AdaGradNorm(),
    ],
    ids=lambda optimizer: optimizer.name,
)
def test_weight_gradient_matches_autograd_through_the_optimizer_step(optimizer, previous_step_count):
    initial_parameters, matrix = create_random_tensor(7), create_random_tensor(7, 7)
    history, updates = (
        list(create_random_tensor(previous_step_count, 7, seed=1)),
        create_random_tensor(3, 7, seed=2),
    )
    objective = CountingObjective(lambda x: (matrix @ x).tanh().square().sum())
    parameters, state = initial_parameters.clone(), {}
    for step_number, gradient in enumerate(history, 1):
        optimizer.apply_step(parameters, gradient, state, step_number, optimizer.peak_lr)
    evaluator = create_evaluator(
        "abc",
        list(updates),
        parameters,
        optimizer,
        state,
        previous_step_count + 1,
        optimizer.peak_lr,
        objective,
    )
    weights = torch.tensor([0.5, 0.2, 0.3], dtype=torch.float64)

    def compute_reference_loss(weights):
        return objective.function(
            apply_reference_optimizer(optimizer, initial_parameters, [*history, weights @ updates])
        )

    expected = torch.func.grad(compute_reference_loss)(weights)

    assert evaluator.gradient(weights.tolist()) == pytest.approx(expected.tolist(), rel=1e-6, abs=1e-13)
    assert objective.call_count == 1
    evaluator.server_step.apply_step(weights.tolist())
    torch.testing.assert_close(
        parameters, apply_reference_optimizer(optimizer, initial_parameters, [*history, weights @ updates])
    )


def test_weight_gradient_is_finite_for_a_parameter_with_zero_gradient():
    updates = [torch.tensor([0.0, 1.0]), torch.tensor([0.0, -2.0])]
    evaluator = create_evaluator(
        "ab", updates, torch.ones(2), Adam(), {}, 1, 0.1, CountingObjective(lambda x: x.square().sum())
    )
    assert [math.isfinite(compute_loss) for compute_loss in evaluator.gradient([0.5, 0.5])] == [True, True]
