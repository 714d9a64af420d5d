"""Sentence pairs in memory."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fedmt.core.language_pair import LanguagePair
from fedmt.core.normalization import normalize_text
from fedmt.corpus.languages import LanguageMatch
from fedmt.errors import FedmtError

Pair = tuple[str, str]
type NumberedPair = tuple[int, str, str]  # with its line, row or unit number


class NotACorpusError(FedmtError):
    """The file has no pairs of the two languages. In a directory or an archive, it is skipped."""


class RawPairs(NamedTuple):
    """What a reader yields for a file or a pair of files, before normalization."""

    name: str
    row_label: str
    rows: Iterator[NumberedPair]
    match: LanguageMatch = LanguageMatch.NONE
    """How exactly the headings or the file names state the languages."""


class FilePairs(NamedTuple):
    name: str
    pairs: Iterable[Pair]
    row_label: str = "pair"
    row_numbers: Sequence[int] = range(1, 2**62)
    """Of each pair that `pairs` has yielded."""


@dataclass
class Pairs:
    source: list[str]
    translation: list[str]
    dropped: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def from_pairs(
        cls, pairs: Iterable[Pair], drop_counts: Mapping[str, int] | None = None, warnings: Iterable[str] = ()
    ) -> Pairs:
        pair_list = list(pairs)
        return cls(
            [pair[0] for pair in pair_list],
            [pair[1] for pair in pair_list],
            dict(drop_counts or {}),
            list(warnings),
        )

    def __len__(self) -> int:
        return len(self.source)

    def __iter__(self) -> Iterator[Pair]:
        return zip(self.source, self.translation, strict=True)

    def orient_sides(self, language_pair: LanguagePair, shared_language: str) -> tuple[list[str], list[str]]:
        """A model's inputs and its references."""
        return language_pair.orient_sides(self.source, self.translation, shared_language)


def describe_dropped(drop_counts: Mapping[str, int]) -> str:
    """Format as `duplicate: 12, copy: 3`, in descending order of count."""
    sorted_counts = sorted(drop_counts.items(), key=lambda item: -item[1])
    return ", ".join(f"{reason}: {pair_count:,}" for reason, pair_count in sorted_counts)


def summarize_warnings(warnings: Sequence[str], max_count: int = 10) -> list[str]:
    """For the terminal. File names may contain control characters."""
    remainder = [f"and {len(warnings) - max_count:,} more warnings, which `fedmt check` lists"]
    return [*map(normalize_text, warnings[:max_count]), *remainder * (len(warnings) > max_count)]
