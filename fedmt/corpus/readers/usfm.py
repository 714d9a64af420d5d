"""Bible books in USFM, aligned by verse."""

import io
import re
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from usfmtc import USX
from usfmtc.usfmparser import Grammar

from fedmt.corpus.archives import File
from fedmt.corpus.context import ReadContext
from fedmt.corpus.pairs import NumberedPair, Pair
from fedmt.corpus.readers.aligned_text import reject_swapped_files
from fedmt.corpus.readers.intervals import Segment, SegmentGroup, group_segments, join_texts
from fedmt.corpus.readers.xml_documents import convert_recursion_error
from fedmt.errors import FedmtError

_VERSES_PER_CHAPTER = 1000  # more than any chapter has
_EXCLUDED_TAGS = {"book", "note", "figure", "sidebar"}
_EXCLUDED_STYLES = {"d", "qa", "qd", "rem", "rq", "sts", "lit", "fm", "ca", "cp", "va", "vp"} | {
    style
    for category in ("header", "introduction", "sectionpara", "title")
    for style in Grammar.category_markers[category].split()
}
_BLOCK_TAGS = {"para", "cell", "optbreak"}


def read_usfm(
    context: ReadContext, sources: Sequence[File], translations: Sequence[File]
) -> Iterator[NumberedPair]:
    source_books, translation_books = _read_books(context, sources), _read_books(context, translations)
    pairs: list[Pair] = []
    for code, (file, _) in (source_books | translation_books).items():
        if code not in source_books or code not in translation_books:
            context.warnings.append(f"skipped: {file.name}: the other language has no book {code}")
            continue
        verses = source_books[code][1], translation_books[code][1]
        last_verses = [
            {(verse.stop - 1) // _VERSES_PER_CHAPTER: verse.stop for verse in side} for side in verses
        ]
        # Within a chapter whose verse counts differ, equal numbers are usually different verses.
        differing_chapters = {
            chapter for chapter, stop in last_verses[0].items() if last_verses[1].get(chapter, stop) != stop
        }
        if differing_chapters:
            context.warnings.append(
                f"{source_books[code][0].name}: the two versions number the verses of {code} "
                f"{', '.join(map(str, sorted(differing_chapters)))} differently. Check those chapters"
            )
        for group in group_segments(*verses):
            if _has_equal_verses(group):
                pairs.append((join_texts(group[0]), join_texts(group[1])))
            else:
                context.drop_counts["no counterpart"] += 1
    reject_swapped_files(sources[0], translations[0], pairs, context.languages)
    return ((number, *pair) for number, pair in enumerate(pairs, 1))


def _has_equal_verses(group: SegmentGroup) -> bool:
    source_numbers, translation_numbers = (
        {number for verse in side if verse.text.strip() for number in range(verse.start, verse.stop)}
        for side in group
    )
    return source_numbers == translation_numbers


def _read_books(context: ReadContext, files: Sequence[File]) -> dict[str, tuple[File, list[Segment]]]:
    books: dict[str, tuple[File, list[Segment]]] = {}
    for file in files:
        text = context.read_as_utf8(file).decode()
        if not text.strip():
            context.warnings.append(f"skipped: {file.name} is empty")
            continue
        code, root = parse_book(text, file.name)
        if code in books:
            raise FedmtError(
                f"{books[code][0].name} and {file.name} both contain the book {code}: "
                "list each Bible as {source: DIRECTORY, translation: DIRECTORY}"
            )
        with convert_recursion_error(file.name):
            books[code] = file, _extract_verses(root)
    return books


def parse_book(text: str, file_name: str) -> tuple[str, Element]:
    """The book's code, and its content as USX."""
    if not (book_marker := re.match(r"\s*\\id\s+(\w{3})\b", text)):
        raise FedmtError(f"{file_name} is not a USFM book: it does not start with \\id")
    try:
        return book_marker[1].upper(), USX.fromUsfm(io.StringIO(text.lstrip())).getroot()
    # The parser raises many unrelated exception types, whose messages may quote text.
    except Exception as error:
        raise FedmtError(f"{file_name} is not valid USFM ({type(error).__name__})", str(error)) from None


def _extract_verses(root: Element) -> list[Segment]:
    """The parts `4a` and `4b` of a verse are two segments with one interval."""
    verses: list[tuple[int, int, list[str]]] = []
    chapter_offset, texts = 0, list[str]()
    for item in _iterate_content(root):
        if isinstance(item, str):
            texts.append(item)
            continue
        texts = []
        numbers = [int(number) % _VERSES_PER_CHAPTER for number in re.findall(r"\d+", item.get("number", ""))]
        if numbers and item.tag == "chapter":
            chapter_offset = numbers[0] * _VERSES_PER_CHAPTER
        elif numbers:
            verses.append((chapter_offset + min(numbers), chapter_offset + max(numbers) + 1, texts))
    return [Segment(start, stop, "".join(texts)) for start, stop, texts in verses]


def _iterate_content(element: Element) -> Iterator[Element | str]:
    """Chapter markers, verse markers and text, in order, without headings, notes and captions."""
    if element.tag in ("chapter", "verse"):
        yield element
    elif element.tag not in _EXCLUDED_TAGS:
        is_included = element.get("style") not in _EXCLUDED_STYLES
        yield " " * (element.tag in _BLOCK_TAGS) + (element.text or "") * is_included
        for child in element:
            is_included |= child.tag == "verse"  # a verse may follow a heading without a paragraph marker
            if is_included:
                yield from _iterate_content(child)
                yield child.tail or ""
