"""Selection of a reader by file extension."""

import pkgutil
from collections.abc import Callable, Iterator, Sequence, Set
from functools import partial
from itertools import chain

from fedmt.corpus.archives import File
from fedmt.corpus.columns import find_layout
from fedmt.corpus.context import ReadContext
from fedmt.corpus.file_names import find_named_language, find_other_language_pair, match_file_pairs
from fedmt.corpus.languages import LanguageMatch, match_language
from fedmt.corpus.pairs import NotACorpusError, RawPairs
from fedmt.corpus.readers.aligned_text import read_aligned_text
from fedmt.corpus.readers.delimited import read_delimited
from fedmt.corpus.rows import extract_pairs
from fedmt.corpus.table import Table
from fedmt.errors import FedmtError

# Readers are named by address, so that only the libraries of the formats in use are imported.
# These take a context and a file, and return a Table.
_TABLE_READERS = {
    **dict.fromkeys((".tsv", ".csv"), "delimited:read_delimited"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json_records:read_json"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "workbooks:read_workbook"),
    **dict.fromkeys((".xlf", ".xliff", ".sdlxliff", ".mxliff", ".mqxliff"), "xliff:read_xliff"),
    ".parquet": "arrow:read_parquet",
    ".po": "gettext_po:read_po",
    ".tmx": "tmx:read_tmx",
}
# These take a context, the source files and the translation files, and return numbered pairs.
_PAIR_READERS = {
    **dict.fromkeys((".srt", ".vtt", ".ass", ".ssa"), "subtitles:read_subtitles"),
    **dict.fromkeys((".usfm", ".sfm"), "usfm:read_usfm"),
    **dict.fromkeys((".xlf", ".xliff", ".sdlxliff", ".mxliff", ".mqxliff"), "xliff:read_xliff_pair"),
    ".po": "gettext_po:read_po_pair",
}
TABLE_SUFFIXES = frozenset(_TABLE_READERS)
UNSUPPORTED_SUFFIXES = frozenset(
    {".doc", ".docx", ".odt", ".rtf", ".pdf", ".epub", ".numbers", ".md", ".rst", ".tex", ".yaml", ".yml"}
    | {".xml", ".html", ".htm", ".xhtml", ".sgm", ".sgml", ".tei", ".usx", ".osis", ".tbx", ".eaf"}
    | {".ttml", ".dfxp", ".sbv", ".sub", ".pot", ".mo", ".ts", ".resx", ".properties", ".strings", ".ftl"}
    | {".conllu", ".textgrid", ".7z", ".rar", ".zip", ".tar"}
    | {".wav", ".mp3", ".m4a", ".flac", ".ogg", ".opus", ".mp4", ".mkv", ".png", ".jpg", ".jpeg", ".svg"}
)


def plan_reads(
    context: ReadContext, files: Sequence[File], named_files: Set[File]
) -> Iterator[tuple[File, Callable[[], RawPairs]]]:
    """In order, each file that is read alone or as the source of a pair, and the function that reads it."""
    suffixes = {file: _get_format_suffix(context, file) for file in files}
    pairable_files = [
        file for file in files if suffixes[file] in _PAIR_READERS or suffixes[file] not in _TABLE_READERS
    ]
    reads, paired_files = dict[File, Callable[[], RawPairs]](), set[File]()

    def add_pair(sources: list[File], translations: list[File], match: LanguageMatch) -> None:
        reads[sources[0]] = lambda: open_file_pair(context, sources, translations)._replace(match=match)
        paired_files.update(sources, translations)

    for source, translation, match in match_file_pairs(pairable_files, context.languages):
        add_pair([source], [translation], match)
    # The books of two Bibles need not have similar names, since each file states its book.
    books = [
        file for file in pairable_files if suffixes[file] in (".usfm", ".sfm") and file not in paired_files
    ]
    source_books, translation_books = (
        [file for file in books if find_named_language(file, context.languages) == language]
        for language in context.languages
    )
    if source_books and translation_books:
        add_pair(source_books, translation_books, LanguageMatch.LANGUAGE)
    for file in files:
        if file in reads:
            yield file, reads[file]
        elif file not in paired_files:
            yield (
                file,
                partial(_open_named_file if file in named_files else _open_discovered_file, context, file),
            )


def open_file_pair(context: ReadContext, sources: Sequence[File], translations: Sequence[File]) -> RawPairs:
    """Files of one language each."""
    suffixes = {file: _get_format_suffix(context, file) for file in chain(sources, translations)}
    addresses = set(map(_PAIR_READERS.get, suffixes.values()))
    if not (sources and translations) or (
        len(sources) + len(translations) > 2 and addresses != {_PAIR_READERS[".usfm"]}
    ):
        raise FedmtError(
            "`source` and `translation` must each be a single text file, or contain only USFM books"
        )
    for file, suffix in suffixes.items():
        _reject_unsupported_format(file, suffix)
        if suffix in TABLE_SUFFIXES - {".tsv", ".csv", *_PAIR_READERS}:
            raise FedmtError(
                f"{file.name} is not a single text file, which `source` and `translation` require"
            )
    name = " with ".join(
        files[0].name + f" and {len(files) - 1:,} more" * (len(files) > 1)
        for files in (sources, translations)
    )
    if len(addresses) > 1:
        raise FedmtError(f"{name}: the two sides have different formats")
    if address := addresses.pop():
        return RawPairs(name, "pair", _load_reader(address)(context, sources, translations))
    return RawPairs(name, "line", read_aligned_text(context, sources[0], translations[0]))


def open_table(context: ReadContext, table: Table) -> RawPairs:
    layout = find_layout(table, context.languages, context.settings.columns)
    return RawPairs(table.name, table.row_label, extract_pairs(context, table, layout), layout.match)


def _open_named_file(context: ReadContext, file: File) -> RawPairs:
    suffix = _get_format_suffix(context, file)
    _reject_unsupported_format(file, suffix)
    if address := _TABLE_READERS.get(suffix):
        return open_table(context, _load_reader(address)(context, file))
    if suffix in _PAIR_READERS:
        raise _build_unpaired_error(context, file)
    return open_table(context, read_delimited(context, file))


def _open_discovered_file(context: ReadContext, file: File) -> RawPairs:
    suffix = _get_format_suffix(context, file)
    if suffix not in {".txt", *_TABLE_READERS, *_PAIR_READERS, *UNSUPPORTED_SUFFIXES}:
        if suffix != file.suffix:
            raise _build_unpaired_error(context, file)
        raise NotACorpusError(
            f"{file.name} has no extension of a corpus format, nor of {' or '.join(context.languages)}"
        )
    try:
        raw_pairs = _open_named_file(context, file)
    except FedmtError as error:
        # Any text may be saved as .txt, so a failure to parse it says only that it is not a table.
        raise NotACorpusError(str(error), error.private) if suffix == ".txt" else error from None
    if not raw_pairs.match and (language_pair := find_other_language_pair(file, context.languages)):
        raise NotACorpusError(f"{file.name} is named after another language pair, {language_pair}")
    return raw_pairs


def _get_format_suffix(context: ReadContext, file: File) -> str:
    """Empty if the suffix is a corpus language: `.ts` is also Tsonga, and `.tar` Tarahumara."""
    is_language = any(match_language(file.suffix[1:], language) for language in context.languages)
    return "" if is_language else file.suffix


def _load_reader[Result](address: str) -> Callable[..., Result]:
    reader: Callable[..., Result] = pkgutil.resolve_name(f"{__package__}.{address}")
    return reader


def _reject_unsupported_format(file: File, suffix: str) -> None:
    if suffix in UNSUPPORTED_SUFFIXES:
        raise NotACorpusError(f"{file.name}: unsupported format {suffix}. Extract it, or save it as a table")


def _build_unpaired_error(context: ReadContext, file: File) -> NotACorpusError:
    return NotACorpusError(
        f"{file.name} has one language, and no counterpart whose name differs only by "
        f"{' and '.join(context.languages)}. Rename the two, or set {{source: FILE, translation: FILE}} "
        "(--source and --translation on the command line)"
    )
