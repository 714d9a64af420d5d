"""Finding the names in a sentence: capitalized words that the model has no translation for.

A run stores none of its training text, so the evidence is the vocabulary, and how the model translates the
word on its own.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

import regex

from fedmt.core.normalization import normalize_text
from fedmt.corpus.languages import get_short_code
from fedmt.inference.generator import Generator, Prompt
from fedmt.inference.patterns import Literal, LiteralKind, mask_literals
from fedmt.inference.translation import SentenceTranslation

# Also O'Brien, Jean-Pierre and iPhone, but not the 's of a possessive.
_CAPITALIZED_PATTERN = regex.compile(r"(?<![\p{LC}\p{M}])\p{Ll}?\p{Lu}(?:[\p{LC}\p{M}]|['’-]\p{Lu})++")
_CLAUSE_START_PATTERN = regex.compile(r"(?r)(?:^|[:?!\"“«„‘])[^\w\0]{0,5}")
_LOWERCASE_WORD_PATTERN = regex.compile(r"\b\p{Ll}[\p{Ll}\p{M}]*")
_NOUN_CAPITALIZING_LANGUAGES = {"bar", "de", "gsw", "ksh", "lb", "nds"}
_MIN_KNOWN_CONFIDENCE = 0.55
_USUAL_TOKENS_PER_LETTER = 0.4  # above it, the vocabulary fits the whole language badly
# For a word that is capitalized anyway. The weights of the scores below are from a logistic regression on the
# first words of the Kirundi validation set and of FLORES dev.
_MIN_SPELLING_SCORE, _MIN_SUSPECT_SCORE, _MIN_NAME_SCORE = -4.5, 0.3, 1.5


class _Candidate(NamedTuple):
    literal: Literal
    token_count: int
    spelling_score: float | None  # None if its capital already marks it as a name


class Names(NamedTuple):
    literals: list[Literal]
    has_suspect: bool  # a word that may be a name, but more often is not, so that copying it would do harm


def contains_word(text: str, word: str) -> bool:
    index = -1
    while (index := text.find(word, index + 1)) >= 0:
        neighbors = text[max(0, index - 1) : index] + text[index + len(word) : index + len(word) + 1]
        if not any(
            character.islower() or character.isupper() or character.isdigit() for character in neighbors
        ):
            return True
    return False


@dataclass(frozen=True)
class NameFinder:
    generator: Generator

    @cached_property
    def _trigrams(self) -> set[str]:
        tokens = map(str.lower, self.generator.tokenizer.get_token_ids())
        return {token[index : index + 3] for token in tokens for index in range(len(token) - 2)}

    @cached_property
    def _capitalizes_nouns(self) -> bool:
        language = get_short_code(self.generator.language_pair.input_language)
        return language.partition("-")[0] in _NOUN_CAPITALIZING_LANGUAGES

    def find_names(
        self, sources: Sequence[tuple[str, Sequence[Literal]]], results: Sequence[SentenceTranslation]
    ) -> list[Names]:
        """For each sentence with its other literals, given its translation without any name protected."""
        texts = [mask_literals(text, literals, "\0") for text, literals in sources]
        words = {word for text in texts for word in _CAPITALIZED_PATTERN.findall(text)}
        token_counts = self._count_tokens(
            {
                *words,
                *map(str.lower, words),
                *(word for text in texts for word in _LOWERCASE_WORD_PATTERN.findall(text)),
            }
        )
        translations = [result.texts[0] for result in results]
        candidates = [
            self._list_candidates(text, token_counts, result.confidence)
            for text, result in zip(texts, results, strict=True)
        ]
        probed_words = list(
            dict.fromkeys(
                literal.text
                for sentence_candidates, translation in zip(candidates, translations, strict=True)
                for literal, _, _ in sentence_candidates
                if not contains_word(translation, literal.text)
            )
        )
        generations = self.generator.generate_hypotheses(
            [Prompt(normalize_text(word)) for word in probed_words], 1
        )
        scores = (generation.hypotheses[0].score for generation in generations)
        probes = dict(
            zip(probed_words, zip(self.generator.decode_best(generations), scores, strict=True), strict=True)
        )
        names = []
        for sentence_candidates, translation in zip(candidates, translations, strict=True):
            name_scores = {
                candidate.literal: _score_name(candidate, *probes[candidate.literal.text], translation)
                if not contains_word(translation, candidate.literal.text)
                else math.inf
                for candidate in sentence_candidates
            }
            literals = [literal for literal, score in name_scores.items() if score >= _MIN_NAME_SCORE]
            has_suspect = any(_MIN_SUSPECT_SCORE < score < _MIN_NAME_SCORE for score in name_scores.values())
            names.append(Names(literals, has_suspect))
        return names

    def _count_tokens(self, words: set[str]) -> dict[str, int]:
        offsets = self.generator.tokenizer.encode(map(normalize_text, words)).offsets
        return dict(zip(words, (offsets[1:] - offsets[:-1]).tolist(), strict=True))

    def _list_candidates(
        self, text: str, token_counts: dict[str, int], confidence: float
    ) -> list[_Candidate]:
        candidates = []
        for match in _CAPITALIZED_PATTERN.finditer(text):
            word, score = match[0], None
            token_count = min(token_counts[word], token_counts[word.lower()])
            is_clause_start = _CLAUSE_START_PATTERN.match(text, 0, match.start())
            if word.istitle() and (is_clause_start or self._capitalizes_nouns):
                if confidence >= _MIN_KNOWN_CONFIDENCE:  # so the model has understood this word too
                    continue
                # The worse the translation, the less a wrongly copied word can spoil it.
                score = self._score_spelling(word, token_count, text, token_counts) + 8 * max(
                    0, 0.4 - confidence
                )
            if score is None or score > _MIN_SPELLING_SCORE:
                candidates.append(
                    _Candidate(Literal(*match.span(), word, LiteralKind.NAME), token_count, score)
                )
        return candidates

    def _score_spelling(self, word: str, token_count: int, text: str, token_counts: dict[str, int]) -> float:
        """Higher for a word that the vocabulary fits worse than the rest of the sentence."""
        other_words = _LOWERCASE_WORD_PATTERN.findall(text)
        baseline = sum(token_counts[other] for other in other_words) / (
            sum(map(len, other_words)) or math.inf
        )
        fragmentation = token_count / len(word) - max(0, baseline - _USUAL_TOKENS_PER_LETTER)
        spelling = f"▁{word.lower()}"
        coverage = fmean(spelling[index : index + 3] in self._trigrams for index in range(len(spelling) - 2))
        return 9 * fragmentation - 4 * coverage + 1.1 * min(token_count, 3) - 7.2


def _score_name(
    candidate: _Candidate, word_translation: str, log_probability: float, translation: str
) -> float:
    word = candidate.literal.text
    if candidate.spelling_score is not None:
        # A model tries to copy a word that it does not know, and is unsure of the result.
        similarity = SequenceMatcher(None, word, word_translation[: len(word) + 1]).ratio()
        return candidate.spelling_score - 2.4 * log_probability + 4 * similarity
    is_consistent = any(
        contains_word(translation, other) for other in regex.findall(r"\w{3,}", word_translation)[-1:]
    )
    is_known = candidate.token_count == 1 or (
        is_consistent and math.exp(log_probability) >= _MIN_KNOWN_CONFIDENCE
    )
    return -math.inf if is_known and not contains_word(word_translation, word) else math.inf
