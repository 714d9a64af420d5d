"""The sentences that a continued run's ancestors were trained on."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from fedmt.core.filesystem import get_cache_directory
from fedmt.corpus.cleaning import compute_sentence_hashes
from fedmt.corpus.held_out_files import read_stored_sets
from fedmt.corpus.training import (
    METADATA_FILE_NAME,
    PAIRS_FILE_NAME,
    TrainingCorpus,
    limit_shots,
    open_training_corpus,
)
from fedmt.errors import FedmtError
from fedmt.storage.run_directory import RunDirectory


def read_ancestor_hashes(parent_directory: Path) -> set[bytes]:
    """Hashes of both sides of every training pair of the parent run and of its ancestors.

    A run directory stores no helper's text or hashes, so the pairs are read again on this machine.
    """
    return {
        digest
        for run in _iterate_ancestors(parent_directory)
        for client_name in run.config.clients
        for digest in compute_sentence_hashes(_find_training_corpus(run, client_name))
    }


def _iterate_ancestors(directory: Path | None) -> Iterator[RunDirectory]:
    visited_directories = set()
    while directory and directory.resolve() not in visited_directories:
        visited_directories.add(directory.resolve())
        run = RunDirectory(directory)
        if not run.metadata_file.exists():
            raise _build_unknown_data_error(f"the ancestor run {directory} does not exist")
        yield run
        directory = Path(run.config.model.start) if run.config.model.start else None


def _find_training_corpus(run: RunDirectory, client_name: str) -> TrainingCorpus:
    config, record = run.config, run.read_metadata().clients.get(client_name)
    if record is None:
        raise _build_unknown_data_error(f"{run.path} has no record of the client '{client_name}'")
    corpus = limit_shots(config.clients[client_name], config.target, config.strategy.get("shots"))
    with suppress(FedmtError, OSError):
        held_out_hashes = read_stored_sets(run).compute_hashes()
        training_corpus = open_training_corpus(
            corpus, record.language, config.shared_language, config.filters, held_out_hashes
        )
        if training_corpus.fingerprint[:16] == record.fingerprint or (
            not record.fingerprint and len(training_corpus) == record.pairs
        ):
            return training_corpus
    # The corpus files have moved or changed since, but the cache may still contain the pairs.
    for metadata_file in get_cache_directory("corpora").glob(f"*/{METADATA_FILE_NAME}"):
        metadata = json.loads(metadata_file.read_bytes())
        if record.fingerprint and metadata["fingerprint"].startswith(record.fingerprint):
            return TrainingCorpus(
                metadata_file.with_name(PAIRS_FILE_NAME), metadata["size"], {}, metadata["fingerprint"], []
            )
    raise _build_unknown_data_error(
        f"the corpus of client '{client_name}' of {run.path} is missing or has changed"
    )


def _build_unknown_data_error(cause: str) -> FedmtError:
    return FedmtError(
        f"cannot determine which pairs the model was trained on, because {cause}: "
        "set `valid` and `test` to pairs that it has not seen"
    )
