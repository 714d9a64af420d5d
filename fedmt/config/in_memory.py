"""Corpora that are Python objects. Each becomes a file in the cache, which workers and runs can name."""

import hashlib
import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fedmt.config.corpus import DEMO_PREFIX, PUBLIC_PREFIX
from fedmt.core.filesystem import get_cache_directory, write_atomically
from fedmt.errors import FedmtError


def store_in_memory_corpora(raw_settings: dict[str, Any]) -> dict[str, Any]:
    """A copy of a configuration in which each such corpus is a path."""
    changes: dict[str, Any] = {
        name: store_in_memory_corpus(raw_settings[name]) for name in ("valid", "test") if name in raw_settings
    }
    if isinstance(clients := raw_settings.get("clients"), Mapping):
        changes["clients"] = {name: store_in_memory_corpus(corpus) for name, corpus in clients.items()}
    return raw_settings | changes


def store_in_memory_corpus(corpus: Any) -> Any:
    """`corpus` with each list of pairs, DataFrame and Dataset replaced by a path."""
    # By class name, so that neither library is imported for a corpus that is a file.
    class_names = {base.__name__ for base in type(corpus).__mro__}
    if "DatasetDict" in class_names:
        raise FedmtError(f"the DatasetDict has the splits {', '.join(map(str, corpus))}: pass one of them")
    if "Dataset" in class_names:
        corpus.to_parquet(stream := io.BytesIO())
        return _write_cache_file("dataset", ".parquet", stream.getvalue())
    if "DataFrame" in class_names:
        if len(set(corpus.columns)) < len(corpus.columns):
            raise FedmtError("the DataFrame has two columns with one name: rename one")
        content = corpus.to_json(orient="records", lines=True, date_format="iso", default_handler=str)
        return _write_cache_file("dataframe", ".jsonl", content.encode())
    if isinstance(corpus, Mapping):
        return {
            key: store_in_memory_corpus(value) if key == "files" else value for key, value in corpus.items()
        }
    if not isinstance(corpus, list | tuple):
        return corpus
    if corpus and isinstance(corpus[0], list | tuple) and corpus[0] and not _is_file_entry(corpus[0][0]):
        return _write_cache_file("pairs", ".jsonl", "".join(map(_format_pair, enumerate(corpus, 1))).encode())
    return list(map(store_in_memory_corpus, corpus))


def _is_file_entry(value: Any) -> bool:
    """Nested lists are also a valid value of `files`."""
    if isinstance(value, str):
        return value.startswith((PUBLIC_PREFIX, DEMO_PREFIX)) or Path(value).is_file()
    return isinstance(value, Path | Mapping | list | tuple)


def _format_pair(numbered_pair: tuple[int, Any]) -> str:
    number, pair = numbered_pair
    if not (
        isinstance(pair, list | tuple)
        and len(pair) == 2
        and all(isinstance(side, str | None) for side in pair)
    ):
        raise FedmtError(f"item {number:,} of the list of pairs is invalid: expected two strings")
    return json.dumps({"source": pair[0], "translation": pair[1]}) + "\n"


def _write_cache_file(label: str, suffix: str, content: bytes) -> str:
    file = get_cache_directory("in-memory") / f"{label}-{hashlib.sha256(content).hexdigest()[:16]}{suffix}"
    if not file.exists():
        write_atomically(file, content)
    return str(file)
