"""Line-aligned text files."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest
from typing import NamedTuple

from fedmt.corpus.alignment_checks import MAX_SAMPLE_PAIRS, is_evidently_swapped
from fedmt.corpus.archives import File
from fedmt.corpus.context import ReadContext
from fedmt.corpus.file_names import match_file_pairs
from fedmt.corpus.languages import CorpusLanguages
from fedmt.corpus.pairs import NotACorpusError, NumberedPair, Pair
from fedmt.corpus.readers.markup import reject_markup
from fedmt.corpus.text import iterate_lines
from fedmt.errors import FedmtError

# In a Bible extract, marks a verse that is merged into the previous line.
_MERGED_VERSE_MARKER = "<range>"


class _TextFile(NamedTuple):
    content: bytes
    name: str


def read_aligned_text(
    context: ReadContext, source_file: File, translation_file: File
) -> Iterator[NumberedPair]:
    text_files = [
        _TextFile(context.read_as_utf8(file), file.name) for file in (source_file, translation_file)
    ]
    for content, name in text_files:
        reject_markup(content, name)
    _check_line_counts(text_files)
    sample = [row[1:] for row in islice(_iterate_line_pairs(text_files, Counter()), MAX_SAMPLE_PAIRS)]
    reject_swapped_files(source_file, translation_file, sample, context.languages)
    return _iterate_line_pairs(text_files, context.drop_counts)


def reject_swapped_files(
    source_file: File, translation_file: File, sample: Sequence[Pair], languages: CorpusLanguages
) -> None:
    """By the files' names if they state the languages, and else by language identification."""
    named_sources = [pair.source for pair in match_file_pairs([source_file, translation_file], languages)]
    if source_file not in named_sources and (named_sources or is_evidently_swapped(sample, languages)):
        raise FedmtError(
            f"{source_file.name} and {translation_file.name} seem swapped: `source` must be the file in "
            f"{languages.own}. If it is, put {languages.own} and {languages.other} in their names, as in "
            f"NAME.{languages.own} and NAME.{languages.other}"
        )


def _iterate_line_pairs(text_files: Sequence[_TextFile], drop_counts: Counter[str]) -> Iterator[NumberedPair]:
    """Each pair is delayed by one line, because a merged verse also invalidates the previous pair."""
    pending_row = None
    line_iterators = (iterate_lines(file.content, file.name) for file in text_files)
    for line_number, (source, translation) in enumerate(zip_longest(*line_iterators, fillvalue=""), 1):
        stripped_pair = source.strip(), translation.strip()
        if _MERGED_VERSE_MARKER in stripped_pair:
            drop_counts["merged verses"] += 2 if pending_row else 1
            pending_row = None
            continue
        if pending_row:
            yield pending_row
        pending_row = (line_number, source, translation) if any(stripped_pair) else None
    if pending_row:
        yield pending_row


def _check_line_counts(text_files: Sequence[_TextFile]) -> None:
    """The line counts may differ only by trailing blank lines."""
    for content, name in text_files:
        if not content.strip():
            raise NotACorpusError(f"{name} is empty")
    line_counts = [content.count(b"\n") + (not content.endswith(b"\n")) for content, _ in text_files]
    if max(content.rstrip().count(b"\n") + 1 for content, _ in text_files) > min(line_counts):
        raise FedmtError(
            f"{text_files[0].name} has {line_counts[0]:,} lines "
            f"but {text_files[1].name} has {line_counts[1]:,}: "
            "aligned files must have equal line counts, with one sentence per line"
        )
