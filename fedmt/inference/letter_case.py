"""Converting all-capital text to the case that models are trained on."""

from collections.abc import Sequence

import regex

from fedmt.inference.patterns import Literal, mask_literals
from fedmt.tokenization.tokenizer import TextTokenizer

_WORD_PATTERN = regex.compile(r"\p{Lu}[\p{Lu}\p{M}]*(?!\p{Ll})")
_LONG_WORD_PATTERN = regex.compile(r"(?<!\p{L})(?:\p{Lu}\p{M}*){7,}+(?!\p{Ll})")  # acronyms are shorter
_UNCASED_PATTERN = regex.compile(r"[\p{Ll}\p{Lo}]")


def normalize_case(text: str, literals: Sequence[Literal], tokenizer: TextTokenizer) -> tuple[str, bool]:
    """The text at the same offsets, and whether all of it was in capitals.

    A word keeps its initial capital if it starts the sentence, or if only that form is in the vocabulary.
    """
    masked = mask_literals(text, literals, " ")
    is_uppercase = not _UNCASED_PATTERN.search(masked) and sum(map(str.isupper, masked)) > 1
    if not (matches := list((_WORD_PATTERN if is_uppercase else _LONG_WORD_PATTERN).finditer(masked))):
        return text, False
    characters = list(text)
    for match in matches:
        lowercase = match[0].replace("İ", "i").lower()  # İ alone would become two characters
        capitalized = match[0][0] + lowercase[1:]
        encodings = tokenizer.encode([lowercase, capitalized])
        is_capitalized = match.start() == 0 or len(encodings[1]) == 1 < len(encodings[0]) or match[0] == "I"
        characters[match.start() : match.end()] = capitalized if is_capitalized else lowercase
    return "".join(characters), is_uppercase
