import pytest
import torch
from strategy_support import create_random_tensor

from fedmt.strategies.muon import Muon
from fedmt.strategies.optimizers import Adam, RmsProp, Sgd


@pytest.mark.parametrize(
    ("optimizer", "create_torch_optimizer"),
    [
        (Adam(weight_decay=0.1), lambda p: torch.optim.AdamW(p, 3e-3, (0.9, 0.98), weight_decay=0.1)),
        (RmsProp(), lambda p: torch.optim.RMSprop(p, 1e-3, alpha=0.98)),
        (Sgd(momentum=0.9), lambda p: torch.optim.SGD(p, 0.5, momentum=0.9)),
    ],
)
def test_step_matches_the_torch_optimizer(optimizer, create_torch_optimizer):
    parameters, reference, state = create_random_tensor(5), create_random_tensor(5).requires_grad_(), {}
    torch_optimizer = create_torch_optimizer([reference])
    for step_number, gradient in enumerate(create_random_tensor(6, 5, seed=1), 1):
        optimizer.apply_step(parameters, gradient, state, step_number, optimizer.peak_lr)
        reference.grad = gradient
        torch_optimizer.step()
    torch.testing.assert_close(parameters, reference.detach())


def test_learning_rate_has_warmup_and_cosine_decay():
    optimizer = Adam(lr=3e-5, warmup=10, final=1 / 3)
    learning_rates = [
        optimizer.compute_learning_rate(step_number, stage_fraction)
        for step_number, stage_fraction in [(5, 0), (10, 0), (99, 0.5), (99, 1)]
    ]
    assert learning_rates == pytest.approx([1.5e-5, 3e-5, 2e-5, 1e-5])


def test_learning_rate_supports_linear_decay():
    assert Muon(lr=1, final=0.2).compute_learning_rate(999, 0.25) == pytest.approx(0.8)
