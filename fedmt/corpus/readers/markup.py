"""Recognition of markup in a file that is about to be read as lines."""

import re

from fedmt.corpus.pairs import NotACorpusError

_SIGNATURES = {
    r"\d+ *\r?\n\d+:\d\d:\d\d[,.]\d+ *-->": "SRT subtitles: rename it to .srt",
    r"WEBVTT\b": "WebVTT subtitles: rename it to .vtt",
    r"\[Script Info\]": "SubStation subtitles: rename it to .ass",
    r"\\(?:id|c|v) ": "USFM: rename it to .usfm",
    r'(?:#.*\n\s*)*msg(?:id|ctxt) "': "a gettext catalog: rename it to .po",
    r"\{\\rtf|%PDF-": "a formatted document: save it as plain text",
    r"(?i:<(?:\?xml|!doctype|html|tmx|xliff|doc|seg|srcset|refset|mteval|url|text|tei|usx|osis)[ >])": (
        "XML, SGML or HTML: save it as a table, or rename it if it is TMX or XLIFF"
    ),
}


def identify_markup(text: str) -> str | None:
    """The format, and after a colon how to read it as a corpus."""
    head = text[:8192].lstrip()
    return next(
        (description for pattern, description in _SIGNATURES.items() if re.match(pattern, head)), None
    )


def reject_markup(content: bytes, file_name: str) -> None:
    if description := identify_markup(content[:8192].decode(errors="ignore")):
        raise NotACorpusError(f"{file_name} is not plain text but {description}")
