"""The presets' public files: where they come from, and whose they are."""

import csv
import hashlib
import os
from collections.abc import Iterable
from functools import cache
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from fedmt.corpus.archives import File
from fedmt.corpus.spec import PUBLIC, Corpus
from fedmt.errors import FedmtError, suggestion
from fedmt.files import cache_folder


class PublicFile(NamedTuple):
    path: str
    sha256: str
    url: str
    licence: str
    credit: str


@cache
def manifest() -> dict[str, PublicFile]:
    text = resources.files("fedmt.configs").joinpath("public.tsv").read_text(encoding="utf-8")
    return {row["path"]: PublicFile(**row) for row in csv.DictReader(text.splitlines(), delimiter="\t")}


def credits(corpora: Iterable[Corpus]) -> list[str]:
    """Whom to credit, and under which licence, for the public files among `corpora`."""
    names = [name for corpus in corpora for part in corpus.parts() for name in part.paths()]
    entries = [_entry(name) for name in names if name.startswith(PUBLIC)]
    return list(dict.fromkeys(f"{entry.credit} ({entry.licence})" for entry in entries))


def public_file(name: str) -> Path:
    """The file from FEDMT_DATA if it is there, else from the cache, downloaded on first use."""
    entry = _entry(name)
    folder = os.environ.get("FEDMT_DATA")
    if folder and (path := Path(folder).expanduser() / entry.path).exists():
        if hashlib.sha256(File.at(path).read()).hexdigest() != entry.sha256:
            raise FedmtError(f"{path} fails its checksum: replace it with the published file, {entry.url}")
        return path
    return _download(entry)


def _entry(name: str) -> PublicFile:
    path = name.removeprefix(PUBLIC)
    if path not in manifest():
        raise FedmtError(f"no preset has the public file '{path}': {suggestion(path, manifest())}")
    return manifest()[path]


def _download(entry: PublicFile) -> Path:
    import pooch

    path = cache_folder("public") / entry.path
    path.parent.mkdir(parents=True, exist_ok=True)
    pooch.get_logger().setLevel("WARNING")
    try:
        with FileLock(f"{path}.lock"):
            pooch.retrieve(entry.url, f"sha256:{entry.sha256}", fname=path.name, path=path.parent)
    except (OSError, ValueError) as error:
        cause = "it fails its checksum" if not isinstance(error, OSError) else type(error).__name__
        raise FedmtError(
            f"could not download {entry.url} ({cause}). Check the network and try again; or fetch it "
            f"elsewhere, save it as FOLDER/{entry.path} and set FEDMT_DATA=FOLDER. "
            f"Every address is listed in {resources.files('fedmt.configs').joinpath('public.tsv')}"
        ) from None
    return path
