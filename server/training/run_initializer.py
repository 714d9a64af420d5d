"""Everything before the first round: the state, the clients' joins and the budget."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from fedmt.config.corpus import Corpus
from fedmt.config.loader import describe_stored_set
from fedmt.config.schema import Config
from fedmt.core.filesystem import write_lines
from fedmt.core.normalization import normalize_text
from fedmt.core.seeds import derive_seed
from fedmt.corpus.held_out import load_held_out_sets, reject_misaligned_sets
from fedmt.corpus.held_out_files import HeldOutSets, read_stored_sets
from fedmt.corpus.pairs import Pairs, describe_dropped, summarize_warnings
from fedmt.errors import FedmtError
from fedmt.models.pool import ModelPool, ModelPoolProvider
from fedmt.models.registry import get_model_family
from fedmt.models.spec import ModelSpec
from fedmt.protocol.messages import JoinRequest, JoinResponse, TrainingSetup
from fedmt.server.aggregation.client_manager import ClientManager
from fedmt.server.aggregation.discovery import Membership
from fedmt.server.aggregation.step_limits import StepLimits
from fedmt.server.executors.base import ClientExecutor
from fedmt.server.training.checkpoints import load_checkpoint
from fedmt.server.training.evaluation import TestSetEvaluator
from fedmt.server.training.memory import check_available_memory
from fedmt.server.training.options import RunOptions
from fedmt.server.training.round_runner import RoundRunner, describe_clients
from fedmt.server.training.state import UNITS_PER_BATCH, TrainingProgress, TrainingState
from fedmt.server.training.validator import Validator
from fedmt.server.training.vocabulary_setup import build_vocabulary, extend_vocabulary
from fedmt.storage.resume_checks import describe_changes, reject_changes
from fedmt.storage.run_directory import RunDirectory
from fedmt.storage.schemas import reject_misaligned_corpus
from fedmt.strategies.round import ClientInfo
from fedmt.strategies.schedule import build_schedule
from fedmt.strategies.stage import Stage, plan_stages

# The fraction of `budget.minutes` that is spent on rounds. The rest is for validation and weighting.
_TRAINING_TIME_FRACTION = 0.85


@dataclass(frozen=True)
class InitializedRun:
    config: Config
    directory: RunDirectory
    stages: list[Stage]
    state: TrainingState
    client_manager: ClientManager
    step_limits: StepLimits
    pool: ModelPool
    validator: Validator
    test_set: Pairs

    def create_round_runner(
        self, stage: Stage, stage_budget: float, planned_budget: float | None = None
    ) -> RoundRunner:
        """`planned_budget` fixes the rounds' length, where the budget was raised after the stage started."""
        # A client that has not joined yet is scheduled too, so that it can train as soon as it does.
        clients = {
            name: ClientInfo(1, 1, name in self.config.target_clients) for name in self.config.clients
        } | describe_clients(self.config, self.client_manager.get_records())
        loss_cost = self.validator.lookahead_batch_count / UNITS_PER_BATCH
        schedule = build_schedule(stage, clients, planned_budget or stage_budget, loss_cost).extend_to_budget(
            stage_budget
        )
        return RoundRunner(
            schedule, self.client_manager, self.validator, self.pool, self.config, self.step_limits
        )


class RunInitializer:
    def __init__(
        self, options: RunOptions, config: Config, directory: RunDirectory, evaluator: TestSetEvaluator
    ) -> None:
        self._options, self._config, self._directory = options, config, directory
        self._observer, self._evaluator = options.observer, evaluator

    def initialize_run(self, executor: ClientExecutor, model_pools: ModelPoolProvider) -> InitializedRun:
        options, config, directory, observer = self._options, self._config, self._directory, self._observer
        stages = plan_stages(options.strategy, config)
        check_available_memory(config, stages)
        state = self._load_state()

        observer.preparing("reading the corpora")
        held_out = self._load_held_out_sets(state)
        membership = self._describe_membership(state)
        client_manager = ClientManager(
            executor,
            config,
            options.cancellation,
            observer.notice,
            directory.path,
            options.get_online_nodes,
            membership,
        )
        responses = client_manager.join_clients(self._create_join_requests(held_out, None))
        self._report_corpus_problems(responses, is_resumed=state is not None)
        fingerprints = held_out.describe_contents() | {
            f"client {name}": f"{response.pair_count} pairs ({response.fingerprint[:16]})"
            for name, response in responses.items()
        }
        if state:
            self._check_fingerprints(state.progress, fingerprints)
            vocabulary = get_model_family(config.model).read_vocabulary(directory.vocabulary_file)
            if membership and config.languages != directory.config.languages:
                vocabulary = extend_vocabulary(config, vocabulary, observer.notice)
        else:
            observer.preparing("building the vocabulary")
            pair_counts = {name: response.pair_count for name, response in responses.items()}
            vocabulary = build_vocabulary(config, client_manager, pair_counts, observer.notice)
        spec_json = ModelSpec.from_config(config, vocabulary, config.hardware).model_dump_json()
        client_manager.join_clients(self._create_join_requests(held_out, spec_json))
        pool = model_pools.get_pool(spec_json)
        validator = Validator(pool, held_out.valid, config.language_pair, config)
        state = state or self._create_state(pool, validator, held_out, fingerprints)
        with pool.acquire_model() as instance:
            layout = instance.flat.layout
        if membership and sum(math.prod(shape) for _, shape in layout) > len(state.parameters):
            state.grow_layout(layout, pool.create_initial_parameters(derive_seed(config.seed, "model"), None))
        state.adopt_layout(layout)

        step_limits = StepLimits(config.step_limits, bool(options.get_online_nodes), observer.notice)
        run = InitializedRun(
            config, directory, stages, state, client_manager, step_limits, pool, validator, held_out.test
        )
        self._set_budget(run)
        for stage in stages:  # reject a stage whose share is too small now, not hours later
            run.create_round_runner(
                stage, state.progress.budget * stage.share / sum(other.share for other in stages)
            )
        return run

    def _load_state(self) -> TrainingState | None:
        directory = self._directory
        state = load_checkpoint(
            directory.checkpoint_directory, self._config.hardware.device, self._observer.notice
        )
        if state is None and directory.result_file.exists():
            raise FedmtError(
                f"the run in {directory.path} has finished, and has no checkpoint to resume from"
            )
        if state is None and self._options.resume:
            self._observer.notice(f"{directory.path} has no checkpoint, so the run starts from the beginning")
        return state

    def _describe_membership(self, state: TrainingState | None) -> Membership | None:
        if not (state and self._options.get_online_nodes):
            return None
        progress, records = state.progress, self._directory.read_metadata().clients
        missing_names = {missed.client for missed in progress.missed if missed.last_round == progress.round}
        departed_names = self._config.clients.keys() - self._options.config.clients.keys()
        return Membership(records, departed_names, records.keys() - missing_names)

    def _load_held_out_sets(self, state: TrainingState | None) -> HeldOutSets:
        config = self._config
        if state and state.progress.keeps_stored_sets:
            return read_stored_sets(self._directory)
        if state is None:
            reject_misaligned_sets(config)
        elif config.model.start:  # the ancestors' corpora, which a drawn set depends on, may be gone
            drawn = [name for name in ("valid", "test") if getattr(config, name) is None]
            stored = {
                name: Corpus.model_validate(describe_stored_set(self._directory.path, name, config))
                for name in drawn
            }
            config = config.model_copy(update=stored)
        held_out = load_held_out_sets(config)
        for name, pairs in (("validation", held_out.valid), ("test", held_out.test)):
            for warning in summarize_warnings(pairs.warnings):
                self._observer.notice(f"the {name} set: {warning}")
            if dropped := describe_dropped(pairs.dropped):
                self._observer.notice(f"dropped from the {name} set: {dropped}")
        return held_out

    def _check_fingerprints(self, progress: TrainingProgress, fingerprints: dict[str, str]) -> None:
        if self._options.get_online_nodes:  # a site may be absent, or may have joined since
            clients = {key: value for key, value in fingerprints.items() if key.startswith("client ")}
            progress.data_fingerprints = clients | progress.data_fingerprints
            fingerprints = progress.data_fingerprints | fingerprints
        if not progress.are_fingerprints_outdated:
            reject_changes("data", progress.data_fingerprints, fingerprints)
        elif changes := describe_changes(progress.data_fingerprints, fingerprints):
            self._observer.notice(
                "fedmt 0.1.0 started this run, and its corpora now yield other pairs. It resumes on those, "
                f"and keeps its validation and test sets:\n{changes}"
            )
        progress.data_fingerprints, progress.are_fingerprints_outdated = fingerprints, False

    def _create_join_requests(self, held_out: HeldOutSets, spec_json: str | None) -> dict[str, JoinRequest]:
        config, hashes, requests = self._config, held_out.compute_hashes(), {}
        for name, corpus in config.clients.items():
            training = None
            if spec_json:
                training = TrainingSetup(
                    model_spec_json=spec_json,
                    language_pair=config.get_language_pair(corpus.language or name),
                    batch=config.batch,
                    update_encoding=config.transfer,
                    seed=config.seed,
                )
            requests[name] = JoinRequest(
                target_language=config.target,
                shared_language=config.shared_language,
                filters=config.filters,
                held_out_hashes=hashes,
                shots=self._options.strategy.shots,
                training=training,
            )
        return requests

    def _report_corpus_problems(self, responses: Mapping[str, JoinResponse], is_resumed: bool) -> None:
        for name, response in responses.items():
            if name in self._config.target_clients and not is_resumed:
                reject_misaligned_corpus(f"client {name}", response.alignment_problems)
            for warning in summarize_warnings(response.warnings, max_count=20):
                self._observer.notice(f"client {name}: {warning}")
            if problems := "; ".join(map(str, response.alignment_problems[:3])):
                self._observer.notice(f"client {name} may be misaligned: {normalize_text(problems)}")

    def _create_state(
        self, pool: ModelPool, validator: Validator, held_out: HeldOutSets, fingerprints: dict[str, str]
    ) -> TrainingState:
        config, directory, baseline_scores = self._config, self._directory, None
        weights = RunDirectory(Path(config.model.start)).get_parent_weights() if config.model.start else None
        if weights or config.model.is_pretrained:
            self._observer.preparing("scoring the pretrained baseline")
            _, baseline_scores = self._evaluator.evaluate_weights(
                held_out.test, pool.spec.vocabulary, weights
            )
        parameters = pool.create_initial_parameters(derive_seed(config.seed, "model"), weights)
        progress = TrainingProgress(
            budget=config.budget.batches,
            data_fingerprints=fingerprints,
            parameter_layout=None,
            start_valid_loss=validator.compute_loss(parameters),
            start_test=baseline_scores,
        )
        for files, pairs in (
            (directory.valid_files, held_out.valid),
            (directory.test_files[::2], held_out.test),
        ):
            for file, lines in zip(
                files, pairs.orient_sides(config.language_pair, config.shared_language), strict=True
            ):
                write_lines(file, lines)
        return TrainingState.from_parameters(progress, parameters, directory.path)

    def _set_budget(self, run: InitializedRun) -> None:
        progress, requested = run.state.progress, self._config.budget
        if requested.minutes is None:
            budget = requested.batches
        elif progress.minutes:
            budget = round(progress.budget * requested.minutes / progress.minutes)
        else:
            self._observer.preparing("timing a few rounds, to convert budget.minutes to batches")
            batches_per_second = _measure_throughput(run, max_seconds=min(5, 3 * requested.minutes))
            budget = math.ceil(batches_per_second * 60 * requested.minutes * _TRAINING_TIME_FRACTION)
        if budget > progress.budget:
            progress.stage.is_done = False
        progress.budget, progress.minutes = budget, requested.minutes


def _measure_throughput(run: InitializedRun, max_seconds: float) -> float:
    """Batches per second of pooled training, on a copy of the state."""
    progress = run.state.progress.model_copy(deep=True)
    state = TrainingState.from_parameters(progress, run.state.parameters.clone(), run.directory.path)
    runner = run.create_round_runner(Stage().adapt_to_model(run.config.model), math.inf)
    for _ in range(3):  # the first rounds also build the workers' models
        runner.run_round(state)
    start_time, start_batches = time.monotonic(), progress.batches
    while runner.run_round(state) and time.monotonic() - start_time < max_seconds:
        pass
    return (progress.batches - start_batches) / (time.monotonic() - start_time)
