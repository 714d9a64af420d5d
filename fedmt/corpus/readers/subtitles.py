"""SRT, WebVTT and SubStation subtitles, aligned by time."""

import html
import re
from collections.abc import Iterator, Sequence

import pysubs2

from fedmt.corpus.archives import File
from fedmt.corpus.context import ReadContext
from fedmt.corpus.pairs import NotACorpusError, NumberedPair
from fedmt.corpus.readers.aligned_text import reject_swapped_files
from fedmt.corpus.readers.intervals import Segment, SegmentGroup, group_segments, join_texts
from fedmt.errors import FedmtError

_MIN_TIME_OVERLAP = 0.6  # intersection over union
_MAX_CUES_PER_SIDE = 4
_MIN_ALIGNED_FRACTION = 0.6
# pysubs2 appends a WebVTT identifier, comment or style block to the preceding cue.
_CUE_PATTERN = re.compile(r"^[^\n]*\d[ \t]*-->.*(?:\n(?![ \t]*$).*)*", re.MULTILINE)
_INLINE_TIMESTAMP_PATTERN = re.compile(r"<[\d:.]+>")


def read_subtitles(
    context: ReadContext, sources: Sequence[File], translations: Sequence[File]
) -> Iterator[NumberedPair]:
    (source_file,), (translation_file,) = sources, translations
    cues = _read_cues(context, source_file), _read_cues(context, translation_file)
    groups = list(group_segments(*cues))
    aligned_groups = list(filter(_is_aligned, groups))
    aligned_fraction = max(
        sum(len(group[side]) for group in aligned_groups) / len(cues[side]) for side in (0, 1)
    )
    if aligned_fraction < _MIN_ALIGNED_FRACTION:
        raise FedmtError(
            f"the timings of {source_file.name} and {translation_file.name} agree for only "
            f"{aligned_fraction:.0%} of the cues: synchronize them, or use those of one video release"
        )
    if unaligned_count := len(groups) - len(aligned_groups):
        context.drop_counts["no counterpart"] += unaligned_count
    pairs = [(join_texts(source), join_texts(translation)) for source, translation in aligned_groups]
    reject_swapped_files(source_file, translation_file, pairs, context.languages)
    return ((number, *pair) for number, pair in enumerate(pairs, 1))


def _read_cues(context: ReadContext, file: File) -> list[Segment]:
    text, format_name = context.read_as_utf8(file).decode(), file.suffix[1:]
    if format_name in ("srt", "vtt"):
        text = _INLINE_TIMESTAMP_PATTERN.sub("", "\n\n".join(_CUE_PATTERN.findall(text)))
    try:
        events = pysubs2.SSAFile.from_string(text, format_name).get_text_events()
    except pysubs2.Pysubs2Error, ValueError:
        raise FedmtError(f"{file.name} is corrupted, or is not in the format {file.suffix}") from None
    cues = [
        Segment(event.start, event.end, html.unescape(event.plaintext))
        for event in events
        if event.plaintext.strip()
    ]
    if not cues:
        raise NotACorpusError(f"{file.name} contains no subtitles")
    return cues


def _is_aligned(group: SegmentGroup) -> bool:
    if not all(0 < len(cues) <= _MAX_CUES_PER_SIDE for cues in group):
        return False
    starts, stops = [cues[0].start for cues in group], [cues[-1].stop for cues in group]
    return min(stops) - max(starts) >= _MIN_TIME_OVERLAP * (max(stops) - min(starts))
