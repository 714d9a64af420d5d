"""gettext PO catalogs."""

import io
import re
from collections.abc import Iterator, Sequence

from babel.messages.pofile import PoFileError
from babel.messages.pofile import read_po as parse_po

from fedmt.corpus.archives import File
from fedmt.corpus.context import ReadContext
from fedmt.corpus.pairs import NumberedPair
from fedmt.corpus.readers.catalogs import Entry, convert_to_table, infer_translated_language, join_catalogs
from fedmt.corpus.table import Table
from fedmt.errors import FedmtError

# Babel rejects a header with a date or a language that it does not know, so that entry is read here.
_HEADER_PATTERN = re.compile(r'^msgid ""[ \t]*\nmsgstr(?:\s*".*")+', re.MULTILINE)


def read_po(context: ReadContext, file: File) -> Table:
    return convert_to_table(context, file, _read_entries(context, file))


def read_po_pair(
    context: ReadContext, sources: Sequence[File], translations: Sequence[File]
) -> Iterator[NumberedPair]:
    return join_catalogs(
        context, [(file, _read_entries(context, file)) for file in (*sources, *translations)]
    )


def find_declared_charset(content: bytes) -> str | None:
    charset = re.search(rb"Content-Type:.*charset=(?!CHARSET)([\w-]+)", content)
    return charset[1].decode() if charset else None


def _read_entries(context: ReadContext, file: File) -> list[Entry]:
    text = context.read_as_utf8(file, find_declared_charset(file.read_bytes())).decode()
    header = match[0] if (match := _HEADER_PATTERN.search(text)) else ""
    fields = dict(re.findall(r'(?:"|\\n)([\w-]+): *([^\\"@]*)', header))
    # By convention, msgid is English.
    original_language = fields.get("X-Source-Language") or "en"
    translated_language = fields.get("Language") or infer_translated_language(context, file)
    # With more forms, the second is not the translation of msgid_plural.
    form_count = 2 if re.search(r"nplurals *= *2\b", fields.get("Plural-Forms", "nplurals=2")) else 1
    blank_header = 'msgid ""\nmsgstr ""' + "\n" * (header.count("\n") - 1)
    try:
        catalog = parse_po(
            io.StringIO(text.replace(header, blank_header, 1) if header else text),
            ignore_obsolete=True,
            abort_invalid=True,
        )
    except PoFileError as error:
        raise FedmtError(f"{file.name}, line {error.lineno + 1} is not valid in a PO file") from None
    except ValueError, IndexError:
        raise FedmtError(f"{file.name} is not a valid PO file") from None
    entries = []
    for message in catalog:
        originals, translations = (
            forms if isinstance(forms, list | tuple) else [forms or ""]
            for forms in (message.id, message.string)
        )
        entries += [
            Entry(
                (message.context, original),
                original_language,
                original,
                translated_language,
                translated,
                message.fuzzy,
            )
            for original, translated in zip(originals[:form_count], translations, strict=False)
            if original
        ]
    return entries
