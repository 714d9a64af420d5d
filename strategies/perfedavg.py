"""Per-FedAvg (Fallah et al. 2020): FedAvg on the loss after one adaptation step."""

from typing import TYPE_CHECKING, ClassVar

from pydantic import PositiveFloat

from fedmt.compute.flat_tensors import compute_norm
from fedmt.strategies.local_updates import LocalSteps, LocalTrainingContext
from fedmt.strategies.optimizers import AVERAGING
from fedmt.strategies.stage import Personalized, Stage
from fedmt.strategies.weighting import DEFAULT_DRAWS, Fixed

if TYPE_CHECKING:
    from torch import Tensor


class MetaSteps(LocalSteps):
    """Local steps along (I − α∇²f(w)) ∇f(w − α∇f(w)), with a separate batch for each of the three terms."""

    needs_full_precision: ClassVar = True  # its perturbations are below bfloat16's resolution

    name: str = "meta-steps"
    alpha: PositiveFloat = 0.01
    hessian_free: bool = False  # otherwise first-order, which omits the Hessian
    delta: PositiveFloat = 0.01  # the L2 norm of the finite-difference perturbation

    @property
    def batches_per_step(self) -> int:
        return 4 if self.hessian_free else 2

    def compute_direction(
        self, parameters: Tensor, context: LocalTrainingContext, first_batch: int
    ) -> Tensor:
        adapted_parameters = parameters.sub(
            context.compute_gradient(parameters, first_batch), alpha=self.alpha
        )
        outer_gradient = context.compute_gradient(adapted_parameters, first_batch + 1)
        if not self.hessian_free:
            return outer_gradient
        scale = self.delta / (compute_norm(outer_gradient) or 1)
        forward_gradient = context.compute_gradient(
            parameters.add(outer_gradient, alpha=scale), first_batch + 2
        )
        backward_gradient = context.compute_gradient(
            parameters.sub(outer_gradient, alpha=scale), first_batch + 2
        )
        return outer_gradient.sub_(forward_gradient.sub_(backward_gradient), alpha=self.alpha / (2 * scale))


class PerFedAvg(Personalized):
    name: str = "perfedavg"
    meta: Stage = Stage(
        name="perfedavg",
        clients="helpers",
        rule=MetaSteps(steps=8),
        weighting=Fixed(by="equal", draws=DEFAULT_DRAWS),
        optimizer=AVERAGING,
    )

    def plan_federated_stages(self) -> list[Stage]:
        return [self.meta]
