"""Paths in configurations: absolute in memory, and relative to the file when stored."""

import os
from collections.abc import Callable
from pathlib import Path


def resolve_path(base: Path, name: str, original_base: Path | None = None) -> str:
    """`original_base` is where a stored file was written, for when it has moved without its corpora."""
    path = (base / Path(name).expanduser()).absolute()
    if ".." in path.parts:
        path = path.resolve() if path.name == ".." else path.parent.resolve() / path.name
    if original_base and not path.exists() and Path(original := resolve_path(original_base, name)).exists():
        return original
    return str(path)


def relativize_path(base: Path, name: str) -> str:
    if not Path(name).is_absolute():
        return name
    try:
        relative = Path(os.path.relpath(name, base.resolve())).as_posix()
    except ValueError:  # on another Windows drive
        return name
    return relative if relative.startswith(".") else f"./{relative}"


def convert_hub_name(name: str, convert: Callable[[str], str]) -> str:
    """Apply `convert` only if `name` is a directory, and not a name on the Hugging Face hub."""
    is_path = name.startswith((".", "~")) or Path(name).is_absolute()
    return convert(name) if is_path or Path(convert(name)).is_dir() else name
