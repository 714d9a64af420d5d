"""Uniform access to plain files, compressed files and archive members, with size limits."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from fedmt.errors import FedmtError

MAX_BYTES = 2**30
MAX_MEMBERS = 200_000
# A larger compressed file is decompressed twice: to measure it, then to read it.
_MAX_SINGLE_PASS_BYTES = 2**25

_DECOMPRESSORS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
}
_TAR_ABBREVIATIONS = {".tgz": ".gz", ".tbz2": ".bz2", ".txz": ".xz"}


@dataclass(frozen=True, eq=False)
class File:
    name: str
    open_stream: Callable[[], AbstractContextManager[IO[bytes]]]

    @classmethod
    def from_path(cls, path: Path, name: str | None = None) -> File:
        return cls(name or str(path), partial(open_binary_file, path))._wrap_if_compressed()

    @classmethod
    def from_bytes(cls, name: str, content: bytes) -> File:
        return cls(name, partial(io.BytesIO, content))

    def read_bytes(self) -> bytes:
        """The content, which is loaded into memory only once it is known to be at most `MAX_BYTES`."""
        with self.open_stream() as stream:
            # An uncompressed file's size is already checked, and a pipe can be read only once.
            if isinstance(stream, io.BufferedReader | io.BytesIO):
                return self._check_content(stream.read() if stream.seekable() else stream.read(MAX_BYTES + 1))
            content = self._check_content(stream.read(_MAX_SINGLE_PASS_BYTES))
            if (byte_count := len(content)) < _MAX_SINGLE_PASS_BYTES:
                return content
            while block := stream.read(2**22):
                check_size(byte_count := byte_count + len(block), self.name)
        with self.open_stream() as stream:
            return stream.read(byte_count)

    def _check_content(self, content: bytes) -> bytes:
        check_size(len(content), self.name)
        return content

    @cached_property
    def uncompressed_name(self) -> str:
        suffix = PurePosixPath(self.name).suffix
        if suffix.lower() in _TAR_ABBREVIATIONS:
            return self.name.removesuffix(suffix) + ".tar"
        return self.name.removesuffix(suffix) if suffix.lower() in _DECOMPRESSORS else self.name

    @cached_property
    def suffix(self) -> str:
        return PurePosixPath(self.uncompressed_name).suffix.lower()

    @property
    def is_archive(self) -> bool:
        if self.suffix != ".tar":
            return self.suffix == ".zip"
        # `.tar` is also the code of Tarahumara, and text has no NUL.
        with self.open_stream() as stream:
            return b"\0" in stream.read(tarfile.BLOCKSIZE)

    def _wrap_if_compressed(self) -> File:
        if self.name == self.uncompressed_name:
            return self
        suffix = PurePosixPath(self.name).suffix.lower()
        decompress = _DECOMPRESSORS[_TAR_ABBREVIATIONS.get(suffix, suffix)]

        @contextmanager
        def open_decompressed() -> Iterator[IO[bytes]]:
            with (
                self.open_stream() as compressed,
                convert_archive_errors(self.name),
                decompress(compressed) as stream,
            ):
                yield stream

        return File(self.name, open_decompressed)

    def list_members(self) -> list[File]:
        """The regular files of a zip or tar archive, sorted by name. Nothing is written to disk."""

        @contextmanager
        def open_member(open_stream: Callable[[], Any]) -> Iterator[IO[bytes]]:
            with convert_archive_errors(self.name), open_stream() as stream:
                yield stream

        with convert_archive_errors(self.name):
            members = dict(self._list_zip_members() if self.suffix == ".zip" else self._list_tar_members())
        return [
            File(f"{self.name}/{name}", partial(open_member, members[name]))._wrap_if_compressed()
            for name in sorted(members)
        ]

    def _list_zip_members(self) -> Iterator[tuple[str, Callable[[], Any]]]:
        check_zip_size(self)
        archive = zipfile.ZipFile(io.BytesIO(self.read_bytes()))
        return (
            (member.filename, partial(archive.open, member))
            for member in archive.infolist()
            if not member.is_dir()
        )

    def _list_tar_members(self) -> Iterator[tuple[str, Callable[[], Any]]]:
        archive, byte_count = tarfile.TarFile(fileobj=io.BytesIO(self.read_bytes())), 0
        for member_count, member in enumerate(archive, 1):
            check_member_count(member_count, self.name)
            check_size(
                byte_count := byte_count + member.size, self.name
            )  # a sparse file exceeds its stored size
            if member.isfile():
                yield member.name.removeprefix("./"), partial(archive.extractfile, member)


@contextmanager
def open_binary_file(path: Path) -> Iterator[io.BufferedReader]:
    try:
        check_size(path.stat().st_size, str(path))
        with path.open("rb") as stream:
            yield stream
    except FileNotFoundError:
        raise FedmtError(f"{path} does not exist") from None
    except OSError as error:
        raise FedmtError(f"{path} cannot be read: {error.strerror}") from None


def check_zip_size(file: File) -> None:
    """Check the limits against the archive's central directory, without decompressing."""
    with file.open_stream() as stream, convert_archive_errors(file.name):
        members = zipfile.ZipFile(stream).infolist()
    check_member_count(len(members), file.name)
    check_size(sum(member.file_size for member in members), file.name)


def check_member_count(member_count: int, file_name: str) -> None:
    if member_count > MAX_MEMBERS:
        raise FedmtError(f"{file_name} contains more than the limit of {MAX_MEMBERS:,} files")


def check_size(byte_count: int, file_name: str) -> None:
    if byte_count > MAX_BYTES:
        raise FedmtError(
            f"{file_name} exceeds the size limit of {MAX_BYTES / 2**20:,.0f} MiB (uncompressed): "
            "split it into several files"
        )


@contextmanager
def convert_archive_errors(file_name: str) -> Iterator[None]:
    try:
        yield
    except (
        OSError,
        EOFError,
        ValueError,
        zlib.error,
        lzma.LZMAError,
        zstd.ZstdError,
        zipfile.BadZipFile,
        tarfile.TarError,
    ):
        raise FedmtError(
            f"{file_name} is a corrupted archive, or its format does not match its extension"
        ) from None
    except RuntimeError:
        raise FedmtError(
            f"{file_name} is encrypted or uses an unsupported compression method: extract it first"
        ) from None
