"""Word documents: the body, tables, text boxes, headers, footers, notes and comments."""

from collections.abc import Iterator
from functools import partial
from itertools import count

from lxml import etree

from fedmt.inference.documents.base import Document, DocumentSource, Segment
from fedmt.inference.documents.xml_trees import Element, OfficePackage, get_local_name, set_run_text

_BREAK_TAGS = {"br", "cr", "tab", "ptab"}
_IGNORED_TAGS = {"rPr", "lastRenderedPageBreak", "softHyphen"}
_IGNORED_PROPERTIES = {"lang", "noProof"}


def parse_docx(source: DocumentSource) -> Document:
    package = OfficePackage(source)
    main_part, main_root = package.read_main_part("document")
    parts = package.find_related_parts(main_part, "header", "footer", "footnotes", "endnotes", "comments")
    roots = {main_part: main_root} | {part: package.read_part(part) for part in parts.values()}
    namespace = f"{{{etree.QName(main_root).namespace}}}"
    segments, numbers = [], count(1)
    for part, root in roots.items():
        package.replace_part(part, root)
        for paragraph, number in zip(root.iter(f"{namespace}p"), numbers, strict=False):
            for groups in _group_text_elements(paragraph, namespace):
                runs = ["".join(element.text or "" for element in group) for group in groups]
                segments.append(Segment(number, runs, partial(_write_runs, groups)))
    return Document("paragraph", segments, package.serialize)


def _group_text_elements(paragraph: Element, namespace: str) -> Iterator[list[list[Element]]]:
    """For each line of the paragraph, its `t` elements, grouped while their formatting is the same.

    Word also starts a run at each edit and spelling error, often within a word.
    """
    groups: list[list[Element]] = []
    previous_format: object = None
    for run in _iterate_runs(paragraph, namespace):
        properties = [
            etree.tostring(element)
            for element in run.iterfind(f"{namespace}rPr/*")
            if get_local_name(element) not in _IGNORED_PROPERTIES
        ]
        for child in run:
            if (tag := get_local_name(child)) == "t":
                if (run_format := (run.getparent(), properties)) != previous_format:
                    groups.append([])
                groups[-1].append(child)
                previous_format = run_format
            elif tag not in _IGNORED_TAGS:
                previous_format = None
                if tag in _BREAK_TAGS and groups:
                    yield groups
                    groups = []
    if groups:
        yield groups


def _iterate_runs(element: Element, namespace: str) -> Iterator[Element]:
    """Not those of a text box, which has paragraphs of its own."""
    for child in element:
        if child.tag == f"{namespace}r":
            yield child
        elif child.tag != f"{namespace}p":
            yield from _iterate_runs(child, namespace)


def _write_runs(groups: list[list[Element]], runs: list[str]) -> None:
    for (first, *others), run in zip(groups, runs, strict=True):
        set_run_text(first, run)
        for element in others:
            element.text = ""
