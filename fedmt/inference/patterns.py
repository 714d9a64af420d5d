"""The parts of a text that are never translated: literals, which a sentence needs, and markup."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

import regex

from fedmt.core.normalization import normalize_text

# Every quantifier that could rescan text is bounded or possessive, so that matching takes linear time.
_URL = (
    r"(?:\b(?:https?|ftp)://|\bmailto:|\bwww\.)(?:\([^\s()]{0,200}\)|[^\s<>\"“”«»()。，、])+(?<![.,;:!?'’\]])"
    r"|(?<![\w.+-])[\w.+-]{1,64}+@[A-Za-z0-9-]++(?:\.[A-Za-z0-9-]++)+"
    r"|(?<![\w.-])(?:[a-z0-9-]{1,63}+\.){1,5}(?:com|org|net|edu|gov|info|int)\b(?:\.[a-z]{2}\b)?"
    r"(?:/[^\s<>\"]*(?<![.,;:!?)]))?"
)
_PRINTF = r"%(?:\d+\$|\(\w{1,64}\))?[-+0#]?\d{0,3}(?:\.\d{1,3})?(?:hh?|ll?|z)?[sdiufxXegcr@](?![A-Za-z])"
_PLACEHOLDER = (
    rf"[$%]?\{{(?:[^{{}}]{{1,200}}+|\{{[^{{}}]{{0,200}}+\}}){{0,20}}+\}}|{_PRINTF}|(?<!\d)%\d\b|%%"
    r"|(?<!\w)[$@#][^\W\d]\w*|&(?:\w{2,10}|#\w{1,7});|`[^`]{1,200}`"
)
_DIGITS = r"(?:\d{1,3}(?:[ \u00a0\u202f]\d{3}(?!\d))+|\d++)(?:[.,:/'–-]\d++)*+"
_NUMBER = rf"(?:(?<![^\s(])[-+−])?\p{{Sc}}?{_DIGITS}(?:%(?![\w(%])|[‰°\p{{Sc}}])?"
# Such as H5N1, COVID-19 and 5G, but not 10th.
_CODE = r"(?<![A-Za-z\d])(?:[A-Z]{2,20}-\d|[A-Za-z]{1,20}\d|\d{1,20}[A-Z])[A-Za-z\d]*+(?:[.-]\d++)*+"
_LITERAL_PATTERN = regex.compile(rf"(?P<opaque>{_URL}|{_PLACEHOLDER})|{_CODE}|(?P<number>{_NUMBER})")
_LITERAL_HINT_PATTERN = regex.compile(r"[\d{%$@#&`]|[.:][\w/]")
_POSITIONAL_PATTERN = regex.compile(r"%[^$(%{]*[a-zX@]|\{(?:[:!].*)?\}")

_EMOJI = (
    r"(?:[\p{Extended_Pictographic}\p{Regional_Indicator}]"
    r"[\p{Emoji_Modifier}\ufe0e\ufe0f\u200d\U000e0020-\U000e007f]*+|[0-9#*]\ufe0f?\u20e3)++"
)
_ATTRIBUTES = r"(?:\s[^<>]{0,2000}+)?/?>"
OBJECT_MARKER = "\ufffc"
# A boundary ends a sentence. Other markup is placed inside the sentence's translation.
MARKUP_PATTERN = regex.compile(
    rf"(?P<boundary>[\r\n]|</?(?i:br|hr|p|div|li|td|th|h[1-6]){_ATTRIBUTES}|(?<=\w){_EMOJI}(?=\w))"
    rf"|</?(?:[A-Za-z][\w-]{{0,40}}+(?::\w{{1,40}}+)?|\d{{1,3}}){_ATTRIBUTES}|\{{\\[^{{}}]{{0,200}}+\}}"
    rf"|{_EMOJI}|{OBJECT_MARKER}"
)
_LETTER_PATTERN = regex.compile(r"\p{L}")


class LiteralKind(Enum):
    NUMBER = auto()
    NAME = auto()
    OPAQUE = auto()  # a model would only corrupt it, so it never sees it
    POSITIONAL = auto()  # opaque, and a program fills these in their order


class Literal(NamedTuple):
    start: int
    end: int
    text: str
    kind: LiteralKind

    @property
    def is_hidden(self) -> bool:
        """Whether the model cannot reproduce it, even if it copies perfectly."""
        return self.kind in (LiteralKind.OPAQUE, LiteralKind.POSITIONAL) or (
            normalize_text(self.text) != self.text
        )


def find_literals(text: str) -> list[Literal]:
    """Numbers, codes, addresses and placeholders. Names depend on the model: see `names`."""
    if not _LITERAL_HINT_PATTERN.search(text):
        return []
    return [Literal(*match.span(), match[0], _classify(match)) for match in _LITERAL_PATTERN.finditer(text)]


def _classify(match: regex.Match[str]) -> LiteralKind:
    if match["opaque"]:
        return LiteralKind.POSITIONAL if _POSITIONAL_PATTERN.fullmatch(match[0]) else LiteralKind.OPAQUE
    return LiteralKind.NUMBER if match["number"] else LiteralKind.NAME


def mask_literals(text: str, literals: Sequence[Literal], character: str) -> str:
    """`text` with each literal overwritten by `character`, so that offsets stay valid."""
    pieces, offset = [], 0
    for literal in literals:
        pieces += [text[offset : literal.start], character * len(literal.text)]
        offset = literal.end
    return "".join(pieces) + text[offset:]


def has_letters(text: str) -> bool:
    return bool(_LETTER_PATTERN.search(text))
