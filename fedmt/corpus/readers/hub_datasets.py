"""Hugging Face datasets, by name or directory."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import datasets

from fedmt.config.corpus import CorpusPart
from fedmt.corpus.archives import File
from fedmt.corpus.context import ReadContext
from fedmt.corpus.discovery import is_saved_dataset, list_paths
from fedmt.corpus.readers.arrow import BATCH_ROWS, convert_arrow_batches
from fedmt.corpus.readers.formats import TABLE_SUFFIXES
from fedmt.corpus.table import Table
from fedmt.errors import FedmtError, format_suggestion

# Otherwise even loading a local directory sends a request to the Hub.
datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False


def read_dataset(name: str, context: ReadContext, default_split: str | None) -> list[File] | Table:
    split_data = _load_split(name, context.settings, default_split)
    if isinstance(split_data, dict):
        if Path(name).is_dir():
            context.warnings.extend(
                f"skipped: {path} is not in the selected split of the dataset"
                for path in _list_ignored_files(Path(name), split_data.values())
            )
        return [File.from_path(path, url) for url, path in split_data.items()]
    return convert_arrow_batches(name, split_data.with_format("arrow").iter(BATCH_ROWS))


def list_dataset_files(name: str, part: CorpusPart, default_split: str | None) -> list[Path]:
    """The dataset's local files, which are downloaded if necessary."""
    split_data = _load_split(name, part, default_split)
    if isinstance(split_data, dict):
        return list(split_data.values())
    return [Path(file["filename"]) for file in split_data.cache_files]


def _load_split(name: str, part: CorpusPart, default_split: str | None) -> dict[str, Path] | datasets.Dataset:
    """The selected split, or its local files by URL if fedmt's readers are more reliable for the format."""
    directory = Path(name)
    if directory.is_absolute() and not directory.is_dir():
        raise FedmtError(f"the dataset directory {name} does not exist")

    def select_split(splits: Collection[Any]) -> str:
        return _resolve_split(name, [str(split) for split in splits], part.split, default_split)

    with _convert_dataset_errors(name):
        if is_saved_dataset(directory):
            dataset = datasets.load_from_disk(name)
            return dataset[select_split(dataset)] if isinstance(dataset, datasets.DatasetDict) else dataset
        builder = datasets.load_dataset_builder(name, part.subset, revision=part.revision)
        files_by_split = builder.config.data_files
        if directory.is_dir() and not (directory / "README.md").exists():
            data_files = (file for files in files_by_split.values() for file in files)
            if ignored_files := _list_ignored_files(directory, data_files):
                raise FedmtError(
                    f"the dataset {directory} would ignore {ignored_files[0].name}: list it in `files`"
                )
        # The upstream CSV loader parses `NA` as a missing value, and loses rows after a quotation mark.
        if files_by_split and (
            builder.name in ("csv", "text") or (directory.is_dir() and builder.name != "arrow")
        ):
            urls = list(files_by_split[select_split(files_by_split)])
            return dict(zip(urls, map(Path, datasets.DownloadManager().download(urls)), strict=True))
        builder.download_and_prepare()
        return builder.as_dataset(split=select_split(builder.info.splits))


def _resolve_split(
    name: str, splits: list[str], requested_split: str | None, default_split: str | None
) -> str:
    if requested_split and requested_split not in splits:
        raise FedmtError(
            f"the dataset {name} has no split '{requested_split}': "
            f"{format_suggestion(requested_split, splits)}"
        )
    split = requested_split or (splits[0] if len(splits) == 1 else default_split)
    if split is None or split not in splits:
        raise FedmtError(
            f"the dataset {name} has the splits {', '.join(splits)}: "
            "select one with {dataset: NAME, split: SPLIT} (--split on the command line)"
        )
    return split


def _list_ignored_files(directory: Path, data_files: Iterable[str | Path]) -> list[Path]:
    """`datasets` infers the data files, and silently ignores the others."""
    data_paths = {Path(file).resolve() for file in data_files}
    return [
        path
        for path in list_paths(directory)
        if File.from_path(path).suffix in TABLE_SUFFIXES
        and not path.name.startswith((".", "__", "~$", "dataset_info"))
        and path.resolve() not in data_paths
    ]


@contextmanager
def _convert_dataset_errors(name: str) -> Iterator[None]:
    try:
        yield
    except FedmtError:
        raise
    # `datasets` raises many unrelated exception types, whose messages may quote rows.
    except Exception as error:
        advice = (
            "If it is a plain directory of corpus files, list it in `files` instead"
            if Path(name).is_dir()
            else "Check `dataset`, `subset`, the network, and that a gated dataset's terms are accepted"
        )
        raise FedmtError(
            f"cannot load the dataset {name} ({type(error).__name__}). {advice}", str(error)
        ) from None
