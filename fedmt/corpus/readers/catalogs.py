"""Localization catalogs, whose entries are keyed: one is a table, and two are joined by key."""

from collections.abc import Hashable, Iterator
from pathlib import PurePath
from typing import NamedTuple

from fedmt.corpus.archives import File
from fedmt.corpus.context import ReadContext
from fedmt.corpus.file_names import find_named_language
from fedmt.corpus.languages import is_language_code, matches_language
from fedmt.corpus.pairs import NumberedPair
from fedmt.corpus.readers.language_variants import merge_language_variants
from fedmt.corpus.table import Record, Table
from fedmt.errors import FedmtError


class Entry(NamedTuple):
    key: Hashable
    original_language: str
    original: str
    translated_language: str
    translated: str
    needs_review: bool


def infer_translated_language(context: ReadContext, file: File) -> str:
    """For a catalog that does not state it: from a name such as `sw.po` or `sw/LC_MESSAGES/app.po`."""
    path = PurePath(file.uncompressed_name)
    if path.parent.name == "LC_MESSAGES":
        return path.parent.parent.name
    last_word = path.stem.rpartition(".")[2]
    if is_language_code(last_word) and len(last_word) != 3:  # three letters are more often a word
        return last_word
    return find_named_language(file, context.languages) or "translation"


def convert_to_table(context: ReadContext, file: File, entries: list[Entry]) -> Table:
    records: list[Record] = []
    for number, entry in enumerate(entries, 1):
        if entry.needs_review:
            context.drop_counts["needs review"] += 1
        else:
            texts = {entry.original_language: entry.original, entry.translated_language: entry.translated}
            records.append((number, texts))
    return merge_language_variants(context, Table.from_records(file.name, "unit", lambda: iter(records)))


def join_catalogs(context: ReadContext, catalogs: list[tuple[File, list[Entry]]]) -> Iterator[NumberedPair]:
    """`catalogs` are the source's and the translation's."""
    for (file, entries), language in zip(catalogs, context.languages, strict=True):
        stated_language = entries[0].translated_language if entries else ""
        if is_language_code(stated_language) and not any(
            matches_language(tag, language) for tag in (stated_language, entries[0].original_language)
        ):
            raise FedmtError(f"{file.name} states the language {stated_language}, expected {language}")
    sources, translations = (
        {entry.key: (_select_text(entry, language), entry) for entry in entries}
        for (_, entries), language in zip(catalogs, context.languages, strict=True)
    )
    for number, key in enumerate(sources | translations, 1):
        if key not in sources or key not in translations:
            context.drop_counts["no counterpart"] += 1
        elif sources[key][1].needs_review or translations[key][1].needs_review:
            context.drop_counts["needs review"] += 1
        else:
            yield number, sources[key][0], translations[key][0]


def _select_text(entry: Entry, language: str) -> str:
    """A catalog in the original language is usually untranslated."""
    is_other_language = is_language_code(entry.translated_language) and not matches_language(
        entry.translated_language, language
    )
    if entry.translated and not is_other_language:
        return entry.translated
    return entry.original if matches_language(entry.original_language, language) else ""
