"""HTML pages and fragments. The parser only locates the text, so the markup keeps its spelling."""

import html
import re
from functools import partial
from html.parser import HTMLParser
from typing import NamedTuple

from fedmt.corpus.languages import get_short_code
from fedmt.inference.documents.base import Document, DocumentSource, EditableText, Segment

_INLINE_TAGS = {
    "a",
    "abbr",
    "b",
    "bdi",
    "bdo",
    "big",
    "cite",
    "code",
    "data",
    "del",
    "dfn",
    "em",
    "font",
    "i",
}
_INLINE_TAGS |= {"img", "ins", "kbd", "mark", "q", "s", "samp", "small", "span", "strike", "strong", "sub"}
_INLINE_TAGS |= {"sup", "time", "tt", "u", "var", "wbr", "math", "svg"}
_VOID_TAGS = {
    "area",
    "base",
    "br",
    "col",
    "embed",
    "hr",
    "img",
    "input",
    "link",
    "meta",
    "source",
    "track",
    "wbr",
}
_PROTECTED_TAGS = {
    "code",
    "kbd",
    "math",
    "pre",
    "samp",
    "svg",
    "textarea",
    "var",
    *HTMLParser.CDATA_CONTENT_ELEMENTS,
}
# The start of one of these ends an open element with the same name.
_SELF_ENDING_TAGS = {"dd", "dt", "li", "option", "p", "td", "th", "tr"}
_TEXT_ATTRIBUTES = {"alt", "aria-label", "placeholder", "title"}
_ATTRIBUTE_PATTERN = re.compile(r"""(?<=[\s"'])([^\s=/>"']+)\s*=\s*("[^"]*"|'[^']*'|[^\s>]*)""")
_CHARSET_PATTERN = re.compile(r"""<meta\b[^<>]*charset\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_WHITESPACE_PATTERN = re.compile(r"[ \t\n\f]+")


class _Element(NamedTuple):
    tag: str
    is_protected: bool


def parse_html(source: DocumentSource) -> Document:
    declaration = _CHARSET_PATTERN.search(source.content[:4096].decode("latin-1"))
    declared_encoding = declaration and declaration[1].lower().replace("iso-8859-1", "cp1252")
    editable = source.decode_content(declared_encoding)
    declaration = _CHARSET_PATTERN.search(editable.text, 0, 4096)
    if declaration and declaration[1].lower() != "utf-8":
        editable.replace_span(*declaration.span(1), "utf-8")
    # A browser would not assume UTF-8 for a page that was ASCII and declares nothing.
    is_ascii = editable.text.isascii() and not (declaration or editable.has_bom or source.encoding)
    locator = _TextLocator(editable, get_short_code(source.language_pair.output_language), is_ascii)
    locator.feed(editable.text)
    locator.close()
    return Document("line", locator.segments, editable.serialize)


class _TextLocator(HTMLParser):
    def __init__(self, editable: EditableText, output_language: str, is_ascii: bool) -> None:
        super().__init__()
        self.segments: list[Segment] = []
        self._editable, self._output_language, self._is_ascii = editable, output_language, is_ascii
        self._line_offsets = [0, *(match.end() for match in re.finditer("\n", editable.text))]
        self._open_elements = [_Element("", is_protected=False)]
        self._spans: list[tuple[int, int]] = []  # of the current segment's runs
        self._text_start: int | None = None
        self._first_line = 1

    def handle_data(self, data: str) -> None:
        if self._text_start is None and not self._open_elements[-1].is_protected:
            self._text_start = self._get_offset()
            self._first_line = self._first_line if self._spans else self.getpos()[0]

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._end_run(is_segment_end=tag not in _INLINE_TAGS)
        if tag in _SELF_ENDING_TAGS and self._open_elements[-1].tag == tag:
            self._open_elements.pop()
        attributes = {name: value or "" for name, value in attrs}
        is_protected = attributes.get("translate") != "yes" and (
            self._open_elements[-1].is_protected
            or attributes.get("translate") == "no"
            or "notranslate" in attributes.get("class", "").split()
        )
        if not is_protected:
            self._add_attributes(tag)
        if tag not in _VOID_TAGS:
            self._open_elements.append(_Element(tag, is_protected or tag in _PROTECTED_TAGS))

    def handle_endtag(self, tag: str) -> None:
        self._end_run(is_segment_end=tag not in _INLINE_TAGS)
        # A stray end tag is ignored. The search is bounded, so that many of them take linear time.
        tags = [element.tag for element in self._open_elements[:-257:-1]]
        if tag in tags:
            del self._open_elements[-1 - tags.index(tag) :]

    def handle_comment(self, data: str) -> None:
        self._end_run(is_segment_end=False)

    handle_decl = handle_pi = unknown_decl = handle_comment  # type: ignore[assignment]

    def close(self) -> None:
        super().close()
        self._end_run(is_segment_end=True)

    def _get_offset(self) -> int:
        line_number, column = self.getpos()
        return self._line_offsets[line_number - 1] + column

    def _end_run(self, is_segment_end: bool) -> None:
        if self._text_start is not None:
            self._spans.append((self._text_start, self._get_offset()))
            self._text_start = None
        if is_segment_end and (spans := self._spans):
            self._spans, runs = [], [self._unescape(self._editable.text[start:end]) for start, end in spans]
            self.segments.append(Segment(self._first_line, runs, partial(self._write_runs, spans, runs)))

    def _add_attributes(self, tag: str) -> None:
        start = self._get_offset()
        for match in _ATTRIBUTE_PATTERN.finditer(
            self._editable.text, start, start + len(self.get_starttag_text() or "")
        ):
            name, value = match[1].lower(), match[2][1:-1] if match[2].startswith(("'", '"')) else match[2]
            if name in _TEXT_ATTRIBUTES:
                write_runs = partial(self._write_attribute, match.span(2))
                self.segments.append(Segment(self.getpos()[0], [self._unescape(value)], write_runs))
            elif tag == "html" and name in ("lang", "xml:lang"):
                self._write_attribute(match.span(2), [self._output_language])

    def _write_runs(self, spans: list[tuple[int, int]], originals: list[str], runs: list[str]) -> None:
        for (start, end), original, run in zip(spans, originals, runs, strict=True):
            if run != original:
                raw_text = self._editable.text[start:end].replace("\n", self._editable.newline)
                # The indentation around the text is kept.
                leading, trailing = (
                    raw_text[: -len(raw_text.lstrip()) or None],
                    raw_text[len(raw_text.rstrip()) :],
                )
                escaped = self._escape(run, is_attribute=False)
                escaped = leading + escaped[1:] if run.startswith(" ") and leading else escaped
                escaped = (
                    escaped[:-1] + trailing if run.strip() and run.endswith(" ") and trailing else escaped
                )
                self._editable.replace_span(start, end, escaped)

    def _write_attribute(self, span: tuple[int, int], runs: list[str]) -> None:
        self._editable.replace_span(*span, f'"{self._escape(runs[0], is_attribute=True)}"')

    def _escape(self, text: str, is_attribute: bool) -> str:
        escaped = html.escape(text, quote=is_attribute)
        return escaped.encode("ascii", "xmlcharrefreplace").decode() if self._is_ascii else escaped

    @staticmethod
    def _unescape(text: str) -> str:
        return html.unescape(_WHITESPACE_PATTERN.sub(" ", text))
