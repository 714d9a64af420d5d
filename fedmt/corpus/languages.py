"""Matching of language codes and names in headings and file names."""

import re
import unicodedata
from collections.abc import Mapping
from enum import IntEnum
from functools import cache, lru_cache
from typing import NamedTuple

from langcodes import Language, tag_is_valid
from langcodes.data_dicts import MACROLANGUAGES, NORMALIZED_MACROLANGUAGES
from language_data.names import load_trie, normalize_name
from language_data.util import data_filename

_TAG_PATTERN = re.compile(
    r"(?P<language>[a-z]{2,3})(?:[-_](?P<script>[a-z]{4}))?(?:[-_](?P<region>[a-z]{2}|\d{3}))?"
)
# CLDR spells these languages as a region of their macrolanguage.
_REGIONAL_LANGUAGES = {"sw-CD": "swc", "fa-AF": "prs"}
# In practice, `ms` never means Indonesian, and `ak` is not a synonym of Twi or Fante.
_MACROLANGUAGES = {member: code for member, code in MACROLANGUAGES.items() if member != "id"}
_SYNONYMS = {member: code for member, code in NORMALIZED_MACROLANGUAGES.items() if code != "ak"}
# Where Windows saves a Latin script in a code page other than 1252.
_OTHER_CODE_PAGE_REGIONS = {"AL", "AZ", "BA", "CZ", "EE", "HR", "HU", "LT", "LV", "MD", "ME", "PL", "RO"}
_OTHER_CODE_PAGE_REGIONS |= {"RS", "RU", "SI", "SK", "TM", "TR", "UA", "UZ", "VN"}
_OTHER_CODE_PAGE_LANGUAGES = {"dsb", "hsb", "se", "smn", "sms"}


class CorpusLanguages(NamedTuple):
    """A corpus's source language and the shared language. `fedmt.check.check` exposes the field names."""

    own: str
    other: str


class LanguageMatch(IntEnum):
    """How exactly a spelling denotes a language. Among candidates, the highest is used."""

    NONE = 0
    MACROLANGUAGE = 1  # a macrolanguage and one of its members: `ak` and `twi`
    SYNONYM = 2  # a macrolanguage and the member that it usually means: `sw` and `swh`
    LANGUAGE = 3  # `rn`, `run_Latn`, `Rundi` and `Ikirundi`
    REGION = 4  # also the requested region: `pt_BR` and `pt-br`


@lru_cache(maxsize=4096)
def match_language(spelling: str, language: str) -> LanguageMatch:
    codes, requested_codes = _resolve_codes(spelling), _resolve_codes(language)
    tag, requested_tag = _parse_tag(spelling), _parse_tag(language)
    if tag and requested_tag and len({tag["script"], requested_tag["script"]} - {None}) == 2:
        return LanguageMatch.NONE
    if codes & requested_codes:
        has_region = tag and requested_tag and tag["region"] and tag["region"] == requested_tag["region"]
        return LanguageMatch.REGION if has_region else LanguageMatch.LANGUAGE
    for parents, match in (_SYNONYMS, LanguageMatch.SYNONYM), (_MACROLANGUAGES, LanguageMatch.MACROLANGUAGE):
        if codes & set(map(parents.get, requested_codes)) or requested_codes & set(map(parents.get, codes)):
            return match
    return LanguageMatch.NONE


def matches_language(spelling: str, language: str) -> bool:
    return bool(match_language(spelling, language))


@lru_cache(maxsize=4096)
def _resolve_codes(spelling: str) -> frozenset[str]:
    """The codes that `spelling` may denote, plus the spelling itself, so that unlisted languages match."""
    normalized_spelling = " ".join(split_words(spelling))
    tags = [tag[0]] if (tag := _parse_tag(spelling)) else []
    # Short words are looked up in English only: nearly all of them are a language name in some locale.
    codes_by_name = _load_language_names("en" if len(normalized_spelling) <= 3 else "und")
    for name in {normalized_spelling, normalize_name(spelling)}:
        if len(name) > 2 and name in codes_by_name:
            tags.append(codes_by_name[name][0].decode())
    codes = {normalized_spelling}
    for code in tags:
        language = Language.get(code)
        if regional_code := _REGIONAL_LANGUAGES.get(f"{language.language}-{language.territory}"):
            codes.add(regional_code)
        if not regional_code or (tag and tag["region"]):
            codes.add(language.language or code)
    return frozenset(codes)


def uses_windows_1252(language: str) -> bool:
    """False if text in `language` that is not Unicode probably has another code page."""
    tags = [Language.get(code).maximize() for code in _resolve_codes(language) if _parse_tag(code)]
    return not any(
        (tag.script or "Latn") != "Latn"
        or tag.territory in _OTHER_CODE_PAGE_REGIONS
        or tag.language in _OTHER_CODE_PAGE_LANGUAGES
        for tag in tags
    )


def is_language_code(spelling: str) -> bool:
    return bool(_parse_tag(spelling))


def is_language_name(spelling: str) -> bool:
    """Whether `spelling` is any language's code or English name."""
    return is_language_code(spelling) or normalize_name(spelling) in _load_language_names("en")


def split_words(heading: str) -> list[str]:
    """The lowercase words of `English_Translation`, `text.eng` or `sourceString`."""
    text = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", heading).casefold()
    return "".join(
        character if unicodedata.category(character)[0] in "LMN" else " " for character in text
    ).split()


def _parse_tag(spelling: str) -> re.Match[str] | None:
    tag = _TAG_PATTERN.fullmatch(spelling.strip().lower())
    return tag if tag and tag_is_valid(tag[0]) else None


@cache
def _load_language_names(locale: str) -> Mapping[str, list[bytes]]:
    # langcodes.find also matches prefixes, and would resolve "English notes" to English.
    trie: Mapping[str, list[bytes]] = load_trie(data_filename(f"trie/{locale}/name_to_language.marisa"))
    return trie


def get_short_code(language: str) -> str:
    """The usual BCP 47 tag, such as `rn` for `run` and `sw` for `swh`. An unlisted language is unchanged."""
    if not _parse_tag(language):
        return language
    tag = Language.get(language).simplify_script()
    return tag.update_dict({"language": _SYNONYMS.get(tag.language or "", tag.language)}).to_tag()


def get_language_name(language: str) -> str:
    """Its English name, followed by its own where that differs."""
    if not _parse_tag(language):
        return language
    tag = Language.get(get_short_code(language))
    name, autonym = tag.display_name(), tag.autonym()
    return language if name.startswith("Unknown") else name if autonym == name else f"{name} ({autonym})"
