"""gettext catalogs. Untranslated entries are filled in, and marked fuzzy so that someone reviews them."""

import re

import polib

from fedmt.corpus.languages import get_short_code
from fedmt.corpus.readers.gettext_po import find_declared_charset
from fedmt.errors import FedmtError
from fedmt.inference.documents.base import Document, DocumentSource, Segment

# polib also ends a line at these characters, so it gets noncharacters in their place.
_SEPARATORS, _NONCHARACTERS = "\x85\u2028\u2029", "\ufdd0\ufdd1\ufdd2"
_HIDE_SEPARATORS = str.maketrans(_SEPARATORS, _NONCHARACTERS)
_RESTORE_SEPARATORS = str.maketrans(_NONCHARACTERS, _SEPARATORS)


def parse_po(source: DocumentSource) -> Document:
    editable = source.decode_content(find_declared_charset(source.content))
    if "msgid" not in editable.text or "\n" not in editable.text:  # polib would open one line as a path
        raise FedmtError(f"{source.name} is not a PO file: it has no entries")
    try:
        catalog = polib.pofile(editable.text.translate(_HIDE_SEPARATORS), encoding="utf-8")
    except OSError as error:
        line = re.search(r"line \d+", str(error))
        raise FedmtError(f"{source.name}{f', {line[0]}' if line else ''} is not valid in a PO file") from None
    output_language = source.language_pair.output_language
    source.check_language(catalog.metadata.get("Language"), "target", output_language)
    if not catalog.metadata.get("Language"):
        catalog.metadata["Language"] = get_short_code(output_language).replace("-", "_")
    catalog.metadata["Content-Type"] = "text/plain; charset=UTF-8"
    form_count = re.search(r"nplurals *= *(\d)\b", catalog.metadata.get("Plural-Forms", ""))

    segments = []
    for entry in catalog:
        if entry.obsolete or entry.msgstr or any(entry.msgstr_plural.values()):
            continue
        entry.flags += ["fuzzy"] * ("fuzzy" not in entry.flags)
        if not entry.msgid_plural:
            segments.append(_create_segment(entry, entry.msgid, None))
            continue
        count = int(form_count[1]) if form_count else max(2, len(entry.msgstr_plural))
        entry.msgstr_plural = {}
        segments += [
            _create_segment(entry, entry.msgid_plural if index or count == 1 else entry.msgid, index)
            for index in range(count)
        ]
    return Document(
        "line",
        segments,
        lambda: str(catalog).translate(_RESTORE_SEPARATORS).replace("\n", editable.newline).encode(),
    )


def _create_segment(entry: polib.POEntry, text: str, plural_index: int | None) -> Segment:
    def write_runs(runs: list[str]) -> None:
        if plural_index is None:
            entry.msgstr = runs[0].translate(_HIDE_SEPARATORS)
        else:
            entry.msgstr_plural[plural_index] = runs[0].translate(_HIDE_SEPARATORS)

    write_runs([text])  # the translation of a text without words
    return Segment(entry.linenum, [text.translate(_RESTORE_SEPARATORS)], write_runs)
