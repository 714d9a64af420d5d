"""The result of translating a text, and the warnings about it. No PyTorch is imported."""

from dataclasses import dataclass, field
from enum import Enum
from itertools import islice
from typing import NamedTuple

MIN_CONFIDENCE = 0.5
_MAX_LISTED_LOCATIONS = 10


class Problem(Enum):
    UNKNOWN_CHARACTERS = "some characters are not in the model's vocabulary"
    TRUNCATED = "the model generated no end-of-sentence token, so the output is truncated at the length limit"
    UNPLACED_LITERAL = "the model gave no position to a name, number or placeholder, so that is appended"
    POSSIBLE_NAME = "a capitalized word that was translated may be a name"


class SentenceTranslation(NamedTuple):
    texts: list[str]  # the best first
    confidence: float  # the geometric mean of its tokens' probabilities
    problems: frozenset[Problem]

    @property
    def is_unsure(self) -> bool:
        return self.confidence < MIN_CONFIDENCE or bool(self.problems)


class TranslatedSentence(NamedTuple):
    source: str  # without markup, like `result`
    result: SentenceTranslation
    variants: list[str]  # `result.texts` with the markup


@dataclass(frozen=True)
class Translation:
    pieces: list[str | TranslatedSentence]  # a string is kept from the source

    @property
    def sentences(self) -> list[TranslatedSentence]:
        return [piece for piece in self.pieces if isinstance(piece, TranslatedSentence)]

    @property
    def problems(self) -> set[Problem]:
        return {problem for sentence in self.sentences for problem in sentence.result.problems}

    @property
    def text(self) -> str:
        return self._join_variants(0)

    @property
    def alternatives(self) -> list[str]:
        """Each has every sentence's next best translation."""
        count = max((len(sentence.variants) for sentence in self.sentences), default=1)
        return list(map(self._join_variants, range(1, count)))

    def _join_variants(self, rank: int) -> str:
        return "".join(
            piece if isinstance(piece, str) else piece.variants[min(rank, len(piece.variants) - 1)]
            for piece in self.pieces
        )


@dataclass(frozen=True)
class ProblemReport:
    unit: str  # what a label counts
    _labels: dict[Problem, dict[str, None]] = field(default_factory=dict)

    def add_translation(self, label: object, translation: Translation) -> None:
        for problem in translation.problems:
            self._labels.setdefault(problem, {})[str(label)] = None

    def describe_problems(self) -> list[str]:
        """A message for each kind of problem, such as `lines 2, 5: ...`."""
        return [
            f"{self.unit}{'s' * (len(labels) > 1)} {', '.join(islice(labels, _MAX_LISTED_LOCATIONS))}"
            + f" and {len(labels) - _MAX_LISTED_LOCATIONS:,} more" * (len(labels) > _MAX_LISTED_LOCATIONS)
            + f": {problem.value}"
            for problem in Problem
            if (labels := self._labels.get(problem))
        ]
