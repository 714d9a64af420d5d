"""Settings that locate, filter and split a corpus."""

import codecs
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PositiveInt, StrictInt, field_validator, model_validator

from fedmt.config.base import Settings
from fedmt.core.paths import convert_hub_name, resolve_path

PUBLIC_PREFIX = "public:"
DEMO_PREFIX = "demo:"


def _coerce_to_string(value: Any) -> Any:
    """YAML parses `sheet: 2024` as an integer, and Python callers pass `Path` objects."""
    return str(value) if isinstance(value, Path) or type(value) is int else value


def _coerce_to_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


NonEmptyString = Annotated[str, Field(min_length=1), BeforeValidator(_coerce_to_string)]
CellValues = Annotated[
    tuple[Annotated[str, BeforeValidator(_coerce_to_string)], ...], BeforeValidator(_coerce_to_list)
]


class CorpusPart(Settings):
    """Files, two aligned text files or a dataset, with their reader settings."""

    files: tuple[str | CorpusPart, ...] = ()
    source: NonEmptyString | None = None
    translation: NonEmptyString | None = None
    dataset: NonEmptyString | None = None
    subset: NonEmptyString | None = None
    split: NonEmptyString | None = None
    revision: NonEmptyString | None = None
    columns: tuple[StrictInt | str, StrictInt | str] | None = None
    sheet: NonEmptyString | None = None
    encoding: NonEmptyString | None = None  # of text files that are not Unicode
    exclude: dict[NonEmptyString, CellValues] = Field(default_factory=dict)
    train_only: bool = False

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, raw_settings: Any) -> Any:
        if raw_settings is None:
            return {}
        return (
            {"files": raw_settings} if isinstance(raw_settings, str | Path | list | tuple) else raw_settings
        )

    @field_validator("files", mode="before")
    @classmethod
    def _validate_files(cls, raw_files: Any) -> Any:
        # Validated here so that an error is reported once, not once per member of the union type.
        entries = [_coerce_to_string(entry) for entry in _coerce_to_list(raw_files)]
        if "" in entries:
            raise ValueError("a file name is empty")
        return [entry if isinstance(entry, str) else CorpusPart.model_validate(entry) for entry in entries]

    @field_validator("columns", mode="before")
    @classmethod
    def _validate_columns(cls, columns: Any) -> Any:
        if columns is not None and not (
            isinstance(columns, list | tuple)
            and len(columns) == 2
            and columns[0] != columns[1]
            and all(isinstance(column, str) or (type(column) is int and column > 0) for column in columns)
        ):
            raise ValueError(
                f"got {columns!r}, expected two different columns, the source first, by name or by number "
                "from 1: [Kirundi, English] or [2, 1] (quote a name such as 'no')"
            )
        return columns

    @field_validator("encoding")
    @classmethod
    def _validate_encoding(cls, encoding: str | None) -> str | None:
        try:
            return encoding and codecs.lookup(encoding).name
        except LookupError:
            raise ValueError(f"unknown encoding '{encoding}', expected a name such as cp1250") from None

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if (self.source is None) != (self.translation is None):
            raise ValueError("`source` and `translation` name two aligned files: set both")
        if sum(map(bool, (self.files, self.source, self.dataset))) != 1:
            raise ValueError("set exactly one of `files`, `source` with `translation`, or `dataset`")
        if not self.dataset and (self.subset or self.split or self.revision):
            raise ValueError("`subset`, `split` and `revision` require `dataset`")
        if self.source and (self.columns or self.sheet or self.exclude):
            raise ValueError("`columns`, `sheet` and `exclude` do not apply to `source` and `translation`")
        return self

    def resolve_paths(self, base_directory: Path) -> Self:
        """A copy with relative paths resolved against `base_directory`."""
        return self.map_paths(partial(resolve_path, base_directory))

    def map_paths(self, convert_path: Callable[[str], str]) -> Self:
        """A copy with `convert_path` applied to each local path."""

        def convert_if_local(name: str) -> str:
            return name if name.startswith((PUBLIC_PREFIX, DEMO_PREFIX)) else convert_path(name)

        changes: dict[str, object] = {
            "files": tuple(
                convert_if_local(entry) if isinstance(entry, str) else entry.map_paths(convert_path)
                for entry in self.files
            )
        }
        if self.source and self.translation:
            changes["source"] = convert_if_local(self.source)
            changes["translation"] = convert_if_local(self.translation)
        if self.dataset:
            changes["dataset"] = convert_hub_name(self.dataset, convert_path)
        return self.model_copy(update=changes)

    def iterate_parts(self) -> Iterator[CorpusPart]:
        """The leaf parts, each with its inherited settings."""
        if not self.files or self.list_paths():
            paths = tuple(entry for entry in self.files if isinstance(entry, str))
            yield self.model_copy(update={"files": paths})
        for entry in self.files:
            if isinstance(entry, CorpusPart):
                inherited_settings = {
                    name: getattr(entry, name) or getattr(self, name)
                    for name in ("columns", "sheet", "encoding", "exclude", "train_only")
                }
                yield from entry.model_copy(update=inherited_settings).iterate_parts()

    def list_paths(self) -> list[str]:
        """This part's paths, excluding those of nested parts."""
        return [entry for entry in (*self.files, self.source, self.translation) if isinstance(entry, str)]

    def format_label(self) -> str:
        """The corpus's name in messages."""
        return ", ".join(
            name for part in self.iterate_parts() for name in part.list_paths() or [str(part.dataset)]
        )


class Corpus(CorpusPart):
    """A client's corpus, or a validation or test set."""

    language: NonEmptyString | None = None
    max_pairs: PositiveInt | None = None
    check_alignment: bool = True
    # Experimental control: train instead on this many pairs of a source and another pair's translation.
    misaligned_pairs: Annotated[int, Field(ge=1, le=10**6)] | None = None


class Filters(Settings):
    """Criteria that a training pair must meet. Length limits apply to both sides."""

    min_words: PositiveInt = 1
    max_words: PositiveInt = 256
    max_characters: PositiveInt = 2000
    matching_numbers: bool = False
    plain_characters: bool = False

    @model_validator(mode="after")
    def _validate_word_range(self) -> Self:
        if self.min_words > self.max_words:
            raise ValueError(
                f"`min_words` is {self.min_words}, expected at most `max_words` ({self.max_words})"
            )
        return self


class Split(Settings):
    """Sizes of the held-out sets split from the target's corpus: the smaller of `*_pairs` and `*_share`."""

    seed: int = 0
    valid_pairs: PositiveInt = 300
    valid_share: float = Field(default=0.15, gt=0, lt=1)
    test_pairs: PositiveInt = 500
    test_share: float = Field(default=0.2, gt=0, lt=1)

    @model_validator(mode="after")
    def _validate_total_share(self) -> Self:
        if (total_share := self.valid_share + self.test_share) >= 1:
            raise ValueError(f"`valid_share` + `test_share` is {total_share:g}, expected less than 1")
        return self
