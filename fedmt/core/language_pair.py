"""A direction of translation."""

from typing import NamedTuple


class LanguagePair(NamedTuple):
    input_language: str
    output_language: str

    def get_corpus_language(self, shared_language: str) -> str:
        """The one of the two that is not the federation's shared language."""
        return self.input_language if self.output_language == shared_language else self.output_language

    def orient_sides[Side](self, source: Side, translation: Side, shared_language: str) -> tuple[Side, Side]:
        """A corpus's sides as the model's input and output. `translation` is in `shared_language`."""
        return (source, translation) if self.output_language == shared_language else (translation, source)
