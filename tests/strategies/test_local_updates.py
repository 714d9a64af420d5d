import pytest
import torch
from strategy_support import CONSTANT_LR, Quadratic, create_random_tensor

from fedmt.strategies.local_updates import Gradient, LocalSteps, LocalTrainingContext
from fedmt.strategies.optimizers import Sgd


def test_fedprox_converges_to_the_proximal_point():
    task, w = Quadratic(3), create_random_tensor(4)
    rule = LocalSteps(proximal=2, clip=None, optimizer=Sgd(lr=0.1, **CONSTANT_LR))
    expected = torch.linalg.solve(task.hessian + 2 * torch.eye(4), task.hessian @ task.center + 2 * w)
    torch.testing.assert_close(
        w - rule.compute_update(w, LocalTrainingContext(task.compute_gradient, step_count=200)), expected
    )


def test_gradients_are_accumulated_and_then_clipped():
    batches = torch.tensor([[6.0, 0], [0, 8.0]])
    context = LocalTrainingContext(lambda _, number: batches[number].clone(), step_count=2)
    assert Gradient(clip=None).compute_update(torch.zeros(2), context).tolist() == [3, 4]
    assert Gradient(clip=1).compute_update(torch.zeros(2), context).tolist() == pytest.approx([0.6, 0.8])
