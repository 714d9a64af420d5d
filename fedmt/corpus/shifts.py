"""Localization of ranges whose translations are shifted by some rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]

MAX_SHIFT_ROWS = 10
_MIN_RANGE_PAIRS = 20
_BLOCK_PAIRS = 20
_MIN_Z_DIFFERENCE = 4
# In units of an aligned pair's typical residual.
_MAX_RESIDUAL, _SCORE_DRIFT, _MIN_CANDIDATE_SCORE = 4, 0.3, 8


class ShiftedRange(NamedTuple):
    """In `start:stop`, source `i` matches translation `i + shift`."""

    start: int
    stop: int
    shift: int
    significance: float


def find_shifted_ranges(source: Floats, translation: Floats) -> list[ShiftedRange]:
    """Disjoint ranges, from the logarithms of the sentence lengths.

    A CUSUM of the length ratios' residuals proposes each range, and the lengths' correlation confirms it.
    """
    pair_count = len(source)
    if pair_count < _MIN_RANGE_PAIRS + MAX_SHIFT_ROWS:
        return []
    translation = translation + np.median(source - translation)
    shifts = [shift for shift in range(-MAX_SHIFT_ROWS, MAX_SHIFT_ROWS + 1) if shift]
    scale = _estimate_residual_scale(source, translation, shifts)

    def compute_costs(shift: int) -> Floats:
        residuals: Floats = np.abs(source - np.roll(translation, -shift))
        return (residuals / scale).clip(max=_MAX_RESIDUAL)

    # A bound on the largest z-score that chance gives among all ranges and shifts.
    min_significance = np.sqrt(2 * np.log(pair_count * 1000))
    aligned_costs, candidates = compute_costs(0) - _SCORE_DRIFT, []
    for shift in shifts:
        shifted_costs = compute_costs(shift)
        for start, stop in _find_high_scoring_ranges(aligned_costs - shifted_costs):
            start, stop = max(start, -shift), min(stop, pair_count - shift)
            if stop - start < _MIN_RANGE_PAIRS:
                continue
            aligned, shifted = (
                correlate_rows(source[None, start:stop], translation[None, start + offset : stop + offset])[0]
                for offset in (0, shift)
            )
            aligned_z, shifted_z = np.arctanh(np.clip([aligned, shifted], 0, 0.999)) * np.sqrt(
                stop - start - 3
            )
            if shifted < 0.5 or shifted_z < max(min_significance, aligned_z + _MIN_Z_DIFFERENCE):
                continue
            # The range covers the rows of both sides, and the translations' end is scored by their rows.
            scores = aligned_costs[start + shift : stop + shift] - shifted_costs[start:stop]
            if shift > 0:
                stop = start + shift + int(scores.cumsum().argmax()) + 1
            else:
                start = stop + shift - int(scores[::-1].cumsum().argmax()) - 1
            candidates.append(ShiftedRange(start, stop, shift, shifted_z))
    return _select_disjoint_ranges(candidates, pair_count)


def correlate_rows(first: Floats, second: Floats) -> Floats:
    covariance = ((first - first.mean(1, keepdims=True)) * (second - second.mean(1, keepdims=True))).mean(1)
    return np.asarray(covariance / np.maximum(first.std(1) * second.std(1), 1e-9))


def _estimate_residual_scale(source: Floats, translation: Floats, shifts: list[int]) -> float:
    """The median over blocks of the mean residual at each block's best shift, since most may be shifted."""
    starts = np.linspace(0, len(source) - _BLOCK_PAIRS, min(len(source) // _BLOCK_PAIRS, 500)).astype(int)
    indices = starts[:, None] + np.arange(_BLOCK_PAIRS)
    residuals = [
        np.abs(source[indices] - translation.take(indices + shift, mode="wrap")).mean(1)
        for shift in (0, *shifts)
    ]
    return max(float(np.median(np.min(residuals, axis=0))), 0.02)


def _find_high_scoring_ranges(scores: Floats) -> Iterator[tuple[int, int]]:
    """From each minimum of the cumulative score to the maximum before the next minimum."""
    totals = np.concatenate([[0], np.cumsum(scores)])
    heights = totals - np.minimum.accumulate(totals)
    if heights.max() < _MIN_CANDIDATE_SCORE:
        return
    starts = np.flatnonzero(heights == 0)
    is_candidate = np.maximum.reduceat(heights, starts) >= _MIN_CANDIDATE_SCORE
    for start, end in zip(
        starts[is_candidate], np.append(starts[1:], len(heights))[is_candidate], strict=True
    ):
        yield int(start), int(start + heights[start:end].argmax())


def _select_disjoint_ranges(candidates: list[ShiftedRange], pair_count: int) -> list[ShiftedRange]:
    """By descending significance. A range that only touches a selected one is trimmed."""
    is_free, selected = np.ones(pair_count, bool), []
    for start, stop, shift, significance in sorted(candidates, key=lambda item: -item.significance):
        indices = start + np.flatnonzero(is_free[start:stop])
        if 2 * len(indices) > stop - start:
            is_free[start:stop] = False
            selected.append(ShiftedRange(int(indices[0]), int(indices[-1]) + 1, shift, significance))
    return sorted(selected)
