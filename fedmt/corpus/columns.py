"""Detection of a table's header row and of its source and translation columns."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from fedmt.core.normalization import normalize_text
from fedmt.corpus import headings
from fedmt.corpus.languages import CorpusLanguages, LanguageMatch, matches_language
from fedmt.corpus.pairs import NotACorpusError
from fedmt.corpus.table import Table
from fedmt.errors import FedmtError

_HEADER_SEARCH_ROWS = 30
_MAX_LISTED_COLUMNS = 40


@dataclass(frozen=True)
class TableLayout:
    source_index: int
    translation_index: int
    header: Sequence[str] = ()
    header_row_number: int = 0
    """Rows up to and including this one contain no pairs."""
    is_order_explicit: bool = True
    """If false, the column order is assumed, and is verified by language identification."""
    language_indices: tuple[int, int] | None = None
    """The columns that contain each row's two language codes."""
    match: LanguageMatch = LanguageMatch.NONE
    """How exactly the header states the languages."""


def find_layout(
    table: Table, languages: CorpusLanguages, columns: tuple[int | str, int | str] | None
) -> TableLayout:
    if not table.head:
        raise NotACorpusError(f"{table.name} is empty")
    if columns:
        return _resolve_configured_columns(table, languages, columns)
    layout = _infer_from_header(table, languages) or _infer_from_position(table, languages)
    if layout is None:
        cause = f"cannot determine which columns contain {languages.own} and {languages.other}"
        raise _build_layout_error(table, languages, cause)
    return layout


def find_column_index(column: int | str, header: Sequence[str]) -> int | None:
    """The index of a configured column. A nested field also matches by the last component of its name."""
    if isinstance(column, int):
        return column - 1
    requested_name = normalize_text(column).casefold()
    full_names = [cell.casefold() for cell in header]
    for names in (full_names, [name.rpartition(".")[2] for name in full_names]):
        if names.count(requested_name) == 1:
            return names.index(requested_name)
    return None


def _list_header_candidates(table: Table) -> list[tuple[int, list[str]]]:
    rows = [(0, table.header)] if table.header else table.head[:_HEADER_SEARCH_ROWS]
    normalized_rows = [(row_number, [normalize_text(cell) for cell in cells]) for row_number, cells in rows]
    return [(row_number, cells) for row_number, cells in normalized_rows if sum(map(bool, cells)) > 1]


def _find_populated_columns(table: Table) -> list[int]:
    """The columns that are non-blank in most rows. Rows with one cell, such as titles, are ignored."""
    indices_by_row = [[index for index, cell in enumerate(cells) if cell.strip()] for _, cells in table.head]
    indices_by_row = [indices for indices in indices_by_row if len(indices) > 1]
    row_counts = Counter(index for indices in indices_by_row for index in indices)
    return sorted(index for index, row_count in row_counts.items() if row_count * 2 > len(indices_by_row))


def _resolve_configured_columns(
    table: Table, languages: CorpusLanguages, columns: tuple[int | str, int | str]
) -> TableLayout:
    candidates = _list_header_candidates(table)
    if isinstance(columns[0], int) and isinstance(columns[1], int):
        column_count = max(len(cells) for _, cells in table.head)
        if max(columns[0], columns[1]) > column_count:
            raise _build_layout_error(table, languages, f"there is no column {max(columns[0], columns[1])}")
        header = candidates[0][1] if table.header and candidates else ()
        layout = TableLayout(columns[0] - 1, columns[1] - 1, header)
        for index, (row_number, cells) in enumerate(candidates):
            has_both_languages = all(
                any(headings.is_language_heading(cell, language) for cell in cells) for language in languages
            )
            if has_both_languages or (index == 0 and headings.is_evidently_header(cells, languages)):
                return replace(layout, header=cells, header_row_number=row_number)
        return layout
    for row_number, cells in candidates:
        source_index, translation_index = (find_column_index(column, cells) for column in columns)
        if source_index is not None and translation_index is not None and source_index != translation_index:
            return TableLayout(source_index, translation_index, cells, row_number)
    missing_columns = [
        column
        for column in columns
        if all(find_column_index(column, cells) is None for _, cells in candidates)
    ]
    names = " or ".join(f"'{column}'" for column in missing_columns or columns)
    raise _build_layout_error(table, languages, f"there is no unique column named {names}")


def _infer_from_header(table: Table, languages: CorpusLanguages) -> TableLayout | None:
    for row_number, cells in _list_header_candidates(table):
        source_indices, translation_indices = (
            _find_language_columns(table, row_number, cells, language) for language in languages
        )
        if source_indices and translation_indices and source_indices != translation_indices:
            for language, indices in zip(languages, (source_indices, translation_indices), strict=True):
                if len(indices) > 1:
                    cause = f"{len(indices)} columns may contain {language}"
                    error = _build_layout_error(table, languages, cause, cells)
                    raise FedmtError(str(error), error.private)  # a corpus, which must not be skipped
            source_index, translation_index = source_indices[0], translation_indices[0]
            match = min(
                headings.match_language_heading(cells[source_index], languages.own),
                headings.match_language_heading(cells[translation_index], languages.other),
            )
            return TableLayout(source_index, translation_index, cells, row_number, match=match)
        if layout := _infer_from_roles(row_number, cells, languages):
            return layout
    return None


def _find_language_columns(
    table: Table, header_row_number: int, header: Sequence[str], language: str
) -> list[int]:
    def is_text_column(index: int) -> bool:
        """False for row numbers under `id`, and for a language code repeated in every row."""
        column = [
            cells[index]
            for row_number, cells in table.head
            if row_number != header_row_number and index < len(cells)
        ]
        if header[index].casefold().rstrip(".") in headings.ROW_NUMBER_HEADINGS:
            labels = [cell for cell in column if " " not in cell.strip() and any(map(str.isdigit, cell))]
        else:
            labels = [cell for cell in column if cell.strip() == header[index]]
        return len(labels) * 2 <= len(column)

    matches = {
        index: match
        for index, cell in enumerate(header)
        if (match := headings.match_language_heading(cell, language)) and is_text_column(index)
    }
    indices = [index for index, match in matches.items() if match == max(matches.values())]
    return [index for index in indices if header[index].casefold() == language.casefold()] or indices


def _infer_from_roles(
    row_number: int, cells: Sequence[str], languages: CorpusLanguages
) -> TableLayout | None:
    """Match headings such as `source` and `target`, optionally with `source_lang` and `target_lang`."""

    def find_unique_column(role_words: frozenset[str], is_language_column: bool = False) -> int | None:
        indices = [
            index
            for index, cell in enumerate(cells)
            if headings.has_role(cell, role_words, is_language_column)
        ]
        return indices[0] if len(indices) == 1 else None

    source_index = find_unique_column(headings.SOURCE_WORDS)
    translation_index = find_unique_column(headings.TRANSLATION_WORDS)
    if source_index is None or translation_index is None:
        return None
    layout = TableLayout(source_index, translation_index, cells, row_number)
    source_code_index = find_unique_column(headings.SOURCE_WORDS, is_language_column=True)
    translation_code_index = find_unique_column(headings.TRANSLATION_WORDS, is_language_column=True)
    if source_code_index is not None and translation_code_index is not None:
        return replace(
            layout, language_indices=(source_code_index, translation_code_index), match=LanguageMatch.LANGUAGE
        )
    # If a column is named after a language, `Source` contains the sentence's provenance.
    if any(
        headings.is_language_heading(cell, language)
        for cell in cells
        for language in languages
        if cell.lower() != "id"
    ):
        return None
    return replace(layout, is_order_explicit=False)


def _infer_from_position(table: Table, languages: CorpusLanguages) -> TableLayout | None:
    """Match a table of two columns, with no header or with one that names at most one language exactly."""
    indices, candidates = _find_populated_columns(table), _list_header_candidates(table)
    if (
        len(indices) != 2
        or not candidates
        or not all(_is_alphabetic_column(table, index) for index in indices)
    ):
        return None
    row_number, cells = candidates[0]
    first_pair = [cells[index] if index < len(cells) else "" for index in indices]
    source_mentions, translation_mentions = (
        [headings.has_language_mention(cell, language) for cell in first_pair] for language in languages
    )
    is_in_order = source_mentions[0] or translation_mentions[1]
    is_reversed = source_mentions[1] or translation_mentions[0]
    exact_matches = [
        any(headings.is_language_heading(cell, language) for language in languages) for cell in first_pair
    ]
    has_both_mentions = any(source_mentions) and any(translation_mentions)
    if (
        is_in_order != is_reversed
        and (has_both_mentions or any(exact_matches))
        and all(map(headings.is_plausible_heading, first_pair))
    ):
        if not has_both_mentions and headings.is_any_language_heading(first_pair[exact_matches.index(False)]):
            return None
        source_index, translation_index = indices if is_in_order else indices[::-1]
        return TableLayout(source_index, translation_index, cells, row_number, is_order_explicit=False)
    if table.header or table.is_header_required or _is_header_of_other_languages(first_pair):
        return None
    return TableLayout(indices[0], indices[1], is_order_explicit=False)


def _is_alphabetic_column(table: Table, index: int) -> bool:
    """False for the row numbers of a monolingual sentence list."""
    column = [cells[index] for _, cells in table.head if index < len(cells) and cells[index].strip()]
    return sum(any(map(str.isalpha, cell)) for cell in column) * 2 > len(column)


def _is_header_of_other_languages(cells: Sequence[str]) -> bool:
    # Three letters are more often a word than a code, and a glossary may translate a language's name.
    return all(
        len(cell) != 3 and headings.is_any_language_heading(cell) for cell in cells
    ) and not matches_language(*cells)


def _build_layout_error(
    table: Table, languages: CorpusLanguages, cause: str, cells: list[str] | None = None
) -> NotACorpusError:
    rows = [cells for _, cells in _list_header_candidates(table)]
    if not rows or (
        table.is_header_required and not any(headings.is_evidently_header(row, languages) for row in rows)
    ):
        return NotACorpusError(
            f"{table.name} has one column, or neither tabs nor a header. If it is monolingual, list it "
            "with its translation under names that differ only by language code, or as "
            "{source: FILE, translation: FILE} (--source and --translation on the command line). "
            "If it contains both languages, add a header or set `columns: [1, 2]`"
        )
    widest_row = max(rows, key=len)
    cells = cells or next(
        (row for row in rows[:5] if headings.is_evidently_header(row, languages)), widest_row
    )
    column_list = ", ".join(
        f"{column_number} '{cell[:60]}'" for column_number, cell in enumerate(cells[:_MAX_LISTED_COLUMNS], 1)
    )
    advice = (
        f"Set `columns: [A, B]` to two headings or column numbers, {languages.own} first "
        "(--columns A B on the command line)"
    )
    if headings.is_evidently_header(cells, languages):
        return NotACorpusError(f"{table.name}: {cause}. Its columns are {column_list}. {advice}")
    return NotACorpusError(
        f"{table.name}: {cause}. It has {len(cells)} columns. {advice}", f"They begin with: {column_list}"
    )
