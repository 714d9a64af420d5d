"""The training loop: stages of rounds, with validations and checkpoints between them."""

import math
import time

from fedmt.compute.flat_tensors import compute_norm
from fedmt.compute.tensor_files import save_tensors
from fedmt.core.cancellation import ResumableError
from fedmt.core.filesystem import write_lines
from fedmt.observer import Observer
from fedmt.server.training.checkpoints import save_checkpoint
from fedmt.server.training.round_runner import DivergenceError, RoundRunner
from fedmt.server.training.run_initializer import InitializedRun
from fedmt.server.training.run_records import RunRecords
from fedmt.server.training.state import UNITS_PER_BATCH, StageProgress, WeightSums
from fedmt.server.training.tensorboard_logger import TensorBoardLogger
from fedmt.storage.optuna_database import write_studies
from fedmt.storage.schemas import Metrics
from fedmt.strategies.fedavg_optuna import SAMPLE_RANGE
from fedmt.strategies.schedule import compute_stage_budget

_MAX_CHECKPOINT_TIME_FRACTION = 0.04


class TrainingLoop:
    def __init__(
        self, run: InitializedRun, records: RunRecords, observer: Observer, start_time: float
    ) -> None:
        self._records = records
        self._run, self._state, self._progress = run, run.state, run.state.progress
        self._config, self._directory, self._observer = run.config, run.directory, observer
        self._time_origin = start_time - self._progress.seconds
        self._next_checkpoint_time = 0.0
        self._written_study_count = 0
        self._tensorboard = (
            TensorBoardLogger(run.directory.tensorboard_directory, self._progress.metrics)
            if run.config.tensorboard
            else None
        )

    def run_stages(self) -> None:
        if self._progress.start_test and not self._progress.metrics:
            self._validate_model("start")  # a pretrained baseline is kept unless training beats it
        self._save_checkpoint()
        # These files may be ahead of the checkpoint that the run resumes from.
        self._write_metrics()
        self._write_model()
        try:
            self._run_stage()
            while self._progress.stage.index < len(self._run.stages) - 1:
                self._advance_stage()
                self._run_stage()
        finally:
            if self._tensorboard:
                self._tensorboard.close()

    def _advance_stage(self) -> None:
        state, progress = self._state, self._progress
        state.parameters.copy_(state.best_parameters if self._should_stop_early() else state.ema_parameters)
        state.optimizer_state.clear()
        progress.stage = StageProgress(index=progress.stage.index + 1, start_cost_units=progress.cost_units)

    def _run_stage(self) -> None:
        stages, progress, stage_progress = self._run.stages, self._progress, self._progress.stage
        if stage_progress.is_done:
            return
        stage = stages[stage_progress.index]
        remaining_batches = progress.budget - stage_progress.start_cost_units / UNITS_PER_BATCH
        stage_budget = compute_stage_budget(stages, stage_progress.index, remaining_batches)
        stage_progress.planned_budget = stage_progress.planned_budget or stage_budget
        try:
            self._run_rounds(
                stage.name, self._run.create_round_runner(stage, stage_budget, stage_progress.planned_budget)
            )
        except ResumableError as error:
            # If every client sent infinities because the model has diverged, report that instead.
            self._check_divergence(self._run.validator.compute_loss(self._state.parameters))
            self._save_checkpoint()
            error.args = (f"{error}\nThe run is saved at round {progress.round}: continue with --resume.",)
            raise
        if not progress.metrics or progress.metrics[-1].round < progress.round:
            self._validate_model(stage.name)
        stage_progress.is_done = True
        self._save_checkpoint()

    def _run_rounds(self, stage_name: str, runner: RoundRunner) -> None:
        while not self._should_stop_early():
            due_count = self._count_due_validations()
            if not runner.run_round(self._state):
                return
            self._observer.advanced(self._progress.batches, self._progress.weights)
            if self._count_due_validations() > due_count:
                self._validate_model(stage_name)
            if time.monotonic() >= self._next_checkpoint_time:
                self._save_checkpoint()

    def _get_elapsed_seconds(self) -> float:
        return round(time.monotonic() - self._time_origin, 2)

    def _count_due_validations(self) -> int:
        return (
            self._progress.cost_units
            * self._config.validation.times
            // (UNITS_PER_BATCH * self._progress.budget)
        )

    def _should_stop_early(self) -> bool:
        return self._progress.stage.validations_without_improvement >= (
            self._config.validation.patience or math.inf
        )

    def _check_divergence(self, loss: float) -> None:
        # Uniform predictions have a cross-entropy of about 10. The negated comparison also catches NaN.
        if not loss < 3 * max(self._progress.start_valid_loss, 10):
            raise DivergenceError(self._progress.round)

    def _validate_model(self, stage_name: str) -> None:
        state, progress, validator = self._state, self._progress, self._run.validator
        self._check_divergence(valid_loss := validator.compute_loss(state.ema_parameters))
        uniform_weights = dict.fromkeys(sorted(self._config.clients), 1 / len(self._config.clients))
        metrics = Metrics(
            valid_loss=valid_loss,
            valid_chrf=validator.compute_chrf(state.ema_parameters),
            train_loss=progress.loss_sum / max(progress.token_sum, 1),
            stage=stage_name,
            round=progress.round,
            batches=progress.batches,
            seconds=self._get_elapsed_seconds(),
            bytes=progress.bytes,
            weights=progress.recent_weight_sums.compute_means() or uniform_weights,
            missed=[missed.model_copy() for missed in progress.missed],
        )
        progress.metrics.append(metrics)
        progress.loss_sum = progress.token_sum = 0
        progress.recent_weight_sums = WeightSums()
        if metrics.valid_chrf > progress.stage.best_chrf:
            progress.stage.best_chrf, progress.stage.validations_without_improvement = metrics.valid_chrf, 0
        else:
            progress.stage.validations_without_improvement += 1
        if progress.best_metrics is metrics:
            state.best_parameters.copy_(state.ema_parameters)
            self._write_model()
        self._write_metrics()
        if self._tensorboard:
            self._tensorboard.log_metrics(metrics)
        self._observer.validated(metrics)

    def _save_checkpoint(self) -> None:
        if not math.isfinite(compute_norm(self._state.parameters)):
            raise DivergenceError(self._progress.round)
        start_time, studies = time.monotonic(), self._progress.studies
        self._progress.seconds = self._get_elapsed_seconds()
        self._records.write_changes()
        save_checkpoint(self._state, self._directory.checkpoint_directory)
        if len(studies) > self._written_study_count:
            write_studies(studies, SAMPLE_RANGE, self._directory.study_file)
            self._written_study_count = len(studies)
        min_interval = (time.monotonic() - start_time) / _MAX_CHECKPOINT_TIME_FRACTION
        self._next_checkpoint_time = start_time + max(self._config.checkpoint.seconds, min_interval)

    def _write_model(self) -> None:
        if self._progress.metrics:
            with self._run.pool.acquire_model() as instance:
                tensors = instance.flat.split_by_name(self._state.best_parameters)
            save_tensors(tensors, self._directory.training_model_file)

    def _write_metrics(self) -> None:
        write_lines(
            self._directory.metrics_file, (metrics.model_dump_json() for metrics in self._progress.metrics)
        )
