"""Expansion of a configured path into files: a directory, a glob, an archive or a single file."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePath

from fedmt.config.corpus import DEMO_PREFIX, PUBLIC_PREFIX
from fedmt.corpus.archives import File, check_member_count
from fedmt.corpus.public import get_public_file
from fedmt.errors import FedmtError

_DOCUMENTATION_STEMS = ("readme", "license", "licence", "citation", "copying", "changelog")
_HIDDEN_PREFIXES = (".", "~$", "__MACOSX")


def locate_file(name: str) -> Path:
    if name.startswith(PUBLIC_PREFIX):
        return get_public_file(name)
    if name.startswith(DEMO_PREFIX):
        from fedmt.corpus.demo import get_demo_file

        return get_demo_file(name.removeprefix(DEMO_PREFIX))
    return Path(name)


def is_saved_dataset(path: Path) -> bool:
    """Whether `datasets` wrote this directory with `save_to_disk`."""
    return (path / "dataset_dict.json").exists() or (
        (path / "state.json").exists() and (path / "dataset_info.json").exists()
    )


def list_paths(path: Path) -> list[Path]:
    """The sorted files and hidden directories of a directory or a glob, or else `path` itself."""
    roots = [path]
    if not path.exists() and re.search(r"[*?[]", str(path)):
        # The existing directories' names are literal, even if they contain brackets.
        base = next(parent for parent in path.parents if parent.exists())
        roots = list(base.glob(str(path.relative_to(base))))
    paths: set[Path] = set()
    for file_path in (
        file_path for root in roots for file_path in (_walk_directory(root) if root.is_dir() else [root])
    ):
        paths.add(file_path)
        check_member_count(len(paths), str(path))
    return sorted(paths)


def _walk_directory(root: Path) -> Iterator[Path]:
    def raise_error(error: OSError) -> None:
        raise FedmtError(f"{error.filename} cannot be read: {error.strerror}")

    visited_directories = set()
    for directory, directory_names, file_names in root.walk(on_error=raise_error, follow_symlinks=True):
        if directory.resolve() in visited_directories:  # a symbolic link leads back
            directory_names.clear()
            continue
        visited_directories.add(directory.resolve())
        hidden_names = [name for name in directory_names if name.startswith(_HIDDEN_PREFIXES)]
        directory_names[:] = sorted(set(directory_names) - set(hidden_names))
        yield from (directory / name for name in (*file_names, *hidden_names))


def discover_files(path: Path, skipped_files: list[str]) -> list[File] | None:
    """The files in a directory, glob or archive, or None if `path` is any other file."""
    paths = list_paths(path)
    if paths == [path] and not File.from_path(path).is_archive:
        return None
    if not paths:
        raise FedmtError(f"{path} is an empty directory" if path.exists() else f"no file matches {path}")

    def should_read(name: str, relative_path: PurePath) -> bool:
        if reason := _find_skip_reason(relative_path):
            skipped_files.append(f"{name}: {reason}")
        return not reason

    files = []
    for file_path in paths:
        if file_path != path and not should_read(str(file_path), PurePath(file_path.name)):
            continue
        if file_path.exists() and not file_path.is_file() and file_path != path:
            skipped_files.append(f"{file_path}: not a regular file")
        elif (file := File.from_path(file_path)).is_archive:
            files += [
                member
                for member in file.list_members()
                if should_read(member.name, PurePath(member.name.removeprefix(file.name)))
            ]
        else:
            files.append(file)
    return files


def _find_skip_reason(path: PurePath) -> str | None:
    if any(name.startswith(_HIDDEN_PREFIXES) and name != ".." for name in path.parts):
        return "hidden or temporary"
    return "documentation" if path.stem.lower() in _DOCUMENTATION_STEMS else None
