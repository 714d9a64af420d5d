"""XML and Office packages, parsed so that they can be written back whole."""

import io
import posixpath
import re
import shutil
import zipfile

from lxml import etree

from fedmt.corpus.archives import convert_archive_errors
from fedmt.errors import FedmtError
from fedmt.inference.documents.base import MAX_DOCUMENT_BYTES, DocumentSource

type Element = etree._Element

_MAX_EXPANDED_BYTES = 4 * MAX_DOCUMENT_BYTES
_FORBIDDEN_PATTERN = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def parse_xml(content: bytes, name: str) -> Element:
    try:
        parser = etree.XMLParser(resolve_entities=False, strip_cdata=False)
        return etree.fromstring(content.lstrip(b" \t\r\n"), parser)
    except etree.XMLSyntaxError as error:
        raise FedmtError(f"{name}, line {error.lineno} is not well-formed XML") from None


def serialize_xml(root: Element) -> bytes:
    tree = root.getroottree()
    return etree.tostring(
        tree, encoding="UTF-8", xml_declaration=True, standalone=tree.docinfo.standalone or None
    )


def get_local_name(element: Element) -> str:
    """Empty for a comment or an entity."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def remove_forbidden_characters(text: str) -> str:
    return _FORBIDDEN_PATTERN.sub("", text)


def set_run_text(element: Element, text: str) -> None:
    """For the `t` element of a Word or Excel run."""
    element.text = remove_forbidden_characters(text)
    element.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")


class OfficePackage:
    """A DOCX or XLSX file. The parts that are not edited, such as images and charts, keep their bytes."""

    def __init__(self, source: DocumentSource) -> None:
        self._name, self._parsed_byte_count = source.name, 0
        self._edited_parts: dict[str, Element] = {}
        try:
            self._archive = zipfile.ZipFile(io.BytesIO(source.content))
        except zipfile.BadZipFile, NotImplementedError, ValueError:
            raise FedmtError(
                f"{source.name} is corrupted, password-protected, or not a {source.suffix} file"
            ) from None
        if sum(member.file_size for member in self._archive.infolist()) > _MAX_EXPANDED_BYTES:
            raise FedmtError(
                f"{source.name} expands to more than the limit of {_MAX_EXPANDED_BYTES >> 20:,} MiB"
            )

    def read_part(self, part: str) -> Element:
        try:
            self._parsed_byte_count += self._archive.getinfo(part).file_size
        except KeyError:
            raise FedmtError(f"{self._name} is corrupted: it lacks the part {part}") from None
        if self._parsed_byte_count > MAX_DOCUMENT_BYTES:
            raise FedmtError(f"{self._name} has more XML than the limit of {MAX_DOCUMENT_BYTES >> 20} MiB")
        with convert_archive_errors(self._name):
            return parse_xml(self._archive.read(part), f"{self._name} ({part})")

    def read_main_part(self, root_tag: str) -> tuple[str, Element]:
        for part in self.find_related_parts("", "officeDocument").values():
            if get_local_name(root := self.read_part(part)) == root_tag:
                return part, root
        raise FedmtError(
            f"{self._name} is not an Office {root_tag}: its extension does not match its content"
        )

    def find_related_parts(self, part: str, *types: str) -> dict[str, str]:
        """By relationship ID."""
        directory, file_name = posixpath.split(part)
        relationships = posixpath.join(directory, "_rels", f"{file_name}.rels")
        if relationships not in self._archive.NameToInfo:
            return {}
        return {
            element.get("Id", ""): posixpath.normpath(
                posixpath.join(directory, element.get("Target", ""))
            ).lstrip("/")
            for element in self.read_part(relationships)
            if element.get("Type", "").rpartition("/")[2] in types and element.get("TargetMode") != "External"
        }

    def replace_part(self, part: str, root: Element) -> None:
        """`root` may still be modified until `serialize`."""
        self._edited_parts[part] = root

    def serialize(self) -> bytes:
        buffer = io.BytesIO()
        with (
            convert_archive_errors(self._name),
            zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive,
        ):
            for name in dict.fromkeys(self._archive.namelist()):
                with archive.open(name, "w") as output:
                    if name in self._edited_parts:
                        output.write(serialize_xml(self._edited_parts[name]))
                    else:
                        with self._archive.open(name) as member:
                            shutil.copyfileobj(member, output)
        return buffer.getvalue()
