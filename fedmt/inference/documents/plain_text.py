"""Plain text, line by line."""

import re
from functools import partial

from fedmt.corpus.readers.markup import identify_markup
from fedmt.errors import FedmtError
from fedmt.inference.documents.base import Document, DocumentSource, Segment


def parse_plain_text(source: DocumentSource) -> Document:
    editable = source.decode_content()
    reject_markup(editable.text, source.name)

    def write_line(match: re.Match[str], runs: list[str]) -> None:
        editable.replace_span(*match.span(), runs[0])

    matches = re.finditer(r"^.*", editable.text, re.MULTILINE)
    segments = [
        Segment(number, [match[0]], partial(write_line, match)) for number, match in enumerate(matches, 1)
    ]
    return Document("line", segments, editable.serialize)


def reject_markup(text: str, name: str) -> None:
    is_json = re.match(r'\s*(?:\[\s*)?\{\s*"[^"\n]*"\s*:', text[:1000])
    if description := identify_markup(text) or (is_json and "JSON"):
        raise FedmtError(
            f"{name} is not plain text but {description.partition(':')[0]}. A document is translated only "
            "from a file with the extension of a supported format"
        )
