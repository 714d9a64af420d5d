"""Cache of processed corpora, keyed by a digest of all their dependencies."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from fedmt.config.corpus import Corpus
from fedmt.core.filesystem import get_cache_directory
from fedmt.corpus.archives import MAX_BYTES, open_binary_file
from fedmt.corpus.discovery import list_paths, locate_file
from fedmt.errors import FedmtError

# Another version of these packages may read, clean or tokenize the same file differently.
_SOURCE_FILES = sorted(
    file
    for package in ("config", "core", "corpus", "models", "storage", "tokenization")
    for file in (Path(__file__).parents[1] / package).rglob("*.py")
)
_SOURCE_DIGEST = hashlib.sha256(b"".join(map(Path.read_bytes, _SOURCE_FILES))).hexdigest()


def list_corpus_dependencies(corpus: Corpus, default_split: str | None = "train") -> list[object]:
    """A corpus's settings and the digests of its files, for use in a cache key."""
    dependencies: list[object] = [corpus.model_dump(mode="json")]
    for part in corpus.iterate_parts():
        paths = [locate_file(name) for name in part.list_paths()]
        if part.dataset and Path(part.dataset).is_dir():
            paths = [Path(part.dataset)]
        elif part.dataset:
            from fedmt.corpus.readers.hub_datasets import list_dataset_files

            paths = list_dataset_files(part.dataset, part, default_split)
        for path in paths:
            if (files := list_paths(path)) == [path]:
                dependencies.append((str(path), _compute_file_digest(path)))
            else:  # a discovered file that cannot be a corpus is still named in a warning
                dependencies += [
                    (str(file), _is_readable(file) and _compute_file_digest(file)) for file in files
                ]
    return dependencies


def get_or_build_entry(dependencies: object, build_entry: Callable[[Path], None]) -> Path:
    """The entry's directory. On a cache miss, `build_entry` writes it while concurrent callers block."""
    key = hashlib.sha256(json.dumps([_SOURCE_DIGEST, dependencies]).encode()).hexdigest()[:32]
    try:
        entry_directory = get_cache_directory("corpora") / key
        staging_directory = entry_directory.with_suffix(".partial")
        with FileLock(entry_directory.with_suffix(".lock")):
            if not entry_directory.exists():
                try:
                    staging_directory.mkdir(exist_ok=True)
                    build_entry(staging_directory)
                    staging_directory.rename(entry_directory)
                finally:
                    shutil.rmtree(staging_directory, ignore_errors=True)
    except OSError as error:
        raise FedmtError(
            f"cannot write to the cache ({error}): set FEDMT_CACHE to a writable directory with free space"
        ) from None
    return entry_directory


def _is_readable(path: Path) -> bool:
    return path.is_file() and path.stat().st_size <= MAX_BYTES and os.access(path, os.R_OK)


def _compute_file_digest(path: Path) -> str:
    if path.exists() and not path.is_file():
        raise FedmtError(
            f"{path} is a pipe or a device, but a corpus is read twice: save it as a regular file"
        )
    with open_binary_file(path) as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
