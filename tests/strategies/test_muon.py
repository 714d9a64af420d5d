import pytest
import torch
from strategy_support import CountingObjective, create_evaluator, create_random_tensor

from fedmt.compute.flat_tensors import MatrixStack
from fedmt.config.models import PretrainedSettings, TransformerSettings
from fedmt.strategies.muon import Muon
from fedmt.strategies.optimizers import Adam

MATRIX_STACKS = [MatrixStack(2, 2, (3, 2), torch.float64), MatrixStack(15, 1, (2, 4), torch.float64)]


def test_step_orthogonalizes_matrices_and_uses_adam_for_other_parameters():
    muon, gradients = Muon(lr=0.01, weight_decay=0), create_random_tensor(2, 25)
    state, adam_parameters, adam_state = {}, create_random_tensor(25, seed=1), {}
    parameters = adam_parameters.clone()
    for step_number, gradient in enumerate(gradients, 1):
        previous_parameters = parameters.clone()
        muon.apply_step(parameters, gradient, state, step_number, 0.01, MATRIX_STACKS)
        Adam().apply_step(adam_parameters, gradient, adam_state, step_number, 0.01)
    non_matrix_indices = [0, 1, 14, 23, 24]
    torch.testing.assert_close(parameters[non_matrix_indices], adam_parameters[non_matrix_indices])
    nesterov_momentum = 0.05 * 0.95**2 * gradients[0] + (1 - 0.95**2) * gradients[1]
    for span, shape in (slice(2, 8), (3, 2)), (slice(8, 14), (3, 2)), (slice(15, 23), (2, 4)):
        left, _, right = torch.linalg.svd(nesterov_momentum[span].view(shape), full_matrices=False)
        delta = (previous_parameters - parameters)[span].view(shape) / (0.01 * 0.2 * max(shape) ** 0.5)
        singular_values = left.T @ delta @ right.T
        torch.testing.assert_close(singular_values, singular_values.diag().diag())
        assert 0.1 < singular_values.diag().min() <= singular_values.diag().max() < 2


def test_weight_gradient_matches_the_finite_difference():
    matrix, parameters, state, muon = (
        create_random_tensor(25, 25),
        create_random_tensor(25, seed=1),
        {},
        Muon(),
    )
    muon.apply_step(parameters, create_random_tensor(25, seed=2), state, 1, 0.1, MATRIX_STACKS)
    objective = CountingObjective(lambda x: (matrix @ x).square().sum())
    evaluator = create_evaluator(
        "ab",
        list(create_random_tensor(2, 25, seed=3)),
        parameters,
        muon,
        state,
        2,
        0.1,
        objective,
        matrix_stacks=MATRIX_STACKS,
    )
    weights, perturbations = (
        torch.tensor([0.6, 0.4], dtype=torch.float64),
        1e-6 * torch.eye(2, dtype=torch.float64),
    )
    expected = [
        (evaluator.loss((weights + n).tolist()) - evaluator.loss((weights - n).tolist())) / 2e-6
        for n in perturbations
    ]
    assert evaluator.gradient(weights.tolist()) == pytest.approx(expected, rel=1e-5)


def test_muon_falls_back_to_adam_for_an_unsupported_model():
    assert Muon().adapt_to_model(TransformerSettings()) == Muon(lr=0.012)
    adam = Muon(warmup=7).adapt_to_model(PretrainedSettings(name="any", lr_scale=0.1))
    assert (type(adam), adam.lr, adam.warmup) == (Adam, pytest.approx(3e-4), 7)
