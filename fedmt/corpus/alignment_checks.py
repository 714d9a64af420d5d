"""Detection of swapped or misaligned sides in a corpus."""

from array import array
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import batched, groupby
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fedmt.corpus.languages import CorpusLanguages, matches_language
from fedmt.corpus.pairs import FilePairs, Pair
from fedmt.corpus.shifts import correlate_rows, find_shifted_ranges
from fedmt.storage.schemas import AlignmentProblem

if TYPE_CHECKING:
    from py3langid.langid import LanguageIdentifier

MAX_SAMPLE_PAIRS = 200

_MAX_SAMPLE_CHARACTERS = 4000
_MIN_CONFIDENCE = 0.8
_SWAPPED_CAUSE = "seem to be the other way round"
_UNCORRELATED_CAUSE = "seem misaligned: the lengths of their two sides are unrelated"
_WINDOW_PAIRS = 100
_MIN_WINDOW_PAIRS = 12
_MAX_SHIFT_ROWS = 3
# Language identification is slow, so it samples the later windows of a file, and the later small files.
_IDENTIFIED_WINDOWS, _IDENTIFICATION_INTERVAL = 30, 20


def is_evidently_swapped(sample: Sequence[Pair], languages: CorpusLanguages) -> bool:
    """Whether either language is probable on the wrong side and improbable on its expected side.

    The identifier supports few low-resource languages, but one of the two languages is sufficient.
    """
    labels = [_find_labels(language) for language in languages]
    texts = [" ".join(pair[side] for pair in sample[:MAX_SAMPLE_PAIRS]) for side in (0, 1)]
    probabilities = [dict(_load_identifier().rank(text[:_MAX_SAMPLE_CHARACTERS])) for text in texts]
    return any(
        probabilities[1 - expected_side][label] > _MIN_CONFIDENCE
        and probabilities[expected_side][label] < 1 - _MIN_CONFIDENCE
        for expected_side in (0, 1)
        for label in labels[expected_side]
    )


def detect_alignment_problems(file_pairs: FilePairs, languages: CorpusLanguages) -> list[AlignmentProblem]:
    checker = AlignmentChecker(languages)
    for _ in checker.iterate_pairs(file_pairs):
        pass
    return checker.problems


class AlignmentChecker:
    """Collects the problems of one corpus's files while they are read, so that each is read only once."""

    def __init__(self, languages: CorpusLanguages) -> None:
        self.problems: list[AlignmentProblem] = []
        self._languages, self._file_count = languages, 0

    def iterate_pairs(self, file_pairs: FilePairs) -> Iterator[Pair]:
        """Yield the file's pairs unchanged, then append to `problems`."""
        lengths, swap_flags, is_swapped = array("i"), list[bool](), False
        self._file_count += 1
        for index, window in enumerate(batched(file_pairs.pairs, _WINDOW_PAIRS, strict=False)):
            if _should_identify(index) and (
                len(window) == _WINDOW_PAIRS or _should_identify(self._file_count)
            ):
                is_swapped = is_evidently_swapped(window, self._languages)
            swap_flags.append(is_swapped)
            lengths.extend([len(side) for pair in window for side in pair])
            yield from window
        pair_count = len(lengths) // 2
        self.problems += [
            AlignmentProblem(
                file=file_pairs.name,
                row_label=file_pairs.row_label,
                first=file_pairs.row_numbers[start],
                last=file_pairs.row_numbers[stop - 1],
                fraction=(stop - start) / pair_count,
                cause=cause,
            )
            for start, stop, cause in sorted(_find_problem_ranges(lengths, swap_flags))
        ]


def _should_identify(index: int) -> bool:
    return (
        index < _IDENTIFIED_WINDOWS or index % (_IDENTIFICATION_INTERVAL * (1 if index < 1000 else 10)) == 0
    )


def _find_problem_ranges(lengths: array[int], swap_flags: list[bool]) -> Iterator[tuple[int, int, str]]:
    log_lengths = np.log(np.asarray(lengths, np.float64).clip(1)).reshape(-1, 2)
    pair_count = len(log_lengths)
    full_windows, remainder = np.split(log_lengths, [pair_count - pair_count % _WINDOW_PAIRS])
    causes = _classify_windows(full_windows.reshape(-1, _WINDOW_PAIRS, 2)) if len(full_windows) else []
    if len(remainder):
        causes += _classify_windows(remainder[None]) if len(remainder) >= _MIN_WINDOW_PAIRS else [None]
    for start, stop, shift, _ in find_shifted_ranges(log_lengths[:, 0].copy(), log_lengths[:, 1].copy()):
        yield start, stop, _describe_shift(shift)
        # The range explains the windows that it overlaps by 10 pairs or more.
        for index in range((start + 10) // _WINDOW_PAIRS, (stop - 10) // _WINDOW_PAIRS + 1):
            causes[index] = None
    stop = 0
    for cause, windows in groupby(
        _SWAPPED_CAUSE if is_swapped else cause for is_swapped, cause in zip(swap_flags, causes, strict=True)
    ):
        start, stop = stop, min(stop + _WINDOW_PAIRS * len(list(windows)), pair_count)
        if cause:
            yield start, stop, cause


def _describe_shift(shift: int) -> str:
    distance = "one row" if abs(shift) == 1 else f"{abs(shift)} rows"
    return (
        f"seem misaligned: the translations would fit better {distance} {'higher' if shift > 0 else 'lower'}"
    )


def _classify_windows(log_lengths: NDArray[np.float64]) -> list[str | None]:
    """Source and translation lengths are correlated (Gale and Church, 1993), unless the rows are shifted."""
    source, translation = log_lengths[..., 0], log_lengths[..., 1]
    correlation = correlate_rows(source, translation)
    correlation_by_shift: dict[int, NDArray[np.float64]] = {}
    for row_count in range(1, _MAX_SHIFT_ROWS + 1):
        correlation_by_shift |= {
            row_count: correlate_rows(source[:, :-row_count], translation[:, row_count:]),
            -row_count: correlate_rows(source[:, row_count:], translation[:, :-row_count]),
        }
    shifted_correlations = np.stack(list(correlation_by_shift.values()))
    max_correlation = shifted_correlations.max(0)
    margin = 2.5 / np.sqrt(source.shape[1])
    shifted_mask = (max_correlation > 0.5) & (max_correlation - correlation > max(0.3, margin))
    # The correlation is uninformative for single words and for rows sorted by length.
    informative_mask = (np.minimum(source.std(1), translation.std(1)) > 0.2) & (
        np.median(source, 1) > np.log(20)
    )
    uncorrelated_mask = informative_mask & (correlation < 0.5 - margin)
    causes = list(map(_describe_shift, correlation_by_shift))
    return [
        causes[shift_index] if is_shifted else _UNCORRELATED_CAUSE if is_uncorrelated else None
        for shift_index, is_shifted, is_uncorrelated in zip(
            shifted_correlations.argmax(0), shifted_mask, uncorrelated_mask, strict=True
        )
    ]


@cache
def _find_labels(language: str) -> list[str]:
    return [label for label in _load_identifier().labels if matches_language(label, language)]


@cache
def _load_identifier() -> LanguageIdentifier:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
