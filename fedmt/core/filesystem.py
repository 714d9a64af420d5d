"""The cache directory, directory locks and atomic writes."""

import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from fedmt.errors import FedmtError


def get_cache_directory(name: str) -> Path:
    """Create it readable only by the current user, since it may contain a corpus."""
    directory = Path(os.environ.get("FEDMT_CACHE") or user_cache_path("fedmt")) / name
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    return directory


@contextmanager
def lock_directory(directory: Path, error_message: str) -> Iterator[Path]:
    """Yield the lock file. Raise FedmtError(`error_message`) if the directory is already locked."""
    try:
        lock = FileLock(file := directory / ".lock").acquire(blocking=False)
    except Timeout:
        raise FedmtError(error_message) from None
    with lock:
        yield file


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary file that replaces `path` if the block succeeds. A private file stays private."""
    temporary_file = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        temporary_file.touch()
        temporary_file.chmod(mode := (path if path.exists() else temporary_file).stat().st_mode | 0o200)
        yield temporary_file
        temporary_file.chmod(mode)  # safetensors replaces the file with one of mode 0600, whatever the umask
        with temporary_file.open("ab") as file:
            os.fsync(file.fileno())
        temporary_file.replace(path)
    finally:
        temporary_file.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes | str) -> None:
    with replace_atomically(path) as temporary_file:
        temporary_file.write_bytes(content.encode() if isinstance(content, str) else content)


def write_lines(path: Path, lines: Iterable[str]) -> None:
    write_atomically(path, "".join(f"{line}\n" for line in lines))
