"""A whole run at the server: initialize or resume, train, score the test set, and write the result."""

import time

from fedmt.compute.hardware import configure_threads
from fedmt.config.schema import Config
from fedmt.core.filesystem import write_atomically, write_lines
from fedmt.corpus.pairs import Pairs
from fedmt.models.pool import ModelPoolProvider
from fedmt.server.executors.base import ClientExecutor
from fedmt.server.training.evaluation import TestSetEvaluator
from fedmt.server.training.loop import TrainingLoop
from fedmt.server.training.options import RunOptions, resolve_config
from fedmt.server.training.run_initializer import RunInitializer
from fedmt.server.training.run_records import RunRecords
from fedmt.server.training.state import TrainingProgress
from fedmt.storage.run_directory import RunDirectory, WeightsFile
from fedmt.storage.run_lock import lock_run_directory
from fedmt.storage.schemas import Result


def run_training(options: RunOptions, executor: ClientExecutor, model_pools: ModelPoolProvider) -> None:
    with lock_run_directory(options.output_directory, options.resume) as directory:
        config = resolve_config(options, directory)
        with configure_threads(config.hardware):
            TrainingRun(options, config, directory).execute_run(executor, model_pools)


class TrainingRun:
    def __init__(self, options: RunOptions, config: Config, directory: RunDirectory) -> None:
        self._options, self._config, self._directory = options, config, directory
        self._observer, self._evaluator = options.observer, TestSetEvaluator(config)

    def execute_run(self, executor: ClientExecutor, model_pools: ModelPoolProvider) -> None:
        try:
            trained = self._train_model(executor, model_pools)
        finally:
            model_pools.release_models()
        if trained:
            self._finish_run(*trained)

    def _train_model(
        self, executor: ClientExecutor, model_pools: ModelPoolProvider
    ) -> tuple[TrainingProgress, Pairs, str] | None:
        """The progress, test set and vocabulary, so that the tensors are freed. None if already finished."""
        config, directory = self._config, self._directory
        run = RunInitializer(self._options, config, directory, self._evaluator).initialize_run(
            executor, model_pools
        )
        progress = run.state.progress
        if directory.is_finished and progress.stage.is_done and progress.stage.index == len(run.stages) - 1:
            self._observer.notice(f"the run in {directory.path} had already finished")
            return None
        if directory.result_file.exists():
            directory.extension_marker.touch()
        (records := RunRecords(run)).write_changes()
        self._observer.started(records.metadata, progress.budget)
        TrainingLoop(run, records, self._observer, self._options.start_time).run_stages()
        return progress, run.test_set, run.pool.spec.vocabulary

    def _finish_run(self, progress: TrainingProgress, test_set: Pairs, vocabulary: str) -> None:
        self._observer.preparing("translating the test set")
        directory, start_time, best = self._directory, time.monotonic(), progress.best_metrics
        hypotheses, scores = self._evaluator.evaluate_weights(
            test_set, vocabulary, WeightsFile(directory.training_model_file)
        )
        result = Result(
            strategy=self._options.strategy.name,
            seed=self._config.seed,
            batches=progress.batches,
            rounds=progress.round,
            seconds=round(progress.seconds + time.monotonic() - start_time, 2),
            bytes=progress.bytes,
            chosen_batches=best.batches,
            valid_chrf=best.valid_chrf,
            valid_loss=best.valid_loss,
            start_valid_loss=progress.start_valid_loss,
            weights=progress.total_weight_sums.compute_means(),
            last_weights=progress.weights,
            missed=progress.missed,
            test=scores,
            start_test=progress.start_test,
        )
        directory.training_model_file.replace(directory.model_file)
        write_lines(directory.test_files[1], hypotheses)
        write_atomically(directory.result_file, result.model_dump_json(indent=2))
        directory.extension_marker.unlink(missing_ok=True)
