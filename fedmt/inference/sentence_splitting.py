"""Sentence boundaries, from sentencex with corrections for quotations and for marks that it lacks."""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise

import regex
from sentencex import segment

from fedmt.corpus.languages import get_short_code

QUOTATION_MARKS = '"“”„«»‹›「」『』'
# sentencex never splits inside a quotation, so it gets the text without these.
_QUOTE_PATTERN = regex.compile(rf"[{QUOTATION_MARKS}]|(?<!\w)['‘](?=\p{{Lu}})|(?<=\p{{STerm}})['’]")
_CLOSING_QUOTES_PATTERN = regex.compile(r"""(?:["”“'’»«›」』]|\s»(?!\w))*""")
_EXTRA_BOUNDARY_PATTERN = regex.compile(
    r"""(?:(?<!។ល)។(?!ល។)|៕|።|፡፡|[።፧])+"""  # ។ល។ is Khmer for "etc."
    r"""|[།༎]+(?:\s+[།༎]+)*|(?<=\p{Ethiopic})::|(?<=\p{Armenian}):(?=\s)|(?<=\p{Greek})[;\u037e](?=\s)"""
)
_NEXT_SENTENCE_PATTERN = regex.compile(rf"\s*+(?:[{QUOTATION_MARKS}]|(?<=[.։]\W{{1,4}})\p{{Lu}})|\s*$")


def find_sentence_spans(text: str, language: str) -> list[tuple[int, int]]:
    """Adjacent spans that cover `text`. A line break always ends one."""
    boundaries, offset = {0, len(text)}, 0
    for line in text.split("\n"):
        boundaries.update(offset + index for index in _find_boundaries(line, language))
        boundaries.add(min(offset := offset + len(line) + 1, len(text)))
    return list(pairwise(sorted(boundaries)))


def _find_boundaries(line: str, language: str) -> Iterator[int]:
    candidates, offset = [match.end() for match in _EXTRA_BOUNDARY_PATTERN.finditer(line)], 0
    unquoted = _QUOTE_PATTERN.sub(" ", line)
    for sentence in segment(_get_rules_code(language), unquoted):
        if (stripped := sentence.strip()) and (start := unquoted.find(stripped, offset)) >= 0:
            candidates.append(offset := start + len(stripped))
    for index in candidates:
        end = match.end() if (match := _CLOSING_QUOTES_PATTERN.match(line, index)) else index
        # What follows a closing quotation mark is often its speech tag: "Are you coming?" Tom asked.
        if end == index or _NEXT_SENTENCE_PATTERN.match(line, end):
            yield end


@cache
def _get_rules_code(language: str) -> str:
    """sentencex knows two-letter codes only."""
    return get_short_code(language).partition("-")[0]
