"""Extraction of pairs from a table's rows."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import mode

from fedmt.core.normalization import normalize_text
from fedmt.corpus.alignment_checks import is_evidently_swapped
from fedmt.corpus.columns import TableLayout, find_column_index
from fedmt.corpus.context import ReadContext
from fedmt.corpus.languages import CorpusLanguages, LanguageMatch, match_language
from fedmt.corpus.pairs import NumberedPair, Pair
from fedmt.corpus.table import Table
from fedmt.corpus.text import MAX_LINE_LENGTH, build_line_length_error
from fedmt.errors import FedmtError

_DELIMITER_NAMES = {"\t": "tab", ",": "comma", ";": "semicolon"}


def extract_pairs(context: ReadContext, table: Table, layout: TableLayout) -> Iterator[NumberedPair]:
    languages, drop_counts = context.languages, context.drop_counts
    if not layout.is_order_explicit:
        _reject_swapped_columns(table, layout, languages)
    exclusions = _resolve_exclusions(table, layout, context.settings.exclude)
    inexact_rows, has_exact_rows = list[NumberedPair](), False
    column_count = _count_expected_columns(table, layout)
    last_text_index = max(layout.source_index, layout.translation_index)
    modal_cell_count = mode(len(cells) for _, cells in table.head)
    header_pair = None
    for row_number, cells in table.rows:
        if row_number <= layout.header_row_number:
            if row_number < layout.header_row_number and all(map(str.strip, _select_pair(cells, layout))):
                drop_counts["above the header"] += 1
            header_pair = tuple(cell.strip(" \ufeff") for cell in _select_pair(cells, layout))
            continue
        if len(cells) < column_count:
            cells = [*cells, *[""] * (column_count - len(cells))]
        elif len(cells) > column_count and table.delimiter:
            # In a row with extra cells, a shift may appear only as text in a column that is usually blank.
            trailing_cells = cells[last_text_index + 1 if len(cells) > modal_cell_count else column_count :]
            if any(map(str.strip, trailing_cells)):
                raise FedmtError(
                    f"{table.name}, line {row_number} has {len(cells)} cells, expected {column_count}. "
                    f"Quote any cell that contains a {_DELIMITER_NAMES[table.delimiter]}"
                )
        source, translation = cells[layout.source_index], cells[layout.translation_index]
        if len(source) > MAX_LINE_LENGTH or len(translation) > MAX_LINE_LENGTH:
            raise build_line_length_error(f"{table.name}, {table.row_label} {row_number}")
        if header_pair and (source.strip(" \ufeff"), translation.strip(" \ufeff")) == header_pair:
            continue
        if exclusions and any(
            normalize_text(cells[index]).casefold() in values for index, values in exclusions
        ):
            drop_counts["excluded"] += 1
        elif not layout.language_indices:
            yield row_number, source, translation
        elif source.strip() or translation.strip():
            codes = [cells[index].strip() for index in layout.language_indices]
            forward, backward = (
                min(map(match_language, order, languages, strict=True)) for order in (codes, codes[::-1])
            )
            row = (
                (row_number, source, translation)
                if forward >= backward
                else (row_number, translation, source)
            )
            if max(forward, backward) > LanguageMatch.MACROLANGUAGE:
                has_exact_rows = True
                yield row
            elif forward or backward:
                inexact_rows.append(row)
            else:
                drop_counts["other languages"] += 1
    if not has_exact_rows:
        yield from inexact_rows
    elif inexact_rows:
        drop_counts["other languages"] += len(inexact_rows)


def _select_pair(cells: Sequence[str], layout: TableLayout) -> Pair:
    source, translation = (
        cells[index] if index < len(cells) else ""
        for index in (layout.source_index, layout.translation_index)
    )
    return source, translation


def _count_expected_columns(table: Table, layout: TableLayout) -> int:
    """Text beyond this many cells indicates that an unquoted delimiter has shifted the row."""
    row_widths = (
        max(column_number for column_number, cell in enumerate(cells, 1) if cell.strip())
        for _, cells in table.head
    )
    column_count = len(layout.header) or (mode(row_widths) if layout.is_order_explicit else 0)
    return max(column_count, layout.source_index + 1, layout.translation_index + 1)


def _resolve_exclusions(
    table: Table, layout: TableLayout, exclude: Mapping[str, Sequence[str]]
) -> list[tuple[int, set[str]]]:
    exclusions = []
    for column, values in exclude.items():
        index = find_column_index(column, layout.header)
        if index is None:
            detail = f"Its columns are {', '.join(layout.header)}" if layout.header else "It has no header"
            raise FedmtError(f"{table.name} has no column '{column}', which `exclude` refers to. {detail}")
        exclusions.append((index, {normalize_text(value).casefold() for value in values}))
    return exclusions


def _reject_swapped_columns(table: Table, layout: TableLayout, languages: CorpusLanguages) -> None:
    sample = [
        _select_pair(cells, layout)
        for row_number, cells in table.head
        if row_number > layout.header_row_number
    ]
    if is_evidently_swapped(sample, languages):
        source_number, translation_number = layout.source_index + 1, layout.translation_index + 1
        raise FedmtError(
            f"the columns of {table.name} seem swapped, with {languages.other} in column {source_number} and "
            f"{languages.own} in column {translation_number}. "
            f"If so, set `columns: [{translation_number}, {source_number}]` "
            f"(--columns {translation_number} {source_number} on the command line); "
            f"otherwise set `columns: [{source_number}, {translation_number}]`"
        )
