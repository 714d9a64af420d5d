import pytest
import torch
from strategy_support import CONSTANT_LR, Quadratic, create_random_tensor

from fedmt.strategies.local_updates import LocalTrainingContext
from fedmt.strategies.optimizers import Sgd
from fedmt.strategies.perfedavg import MetaSteps


@pytest.mark.parametrize("hessian_free", [True, False])
def test_update_is_the_meta_gradient_of_a_quadratic(hessian_free):
    task, w = Quadratic(3), create_random_tensor(4)
    rule = MetaSteps(alpha=0.2, hessian_free=hessian_free, clip=None, optimizer=Sgd(lr=1, **CONSTANT_LR))
    exact = torch.func.grad(lambda w: task.compute_loss(w - 0.2 * torch.func.grad(task.compute_loss)(w)))(w)
    first_order = torch.func.grad(task.compute_loss)(w - 0.2 * torch.func.grad(task.compute_loss)(w))

    torch.testing.assert_close(
        rule.compute_update(w, LocalTrainingContext(task.compute_gradient)),
        exact if hessian_free else first_order,
    )
    assert not torch.allclose(exact, first_order)
    assert task.batch_indices == [0, 1, 2, 2][: rule.batches_per_step]
