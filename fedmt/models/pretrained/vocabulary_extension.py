"""The language tokens and characters that a run adds to a pretrained tokenizer."""

import json
import re
from collections.abc import Collection, Iterable
from enum import Enum, auto
from typing import Any, ClassVar, NoReturn

from pydantic import Field
from tokenizers import Tokenizer

from fedmt.config.models import PretrainedSettings
from fedmt.core.language_pair import LanguagePair
from fedmt.errors import FedmtError, format_suggestion
from fedmt.models.pretrained.language_codes import find_macrolanguage_codes, find_matching_codes
from fedmt.storage.schemas import StoredDocument

_CODE_TOKEN = re.compile(r"__(\w+)__|([a-z]{2,3}_[A-Za-z]{2,4})")
_OUTPUT_TOKEN = re.compile(r">>(\w+)<<|<2([a-z]{2,3}(?:[_-]\w+)?)>")


class LanguageScheme(Enum):
    """How the language pair is specified to a model."""

    CODES = auto()  # a token on each side, as in NLLB, M2M100 and mBART
    OUTPUT_TOKEN = auto()  # a token before the input, if there are several output languages, as in Marian
    PROMPT = auto()  # a natural-language instruction, as in T5


class VocabularyExtension(StoredDocument):
    """A pretrained run's vocabulary.json."""

    kind: ClassVar = "vocabulary_extension"

    # Each language's token; "" for a bilingual model's untagged output.
    codes: dict[str, str] = Field(default_factory=dict)
    # In insertion order: each token, and those whose mean embedding initializes it (none for a character).
    added: dict[str, list[str]] = Field(default_factory=dict)

    def apply_to_tokenizer(self, tokenizer: Any) -> None:
        for token, related_tokens in self.added.items():
            if related_tokens:
                tokenizer.add_special_tokens(
                    {"extra_special_tokens": [token]}, replace_extra_special_tokens=False
                )
        if characters := [token for token, related_tokens in self.added.items() if not related_tokens]:
            _add_subword_tokens(tokenizer, characters)


def detect_language_scheme(tokenizer: Any) -> tuple[LanguageScheme, dict[str, str]]:
    """The scheme, and the model's token for each of its language codes."""
    has_source_language = hasattr(tokenizer, "src_lang")
    pattern, tokens = (
        (_CODE_TOKEN, tokenizer.all_special_tokens)
        if has_source_language
        else (_OUTPUT_TOKEN, tokenizer.get_vocab())
    )
    language_tokens = {match[1] or match[2]: token for token in tokens if (match := pattern.fullmatch(token))}
    if has_source_language:
        return LanguageScheme.CODES, language_tokens
    return (
        LanguageScheme.PROMPT
        if not language_tokens and "<extra_id_0>" in tokens
        else LanguageScheme.OUTPUT_TOKEN,
        language_tokens,
    )


def add_languages(
    extension: VocabularyExtension,
    tokenizer: Any,
    settings: PretrainedSettings,
    language_pairs: Collection[LanguagePair],
    target_pair: LanguagePair,
    shared_language: str,
) -> VocabularyExtension:
    languages = {pair.get_corpus_language(shared_language) for pair in language_pairs}
    scheme, language_tokens = detect_language_scheme(tokenizer)
    if scheme is LanguageScheme.CODES:
        required_languages = {*languages, shared_language}
    elif scheme is LanguageScheme.OUTPUT_TOKEN:
        required_languages = {pair.output_language for pair in language_pairs}
    else:
        return extension
    codes, added = dict(extension.codes), dict(extension.added)
    for language in sorted(required_languages - codes.keys()):
        if token := _find_language_token(language, language_tokens, settings):
            codes[language] = token
    # Marian's supported_language_codes omits the tags that an earlier run added.
    if (
        scheme is LanguageScheme.OUTPUT_TOKEN
        and len(getattr(tokenizer, "supported_language_codes", language_tokens)) < 2
    ):
        codes = _assign_untagged_output(codes, required_languages, {target_pair.output_language})
    fallback_tokens = [codes.get(shared_language) or tokenizer.eos_token]
    helper_tokens = [
        codes[language]
        for language in sorted(languages)
        if codes.get(language) and codes[language] not in added
    ]
    for language in sorted(required_languages - codes.keys()):
        related_tokens = (
            [language_tokens[code] for code in find_macrolanguage_codes(language, language_tokens)]
            or helper_tokens
            or fallback_tokens
        )
        if related_language := settings.related.get(language):
            related_tokens = [
                _find_language_token(related_language, language_tokens, settings)
                or _raise_unknown_code(related_language, language_tokens, "related")
            ]
        codes[language] = f"__{language}__" if scheme is LanguageScheme.CODES else f">>{language}<<"
        added[codes[language]] = related_tokens
    return VocabularyExtension(codes=codes, added=added)


def add_characters(
    extension: VocabularyExtension, tokenizer: Any, characters: Iterable[str]
) -> VocabularyExtension:
    """A SentencePiece tokenizer would insert spaces around added tokens, so it is not extended."""
    if not tokenizer.is_fast:
        return extension
    missing_characters = set(characters) - tokenizer.get_vocab().keys()
    new_characters = sorted(character for character in missing_characters if len(character) == 1)
    return extension.model_copy(
        update={"added": extension.added | {character: [] for character in new_characters}}
    )


def _assign_untagged_output(
    codes: dict[str, str], output_languages: set[str], target_output_languages: set[str]
) -> dict[str, str]:
    """A bilingual model was trained without tags, so the target's output language gets none.

    Helpers' other output languages still get tags: without them, one input would have several languages
    as its output. For the same reason, an output that an earlier run left untagged stays the only one.
    """
    untagged_languages = target_output_languages - codes.keys()
    if not untagged_languages or any(codes.get(language) == "" for language in output_languages):
        return codes
    return {language: token for language, token in codes.items() if token} | dict.fromkeys(
        untagged_languages, ""
    )


def _find_language_token(
    language: str, language_tokens: dict[str, str], settings: PretrainedSettings
) -> str | None:
    if code := settings.languages.get(language):
        return language_tokens.get(code) or _raise_unknown_code(code, language_tokens, "languages")
    if language in language_tokens:
        return language_tokens[language]
    matches = find_matching_codes(language, language_tokens)
    if len(matches) > 1:
        raise FedmtError(
            f"'{language}' may be the model's {' or '.join(matches)}: "
            f"select one, for example model.languages.{language}={matches[0]}"
        )
    return language_tokens[matches[0]] if matches else None


def _raise_unknown_code(code: str, language_tokens: dict[str, str], setting: str) -> NoReturn:
    raise FedmtError(
        f"model.{setting}: the model has no language '{code}': "
        f"{format_suggestion(code, language_tokens):.200}"
    )


def _add_subword_tokens(tokenizer: Any, characters: list[str]) -> None:
    """Extend the subword model itself, since an added token would split the word that contains it."""
    backend = tokenizer.backend_tokenizer
    definition = json.loads(backend.to_str())
    vocabulary = definition["model"]["vocab"]
    appended_tokens = [
        token["content"] for token in definition["added_tokens"] if token["id"] >= len(vocabulary)
    ]
    if isinstance(vocabulary, dict):
        vocabulary |= {
            token: index for index, token in enumerate([*appended_tokens, *characters], len(vocabulary))
        }
    else:
        min_score = min(score for _, score in vocabulary)
        vocabulary += [[token, min_score] for token in (*appended_tokens, *characters)]
    backend.model = Tokenizer.from_str(json.dumps(definition)).model
