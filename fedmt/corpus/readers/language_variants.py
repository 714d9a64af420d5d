"""Tables of units that tag each text with its language, as TMX and XLIFF do."""

from collections.abc import Iterator, Sequence
from itertools import islice, product

from fedmt.corpus.context import ReadContext
from fedmt.corpus.languages import LanguageMatch, match_language
from fedmt.corpus.table import Row, Table

_MAX_PAIRS_PER_UNIT = 16


def merge_language_variants(context: ReadContext, table: Table) -> Table:
    """One column per corpus language, from tags such as `en`, `en-US` and `eng`."""
    header = table.header or []
    source_indices, translation_indices = (
        _find_variant_indices(header, language) for language in context.languages
    )
    # With `--from pt --into pt-BR`, the more specific side keeps its column.
    source_indices = [index for index in source_indices if index not in translation_indices] or source_indices
    translation_indices = [index for index in translation_indices if index not in source_indices]
    if context.settings.columns or len(source_indices) * len(translation_indices) <= 1:
        return table

    def iterate_rows() -> Iterator[Row]:
        for row_number, cells in table.rows:
            texts = (
                dict.fromkeys(cells[index] for index in indices if cells[index].strip()) or [""]
                for indices in (source_indices, translation_indices)
            )
            for pair in islice(product(*texts), _MAX_PAIRS_PER_UNIT):
                yield row_number, pair

    merged_header = [header[source_indices[0]], header[translation_indices[0]]]
    return Table(table.name, iterate_rows(), merged_header, table.row_label)


def _find_variant_indices(tags: Sequence[str], language: str) -> list[int]:
    matches = [match_language(tag, language) for tag in tags]
    best_match = max(matches, default=LanguageMatch.NONE)
    # Tools disagree on `sw` and `swh`, so one memory may have both for the same language.
    min_match = LanguageMatch.SYNONYM if best_match == LanguageMatch.LANGUAGE else best_match
    return [index for index, match in enumerate(matches) if match and match >= min_match]
