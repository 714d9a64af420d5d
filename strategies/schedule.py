"""Dividing a stage's budget into rounds and local steps."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from fedmt.errors import FedmtError
from fedmt.strategies.round import ClientInfo, Round
from fedmt.strategies.stage import Stage
from fedmt.strategies.weighting import sample_clients

# From the Kirundi paper. Used when the local step count is derived from the budget.
DEFAULT_ROUND_COUNT = 50


@dataclass(frozen=True)
class Schedule:
    stage: Stage
    clients: dict[str, ClientInfo]  # only those in this stage
    loss_cost: float
    stage_budget: float  # batches
    round_count: int | None
    total_local_steps: int = 0  # per client over the whole stage, or 0 if the rule sets the step count

    def compute_stage_fraction(self, round_number: int, spent_batches: float) -> float:
        round_fraction = round_number / self.round_count if self.round_count else 0
        if self.total_local_steps:
            return round_fraction
        return max(round_fraction, spent_batches / self.stage_budget)

    def compute_step_count(self, round_number: int, client: ClientInfo) -> int:
        if step_count := self.stage.rule.get_step_count(client.batches_per_epoch):
            return step_count
        round_count = self.round_count or 1
        return (
            self.total_local_steps * (round_number + 1) // round_count
            - self.total_local_steps * round_number // round_count
        )

    def allocate_steps(
        self, round_: Round, names: Sequence[str], weights: Sequence[float] | None
    ) -> list[int]:
        """With `weights`, each client gets one step, and the round's other steps are divided by weight."""
        if weights is None:
            return [self.compute_step_count(round_.number, round_.clients[name]) for name in names]
        # An excluded client's steps go to the others.
        absent_names = self.clients.keys() - round_.clients.keys()
        total = sum(
            self.compute_step_count(round_.number, self.clients[name]) for name in (*names, *absent_names)
        )
        sampled_names = (
            sample_clients(round_, names, weights, total - len(names)) if total > len(names) else []
        )
        return [1 + sampled_names.count(name) for name in names]

    def extend_to_budget(self, stage_budget: float) -> Schedule:
        """For a budget that was increased during the stage: add rounds with the same step count."""
        if not (self.round_count and self.total_local_steps) or self.stage.epochs:
            return replace(self, stage_budget=stage_budget)
        round_count = int(self.round_count * (stage_budget / self.stage_budget))
        return replace(
            self,
            stage_budget=stage_budget,
            round_count=round_count,
            total_local_steps=self.total_local_steps * round_count // self.round_count,
        )

    def compute_round_cost(self, round_: Round, step_counts: Sequence[int]) -> float:
        return sum(step_counts) * self.stage.rule.batches_per_step + self.stage.weighting.cost(round_)


def compute_stage_budget(stages: Sequence[Stage], index: int, remaining_batches: float) -> float:
    """The unspent budget of an earlier stage is divided among the later ones."""
    return remaining_batches * (stages[index].share / sum(stage.share for stage in stages[index:]))


def build_schedule(
    stage: Stage, all_clients: Mapping[str, ClientInfo], stage_budget: float, loss_cost: float
) -> Schedule:
    names = stage.resolve_client_names({name: client.is_target for name, client in all_clients.items()})
    schedule = Schedule(
        stage, {name: all_clients[name] for name in names}, loss_cost, stage_budget, stage.rounds
    )
    has_step_count = stage.rule.get_step_count(1) is not None
    fitted_schedule = _fit_round_count(schedule) if has_step_count else _fit_step_count(schedule)
    if fitted_schedule is None:
        raise FedmtError(
            f"stage '{stage.name}' has a budget of {stage_budget:.0f} batches, too few for one round: "
            "increase budget.batches"
        )
    return fitted_schedule


def _fit_step_count(schedule: Schedule) -> Schedule | None:
    """Use as many rounds as the budget covers, and enough local steps to spend it."""
    stage = schedule.stage
    for round_count in range(stage.rounds or DEFAULT_ROUND_COUNT, 0, -1):
        planned_rounds = [
            Round(index, index / round_count, schedule.clients, loss_cost=schedule.loss_cost)
            for index in range(round_count)
        ]
        training_batches = schedule.stage_budget - sum(map(stage.weighting.cost, planned_rounds))
        max_step_count = min(
            training_batches / stage.rule.batches_per_step, _compute_epoch_step_limit(schedule)
        )
        selection_counts = [len(stage.weighting.select_clients(round_)) for round_ in planned_rounds]
        if len(set(selection_counts)) == 1:
            step_count = int(max_step_count / selection_counts[0])
        else:
            # The client count varies, so the cost is predictable only with equal steps in every round.
            step_count = int(max_step_count / sum(selection_counts)) * round_count
        if step_count >= round_count:
            return replace(schedule, round_count=round_count, total_local_steps=step_count)
    return None


def _fit_round_count(schedule: Schedule) -> Schedule | None:
    first_round = Round(0, 0, schedule.clients, loss_cost=schedule.loss_cost)
    names = schedule.stage.weighting.select_clients(first_round)
    if (
        schedule.compute_round_cost(first_round, schedule.allocate_steps(first_round, names, None))
        > schedule.stage_budget
    ):
        return None
    if not schedule.stage.epochs:
        return schedule
    steps_per_round = sum(schedule.compute_step_count(0, schedule.clients[name]) for name in names)
    round_count = math.ceil(_compute_epoch_step_limit(schedule) / steps_per_round)
    return replace(schedule, round_count=min(round_count, schedule.round_count or round_count))


def _compute_epoch_step_limit(schedule: Schedule) -> float:
    batches_per_epoch = sum(client.batches_per_epoch for client in schedule.clients.values())
    return (schedule.stage.epochs or math.inf) * batches_per_epoch
