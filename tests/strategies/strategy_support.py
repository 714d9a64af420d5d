"""Reference implementations, and problems small enough to solve analytically."""

import torch

from fedmt.strategies.lookahead import LookaheadEvaluator
from fedmt.strategies.optimizers import AVERAGING
from fedmt.strategies.round import ClientInfo
from fedmt.strategies.server_step import ServerStep

CONSTANT_LR = {"schedule": "constant", "warmup": 0}
CLIENTS = {"a": ClientInfo(100, 2, is_target=True), "b": ClientInfo(400, 10), "c": ClientInfo(1600, 28)}


def create_random_tensor(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


class CountingObjective:
    def __init__(self, function):
        self.function, self.call_count = function, 0

    def compute_loss(self, parameters):
        self.call_count += 1
        return float(self.function(parameters))

    def compute_gradient(self, parameters, contrast=0):
        self.call_count += 1
        return torch.func.grad(self.function)(parameters)


def create_evaluator(
    names, updates, parameters, optimizer, state, step_number, learning_rate, objective, **options
):
    return LookaheadEvaluator(
        names,
        ServerStep(updates, parameters, optimizer, state, step_number, learning_rate, **options),
        objective,
    )


def create_averaging_evaluator(updates, optimum, names=tuple(CLIENTS)):
    objective = CountingObjective(lambda x: (x - optimum).square().sum())
    return create_evaluator(names, list(updates), torch.zeros_like(optimum), AVERAGING, {}, 1, 1, objective)


def apply_reference_optimizer(optimizer, x, gradients):
    """The published update rules, without in-place operations so that autograd can differentiate them."""
    m = v = 0
    squared_norm_sum = getattr(optimizer, "start", 0) ** 2
    for t, g in enumerate(gradients, 1):
        x = x * (1 - optimizer.peak_lr * optimizer.weight_decay)
        if optimizer.name == "sgd":
            m = optimizer.momentum * m + g
            x = x - optimizer.peak_lr * (g + optimizer.momentum * m if optimizer.nesterov else m)
        elif optimizer.name == "adagrad-norm":
            squared_norm_sum = squared_norm_sum + g @ g
            x = x - optimizer.peak_lr * g / squared_norm_sum.sqrt()
        else:
            m, v = optimizer.beta1 * m + (1 - optimizer.beta1) * g, 0.98 * v + 0.02 * g * g
            mean, square = (m, v) if optimizer.name == "rmsprop" else (m / (1 - 0.9**t), v / (1 - 0.98**t))
            x = x - optimizer.peak_lr * mean / (square.sqrt() + optimizer.epsilon)
    return x


class Quadratic:
    """f(w) = ½ (w − c)ᵀ A (w − c)"""

    def __init__(self, seed):
        root = create_random_tensor(4, 4, seed=seed) / 2
        self.hessian = root @ root.T
        self.center = create_random_tensor(4, seed=seed + 1)
        self.batch_indices = []

    def compute_loss(self, w):
        return (w - self.center) @ self.hessian @ (w - self.center) / 2

    def compute_gradient(self, w, batch):
        self.batch_indices.append(batch)
        return self.hessian @ (w - self.center)
