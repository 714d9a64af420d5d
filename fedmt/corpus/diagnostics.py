"""Statistics and samples of a corpus, for review before training.

`fedmt.check.check` returns these classes, so their field names are public API.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from fedmt.corpus.languages import CorpusLanguages
from fedmt.corpus.pairs import Pair, Pairs
from fedmt.corpus.sentences import count_words

_SAMPLE_COUNT = 3


@dataclass(frozen=True)
class LengthStatistics:
    """The minimum, median and maximum sentence length, in words."""

    least: int
    median: int
    most: int


@dataclass(frozen=True)
class CorpusDiagnostics:
    languages: CorpusLanguages
    kept: int
    """The number of pairs after cleaning."""
    dropped: dict[str, int]
    """The number of pairs per drop reason."""
    lengths: tuple[LengthStatistics, LengthStatistics]
    samples: list[Pair]
    """Corpus text, which must not leave this machine."""
    unknown_characters: dict[str, int]
    """The number of pairs that contain each out-of-vocabulary character, in descending order."""
    signs: list[str]
    """Warnings: alignment problems, skipped files, escapes, encodings and mixed code points."""
    skipped_files: list[str]
    """Hidden files and documentation, which are not warned about."""


def diagnose_corpus(
    cleaned_pairs: Iterable[Pair],
    drop_counts: dict[str, int],
    languages: CorpusLanguages,
    is_in_vocabulary: Callable[[str], bool],
    warnings: Iterable[object],
    skipped_files: Iterable[str] = (),
) -> CorpusDiagnostics:
    pairs = Pairs.from_pairs(cleaned_pairs)
    pair_counts = Counter(character for source, translation in pairs for character in {*source, *translation})
    unknown_characters = {
        character: pair_count
        for character, pair_count in sorted(pair_counts.items(), key=lambda item: (-item[1], item[0]))
        if character != " " and not is_in_vocabulary(character)
    }
    sample_indices = sorted(
        {(2 * step + 1) * len(pairs) // (2 * _SAMPLE_COUNT) for step in range(_SAMPLE_COUNT)}
    )
    samples = [(pairs.source[index], pairs.translation[index]) for index in sample_indices]
    lengths = _compute_length_statistics(pairs.source), _compute_length_statistics(pairs.translation)
    return CorpusDiagnostics(
        languages,
        len(pairs),
        drop_counts,
        lengths,
        samples,
        unknown_characters,
        list(map(str, warnings)),
        list(skipped_files),
    )


def _compute_length_statistics(sentences: list[str]) -> LengthStatistics:
    word_counts = list(map(count_words, sentences))
    return LengthStatistics(min(word_counts), round(float(np.median(word_counts))), max(word_counts))
