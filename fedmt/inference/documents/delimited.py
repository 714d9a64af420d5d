"""One column of a CSV or TSV file."""

import csv
import io
import re
from functools import partial

from fedmt.corpus.readers.delimited import parse_table
from fedmt.inference.documents.base import Document, DocumentSource, Segment
from fedmt.inference.documents.columns import build_column_error, find_column

_FORMULA_PATTERN = re.compile(r"\s*[=+\-@]|[\t\r]")


def parse_delimited(source: DocumentSource) -> Document:
    editable = source.decode_content()
    table = parse_table(editable.text.encode(), source.name, source.suffix)
    rows = {number: dict(enumerate(cells, 1)) for number, cells in table.rows}
    if not (column := find_column(source, rows)):
        raise build_column_error(source, rows)
    has_one_column = max(map(len, rows.values())) == 1
    delimiter = ("," if source.suffix == ".csv" else "\t") if has_one_column else table.delimiter or ","
    text = editable.text.removesuffix("\n") + "\n"
    line_offsets = [0, *(match.end() for match in re.finditer("\n", text))]

    def write_row(line_number: int, runs: list[str]) -> None:
        # The apostrophe keeps a spreadsheet from running the text as a formula.
        cells = rows[line_number] | {column.number: "'" * bool(_FORMULA_PATTERN.match(runs[0])) + runs[0]}
        csv.writer(buffer := io.StringIO(), delimiter=delimiter).writerow(cells.values())
        last_line_number = line_number + "".join(rows[line_number].values()).count("\n")
        start, end = line_offsets[line_number - 1], line_offsets[last_line_number] - 1
        editable.replace_span(start, end, buffer.getvalue().removesuffix("\r\n"))

    segments = [
        Segment(number, [cell], partial(write_row, number))
        for number in rows
        if number > column.header_row_number
        and not (cell := rows[number].get(column.number, "")).startswith("=")
    ]
    return Document("line", segments, editable.serialize)
