"""USFM books. Only the text between markers is replaced, so the file keeps its layout."""

import re

from usfmtc.usfmparser import Grammar

from fedmt.corpus.readers.usfm import parse_book
from fedmt.inference.documents.base import Document, DocumentSource, EditableText, Segment

_TOKEN_PATTERN = re.compile(
    r"\\(?P<marker>\+?[\w-]*\*|[cv]\s+[^\s\\]+\s?|\+?[\w-]+\s?)|\|[^\\]*|(?P<text>[^\\|]+)"
    r"|\\"
)
_CALLER_PATTERN = re.compile(r"\s*\S*\s*")
_INLINE_CATEGORIES = {"attribute", "char", "introchar", "listchar", "milestone"}
_NOTE_CATEGORIES = {"crossreference", "footnote"}
_NOTE_PART_CATEGORIES = {"crossreferencechar", "footnotechar"}
# Their content is an identifier, a number or a reference.
_PROTECTED_MARKERS = {"id", "ide", "usfm", "rem", "sts", "restore", "ca", "cp", "va", "vp", "cat", "fr", "fv"}
_PROTECTED_MARKERS |= {"fm", "xo", "xop", "xt", "r", "mr", "sr", "rq", "ior", "ref", "wg", "wh", "wa"}

type _Span = tuple[int, int]


def parse_usfm(source: DocumentSource) -> Document:
    editable = source.decode_content()
    parse_book(editable.text, source.name)
    chapter, verse, is_protected, has_caller = "0", "0", False, False
    groups: list[tuple[str, list[_Span]]] = []

    def start_segment() -> list[_Span]:
        groups.append((f"{chapter}:{verse}", []))
        return groups[-1][1]

    spans = verse_spans = start_segment()
    for token in _TOKEN_PATTERN.finditer(editable.text):
        if token["text"] and not is_protected:
            caller = has_caller and _CALLER_PATTERN.match(editable.text, *token.span())
            spans.append((caller.end() if caller else token.start(), token.end()))
        if not token["marker"]:
            continue
        marker, *number = token["marker"].lstrip("+").split()
        name, is_end_marker = marker.rstrip("*"), marker.endswith("*")
        is_inline = name in ("", "ref") or name.startswith("z")
        category = "char" if is_inline else Grammar.marker_categories.get(name)
        if number:
            chapter, verse = (number[0], "0") if name == "c" else (chapter, number[0])
        if category in _NOTE_CATEGORIES or name == "fig":  # the verse continues after it
            spans = verse_spans if is_end_marker else start_segment()
        elif category in _NOTE_PART_CATEGORIES and spans is not verse_spans:
            spans = start_segment()
        elif category not in _INLINE_CATEGORIES | _NOTE_PART_CATEGORIES:
            spans = verse_spans = start_segment()
        is_protected = name in _PROTECTED_MARKERS and not is_end_marker
        has_caller = category in _NOTE_CATEGORIES and not is_end_marker
    segments = [_create_segment(editable, label, spans) for label, spans in groups if spans]
    return Document("verse", segments, editable.serialize)


def _create_segment(editable: EditableText, label: str, spans: list[_Span]) -> Segment:
    texts = [editable.text[start:end] for start, end in spans]

    def write_runs(runs: list[str]) -> None:
        for span, text, run in zip(spans, texts, runs, strict=True):
            run = run.replace("\\", "/").replace("|", "/")  # these would start a marker or attributes
            if "\n" in (trailing := text[len(text.rstrip()) :]):
                run = run.rstrip() + trailing.replace("\n", editable.newline)
            editable.replace_span(*span, run)

    # `~` is a non-breaking space.
    return Segment(label, [text.replace("\n", " ").replace("~", "\u00a0") for text in texts], write_runs)
