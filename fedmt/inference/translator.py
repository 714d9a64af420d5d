"""Translating texts: lines, and documents' segments with inline markup."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched, chain, zip_longest

from fedmt.core.language_pair import LanguagePair
from fedmt.core.normalization import normalize_text
from fedmt.inference.fidelity import FaithfulTranslator
from fedmt.inference.generator import Generator, Prompt
from fedmt.inference.markup_projection import project_runs
from fedmt.inference.patterns import OBJECT_MARKER, has_letters
from fedmt.inference.segmentation import Sentence, split_text
from fedmt.inference.translation import ProblemReport, TranslatedSentence, Translation

_LINES_PER_BLOCK = 5000
_LINE_BREAK_PATTERN = re.compile(r"[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]+")


@dataclass(frozen=True)
class Translator:
    generator: Generator
    beam: int
    log_warning: Callable[[str], None] = logging.getLogger("fedmt").warning

    @property
    def language_pair(self) -> LanguagePair:
        return self.generator.language_pair

    @cached_property
    def _faithful_translator(self) -> FaithfulTranslator:
        return FaithfulTranslator(self.generator)

    def translate(self, lines: Sequence[str], beam: int | None = None) -> list[str]:
        """One output line per input line. Blank lines stay blank."""
        if isinstance(lines, str):
            raise TypeError("lines must be a list of strings, not a str: call translate([text])")
        return list(self.stream(lines, beam))

    def stream(self, lines: Iterable[str], beam: int | None = None) -> Iterator[str]:
        """Like `translate`, but with only a few thousand lines in memory at a time."""
        line_count = 0
        for block in batched(lines, _LINES_PER_BLOCK, strict=False):
            yield from self.translate_block(block, beam, line_count + 1)
            line_count += len(block)

    def translate_block(self, lines: Sequence[str], beam: int | None, first_line_number: int) -> list[str]:
        translations = self.translate_texts(list(map(_flatten_line, lines)), beam)
        report = ProblemReport("line")
        for number, translation in enumerate(translations, first_line_number):
            report.add_translation(number, translation)
        for warning in report.describe_problems():
            self.log_warning(warning)
        return [translation.text for translation in translations]

    def translate_texts(
        self, texts: Sequence[str], beam: int | None = None, alternative_count: int = 0
    ) -> list[Translation]:
        """Line breaks and the spaces between sentences are kept. A text's result depends on no other text."""
        pieces_by_text = list(map(self._split_text, texts))
        sentences = [piece for piece in chain.from_iterable(pieces_by_text) if isinstance(piece, Sentence)]
        sources = list(dict.fromkeys(sentence.text for sentence in sentences))
        beam_size = max(beam or self.beam, alternative_count + 1)
        results = self._faithful_translator.translate_sentences(sources, beam_size, alternative_count + 1)
        results_by_source = dict(zip(sources, results, strict=True))
        runs = [run for sentence in sentences if sentence.markup for run in sentence.runs if has_letters(run)]
        generations = self.generator.generate_hypotheses([Prompt(normalize_text(run)) for run in runs], 1)
        run_translations = dict(zip(runs, self.generator.decode_best(generations), strict=True))

        def translate_sentence(sentence: Sentence) -> TranslatedSentence:
            result = results_by_source[sentence.text]
            # The source's words are included, since literals and names are copied.
            hints = [f"{run} {run_translations.get(run, '')}" for run in sentence.runs]
            variants = [_insert_markup(text, sentence, hints) for text in result.texts]
            return TranslatedSentence(sentence.text, result, variants)

        return [
            Translation([piece if isinstance(piece, str) else translate_sentence(piece) for piece in pieces])
            for pieces in pieces_by_text
        ]

    def translate_unconstrained(self, lines: Sequence[str], beam: int | None = None) -> list[str]:
        """The model's own translation of each sentence, as an export gives it: nothing is protected."""
        pieces_by_line = [self._split_text(normalize_text(line)) for line in lines]
        prompts = [
            Prompt(piece.text) for piece in chain.from_iterable(pieces_by_line) if isinstance(piece, Sentence)
        ]
        generations = self.generator.generate_hypotheses(prompts, beam or self.beam, allows_loops=True)
        texts = iter(self.generator.decode_best(generations))
        return [
            "".join(piece if isinstance(piece, str) else next(texts) for piece in pieces)
            for pieces in pieces_by_line
        ]

    def _split_text(self, text: str) -> list[str | Sentence]:
        pieces: list[str | Sentence] = []
        for piece in split_text(text, self.language_pair.input_language, self.generator.is_too_long):
            # A script without spaces has none between its sentences, and the output language may need one.
            if pieces and isinstance(piece, Sentence) and isinstance(pieces[-1], Sentence):
                pieces.append(" ")
            pieces.append(piece)
        return pieces


def _flatten_line(line: str) -> str:
    return _LINE_BREAK_PATTERN.sub(" ", line).strip().removeprefix("\ufeff")


def _insert_markup(translation: str, sentence: Sentence, run_translations: Sequence[str]) -> str:
    translation = translation.replace(OBJECT_MARKER, "")  # documents count these
    if not sentence.markup:
        return translation
    runs = project_runs(translation, sentence.runs, run_translations)
    return "".join(chain.from_iterable(zip_longest(runs, sentence.markup, fillvalue="")))
