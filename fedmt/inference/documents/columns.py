"""Choosing the column of a table to translate."""

from collections.abc import Mapping
from typing import NamedTuple

from fedmt.core.normalization import normalize_text
from fedmt.corpus.headings import is_language_heading
from fedmt.errors import FedmtError
from fedmt.inference.documents.base import DocumentSource

_HEADER_SEARCH_ROWS = 30
_MAX_LISTED_COLUMNS = 40

type Cells = Mapping[int, str]  # a row's text, by column number


class Column(NamedTuple):
    number: int
    header_row_number: int = 0  # this row and those above it are not translated


def find_column(source: DocumentSource, rows: Mapping[int, Cells]) -> Column | None:
    """The chosen column. With no choice, the one headed by the input language, or the only one with text."""

    def is_heading(cell: str) -> bool:
        if isinstance(source.column, str):
            return normalize_text(cell).casefold() == normalize_text(source.column).casefold()
        return is_language_heading(normalize_text(cell), source.language_pair.input_language)

    numbers = {number for cells in rows.values() for number, cell in cells.items() if cell.strip()}
    if isinstance(source.column, int):
        return Column(source.column) if source.column in numbers else None
    for row_number, cells in list(rows.items())[:_HEADER_SEARCH_ROWS]:
        if matches := [number for number, cell in cells.items() if is_heading(cell)]:
            if len(matches) > 1:
                raise FedmtError(
                    f"{source.name}: {len(matches)} columns have that heading: choose one by number"
                )
            return Column(matches[0], row_number)
        # Without a choice, only a header counts: a glossary may have the language's name in any row.
        if source.column is None and sum(bool(cell.strip()) for cell in cells.values()) >= min(
            2, len(numbers)
        ):
            break
    return Column(numbers.pop()) if source.column is None and len(numbers) == 1 else None


def build_column_error(source: DocumentSource, rows: Mapping[int, Cells]) -> FedmtError:
    first_row = max(list(rows.values())[:_HEADER_SEARCH_ROWS], key=len, default={})
    listing = [f"{number} '{normalize_text(cell)[:40]}'" for number, cell in first_row.items()]
    cause = "has several columns" if source.column is None else f"has no text in a column {source.column!r}"
    return FedmtError(
        f"{source.name} {cause if listing else 'has no text'}: choose the column by its heading or number "
        "(--column on the command line)",
        f"The columns begin with: {', '.join(listing[:_MAX_LISTED_COLUMNS])}" * bool(listing),
    )
