"""TSV and CSV."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from fedmt.corpus.archives import File
from fedmt.corpus.context import ReadContext
from fedmt.corpus.readers.markup import reject_markup
from fedmt.corpus.table import HEAD_ROWS, Row, Table
from fedmt.corpus.text import iterate_lines
from fedmt.errors import FedmtError

_QUOTED_CELL_PATTERN = re.compile(r'"((?:[^"]|"")*+)"')
# A quoted cell may contain tabs or line breaks. A span with both is two literal quotes in different rows.
_TSV_CELL_PATTERN = re.compile(r'(?:"(?:[^"\t]|"")*+"|"(?:[^"\n]|"")*+"|[^\t\n]*+)(?=[\t\n]|\Z)')
_MAX_LINES_PER_ROW = 100


class _Dialect(NamedTuple):
    delimiter: str
    column_count: int
    consistency: float
    """The fraction of rows that have `column_count` cells."""


def read_delimited(context: ReadContext, file: File) -> Table:
    content = context.read_as_utf8(file)
    if file.suffix not in (".csv", ".tsv"):
        reject_markup(content, file.name)
    return parse_table(content, file.name, file.suffix)


def parse_table(content: bytes, file_name: str, suffix: str) -> Table:
    """`content` is UTF-8 with LF line endings."""
    sample_lines = list(islice(filter(str.strip, iterate_lines(content, file_name)), HEAD_ROWS))
    delimiter, column_count, consistency = _detect_dialect(sample_lines, should_prefer_tab=suffix != ".csv")
    lines = iterate_lines(content, file_name)
    if delimiter == "\t":
        rows = _parse_tsv_rows(lines, column_count)
    else:
        rows = _parse_csv_rows(lines, delimiter, column_count, file_name)
    is_header_required = delimiter != "\t" and (suffix not in (".csv", ".tsv") or consistency < 0.75)
    return Table(
        file_name, rows, row_label="line", delimiter=delimiter, is_header_required=is_header_required
    )


def _detect_dialect(lines: Sequence[str], should_prefer_tab: bool) -> _Dialect:
    """Select the delimiter that produces the most consistent column count."""
    dialects = []
    for delimiter in "\t;,":
        if delimiter == "\t":
            balanced_lines = [line for line in lines if line.count('"') % 2 == 0] or lines
            cell_counts = [len(_split_quoted_tsv_row(line)) for line in balanced_lines]
        else:
            cell_counts = _count_csv_cells(lines, delimiter)
        histogram = Counter(cell_count for cell_count in cell_counts if cell_count > 1)
        column_count, row_count = histogram.most_common(1)[0] if histogram else (1, 0)
        # Sentences often contain commas, but rarely tabs.
        if delimiter == "\t" and should_prefer_tab and sum("\t" in line for line in lines) * 2 >= len(lines):
            return _Dialect(delimiter, max(column_count, 2), 1)
        dialects.append(_Dialect(delimiter, column_count, row_count / max(len(cell_counts), 1)))
    return max(dialects, key=lambda dialect: dialect.consistency)


def _count_csv_cells(lines: Sequence[str], delimiter: str) -> list[int]:
    try:
        return [len(cells) for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)]
    except csv.Error:
        return [line.count(delimiter) + 1 for line in lines]


def _parse_csv_rows(lines: Iterable[str], delimiter: str, column_count: int, file_name: str) -> Iterator[Row]:
    reader = csv.reader(
        (f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    line_number = 1
    try:
        for cells in reader:
            if reader.line_num > line_number and len(cells) != column_count and delimiter in "".join(cells):
                raise csv.Error("an unterminated quoted cell extends into the next row")
            yield line_number, cells
            line_number = reader.line_num + 1
    except csv.Error:
        raise FedmtError(
            f"{file_name}, line {line_number}: a cell starts with a quotation mark but is not terminated. "
            'Enclose the whole cell in quotation marks and double those inside it ("")'
        ) from None


def _parse_tsv_rows(lines: Iterator[str], column_count: int) -> Iterator[Row]:
    """A TSV file may mix quoted cells and literal quotation marks, which the csv module does not support."""
    lookahead_lines: list[str] = []
    line_number = 1
    while (line := lookahead_lines.pop(0) if lookahead_lines else next(lines, None)) is not None:
        cells, continuation_count = line.split("\t"), 0
        if '"' in line:
            if any(cell.startswith('"') and cell.count('"') % 2 for cell in cells):
                lookahead_lines.extend(islice(lines, _MAX_LINES_PER_ROW - len(lookahead_lines)))
                multiline_cells = _split_quoted_tsv_row("\n".join([line, *lookahead_lines]))
                if len(multiline_cells) == column_count:
                    cells = multiline_cells
                    continuation_count = sum(cell.count("\n") for cell in cells)
                    del lookahead_lines[:continuation_count]
            cells = [_unquote_cell(cell) for cell in cells]
        yield line_number, cells
        line_number += 1 + continuation_count


def _split_quoted_tsv_row(text: str) -> list[str]:
    """The cells of the first row of `text`, assuming spreadsheet quoting."""
    cells: list[str] = []
    offset = 0
    while match := _TSV_CELL_PATTERN.match(text, offset):
        cells.append(match[0])
        if not text.startswith("\t", match.end()):
            break
        offset = match.end() + 1
    return cells


def _unquote_cell(cell: str) -> str:
    match = _QUOTED_CELL_PATTERN.fullmatch(cell)
    return match[1].replace('""', '"') if match else cell
