"""Excel and OpenDocument workbooks, and selection of the sheet that contains the corpus."""

import io

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from fedmt.corpus.archives import File, check_zip_size
from fedmt.corpus.columns import find_layout
from fedmt.corpus.context import ReadContext
from fedmt.corpus.languages import LanguageMatch
from fedmt.corpus.pairs import NotACorpusError
from fedmt.corpus.table import Table, format_cell
from fedmt.errors import FedmtError, format_suggestion

MAX_CELLS = 20_000_000


def read_workbook(context: ReadContext, file: File) -> Table:
    """The configured sheet, or else the only sheet whose columns can be found."""
    tables = _read_sheets(file, context.settings.sheet)
    if not tables:
        raise NotACorpusError(f"{file.name} is empty")
    layouts, errors = {}, {}
    for name, table in tables.items():
        try:
            layouts[name] = find_layout(table, context.languages, context.settings.columns)
        except FedmtError as error:
            errors[name] = error
    largest_sheet = max(tables, key=lambda name: len(tables[name].head))
    if not layouts:
        raise errors[largest_sheet]
    if any(layout.match > LanguageMatch.MACROLANGUAGE for layout in layouts.values()):
        layouts = {
            name: layout for name, layout in layouts.items() if layout.match != LanguageMatch.MACROLANGUAGE
        }
    # Two columns without a header may be either the corpus or a sheet of notes.
    candidates = [name for name, layout in layouts.items() if layout.header] or list(
        {*layouts, largest_sheet}
    )
    if len(candidates) > 1:
        raise FedmtError(
            f"{file.name} may contain pairs in the sheets {', '.join(map(repr, sorted(candidates)))}. "
            "Select one with `sheet: NAME` (--sheet on the command line), or list the file once per sheet"
        )
    return tables[candidates[0]]


def _read_sheets(file: File, sheet_name: str | None) -> dict[str, Table]:
    """The sheet `sheet_name`, or else every visible sheet. Blank sheets are omitted."""
    content = file.read_bytes()
    if content.startswith(b"PK"):
        check_zip_size(File.from_bytes(file.name, content))
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if sheet_name and sheet_name not in workbook.sheet_names:
            raise FedmtError(
                f"{file.name} has no sheet '{sheet_name}': "
                f"{format_suggestion(sheet_name, workbook.sheet_names)}"
            )
        visible_names = [
            sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible
        ]
        tables = {
            name: _read_sheet(workbook, name, file)
            for name in ([sheet_name] if sheet_name else visible_names)
        }
    except CalamineError as error:
        if "Cell limit" in str(error):
            raise _build_cell_limit_error(file) from None
        raise FedmtError(f"{file.name} is corrupted, is password-protected, or is not a workbook") from None
    return {name: table for name, table in tables.items() if table.head}


def _read_sheet(workbook: CalamineWorkbook, sheet_name: str, file: File) -> Table:
    sheet = workbook.get_sheet_by_name(sheet_name, load_merged_cells=False)
    if sheet.total_height * sheet.total_width > MAX_CELLS:
        raise _build_cell_limit_error(file)
    raw_rows = sheet.to_python(skip_empty_area=False)
    rows = ((row_number, [format_cell(value) for value in row]) for row_number, row in enumerate(raw_rows, 1))
    return Table(f"{file.name}, sheet {sheet_name!r}", rows)


def _build_cell_limit_error(file: File) -> FedmtError:
    return FedmtError(
        f"a sheet of {file.name} spans more than the limit of {MAX_CELLS:,} cells: "
        "delete any cell outside the table's range, or save the sheet as CSV"
    )
