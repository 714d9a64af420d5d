"""FedAvg with aggregation weights tuned by Optuna on the validation set (Sang et al., sections 2 and 3.2)."""

import math
from collections.abc import Sequence
from typing import Literal

from pydantic import PositiveInt, SerializeAsAny

from fedmt.config.base import Fraction
from fedmt.strategies.fedavg import FedAvg
from fedmt.strategies.lookahead import LookaheadEvaluator
from fedmt.strategies.round import Round, normalize_weights
from fedmt.strategies.weighting import Fixed, Weighting

# Negative logarithms of uniform samples, once normalized, are uniform on the simplex.
SAMPLE_RANGE = (1e-6, 1.0)


class Tuned(Weighting):
    """Each Optuna trial aggregates the round's existing updates, so it needs no local training."""

    name: str = "optuna"
    start: Fraction = 0.5  # the stage fraction at which tuning starts
    every: PositiveInt = 5  # rounds
    trials: PositiveInt = 30
    before: Literal["equal", "size"] = "equal"  # the aggregation weights until the first tuning

    def cost(self, round_: Round) -> float:
        return self.trials * round_.loss_cost if self._should_tune(round_) else 0

    def weigh(self, round_: Round, trial: LookaheadEvaluator) -> Sequence[float]:
        if "weights" not in round_.memory:
            names = list(round_.clients)
            round_.store_weights(names, Fixed(by=self.before).compute_weights(round_, names))
        if self._should_tune(round_):
            round_.store_weights(trial.client_names, self._tune_weights(round_, trial))
        return round_.get_stored_weights(trial.client_names)

    def _should_tune(self, round_: Round) -> bool:
        return (
            round_.stage_fraction >= self.start
            and round_.number % self.every == 0
            and len(round_.clients) > 1
        )

    def _tune_weights(self, round_: Round, evaluator: LookaheadEvaluator) -> list[float]:
        import optuna

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        names = evaluator.client_names
        sampler = optuna.samplers.TPESampler(seed=round_.seed % 2**32, multivariate=True)
        study = optuna.create_study(sampler=sampler)
        baseline_weights = [
            Fixed(by="equal").compute_weights(round_, names),
            Fixed(by="size").compute_weights(round_, names),
        ]
        for initial_weights in [*baseline_weights, round_.get_stored_weights(names)]:
            study.enqueue_trial(
                {name: math.exp(-weight) for name, weight in zip(names, initial_weights, strict=True)}
            )

        def evaluate_optuna_trial(optuna_trial: optuna.Trial) -> float:
            weights = normalize_weights(
                [-math.log(optuna_trial.suggest_float(name, *SAMPLE_RANGE)) for name in names]
            )
            optuna_trial.set_user_attr("weights", dict(zip(names, weights, strict=True)))
            loss = evaluator.loss(weights)
            return loss if math.isfinite(loss) else 1e30

        study.optimize(evaluate_optuna_trial, self.trials)
        round_.study.extend(
            {"parameters": optuna_trial.params, "loss": optuna_trial.value, **optuna_trial.user_attrs}
            # With fewer than 3 trials, some enqueued ones never run.
            for optuna_trial in study.get_trials(states=[optuna.trial.TrialState.COMPLETE])
        )
        return list(study.best_trial.user_attrs["weights"].values())


class FedAvgOptuna(FedAvg):
    name: str = "fedavg-optuna"
    weighting: SerializeAsAny[Weighting] = Tuned()
