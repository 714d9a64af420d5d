"""Translation Memory eXchange (TMX)."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from fedmt.corpus.archives import File
from fedmt.corpus.context import ReadContext
from fedmt.corpus.readers.language_variants import merge_language_variants
from fedmt.corpus.readers.xml_documents import (
    XML_LANG_ATTRIBUTE,
    convert_recursion_error,
    extract_text,
    get_local_name,
    iterate_elements,
    read_xml_content,
)
from fedmt.corpus.table import Record, Table


def read_tmx(context: ReadContext, file: File) -> Table:
    content = read_xml_content(file)

    def iterate_units() -> Iterator[Record]:
        with convert_recursion_error(file.name):
            for unit_number, (unit, _) in enumerate(iterate_elements(content, file.name, {"tu"}), 1):
                yield unit_number, _extract_segments(unit)

    return merge_language_variants(context, Table.from_records(file.name, "unit", iterate_units))


def _extract_segments(unit: Element) -> dict[str, str]:
    text_by_language: dict[str, str] = {}
    for variant in unit:
        if language := variant.get(XML_LANG_ATTRIBUTE) or variant.get("lang"):
            for segment in variant:
                if get_local_name(segment) == "seg":
                    text_by_language.setdefault(language.lower(), extract_text(segment))
    return text_by_language
