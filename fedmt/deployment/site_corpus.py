"""The corpus in a site's directory: that site's pairs, and no other content of the input files."""

import json
from collections.abc import Callable
from itertools import batched, count, groupby
from pathlib import Path
from typing import Any

from fedmt.config.corpus import PUBLIC_PREFIX, Corpus, CorpusPart
from fedmt.core.filesystem import write_lines
from fedmt.corpus.discovery import list_paths, locate_file
from fedmt.corpus.languages import CorpusLanguages
from fedmt.corpus.pairs import summarize_warnings
from fedmt.corpus.reader import CorpusReader
from fedmt.corpus.sentences import get_raw_text
from fedmt.deployment.directories import SiteDirectory

_PAIRS_PER_FILE = 200_000  # keeps each file below the readers' size limit
_COLUMNS = ("source", "translation")


def write_site_corpus(
    corpus: Corpus, languages: CorpusLanguages, site: SiteDirectory, log_message: Callable[[str], None]
) -> dict[str, Any]:
    """Write the pairs that are on this machine, and return the corpus's settings for site.yaml.

    Files are never copied, since a workbook, table or archive may also contain other sites' rows.
    """
    file_numbers, directories = count(1), dict[Path, Path]()
    site.corpus_directory.mkdir(parents=True, exist_ok=True)

    def write_pairs(part: CorpusPart) -> list[dict[str, Any]]:
        files, reader = [], CorpusReader(languages)
        for pairs in batched(reader.iterate_pairs(part), _PAIRS_PER_FILE, strict=False):
            files.append(file := f"corpus/pairs-{next(file_numbers)}.jsonl")
            records = (dict(zip(_COLUMNS, map(get_raw_text, pair), strict=True)) for pair in pairs)
            write_lines(site.path / file, (_format_record(record) for record in records))
        for warning in summarize_warnings(reader.warnings):
            log_message(warning)
        return [{"files": files, "columns": list(_COLUMNS)}] if files else []

    def relocate_path(name: str) -> str:
        if not Path(name).is_absolute():
            return name
        # Files of one directory stay together, since aligned files are matched by their names.
        new_directory = (
            site.corpus_directory / str(len(directories) + 1) if directories else site.corpus_directory
        )
        destination = directories.setdefault(Path(name).parent, new_directory) / Path(name).name
        destination.parent.mkdir(exist_ok=True)
        log_message(f"{name} was not read on this machine: the site's operator must copy it to {destination}")
        return f"./{destination.relative_to(site.path).as_posix()}"

    def pack_part(part: CorpusPart) -> list[dict[str, Any]]:
        if all(map(_is_local, part.list_paths() or [str(part.dataset)])):
            return write_pairs(part)
        relocated_part = part.map_paths(relocate_path)
        return [
            relocated_part.model_dump(
                mode="json", exclude_defaults=True, include=set(CorpusPart.model_fields)
            )
        ]

    entries = [
        entry
        for part in corpus.iterate_parts()
        for group in _split_by_location(part)
        for entry in pack_part(group)
    ]
    corpus_settings = corpus.model_dump(
        mode="json", exclude_defaults=True, exclude=set(CorpusPart.model_fields)
    )
    return corpus_settings | (entries[0] if len(entries) == 1 else {"files": entries})


def _format_record(record: dict[str, str]) -> str:
    """A lone surrogate, which JSON input may contain, stays an escape."""
    return json.dumps(record, ensure_ascii=False).encode(errors="backslashreplace").decode()


def _split_by_location(part: CorpusPart) -> list[CorpusPart]:
    groups = groupby(part.list_paths(), _is_local) if part.files else ()
    return [part.model_copy(update={"files": tuple(names)}) for _, names in groups] or [part]


def _is_local(name: str) -> bool:
    """A site downloads public files and hub datasets itself."""
    return (
        not name.startswith(PUBLIC_PREFIX)
        and (path := locate_file(name)).is_absolute()
        and any(map(Path.exists, list_paths(path)))
    )
