"""Matching a configured language to a pretrained model's language codes.

Stricter than `corpus.languages.matches_language`, which matches a macrolanguage with any member: here two
languages must never share one token.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache

import langcodes
from langcodes.data_dicts import MACROLANGUAGES, NORMALIZED_MACROLANGUAGES

from fedmt.corpus.languages import matches_language

_LANGUAGE_TAG = re.compile(r"([a-z]{2,3})(?:-([a-z]{4}))?(?:-([a-z]{2}|\d{3}))?")
# M2M100's code for Northern Sotho is not in ISO 639.
_ALIASES = {"ns": "nso", "sh": "hbs"}
# ISO 639-3 languages that CLDR replaces with a regional variant of another language.
_REGIONAL_LANGUAGES = {("sw", "cd"): "swc", ("fa", "af"): "prs", ("sr", "me"): "cnr"}
# The members that a macrolanguage's code denotes: CLDR's, and NLLB's where it has another.
# CLDR lists both Twi and Fanti for Akan, which would give them one token.
_DEFAULT_MEMBERS = {
    member: macrolanguage for member, macrolanguage in NORMALIZED_MACROLANGUAGES.items() if member != "fat"
} | {"quy": "qu", "pbt": "ps", "fuv": "ff", "nb": "no"}


@dataclass(frozen=True)
class _ParsedCode:
    language: str
    script: str | None = None
    region: str | None = None


def find_matching_codes(language: str, model_codes: Collection[str]) -> list[str]:
    """The closest of `model_codes` to `language`: none if the model lacks it, several if ambiguous."""
    if exact_matches := [
        code for code in model_codes if _normalize_spelling(code) == _normalize_spelling(language)
    ]:
        return exact_matches
    requested = _parse_code(language)
    distances = {
        code: distance
        for code in model_codes
        if (distance := _compute_distance(requested, _parse_code(code))) is not None
    }
    return [code for code, distance in distances.items() if distance == min(distances.values())]


def find_macrolanguage_codes(language: str, model_codes: Collection[str]) -> list[str]:
    """The model's codes for the macrolanguage that `language` belongs to, such as swh_Latn for swc."""
    requested = _parse_code(language)
    if macrolanguage := MACROLANGUAGES.get(requested.language):
        return find_matching_codes("-".join(filter(None, (macrolanguage, requested.script))), model_codes)
    return []


def _compute_distance(requested: _ParsedCode, candidate: _ParsedCode) -> tuple[bool, bool, bool] | None:
    """A sort key, or None if `candidate` is another language or is in another script."""
    if requested.script and candidate.script and requested.script != candidate.script:
        return None
    if (
        candidate.language not in (requested.language, _DEFAULT_MEMBERS.get(requested.language))
        and _DEFAULT_MEMBERS.get(candidate.language) != requested.language
    ):
        return None
    return (
        candidate.language != requested.language,
        candidate.script != requested.script,
        candidate.region != requested.region,
    )


def _normalize_spelling(spelling: str) -> str:
    return spelling.strip().lower().replace("_", "-")


@lru_cache(maxsize=4096)
def _parse_code(spelling: str) -> _ParsedCode:
    """Parse a language tag or name. An unlisted spelling matches only itself."""
    normalized = _normalize_spelling(spelling)
    tag = _LANGUAGE_TAG.fullmatch(normalized)
    if not tag or not (tag[1] in _ALIASES or langcodes.tag_is_valid(tag[1])):
        tag = _LANGUAGE_TAG.fullmatch(_find_tag_by_name(spelling).lower())
    if not tag:
        return _ParsedCode(normalized)
    subtag, script, region = tag.groups()
    language = _ALIASES.get(subtag, subtag)
    if language not in {"hbs", *_REGIONAL_LANGUAGES.values()}:  # langcodes would merge these into others
        language = langcodes.Language.get(language).language or language
    if regional_language := _REGIONAL_LANGUAGES.get((language, region)):
        return _ParsedCode(regional_language, script)
    return _ParsedCode(language, script, region)


def _find_tag_by_name(name: str) -> str:
    try:
        tag = str(langcodes.find(name))
    except LookupError:
        return ""
    # langcodes.find also matches a prefix, as in "English notes".
    return tag if matches_language(tag, name) else ""
