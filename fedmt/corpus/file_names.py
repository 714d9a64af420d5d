"""The languages that file names mention, and the pairing of files by name."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import PurePath
from typing import NamedTuple

from fedmt.corpus.archives import File
from fedmt.corpus.languages import CorpusLanguages, LanguageMatch, is_language_code, match_language

type NamePattern = tuple[str, str]  # the prefix and the suffix around a language

_WORD_PATTERN = re.compile(r"[^\W_]+")
# Paratext and eBible put the language directly after a book's code, as in 41MATswh.SFM.
_BOOK_PREFIX_PATTERN = re.compile(r"(\d\d-?[A-Z\d]{3})(?=[A-Za-z])")
# These are valid language codes too.
_ORDINARY_WORDS = {
    "all",
    "and",
    "dev",
    "doc",
    "mix",
    "new",
    "old",
    "raw",
    "src",
    "the",
    "to",
    "tst",
    "val",
    "web",
}


class FilePair(NamedTuple):
    source: File
    translation: File
    match: LanguageMatch


def match_file_pairs(files: Sequence[File], languages: CorpusLanguages) -> list[FilePair]:
    """The files whose names differ only by language."""
    sources, translations = (_index_by_pattern(files, language) for language in languages)
    pairs = {}
    for pattern, (source_match, source) in sources.items():
        translation_match, translation = translations.get(pattern, (source_match, source))
        if translation is not source:
            pairs[source] = FilePair(source, translation, min(source_match, translation_match))
    return list(pairs.values())


def _index_by_pattern(files: Sequence[File], language: str) -> dict[NamePattern, tuple[LanguageMatch, File]]:
    """For each name pattern, the file that matches `language` most exactly."""
    best_files: dict[NamePattern, tuple[LanguageMatch, File]] = {}
    for file in files:
        for pattern, match in _find_name_patterns(file.uncompressed_name, language).items():
            if pattern not in best_files or match > best_files[pattern][0]:
                best_files[pattern] = match, file
    return best_files


def _find_name_patterns(name: str, language: str) -> dict[NamePattern, LanguageMatch]:
    name = _BOOK_PREFIX_PATTERN.sub(r"\1-", name)
    spans = [word.span() for word in _WORD_PATTERN.finditer(name)]
    spans += [(first[0], second[1]) for first, second in pairwise(spans)]
    return {
        (name[:start], name[end:]): match
        for start, end in spans
        if (match := match_language(name[start:end], language))
    }


def find_named_language(file: File, languages: CorpusLanguages) -> str | None:
    """The one of `languages` that the file's name, or else its nearest directory, mentions."""
    for component in PurePath(file.uncompressed_name).parts[:-4:-1]:
        if mentioned := [language for language in languages if _find_name_patterns(component, language)]:
            return mentioned[0] if len(mentioned) == 1 else None
    return None


def find_other_language_pair(file: File, languages: CorpusLanguages) -> str | None:
    """A pair such as `en-fr` in the name of the file or its directory, if it lacks one of `languages`."""
    path = PurePath(file.uncompressed_name)
    for name in path.stem, path.parent.name:
        if all(_find_name_patterns(name, language) for language in languages):
            return None
        for first, second in pairwise(_WORD_PATTERN.findall(name)):
            if any(
                match_language(word, language) for word in (first, second) for language in languages
            ) and all(
                is_language_code(word) and word.islower() and word not in _ORDINARY_WORDS
                for word in (first, second)
            ):
                return f"{first}-{second}"
    return None
