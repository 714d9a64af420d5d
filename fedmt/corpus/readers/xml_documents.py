"""XML parsing, and the text of a segment with inline codes, for TMX and XLIFF."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import regex

from fedmt.corpus.archives import File
from fedmt.corpus.pairs import NotACorpusError
from fedmt.errors import FedmtError

XML_LANG_ATTRIBUTE = "{http://www.w3.org/XML/1998/namespace}lang"

# CAT tools export control characters and surrogates, raw or as references, although XML forbids them.
_CONTROL_BYTES = bytes(code for code in range(32) if code not in b"\t\n\r")
_CONTROL_TRANSLATION = bytes.maketrans(
    _CONTROL_BYTES, bytes(ord(" " if chr(code).isspace() else "\x7f") for code in _CONTROL_BYTES)
)
_REFERENCE_PATTERN = re.compile(rb"&#(?:x([0-9a-fA-F]{1,8})|([0-9]{1,8}));")
# These elements contain the original document's formatting codes, not text.
_PAIRED_CODE_TAGS = {"bpt", "ept", "it", "bx", "ex", "sc", "ec"}
_STANDALONE_CODE_TAGS = {"ph", "ut", "x", "cp"}
_BREAK_PATTERN = re.compile(
    r"\b(?:br|lb|pb|cb|tab|nbsp|par|line|linebreak|newline)\b|</?(?:p|li|td|tr|div)\b|\\[nrt]\b|^\s+$",
    re.IGNORECASE,
)
_CHARACTER_FORMAT_PATTERN = re.compile(
    r"</?(?:b|i|u|em|strong|span|font|sub|sup|cf)\b|^\{\\|^\}$", re.IGNORECASE
)
# Marks an unknown standalone code. It becomes a space only where two words would otherwise join.
_UNKNOWN_CODE = "\0"
_WORD_BOUNDARY_PATTERN = regex.compile(
    r"(?<=[\w\p{Term}])\0+(?=\w)(?![\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=Complex_Context}])"
)


def read_xml_content(file: File) -> bytes:
    """Without the characters that XML forbids. UTF-16 and UTF-32 become UTF-8."""
    content = file.read_bytes()
    if not (encoding := json.detect_encoding(content)).startswith("utf-8"):
        content = re.sub(
            r"^\s*<\?xml.*?\?>", "", content.decode(encoding, "replace"), flags=re.DOTALL
        ).encode()
    if not content.removeprefix(b"\xef\xbb\xbf").strip():
        raise NotACorpusError(f"{file.name} is empty")
    return _REFERENCE_PATTERN.sub(_replace_reference, content.lstrip().translate(_CONTROL_TRANSLATION))


def _replace_reference(match: re.Match[bytes]) -> bytes:
    code = int(match[1], 16) if match[1] else int(match[2])
    if code < 32 and code in _CONTROL_BYTES:
        return bytes([code]).translate(_CONTROL_TRANSLATION)
    return b"&#xFFFD;" if 0xD800 <= code < 0xE000 or code in (0xFFFE, 0xFFFF) else match[0]


def iterate_elements(
    content: bytes, file_name: str, tags: set[str]
) -> Iterator[tuple[Element, list[Element]]]:
    """Each complete element with one of `tags`, and its ancestors. It is freed afterwards."""
    ancestors: list[Element] = []
    try:
        for event, element in ElementTree.iterparse(io.BytesIO(content), events=("start", "end")):
            if event == "start":
                ancestors.append(element)
                continue
            ancestors.pop()
            if get_local_name(element) in tags and ancestors:
                yield element, ancestors
                del ancestors[-1][:]
    except ElementTree.ParseError as error:
        raise FedmtError(f"{file_name} is not well-formed XML: {error}") from None
    except LookupError, ValueError:
        raise FedmtError(f"{file_name} declares an unsupported encoding: save it as UTF-8") from None


@contextmanager
def convert_recursion_error(file_name: str) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise FedmtError(f"{file_name}: the markup is nested too deeply") from None


def extract_text(segment: Element) -> str:
    if not len(segment):
        return segment.text or ""
    return _WORD_BOUNDARY_PATTERN.sub(" ", _join_content(segment)).replace(_UNKNOWN_CODE, "")


def _join_content(element: Element) -> str:
    return (element.text or "") + "".join(
        _convert_inline_element(child) + (child.tail or "") for child in element
    )


def _convert_inline_element(element: Element) -> str:
    tag = get_local_name(element)
    if tag in ("br", "lb", "tab"):
        return " "
    if tag not in _PAIRED_CODE_TAGS | _STANDALONE_CODE_TAGS:
        return _join_content(element)
    descriptions = [
        element.text or "",
        *(element.get(key, "") for key in ("type", "ctype", "subType", "equiv-text", "equiv")),
    ]
    if any(map(_BREAK_PATTERN.search, descriptions)):
        return " "
    return (
        "" if tag in _PAIRED_CODE_TAGS or _CHARACTER_FORMAT_PATTERN.search(descriptions[0]) else _UNKNOWN_CODE
    )


def get_local_name(element: Element) -> str:
    return element.tag.rpartition("}")[2]
