"""Dividing a text into sentences for the model, and the pieces between them that are kept verbatim."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import regex

from fedmt.inference.patterns import MARKUP_PATTERN, OBJECT_MARKER, find_literals, has_letters, mask_literals
from fedmt.inference.sentence_splitting import QUOTATION_MARKS, find_sentence_spans

_LITERAL_MASK = "0"
_DECORATION = r"\s\p{S}\p{Cc}\p{Cf}*_#•·‣◦"
_PREFIX_PATTERN = regex.compile(rf"[{_DECORATION}\p{{Pd}}]*(?:{_LITERAL_MASK}{{1,3}}[.)]\s+)?")
_SUFFIX_PATTERN = regex.compile(rf"(?r)[{_DECORATION}]*")
_ENCLOSING_PATTERNS = [
    regex.compile(rf"[{marks}]|{extra}")
    for marks, extra in ((QUOTATION_MARKS, r"^['‘](?=\p{Lu})|(?<=\p{STerm})['’]$"), (r"()\[\]", r"[（）]"))
]
_SPLIT_POINT_PATTERNS = [regex.compile(pattern) for pattern in (r"[,;:]\s", r"\s", rf"(?!{_LITERAL_MASK})\X")]


class Sentence(NamedTuple):
    runs: list[str]  # the text before, between and after the markup
    markup: list[str]

    @property
    def text(self) -> str:
        return "".join(self.runs)


def split_text(text: str, language: str, is_too_long: Callable[[str], bool]) -> list[str | Sentence]:
    """Pieces whose concatenation is `text`. A string is kept verbatim, and a Sentence has words."""
    markup: list[str] = []

    def replace_markup(match: regex.Match[str]) -> str:
        markup.append(match[0])
        return "\n" if match["boundary"] else OBJECT_MARKER

    marked = MARKUP_PATTERN.sub(replace_markup, text)
    plain, remaining_markup = marked.replace(OBJECT_MARKER, ""), iter(markup)
    offsets = (
        [index for index, character in enumerate(marked) if character != OBJECT_MARKER]
        if markup
        else range(len(plain))
    )

    def restore_markup(piece: str) -> str:
        return regex.sub(f"[\n{OBJECT_MARKER}]", lambda _: next(remaining_markup), piece) if markup else piece

    pieces: list[str | Sentence] = []
    previous_end = 0
    for start, end in _find_translatable_spans(plain, language, is_too_long):
        pieces.append(restore_markup(marked[previous_end : offsets[start]]))
        runs = marked[offsets[start] : (previous_end := offsets[end - 1] + 1)].split(OBJECT_MARKER)
        pieces.append(Sentence(runs, list(islice(remaining_markup, len(runs) - 1))))
    pieces.append(restore_markup(marked[previous_end:]))
    return [piece for piece in pieces if piece]


def _find_translatable_spans(
    text: str, language: str, is_too_long: Callable[[str], bool]
) -> Iterator[tuple[int, int]]:
    # Per line, so that no literal contains a line break.
    masked = "\n".join(mask_literals(line, find_literals(line), _LITERAL_MASK) for line in text.split("\n"))
    pending_spans = find_sentence_spans(masked, language)[::-1]
    while pending_spans:
        start, end = _strip_affixes(masked, *pending_spans.pop())
        if not has_letters(masked[start:end]):
            continue
        if is_too_long(text[start:end]) and (index := _find_split_point(masked, start, end)):
            pending_spans += [(index, end), (start, index)]
        else:
            yield start, end


def _strip_affixes(text: str, start: int, end: int) -> tuple[int, int]:
    """Without bullets, list numbers, and the quotation marks or brackets at its ends."""
    for pattern in [*_ENCLOSING_PATTERNS, None]:
        if text[start : start + 1].isalpha() and text[end - 1] in ".?!":  # most are, and this is faster
            break
        start = prefix.end() if (prefix := _PREFIX_PATTERN.match(text, start, end)) else start
        end = suffix.start() if (suffix := _SUFFIX_PATTERN.match(text, start, end)) else end
        indices = [start + match.start() for match in pattern.finditer(text[start:end])] if pattern else []
        if indices and set(indices) <= {start, end - 1}:
            start, end = start + (start in indices), max(start + 1, end - (end - 1 in indices))
    return start, end


def _find_split_point(text: str, start: int, end: int) -> int | None:
    """Near the middle: after punctuation, or else a space, or else any character outside a literal."""
    third = (end - start) // 3
    matches = (pattern.search(text, start + third, end - third) for pattern in _SPLIT_POINT_PATTERNS)
    return next((match.end() for match in matches if match and match.end() < end), None)
