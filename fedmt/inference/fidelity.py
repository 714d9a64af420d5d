"""Translating sentences so that their numbers, names, addresses and placeholders are kept.

A sentence is first translated with only its opaque literals hidden, since a good model copies the others and
inflects the words around them. If one is then missing, it is translated again with proxies for all of them.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from fedmt.core.normalization import normalize_text
from fedmt.inference.generator import Generation, Generator
from fedmt.inference.letter_case import normalize_case
from fedmt.inference.names import NameFinder, contains_word
from fedmt.inference.patterns import Literal, LiteralKind, find_literals
from fedmt.inference.proxies import MaskedSentence, ProxyVocabulary
from fedmt.inference.translation import Problem, SentenceTranslation


class _Source(NamedTuple):
    text: str
    literals: list[Literal]
    is_uppercase: bool


@dataclass(frozen=True)
class FaithfulTranslator:
    generator: Generator

    @cached_property
    def _proxies(self) -> ProxyVocabulary:
        return ProxyVocabulary.from_generator(self.generator)

    @cached_property
    def _name_finder(self) -> NameFinder:
        return NameFinder(self.generator)

    def translate_sentences(
        self, sentences: Sequence[str], beam_size: int, hypothesis_count: int = 1
    ) -> list[SentenceTranslation]:
        sources = list(map(self._analyze_sentence, sentences))
        hidden_literals = [
            [literal for literal in source.literals if literal.is_hidden] for source in sources
        ]
        results = self._translate_masked(sources, hidden_literals, beam_size, hypothesis_count)
        names = self._name_finder.find_names(
            [(source.text, source.literals) for source in sources],
            results,
        )
        retries: dict[int, list[Literal]] = {}
        for index, (source, result) in enumerate(zip(sources, results, strict=True)):
            if literals := sorted([*source.literals, *names[index].literals]):
                if _has_literals(result.texts[0], literals, source.is_uppercase):
                    result.texts[1:] = [
                        text
                        for text in result.texts[1:]
                        if _has_literals(text, literals, source.is_uppercase)
                    ]
                else:
                    retries[index] = _merge_names(source.text, literals)
        second_results = self._translate_masked(
            [sources[index] for index in retries], list(retries.values()), beam_size, hypothesis_count
        )
        for index, result in zip(retries, second_results, strict=True):
            results[index] = result
        return [
            result._replace(problems=result.problems | {Problem.POSSIBLE_NAME}) if has_suspect else result
            for result, (_, has_suspect) in zip(results, names, strict=True)
        ]

    def _analyze_sentence(self, text: str) -> _Source:
        literals = find_literals(text)
        normalized, is_uppercase = normalize_case(text, literals, self.generator.tokenizer)
        return _Source(normalized, literals, is_uppercase)

    def _translate_masked(
        self,
        sources: Sequence[_Source],
        hidden_literals: Sequence[list[Literal]],
        beam_size: int,
        hypothesis_count: int,
    ) -> list[SentenceTranslation]:
        sentences = [
            MaskedSentence(
                source.text, literals, self._proxies.assign_proxies(source.text, literals) if literals else []
            )
            for source, literals in zip(sources, hidden_literals, strict=True)
        ]
        generations = self.generator.generate_hypotheses(
            [sentence.prompt for sentence in sentences], beam_size, hypothesis_count
        )
        return list(map(self._restore_sentence, sources, sentences, generations, strict=True))

    def _restore_sentence(
        self, source: _Source, sentence: MaskedSentence, generation: Generation
    ) -> SentenceTranslation:
        restored = [sentence.restore_literals(self.generator, ids) for _, ids in generation.hypotheses]
        texts = [
            _join_pieces(pieces, source.is_uppercase)
            for index, (pieces, is_complete) in enumerate(restored)
            if is_complete or not index
        ]
        conditions = {
            Problem.UNKNOWN_CHARACTERS: generation.has_unknown_tokens,
            Problem.TRUNCATED: generation.is_truncated,
            Problem.UNPLACED_LITERAL: not restored[0][1],
        }
        return SentenceTranslation(
            list(dict.fromkeys(texts)),
            min(1, math.exp(generation.hypotheses[0].score)),
            frozenset(problem for problem, is_present in conditions.items() if is_present),
        )


def _join_pieces(pieces: Sequence[str | Literal], is_uppercase: bool) -> str:
    def format_piece(piece: str | Literal) -> str:
        if isinstance(piece, Literal):
            return piece.text.upper() if is_uppercase and piece.kind is LiteralKind.NAME else piece.text
        text = normalize_text(f".{piece}.")[1:-1]  # the dots keep the spaces next to a literal
        return text.upper() if is_uppercase else text

    return "".join(map(format_piece, pieces)).strip()


def _has_literals(translation: str, literals: Sequence[Literal], is_uppercase: bool) -> bool:
    """Whether it has every name, and exactly the source's numbers if that has any."""
    expected_numbers, actual_numbers = (
        Counter(literal.text for literal in side if literal.kind is LiteralKind.NUMBER)
        for side in (literals, find_literals(translation))
    )
    if expected_numbers and actual_numbers != expected_numbers:
        return False
    names = {literal.text for literal in literals if literal.kind is LiteralKind.NAME}
    return all(contains_word(translation, name.upper() if is_uppercase else name) for name in names)


def _merge_names(text: str, literals: Sequence[Literal]) -> list[Literal]:
    """Adjacent names become one, as a first name and a surname."""
    merged: list[Literal] = []
    for literal in literals:
        if (
            merged
            and merged[-1].kind is literal.kind is LiteralKind.NAME
            and text[merged[-1].end : literal.start] == " "
        ):
            start = merged.pop().start
            literal = literal._replace(start=start, text=text[start : literal.end])
        merged.append(literal)
    return merged
