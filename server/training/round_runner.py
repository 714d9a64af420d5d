"""One round of any stage: select clients, collect their updates, weight them, and step the optimizer."""

import copy
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from fedmt.compute.hardware import get_dtype, map_in_threads
from fedmt.config.schema import BatchSize, Config
from fedmt.core.cancellation import ResumableError
from fedmt.core.seeds import derive_seed
from fedmt.errors import FedmtError
from fedmt.models.pool import ModelPool
from fedmt.protocol.messages import StateVersions, TrainRequest
from fedmt.protocol.tensor_encoding import is_low_bit
from fedmt.server.aggregation.broadcast import Broadcast
from fedmt.server.aggregation.client_manager import ClientManager
from fedmt.server.aggregation.discovery import compute_quorum
from fedmt.server.aggregation.step_limits import StepLimits
from fedmt.server.aggregation.update_validation import ClientUpdate, TrainAssignment
from fedmt.server.training.state import CLIENT_PARAMETERS, UNITS_PER_BATCH, TrainingProgress, TrainingState
from fedmt.server.training.validator import MeteredValidationObjective, Validator
from fedmt.storage.schemas import ClientRecord, MissedRounds
from fedmt.strategies.lookahead import LookaheadEvaluator
from fedmt.strategies.round import ClientInfo, Round, normalize_weights
from fedmt.strategies.schedule import Schedule
from fedmt.strategies.server_step import ServerStep


class DivergenceError(FedmtError):
    def __init__(self, round_number: int) -> None:
        super().__init__(f"training diverged by round {round_number}: start again with a lower learning rate")


def describe_clients(config: Config, records: Mapping[str, ClientRecord]) -> dict[str, ClientInfo]:
    return {
        name: ClientInfo(record.pairs, record.batches_per_epoch, record.language == config.target)
        for name, record in records.items()
    }


class RoundRunner:
    """The state changes only after every update has arrived, so cancelling while waiting loses nothing."""

    def __init__(
        self,
        schedule: Schedule,
        client_manager: ClientManager,
        validator: Validator,
        pool: ModelPool,
        config: Config,
        step_limits: StepLimits,
    ) -> None:
        self._schedule, self._stage, self._step_limits = schedule, schedule.stage, step_limits
        self._names = list(schedule.clients)
        self._is_stateful = self._stage.rule.keeps_state or is_low_bit(config.transfer)
        self._client_manager, self._validator, self._config = client_manager, validator, config
        self._rule_settings = self._stage.rule.model_dump(mode="json")
        with pool.acquire_model() as instance:
            self._matrix_stacks = instance.matrix_stacks
            self._frozen_spans = (
                instance.flat.find_spans(instance.model.is_inner) if self._stage.freeze_inner else []
            )

    def run_round(self, state: TrainingState) -> bool:
        """False once the stage's budget does not cover another round."""
        stage_progress = state.progress.stage
        spent_batches = (state.progress.cost_units - stage_progress.start_cost_units) / UNITS_PER_BATCH
        if stage_progress.round >= (self._schedule.round_count or math.inf):
            return False
        self._client_manager.reconnect_excluded_clients(self._names)
        broadcast = Broadcast.from_parameters(
            state.progress.round,
            state.parameters,
            state.optimizer_state.get(CLIENT_PARAMETERS),
            self._config.transfer,
        )
        while True:
            round_ = Round(
                stage_progress.round,
                self._schedule.compute_stage_fraction(stage_progress.round, spent_batches),
                self._require_quorum(),
                derive_seed(self._config.seed, "round", state.progress.round),
                self._schedule.loss_cost,
                copy.deepcopy(stage_progress.weighting_state),
            )
            names = self._stage.weighting.select_clients(round_)
            if not names or not set(names) <= round_.clients.keys():
                raise FedmtError(
                    f"the weighting selected {names}, but the clients are {list(round_.clients)}"
                )
            if self._is_stateful and len(set(names)) < len(names):
                raise FedmtError(
                    f"the weighting selected {names}, but a client with state can train once a round"
                )
            weights = None
            if self._stage.rule.is_proportional:
                weights = normalize_weights(self._stage.weighting.plan_weights(round_, names))
            step_counts = self._schedule.allocate_steps(round_, names, weights)
            cost = self._schedule.compute_round_cost(round_, step_counts)
            if spent_batches + cost > self._schedule.stage_budget + 1e-6:
                return False
            assignments = self._create_assignments(
                state, round_, zip(names, step_counts, strict=True), broadcast
            )
            updates = self._client_manager.collect_updates(assignments, broadcast)
            self._require_quorum()
            if updates:
                if broadcast.client_parameters is not None:
                    state.optimizer_state[CLIENT_PARAMETERS] = broadcast.client_parameters
                del broadcast  # it can be as large as the parameters
                self._apply_updates(
                    state, round_, updates, dict(zip(names, weights, strict=True)) if weights else None
                )
                return True

    def _get_exclusion_reasons(self) -> dict[str, str]:
        """Of the stage's clients that have joined and have not left."""
        reasons = self._client_manager.get_exclusion_reasons()
        return {name: reasons[name] for name in self._describe_members() if name in reasons}

    def _describe_members(self) -> dict[str, ClientInfo]:
        clients = describe_clients(self._config, self._client_manager.get_records())
        return {
            name: clients[name]
            for name in self._names
            if name in clients and name not in self._client_manager.departed_names
        }

    def _require_quorum(self) -> dict[str, ClientInfo]:
        """The stage's available clients. Raises ResumableError if they are too few or lack the target."""
        members, excluded = self._describe_members(), self._client_manager.get_exclusion_reasons()
        available = {name: client for name, client in members.items() if name not in excluded}
        reasons = "; ".join(f"{name} {excluded[name]}" for name in self._names if name in excluded)
        has_target = any(client.is_target for client in available.values())
        if not has_target and any(client.is_target for client in members.values()):
            raise ResumableError(f"no client in the target language is available: {reasons}")
        if len(available) < (quorum := max(1, compute_quorum(self._config, len(members)))):
            raise ResumableError(
                f"too few clients are available ({len(available)}, "
                f"and faults.least_clients is {quorum}): {reasons}"
            )
        return available

    def _create_assignments(
        self,
        state: TrainingState,
        round_: Round,
        step_counts: Iterable[tuple[str, int]],
        broadcast: Broadcast,
    ) -> list[TrainAssignment]:
        rule, progress, assignments = self._stage.rule, state.progress, []
        batch_cursors = dict(progress.batch_cursors)
        for name, step_count in step_counts:
            previous_step_count = progress.stage.local_steps.get(name, 0)
            if rule.is_proportional:
                step_count = self._step_limits.limit_steps(name, step_count, previous_step_count)
            first_batch, batch_count = batch_cursors.get(name, 0), step_count * rule.batches_per_step
            batch_cursors[name] = first_batch + batch_count
            version, versions = progress.stage.client_states.get(name), None
            if self._is_stateful:
                retained = [states[name] for states in state.checkpointed_client_states if name in states]
                versions = StateVersions(previous=version, current=broadcast.state_version, retained=retained)
            request = TrainRequest(
                request_id=f"{progress.round}/{name}/{first_batch}",
                rule=self._rule_settings,
                round=round_.number,
                first_batch=first_batch,
                step_count=step_count,
                previous_step_count=previous_step_count,
                stage_fraction=round_.stage_fraction,
                batch=self._compute_batch_size(name),
                freeze_inner=self._stage.freeze_inner,
                state=versions,
                run_fraction=progress.batches / progress.budget,
                weight=progress.weights.get(name),
            )
            max_norm = rule.compute_max_update_norm(len(state.parameters), step_count)
            assignments.append(TrainAssignment(name, request, batch_count, max_norm, version))
        return assignments

    def _compute_batch_size(self, name: str) -> BatchSize | None:
        if (adaptive := self._stage.adaptive_batch) is None:
            return None
        members = self._describe_members()
        total_pairs = sum(client.pair_count for client in members.values())
        return BatchSize(sentences=adaptive.compute_sentence_count(members[name].pair_count, total_pairs))

    def _apply_updates(
        self,
        state: TrainingState,
        round_: Round,
        updates: Sequence[ClientUpdate],
        planned_weights: Mapping[str, float] | None,
    ) -> None:
        progress, optimizer, hardware = state.progress, self._stage.optimizer, self._config.hardware
        names = [update.assignment.client_name for update in updates]
        objective = MeteredValidationObjective(self._validator, progress.round, progress.valid_cursor)
        step = ServerStep(
            [update.values for update in updates],
            state.parameters,
            optimizer,
            state.optimizer_state,
            round_.number + 1,
            optimizer.compute_learning_rate(round_.number + 1, round_.stage_fraction),
            self._matrix_stacks,
            get_dtype(hardware.precision),
            partial(map_in_threads, hardware),
        )
        step_counts = [update.assignment.request.step_count for update in updates] if planned_weights else []
        evaluator = LookaheadEvaluator(names, step, objective, state.ema_parameters, step_counts)
        weights = [float(weight) for weight in self._stage.weighting.weigh(round_, evaluator)]
        if len(weights) != len(updates) or any(weight < 0 for weight in weights):
            raise FedmtError(
                f"the weighting returned {weights}, expected {len(updates)} non-negative weights"
            )
        if not math.isfinite(sum(weights) + sum(round_.memory.get("weights", {}).values())):
            raise DivergenceError(progress.round)
        if planned_weights:  # what the weighting has just learned applies from the next round
            round_.store_weights(names, normalize_weights(weights))
            weights = [planned_weights[name] for name in names]
            self._step_limits.record_speeds(updates)
        weights = normalize_weights(weights)
        # Frozen parameters have no gradient, but weight decay would still change them.
        frozen_values = [state.parameters[span].clone() for span in self._frozen_spans]
        step.apply_step(weights)
        for span, values in zip(self._frozen_spans, frozen_values, strict=True):
            state.parameters[span] = values

        cost_units = objective.cost_units + UNITS_PER_BATCH * sum(
            update.assignment.batch_count for update in updates
        )
        _record_updates(progress, updates)
        self._record_weights(progress, round_, zip(names, weights, strict=True), cost_units)
        progress.valid_cursor = objective.batch_cursor
        progress.cost_units += cost_units
        progress.round += 1
        progress.stage.round += 1
        _record_missed_rounds(progress, self._get_exclusion_reasons())
        # The EMA's window is shorter early in a stage, so that it forgets the initial parameters.
        window = min(
            UNITS_PER_BATCH * self._config.validation.averaging * progress.budget,
            (progress.cost_units - progress.stage.start_cost_units) / 5,
        )
        state.ema_parameters.lerp_(state.parameters, min(1, cost_units / window) if window else 1)

    def _record_weights(
        self, progress: TrainingProgress, round_: Round, applied: Iterable[tuple[str, float]], cost_units: int
    ) -> None:
        excluded = self._client_manager.get_exclusion_reasons()
        progress.stage.weighting_state = round_.memory
        if round_.study:
            progress.studies[f"round-{progress.round + 1}"] = round_.study
        weights = dict.fromkeys(sorted(self._config.clients), 0.0)
        for name, weight in round_.memory.get("weights", {}).items() or applied:
            weights[name] += 0 if name in excluded else weight
        total = sum(weights.values()) or 1
        progress.weights = {name: weight / total for name, weight in weights.items()}
        for sums in progress.total_weight_sums, progress.recent_weight_sums:
            sums.add_weights(progress.weights, cost_units)


def _record_updates(progress: TrainingProgress, updates: Sequence[ClientUpdate]) -> None:
    for update in updates:
        name, request = update.assignment.client_name, update.assignment.request
        progress.batch_cursors[name] = request.first_batch + update.assignment.batch_count
        progress.stage.local_steps[name] = request.previous_step_count + request.step_count
        if request.state:
            progress.stage.client_states[name] = request.state.current
        progress.loss_sum += update.response.loss * update.response.token_count
        progress.token_sum += update.response.token_count
        progress.bytes += update.byte_count


def _record_missed_rounds(progress: TrainingProgress, exclusion_reasons: Mapping[str, str]) -> None:
    number = progress.round
    for name, reason in exclusion_reasons.items():
        latest = next((missed for missed in reversed(progress.missed) if missed.client == name), None)
        if latest and latest.last_round == number - 1:
            latest.last_round = number
        else:
            progress.missed.append(
                MissedRounds(client=name, first_round=number, last_round=number, reason=reason)
            )
