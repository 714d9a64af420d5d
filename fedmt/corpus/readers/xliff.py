"""XLIFF 1.2 and 2."""

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from fedmt.corpus.archives import File
from fedmt.corpus.context import ReadContext
from fedmt.corpus.pairs import NumberedPair
from fedmt.corpus.readers.catalogs import Entry, convert_to_table, infer_translated_language, join_catalogs
from fedmt.corpus.readers.xml_documents import (
    convert_recursion_error,
    extract_text,
    iterate_elements,
    read_xml_content,
)
from fedmt.corpus.table import Table

_UNFINISHED_STATES = ("new", "needs-translation", "needs-adaptation", "needs-l10n", "needs-review")


def read_xliff(context: ReadContext, file: File) -> Table:
    return convert_to_table(context, file, list(_iterate_entries(context, file)))


def read_xliff_pair(
    context: ReadContext, sources: Sequence[File], translations: Sequence[File]
) -> Iterator[NumberedPair]:
    return join_catalogs(
        context, [(file, list(_iterate_entries(context, file))) for file in (*sources, *translations)]
    )


def _iterate_entries(context: ReadContext, file: File) -> Iterator[Entry]:
    default_language = infer_translated_language(context, file)
    with convert_recursion_error(file.name):
        for unit, ancestors in iterate_elements(read_xml_content(file), file.name, {"trans-unit", "unit"}):
            attributes = {key: value for element in (*ancestors, unit) for key, value in element.items()}
            if attributes.get("translate") == "no":
                continue
            original_language = attributes.get("source-language") or attributes.get("srcLang") or "source"
            translated_language = (
                attributes.get("target-language") or attributes.get("trgLang") or default_language
            )
            for source, target in _iterate_segments(unit):
                original = extract_text(source)
                yield Entry(
                    # Some tools number the units of each file anew, so an ID alone is not a key.
                    (unit.get("id"), original),
                    original_language,
                    original,
                    translated_language,
                    "" if target is None else extract_text(target),
                    target is not None and target.get("state", "").startswith(_UNFINISHED_STATES),
                )


def _iterate_segments(unit: Element) -> Iterator[tuple[Element, Element | None]]:
    """Each sentence's source and target, if the unit is segmented, and else the unit's."""
    marked_sources, marked_targets = (
        {mark.get("mid"): mark for mark in unit.iterfind(f"{{*}}{tag}//{{*}}mrk[@mtype='seg']")}
        for tag in ("seg-source", "target")
    )
    if marked_sources and marked_targets:
        yield from ((source, marked_targets.get(segment_id)) for segment_id, source in marked_sources.items())
        return
    for segment in unit.findall("{*}segment") or [unit]:
        if (source := segment.find("{*}source")) is not None:
            yield source, segment.find("{*}target")
