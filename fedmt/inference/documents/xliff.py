"""XLIFF 1.2 and 2. Each untranslated unit gets a target, with the source's inline codes."""

import copy
from collections.abc import Iterator
from functools import partial

from fedmt.corpus.languages import get_short_code
from fedmt.errors import FedmtError
from fedmt.inference.documents.base import Document, DocumentSource, Segment
from fedmt.inference.documents.xml_trees import (
    Element,
    get_local_name,
    parse_xml,
    remove_forbidden_characters,
    serialize_xml,
)

_TEXT_CONTAINER_TAGS = {"g", "pc", "mrk"}  # any other inline element contains the original format's code
_UNTRANSLATED_STATES = ("new", "needs-translation")


def parse_xliff(source: DocumentSource) -> Document:
    root = parse_xml(source.content, source.name)
    if get_local_name(root) != "xliff":
        raise FedmtError(f"{source.name} is not XLIFF: its root element is not <xliff>")
    is_version_2 = root.get("version", "").startswith("2")
    source_key, target_key = (
        ("srcLang", "trgLang") if is_version_2 else ("source-language", "target-language")
    )
    input_language, output_language = source.language_pair
    for element in [root] if is_version_2 else root.iterfind("{*}file"):
        source.check_language(element.get(source_key), "source", input_language)
        source.check_language(element.get(target_key), "target", output_language)
        element.set(target_key, element.get(target_key) or get_short_code(output_language))
    segments = []
    for unit in root.iter("{*}segment" if is_version_2 else "{*}trans-unit"):
        if _is_translatable(unit) and (target := _create_target(unit)) is not None:
            if not is_version_2:
                target.set("state", "needs-review-translation")
            slots = list(_iterate_text_slots(target))
            runs = [getattr(element, attribute) or "" for element, attribute in slots]
            segments.append(Segment(unit.sourceline, runs, partial(_write_runs, slots)))
    return Document("line", segments, partial(serialize_xml, root))


def _is_translatable(unit: Element) -> bool:
    values = (element.get("translate") for element in (unit, *unit.iterancestors()))
    return next(filter(None, values), "yes") != "no" and unit.get("approved") != "yes"


def _create_target(unit: Element) -> Element | None:
    """A copy of the source, in place of a missing or untranslated target. None if the unit is translated."""
    originals, previous = (
        [*unit.iterfind("{*}source"), *unit.iterfind("{*}seg-source")],
        unit.find("{*}target"),
    )
    is_translated = previous is not None and (
        previous.get("state") not in _UNTRANSLATED_STATES and any(map(str.strip, previous.itertext()))
    )
    if is_translated or not originals:
        return None
    target = copy.deepcopy(originals[-1])
    target.tag = str(originals[0].tag).removesuffix("source") + "target"
    target.attrib.pop("{http://www.w3.org/XML/1998/namespace}lang", "")
    if previous is None:
        originals[-1].tail = unit.text if (unit.text or "").isspace() else None
        originals[-1].addnext(target)
    else:
        target.attrib.update(previous.attrib)
        target.tail = previous.tail
        unit.replace(previous, target)
    return target


def _iterate_text_slots(element: Element) -> Iterator[tuple[Element, str]]:
    yield element, "text"
    for child in element:
        is_protected = child.get("translate") == "no" or child.get("mtype") == "protected"
        if get_local_name(child) in _TEXT_CONTAINER_TAGS and not is_protected:
            yield from _iterate_text_slots(child)
        yield child, "tail"


def _write_runs(slots: list[tuple[Element, str]], runs: list[str]) -> None:
    for (element, attribute), run in zip(slots, runs, strict=True):
        setattr(element, attribute, remove_forbidden_characters(run) or None)
