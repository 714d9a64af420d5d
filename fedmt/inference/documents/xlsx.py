"""One column of an Excel workbook. Its XML is edited, since spreadsheet libraries drop charts and shapes."""

import copy
import re
from functools import partial, reduce

from fedmt.errors import FedmtError, format_suggestion
from fedmt.inference.documents.base import Document, DocumentSource, Segment
from fedmt.inference.documents.columns import build_column_error, find_column
from fedmt.inference.documents.xml_trees import Element, OfficePackage, get_local_name, set_run_text

_REFERENCE_PATTERN = re.compile(r"([A-Z]{1,3})(\d{1,7})")
_ESCAPE_PATTERN = re.compile(r"_x([0-9A-Fa-f]{4})_")

type _TextCells = dict[int, dict[int, tuple[Element, Element]]]  # by row and column, the cell and its string


def parse_xlsx(source: DocumentSource) -> Document:
    package = OfficePackage(source)
    main_part, workbook = package.read_main_part("workbook")
    shared_strings = {
        str(index): element
        for part in package.find_related_parts(main_part, "sharedStrings").values()
        for index, element in enumerate(package.read_part(part).iterfind("{*}si"))
    }
    candidates, errors = {}, []
    for name, part in _list_sheets(source, package, main_part, workbook).items():
        cells = _find_text_cells(root := package.read_part(part), shared_strings)
        rows = {
            row_number: {number: "".join(_read_runs(string)) for number, (_, string) in row.items()}
            for row_number, row in cells.items()
        }
        if column := find_column(source, rows):
            candidates[name] = part, root, cells, column
        else:
            errors.append(build_column_error(source, rows))
    if not candidates:
        raise errors[0] if errors else FedmtError(f"{source.name} has no worksheet")
    if len(candidates) > 1:
        raise FedmtError(
            f"{source.name} has that column in the sheets {', '.join(candidates)}: choose one "
            "(--sheet on the command line)"
        )
    ((part, root, cells, column),) = candidates.values()
    package.replace_part(part, root)
    # Excel reports a workbook as damaged if a table's header differs from the table's definition.
    table_header_rows = {
        int(reference[2])
        for table in map(package.read_part, package.find_related_parts(part, "table").values())
        if table.get("headerRowCount") != "0"
        and (reference := _REFERENCE_PATTERN.match(table.get("ref", "")))
    }
    segments = [
        Segment(number, _read_runs(row[column.number][1]), partial(_write_cell, *row[column.number]))
        for number, row in cells.items()
        if number > column.header_row_number and column.number in row and number not in table_header_rows
    ]
    return Document("row", segments, package.serialize)


def _list_sheets(
    source: DocumentSource, package: OfficePackage, main_part: str, workbook: Element
) -> dict[str, str]:
    """Parts by name: of the chosen sheet, or else of every visible one."""
    parts = package.find_related_parts(main_part, "worksheet")
    sheets = {
        sheet.get("name", ""): parts[value]
        for sheet in workbook.iterfind("{*}sheets/{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id")
        and value in parts
        and (source.sheet or sheet.get("state", "visible") == "visible")
    }
    if source.sheet is None:
        return sheets
    if source.sheet not in sheets:
        raise FedmtError(
            f"{source.name} has no sheet '{source.sheet}': {format_suggestion(source.sheet, sheets)}"
        )
    return {source.sheet: sheets[source.sheet]}


def _find_text_cells(sheet: Element, shared_strings: dict[str, Element]) -> _TextCells:
    """Numbers, dates and formulas are omitted."""
    cells: _TextCells = {}
    row_number = 0
    for row in sheet.iterfind("{*}sheetData/{*}row"):
        # A reference is optional, and then follows the previous one.
        row_number, column_number = (
            int(row.get("r", "")) if row.get("r", "").isdecimal() else row_number + 1,
            0,
        )
        for cell in row.iterfind("{*}c"):
            column_number += 1
            if reference := _REFERENCE_PATTERN.match(cell.get("r", "")):
                column_number = reduce(lambda total, letter: 26 * total + ord(letter) - 64, reference[1], 0)
            string = (
                shared_strings.get(cell.findtext("{*}v", "")) if cell.get("t") == "s" else cell.find("{*}is")
            )
            if string is not None and cell.find("{*}f") is None:
                cells.setdefault(row_number, {})[column_number] = cell, string
    return cells


def _find_text_elements(string: Element) -> list[Element]:
    return [*string.iterfind("{*}t"), *string.iterfind("{*}r/{*}t")]


def _read_runs(string: Element) -> list[str]:
    return [
        _ESCAPE_PATTERN.sub(lambda match: chr(int(match[1], 16)), element.text or "")
        for element in _find_text_elements(string)
    ]


def _write_cell(cell: Element, string: Element, runs: list[str]) -> None:
    """As an inline string: it is never a formula, and cells that share the original keep it."""
    inline_string = copy.deepcopy(string)
    inline_string.tag = f"{str(cell.tag).removesuffix('c')}is"
    inline_string[:] = [child for child in inline_string if get_local_name(child) in ("t", "r")]
    for element, run in zip(_find_text_elements(inline_string), runs, strict=True):
        set_run_text(element, _ESCAPE_PATTERN.sub(r"_x005F\g<0>", run))
    cell[:] = [inline_string]
    cell.set("t", "inlineStr")
