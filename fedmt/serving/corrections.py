"""Corrected translations, as a JSON Lines corpus that is only appended to."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from fedmt.core.language_pair import LanguagePair
from fedmt.errors import FedmtError

MAX_CORRECTIONS_BYTES = 2**28
MAX_CORRECTION_LENGTH = 5000  # characters on each side
_MAX_RECORD_BYTES = 16 * MAX_CORRECTION_LENGTH


@dataclass(frozen=True)
class CorrectionsFile:
    path: Path
    language_pair: LanguagePair

    def append_pair(self, source: str, translation: str) -> None:
        """It is on disk when this returns."""
        record = dict(zip(self.language_pair, (source, translation), strict=True))
        line = (json.dumps(record, ensure_ascii=False) + "\n").encode(errors="replace")
        with (
            FileLock(self.path.with_name(f".{self.path.name}.lock")),  # several servers may share a run
            open(
                self.path, "a+b", buffering=0, opener=lambda path, flags: os.open(path, flags, 0o600)
            ) as file,
        ):
            if (size := file.seek(0, os.SEEK_END)) > MAX_CORRECTIONS_BYTES:
                raise FedmtError(
                    f"The corrections file has reached its limit of {MAX_CORRECTIONS_BYTES >> 20} MiB"
                )
            file.seek(max(0, size - _MAX_RECORD_BYTES))
            if last_line := file.read().rpartition(b"\n")[2]:
                if _is_interrupted_write(last_line):
                    file.truncate(size := size - len(last_line))
                else:  # an editor saved the file without a final line break
                    line = b"\n" + line
            try:
                if file.write(line) != len(line):
                    raise OSError("the disk is full")
                os.fsync(file.fileno())
            except OSError:
                file.truncate(size)
                raise
        if not size and os.name == "posix":  # a new file's directory entry is synchronized separately
            descriptor = os.open(self.path.parent, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def _is_interrupted_write(line: bytes) -> bool:
    """Such a record was never acknowledged, and would make the whole corpus unreadable."""
    try:
        json.loads(line)
    except ValueError:
        return line.startswith((b"{", b"\0"))
    return False
