"""What every document format receives and provides."""

import codecs
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from fedmt.core.language_pair import LanguagePair
from fedmt.corpus.archives import File
from fedmt.corpus.languages import get_language_name, is_language_code, matches_language
from fedmt.corpus.text import convert_to_utf8, decode_text
from fedmt.errors import FedmtError
from fedmt.inference.patterns import OBJECT_MARKER
from fedmt.inference.translation import ProblemReport, Translation

MAX_DOCUMENT_BYTES = 2**26


class Segment(NamedTuple):
    """A paragraph, cue or cell. Formatting changes between two runs."""

    label: object  # its location, for warnings
    runs: list[str]
    write_runs: Callable[[list[str]], None]  # takes as many runs as there are

    @property
    def text(self) -> str:
        return OBJECT_MARKER.join(self.runs)

    def write_text(self, translation: str) -> None:
        """`translation` has as many object markers as `text`. An unchanged segment keeps its bytes."""
        if translation != self.text:
            parts = iter(translation.split(OBJECT_MARKER))
            part_counts = (run.count(OBJECT_MARKER) + 1 for run in self.runs)  # a run may have its own
            self.write_runs([OBJECT_MARKER.join(islice(parts, count)) for count in part_counts])


class Document(NamedTuple):
    unit: str  # what a segment's label counts
    segments: list[Segment]
    serialize: Callable[[], bytes]


def write_translations(
    segments: Sequence[Segment], translations: Sequence[Translation], report: ProblemReport
) -> None:
    for segment, translation in zip(segments, translations, strict=True):
        segment.write_text(translation.text)
        report.add_translation(segment.label, translation)


@dataclass(frozen=True)
class DocumentSource:
    name: str
    content: bytes
    language_pair: LanguagePair
    column: int | str | None = None  # a number from 1, or a heading
    sheet: str | None = None
    encoding: str | None = None

    @property
    def suffix(self) -> str:
        return File.from_bytes(self.name, b"").suffix

    def decode_content(self, declared_encoding: str | None = None) -> EditableText:
        encoding, languages = self.encoding or declared_encoding, [self.language_pair.input_language]
        text, used_encoding = decode_text(self.content, self.name, encoding, languages)
        # The output is UTF-8. The mark tells that to programs that read the input in another encoding.
        has_bom = self.content.startswith(codecs.BOM_UTF8) or used_encoding != "utf_8"
        newline = "\r\n" if "\r\n" in text else "\r" if "\r" in text and "\n" not in text else "\n"
        return EditableText(convert_to_utf8(text).decode(), newline, has_bom)

    def check_language(self, declared_language: str | None, role: str, expected_language: str) -> None:
        if (
            declared_language
            and is_language_code(declared_language)
            and not matches_language(declared_language, expected_language)
        ):
            raise FedmtError(
                f"{self.name} declares the {role} language {get_language_name(declared_language)}, but the "
                f"run translates {' into '.join(map(get_language_name, self.language_pair))}"
            )


@dataclass(frozen=True)
class EditableText:
    """A file's text with LF line endings. Whatever is not replaced is written back as it was."""

    text: str
    newline: str
    has_bom: bool
    _replacements: list[tuple[int, int, str]] = field(default_factory=list)

    def replace_span(self, start: int, end: int, replacement: str) -> None:
        self._replacements.append((start, end, replacement))

    def serialize(self) -> bytes:
        pieces, offset = [], 0
        for start, end, replacement in sorted(self._replacements):
            pieces += [self.text[offset:start].replace("\n", self.newline), replacement]
            offset = end
        pieces.append(self.text[offset:].replace("\n", self.newline))
        return "".join(pieces).encode("utf-8-sig" if self.has_bom else "utf-8")
