"""Selection of a document format by file extension."""

import pkgutil

from fedmt.corpus.archives import File
from fedmt.corpus.languages import matches_language
from fedmt.corpus.readers.formats import TABLE_SUFFIXES, UNSUPPORTED_SUFFIXES
from fedmt.corpus.text import MAX_LINE_LENGTH, build_line_length_error
from fedmt.errors import FedmtError
from fedmt.inference.documents.base import MAX_DOCUMENT_BYTES, Document, DocumentSource

# By address, so that only the libraries of the format in use are imported.
_PARSERS = {
    **dict.fromkeys((".srt", ".vtt"), "subtitles:parse_subtitles"),
    **dict.fromkeys((".html", ".htm"), "html:parse_html"),
    **dict.fromkeys((".po", ".pot"), "gettext_po:parse_po"),
    **dict.fromkeys((".xlf", ".xliff"), "xliff:parse_xliff"),
    **dict.fromkeys((".usfm", ".sfm"), "usfm:parse_usfm"),
    **dict.fromkeys((".csv", ".tsv"), "delimited:parse_delimited"),
    ".docx": "docx:parse_docx",
    ".xlsx": "xlsx:parse_xlsx",
}
DOCUMENT_SUFFIXES = tuple(_PARSERS)
BINARY_SUFFIXES = (".docx", ".xlsx")
_REJECTED_SUFFIXES = TABLE_SUFFIXES | UNSUPPORTED_SUFFIXES | {".ass", ".ssa", ".pptx", ".ppt", ".odp"}
_REJECTED_SUFFIXES |= {".markdown", ".adoc", ".toml", ".ini", ".arb", ".ipynb", ".lrc", ".eml", ".mht"}


def find_document_suffix(name: str, language: str) -> str | None:
    """None for plain text. Raises FedmtError for a format that would be corrupted."""
    suffix = File.from_bytes(name, b"").suffix
    if matches_language(suffix[1:], language):  # `.ts` is also Tsonga
        return None
    if suffix in _REJECTED_SUFFIXES and suffix not in _PARSERS:
        raise FedmtError(
            f"{name}: the format {suffix} cannot be translated. "
            f"Save it as plain text, or as one of {', '.join(DOCUMENT_SUFFIXES)}"
        )
    return suffix if suffix in _PARSERS else None


def check_options(name: str, suffix: str | None, column: int | str | None, sheet: str | None) -> None:
    if column is not None and suffix not in (".csv", ".tsv", ".xlsx"):
        raise FedmtError(f"a column was chosen, but {name} is not a CSV, TSV or XLSX file")
    if sheet is not None and suffix != ".xlsx":
        raise FedmtError(f"a sheet was chosen, but {name} is not an XLSX file")


def parse_document(source: DocumentSource) -> Document:
    suffix = find_document_suffix(source.name, source.language_pair.input_language)
    check_options(source.name, suffix, source.column, source.sheet)
    if len(source.content) > MAX_DOCUMENT_BYTES:
        raise FedmtError(f"{source.name} is larger than the limit of {MAX_DOCUMENT_BYTES >> 20} MiB")
    if not source.content.strip():
        raise FedmtError(f"{source.name} is empty")
    address = _PARSERS[suffix] if suffix else "plain_text:parse_plain_text"
    document: Document = pkgutil.resolve_name(f"{__package__}.{address}")(source)
    for segment in document.segments:
        if sum(map(len, segment.runs)) + len(segment.runs) - 1 > MAX_LINE_LENGTH:
            raise build_line_length_error(f"{source.name}, {document.unit} {segment.label}")
    return document
