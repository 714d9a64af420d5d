"""Training a comparison's runs, each in a child process so that failures are isolated."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar

import psutil

from fedmt.comparison.plan import ComparisonPlan, Manifest, RunSpec
from fedmt.config.corpus import Corpus
from fedmt.config.loader import describe_stored_set, dump_config, load_config
from fedmt.config.schema import Config
from fedmt.core.cancellation import CancellationToken, SignalError
from fedmt.core.filesystem import lock_directory, write_atomically
from fedmt.errors import FedmtError
from fedmt.storage.resume_checks import describe_changes, flatten_settings, reject_changes
from fedmt.storage.run_directory import RunDirectory
from fedmt.storage.schemas import StoredDocument, reject_misaligned_corpus

MANIFEST_FILE, RUNS_DIRECTORY, LOGS_DIRECTORY = "comparison.json", "runs", "logs"
_MEMORY_BYTES_PER_RUN = 2**30


class DataFingerprints(StoredDocument):
    """logs/data.json"""

    kind: ClassVar = "comparison_data"

    fingerprints: dict[str, str]
    are_outdated: bool = False  # the readers of format 1 yielded other pairs for some files


def run_plan(
    plan: ComparisonPlan,
    directory: Path,
    max_concurrent_runs: int | None,
    allow_code: bool,
    log_message: Callable[[str], None],
) -> None:
    if max_concurrent_runs is not None and max_concurrent_runs < 1:
        raise FedmtError(f"jobs is {max_concurrent_runs}, expected at least 1")
    manifest_file, log_directory = directory / MANIFEST_FILE, directory / LOGS_DIRECTORY
    with _lock_comparison_directory(directory):
        if manifest_file.exists():
            Manifest.read_file(manifest_file)  # rejects a newer format before anything is written
        _write_run_configs(plan, directory, log_message)
        specs = [spec for spec, _ in plan.runs]
        write_atomically(manifest_file, Manifest(cells=specs).model_dump_json(indent=2))
        pending_runs = [
            spec
            for spec in specs
            if not RunDirectory(directory / RUNS_DIRECTORY / spec.name).result_file.exists()
        ]
        max_concurrent_runs = max_concurrent_runs or _compute_max_concurrent_runs(plan.base)
        log_message(
            f"{len(pending_runs)} of {len(specs)} runs to train, {max_concurrent_runs} at a time; "
            f"their logs are in {log_directory}"
        )
        _train_runs(pending_runs, directory, max_concurrent_runs, allow_code, log_message)


@contextmanager
def _lock_comparison_directory(directory: Path) -> Iterator[None]:
    if directory.is_file() or (any(directory.glob("[!.]*")) and not (directory / LOGS_DIRECTORY).is_dir()):
        raise FedmtError(
            f"{directory} already exists and is not a comparison directory: choose another --out"
        )
    (directory / LOGS_DIRECTORY).mkdir(parents=True, exist_ok=True)
    with lock_directory(directory, f"{directory} is locked by another comparison"):
        yield


def _write_run_configs(plan: ComparisonPlan, directory: Path, log_message: Callable[[str], None]) -> None:
    """Writes no configuration until all have been validated against the stored ones."""
    vocabulary_file, held_out_corpora = _prepare_shared_data(plan, directory, log_message)
    log_directory, config_texts = directory / LOGS_DIRECTORY, {}
    for spec, config in plan.runs:
        config = _adapt_for_concurrency(config, plan.base, vocabulary_file).model_copy(
            update=held_out_corpora
        )
        run = RunDirectory(directory.absolute() / RUNS_DIRECTORY / spec.name)
        config_file = log_directory / f"{spec.name}.yaml"
        if run.path.exists() and config_file.exists():
            _reject_changed_settings(load_config(config_file), config, directory)
        if run.checkpoint_directory.exists():  # a resumed run keeps its stored held-out sets
            stored_corpora = {
                name: Corpus.model_validate(describe_stored_set(run.path, name, config))
                for name in held_out_corpora
            }
            config = config.model_copy(update=stored_corpora)
        config_texts[config_file] = dump_config(config, log_directory)
    for config_file, text in config_texts.items():
        write_atomically(config_file, text)


def _prepare_shared_data(
    plan: ComparisonPlan, directory: Path, log_message: Callable[[str], None]
) -> tuple[Path | None, dict[str, Corpus]]:
    """Returns the vocabulary file and the sampled held-out sets, which runs share whatever they override."""
    from fedmt.corpus.held_out import load_held_out_sets, reject_misaligned_sets
    from fedmt.corpus.held_out_files import write_held_out_set
    from fedmt.corpus.pairs import summarize_warnings
    from fedmt.corpus.training import open_training_corpus
    from fedmt.models.registry import get_model_family

    base_config = plan.base
    held_out_sets = load_held_out_sets(base_config)
    corpora = {
        name: open_training_corpus(
            corpus,
            corpus.language or name,
            base_config.shared_language,
            base_config.filters,
            held_out_sets.compute_hashes(),
        )
        for name, corpus in base_config.clients.items()
    }
    fingerprints = held_out_sets.describe_contents() | {
        f"client {name}": corpus.fingerprint[:16] for name, corpus in corpora.items()
    }
    fingerprint_file, vocabulary_file = (
        directory / LOGS_DIRECTORY / "data.json",
        directory / "vocabulary.json",
    )
    has_runs = any((directory / RUNS_DIRECTORY).glob("*"))
    stored = DataFingerprints(fingerprints=fingerprints)
    if has_runs and fingerprint_file.exists():
        stored = DataFingerprints.read_file(fingerprint_file)
    if changes := describe_changes(stored.fingerprints, fingerprints):
        runs = (RunDirectory(directory / RUNS_DIRECTORY / spec.name) for spec, _ in plan.runs)
        # A new run would have other pairs than the runs that it is compared with.
        if not stored.are_outdated or not all(
            run.checkpoint_directory.exists() or run.result_file.exists() for run in runs
        ):
            reject_changes("data", stored.fingerprints, fingerprints)
        log_message(f"fedmt 0.1.0 started this comparison, and its corpora now yield other pairs:\n{changes}")
    else:
        write_atomically(fingerprint_file, DataFingerprints(fingerprints=fingerprints).model_dump_json())
    for name, corpus in corpora.items():
        for warning in summarize_warnings(corpus.warnings):
            log_message(f"client {name}: {warning}")
    if not has_runs:
        reject_misaligned_sets(base_config)
        for name in base_config.target_clients:
            reject_misaligned_corpus(f"client {name}", corpora[name].alignment_problems)
    held_out_corpora = {
        name: write_held_out_set(held_out_sets, name, base_config, directory.absolute())
        for name in ("valid", "test")
        if getattr(base_config, name) is None
    }
    model = base_config.model
    if model.is_pretrained or any(getattr(model, key) for key in model.server_paths):
        return None, held_out_corpora
    if not (has_runs and vocabulary_file.exists()):
        write_atomically(
            vocabulary_file, get_model_family(model).build_local_vocabulary(base_config, corpora)
        )
    return vocabulary_file.absolute(), held_out_corpora


def _adapt_for_concurrency(config: Config, base_config: Config, vocabulary_file: Path | None) -> Config:
    """Defaults to one core per run: concurrent runs idle less than concurrent clients, with equal results."""
    hardware = config.hardware.model_copy(update={"workers": config.hardware.workers or 1})
    model = config.model
    if not model.is_pretrained:
        hardware = hardware.model_copy(update={"threads": hardware.threads or 1})
        if vocabulary_file and getattr(model, "vocabulary", None) == getattr(
            base_config.model, "vocabulary", None
        ):
            model = model.model_copy(update={"pieces": str(vocabulary_file)})
    runtime = "ray" if config.ray.address else "local"
    return config.model_copy(update={"hardware": hardware, "model": model, "runtime": runtime})


def _reject_changed_settings(stored_config: Config, requested_config: Config, directory: Path) -> None:
    """Corpora are compared by fingerprint instead, and paths by file name, so that `directory` may move."""
    settings = (
        config.map_paths(lambda path: Path(path).name).model_dump(
            mode="json", exclude={"clients", "valid", "test"}
        )
        for config in (stored_config, requested_config)
    )
    try:
        reject_changes("settings", *map(flatten_settings, settings))
    except FedmtError as error:
        raise FedmtError(
            f"{directory} contains a different comparison, so choose another --out: {error}"
        ) from None


def _compute_max_concurrent_runs(config: Config) -> int:
    if config.model.is_pretrained:
        return 1
    core_count = os.process_cpu_count() or 1
    cores_per_run = (config.hardware.threads or 1) * (config.hardware.workers or 1)
    return max(
        1, min(core_count // cores_per_run, psutil.virtual_memory().available // _MEMORY_BYTES_PER_RUN)
    )


def _train_runs(
    pending_runs: list[RunSpec],
    directory: Path,
    max_concurrent_runs: int,
    allow_code: bool,
    log_message: Callable[[str], None],
) -> None:
    processes: dict[str, subprocess.Popen[bytes]] = {}
    cancellation, run_count = CancellationToken(), len(pending_runs)
    try:
        with cancellation.handle_signals():
            while pending_runs or processes:
                cancellation.raise_if_cancelled()
                if pending_runs and len(processes) < max_concurrent_runs:
                    name = pending_runs.pop(0).name
                    processes[name] = _start_run_process(directory, name, allow_code)
                    continue
                time.sleep(0.05)
                for name in [name for name, process in processes.items() if process.poll() is not None]:
                    cancellation.raise_if_cancelled()
                    outcome = _record_outcome(directory, name, processes.pop(name).returncode)
                    log_message(
                        f"[{run_count - len(pending_runs) - len(processes)}/{run_count}] {name}: {outcome}"
                    )
    except SignalError as error:
        error.args = (f"{error}\nRun the same command to resume.",)
        raise
    finally:
        for process in processes.values():
            assert process.stdin
            process.stdin.close()  # the child saves a checkpoint and exits
        for process in processes.values():
            process.wait()


def _start_run_process(directory: Path, name: str, allow_code: bool) -> subprocess.Popen[bytes]:
    log_directory, run_directory = directory / LOGS_DIRECTORY, directory / RUNS_DIRECTORY / name
    (log_directory / f"{name}.failed").unlink(missing_ok=True)
    arguments = [
        "train",
        log_directory / f"{name}.yaml",
        "--out",
        run_directory,
        *["--resume"] * run_directory.exists(),
        *["--allow-code"] * allow_code,
    ]
    with (log_directory / f"{name}.log").open("wb") as log_file:
        # A new session, so that Ctrl-C reaches the child only once, through this process.
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "fedmt.cli.child_process", *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=log_file,
            stderr=log_file,
            start_new_session=True,
        )


def _record_outcome(directory: Path, name: str, exit_code: int) -> str:
    """Stores the reason of a failure, and returns the outcome as a log message."""
    if exit_code == 0:
        return f"validation chrF++ {RunDirectory(directory / RUNS_DIRECTORY / name).result.valid_chrf:.1f}"
    log_text = (directory / LOGS_DIRECTORY / f"{name}.log").read_text("utf-8", "replace")
    _, error_prefix, error_message = log_text.rpartition("fedmt: ")
    reason = error_message.strip() if error_prefix else f"exited with code {exit_code}"
    write_atomically(directory / LOGS_DIRECTORY / f"{name}.failed", reason)
    return f"failed: {reason}"
