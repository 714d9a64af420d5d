"""Normalization of a corpus's sentences, and the checks that need the text as it was in the file."""

import html
import re

import regex

from fedmt.core.normalization import normalize_text

# Repeated `amp;` is consumed too, so that unescaping twice changes nothing.
_MOSES_ESCAPE_PATTERN = re.compile(r"&(?:amp;)*(amp|apos|quot|lt|gt|#34|#39|#91|#93|#124);| ?@([-,.])@ ?")
_PLACEHOLDER_PATTERN = regex.compile(r"[\p{P}\s]+")
_UNSPACED_SCRIPT_PATTERN = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Yi}\p{Line_Break=Complex_Context}\u0f0b\u1361]"
)
# A necessary condition for mojibake, and much faster than ftfy: a character of a legacy code page's upper
# half, beside another character outside ASCII or before a space that was U+00A0.
_MOJIBAKE_CANDIDATE_PATTERN = re.compile(
    r"[\x80-\u0192\u0402-\u040f\u0452-\u045f\u2020-\u2022\u2030-\u203a\u20ac\u2122-\u25ff]"
    r"(?:[^\0-\x7f]|(?<=[^\0-\x7f].)|(?<=[ÃÐ]) )"
)
# As UTF-8, these would be control characters. They occur in Skolt Sami.
_VALID_SEQUENCE_PATTERN = re.compile("Â(?=[ŠšŽžŒœ‘’“”…–—])")


class Sentence(str):
    """Normalized text that differs from the file's. Normalization removes evidence that filters need."""

    __slots__ = ("raw_text",)
    raw_text: str


def normalize_sentence(raw_text: str) -> str:
    if raw_text.isascii() and raw_text.isprintable() and "  " not in raw_text:  # most are, and this is faster
        return raw_text.strip()
    text = normalize_text(raw_text)
    if raw_text.isascii() or text == raw_text:
        return text
    sentence = Sentence(text)
    sentence.raw_text = raw_text
    return sentence


def get_raw_text(sentence: str) -> str:
    return sentence.raw_text if isinstance(sentence, Sentence) else sentence


def unescape_moses(text: str) -> str:
    """Undo the escapes of the Moses tokenizer, such as `&apos;` and `@-@`."""
    return _MOSES_ESCAPE_PATTERN.sub(lambda match: match[2] or html.unescape(f"&{match[1]};"), text)


def is_placeholder(sentence: str) -> bool:
    """Whether it is only punctuation, such as the `...` of an untranslated verse."""
    return bool(_PLACEHOLDER_PATTERN.fullmatch(sentence))


def count_words(sentence: str) -> int:
    """Words end at a space or U+200B. Scripts without spaces are segmented with ICU's dictionaries."""
    if "\u200b" in (raw_text := get_raw_text(sentence)):
        sentence = normalize_text(raw_text.replace("\u200b", " "))
    if sentence.isascii() or not _UNSPACED_SCRIPT_PATTERN.search(sentence):
        return sentence.count(" ") + 1
    from icu4py.breakers import WordBreaker

    return max(1, sum(segment[0].isalnum() for segment in WordBreaker(sentence, "und")))


def is_mojibake(text: str) -> bool:
    """Whether any part of `text` is UTF-8 that was decoded with a single-byte encoding."""
    if not _MOJIBAKE_CANDIDATE_PATTERN.search(text):
        return False
    import ftfy

    steps = ftfy.fix_encoding_and_explain(_VALID_SEQUENCE_PATTERN.sub("A", text)).explanation or []
    return any("utf" in parameter for _, parameter in steps)
