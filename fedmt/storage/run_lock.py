"""Locking a run directory for exclusive writing, without overwriting another run."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fedmt.core.filesystem import lock_directory, write_atomically
from fedmt.core.version import __version__
from fedmt.errors import FedmtError
from fedmt.storage.run_directory import RunDirectory
from fedmt.storage.schemas import RunMetadata


@contextmanager
def lock_run_directory(path: Path, resume: bool) -> Iterator[RunDirectory]:
    directory, path_existed = RunDirectory(path), path.exists()
    is_run = directory.metadata_file.exists()
    if path_existed and not is_run and (path.is_file() or any(path.glob("[!.]*"))):
        raise FedmtError(f"{path} already exists and is not a run directory: choose another --out")
    path.mkdir(parents=True, exist_ok=True)
    with lock_directory(path, f"another process is training in {path}") as lock_file:
        try:
            is_run = directory.metadata_file.exists()
            if is_run and not resume:
                raise FedmtError(f"{path} contains an earlier run: choose another --out, or pass --resume")
            # safetensors writes through a temporary file of its own.
            for temporary_file in (*path.glob("**/.*.partial"), *path.glob("**/.tmp??????")):
                temporary_file.unlink()
            if not is_run:
                write_atomically(directory.metadata_file, RunMetadata(fedmt=__version__).model_dump_json())
            yield directory
        except BaseException:
            # Remove the files of a run that never started, so that they do not block a retry.
            if not is_run and not directory.checkpoint_directory.exists():
                for file in (
                    directory.metadata_file,
                    directory.config_file,
                    directory.vocabulary_file,
                    *directory.valid_files,
                    *directory.test_files,
                    lock_file,
                ):
                    with suppress(OSError):  # Windows cannot delete the held lock file
                        file.unlink()
                if not path_existed:
                    with suppress(OSError):
                        path.rmdir()
            raise
