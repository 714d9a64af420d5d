"""Classification of column headings."""

from fedmt.corpus.languages import (
    CorpusLanguages,
    LanguageMatch,
    is_language_name,
    match_language,
    matches_language,
    split_words,
)

SOURCE_WORDS = frozenset({"source", "src", "original", "input"})
TRANSLATION_WORDS = frozenset({"translation", "translated", "target", "tgt", "trg", "output", "reference"})
_LANGUAGE_WORDS = frozenset({"lang", "language", "locale"})
_TEXT_WORDS = frozenset(
    {"text", "texte", "sentence", "phrase", "string", "segment", "word", "term", "verse", "version"}
    | {"transcription", "transcript", "traduction", "in", "data"}
)
_STOP_WORDS = SOURCE_WORDS | TRANSLATION_WORDS | _LANGUAGE_WORDS | _TEXT_WORDS
# These are also the codes of Indonesian and Norwegian.
ROW_NUMBER_HEADINGS = frozenset({"id", "no", "nr"})
_MAX_HEADING_WORDS = 5


def is_plausible_heading(cell: str) -> bool:
    return len(cell) <= 60 and len(split_words(cell)) <= _MAX_HEADING_WORDS and not cell.endswith(("?", "!"))


def match_language_heading(heading: str, language: str) -> LanguageMatch:
    """`heading` may add stop words only: `English text` matches, and `English notes` does not."""
    if not heading or not is_plausible_heading(heading):
        return LanguageMatch.NONE
    content_words = _list_content_words(heading)
    if (match := match_language(heading, language)) or not content_words:
        return match
    word_matches = [match_language(word, language) for word in content_words]
    return max(
        match_language(" ".join(content_words), language),
        match_language("_".join(content_words), language),
        max(word_matches) if all(word_matches) else LanguageMatch.NONE,
    )


def is_language_heading(heading: str, language: str) -> bool:
    return bool(match_language_heading(heading, language))


def has_language_mention(heading: str, language: str) -> bool:
    """Whether any word of `heading` is `language`, as in `English (checked)`."""
    return is_language_heading(heading, language) or (
        is_plausible_heading(heading)
        and not heading.endswith(".")
        and any(len(word) > 3 and matches_language(word, language) for word in split_words(heading))
    )


def is_any_language_heading(heading: str) -> bool:
    content = " ".join(_list_content_words(heading))
    return is_language_name(heading) or (bool(content) and is_language_name(content))


def has_role(heading: str, role_words: frozenset[str], is_language_column: bool = False) -> bool:
    """Whether `heading` has the form `source_text` or, with `is_language_column`, `source_lang`."""
    words = split_words(heading) if is_plausible_heading(heading) else []
    return (
        any(_is_keyword(word, role_words) for word in words)
        and all(_is_keyword(word, role_words | _TEXT_WORDS | _LANGUAGE_WORDS) for word in words)
        and is_language_column == any(word in _LANGUAGE_WORDS for word in words)
    )


def is_evidently_header(cells: list[str], languages: CorpusLanguages) -> bool:
    """Whether a row is certainly not corpus text, so that an error message may quote it."""
    return all(map(is_plausible_heading, cells)) and any(
        cell.casefold() in ROW_NUMBER_HEADINGS
        or has_role(cell, _STOP_WORDS - {"in"})
        or any(is_language_heading(cell, language) for language in languages)
        for cell in cells
    )


def _list_content_words(heading: str) -> list[str]:
    return [word for word in split_words(heading) if not _is_keyword(word, _STOP_WORDS)]


def _is_keyword(word: str, keywords: frozenset[str]) -> bool:
    """Plural forms also match."""
    return word in keywords or (len(word) > 4 and word.removesuffix("s") in keywords)
