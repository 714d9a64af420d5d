"""Alignment of texts by their overlapping intervals of time or of verse numbers."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple


class Segment(NamedTuple):
    start: int
    stop: int
    text: str


type SegmentGroup = tuple[list[Segment], list[Segment]]


def group_segments(sources: Sequence[Segment], translations: Sequence[Segment]) -> Iterator[SegmentGroup]:
    """In order, the groups linked by overlaps of half the shorter segment or more. One side may be empty."""
    sides, indices = (sorted(sources, key=_get_start), sorted(translations, key=_get_start)), [0, 0]
    while remaining_sides := [side for side in (0, 1) if indices[side] < len(sides[side])]:
        group: SegmentGroup = [], []
        side: int | None = min(remaining_sides, key=lambda side: sides[side][indices[side]].start)
        while side is not None:
            group[side].append(sides[side][indices[side]])
            indices[side] += 1
            side = next(
                (
                    side
                    for side in (0, 1)
                    if indices[side] < len(sides[side])
                    and any(
                        _is_overlapping(sides[side][indices[side]], other) for other in group[1 - side][-2:]
                    )
                ),
                None,
            )
        yield group


def join_texts(segments: Sequence[Segment]) -> str:
    return " ".join(segment.text for segment in segments)


def _get_start(segment: Segment) -> int:
    return segment.start


def _is_overlapping(first: Segment, second: Segment) -> bool:
    overlap = min(first.stop, second.stop) - max(first.start, second.start)
    return 2 * overlap >= min(first.stop - first.start, second.stop - second.start) and overlap > 0
