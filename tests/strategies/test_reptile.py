import torch
from strategy_support import CLIENTS, CONSTANT_LR, Quadratic, create_evaluator, create_random_tensor

from fedmt.strategies.local_updates import LocalTrainingContext
from fedmt.strategies.optimizers import Sgd
from fedmt.strategies.reptile import REPTILE
from fedmt.strategies.round import Round, normalize_weights


def test_step_moves_toward_the_mean_of_the_adapted_models():
    w, tasks = create_random_tensor(4), [Quadratic(3), Quadratic(7)]
    rule = REPTILE.rule.model_copy(update={"optimizer": Sgd(lr=0.1, **CONSTANT_LR), "clip": None})
    adapted = [
        task.center + (torch.eye(4) - 0.1 * task.hessian).matrix_power(5) @ (w - task.center)
        for task in tasks
    ]
    updates = [
        rule.compute_update(w, LocalTrainingContext(task.compute_gradient, step_count=5)) for task in tasks
    ]
    evaluator = create_evaluator("bc", updates, w.clone(), REPTILE.optimizer, {}, 1, 0.5, None)

    evaluator.server_step.apply_step(
        normalize_weights(REPTILE.weighting.weigh(Round(0, 0, CLIENTS), evaluator))
    )

    torch.testing.assert_close(
        evaluator.server_step.parameters, w + 0.5 * ((adapted[0] + adapted[1]) / 2 - w)
    )
