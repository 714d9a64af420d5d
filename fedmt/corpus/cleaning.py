"""Filtering, deduplication and sampling of pairs, and the keys by which sentences are matched."""

import hashlib
import heapq
import re
import string
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import regex

from fedmt.config.corpus import Filters
from fedmt.corpus.pairs import Pair
from fedmt.corpus.sentences import count_words, get_raw_text, is_mojibake, unescape_moses

HASH_BYTES = 8

_IGNORED_ASCII_BYTES = (string.punctuation + " ").encode()
_IGNORED_CHARACTER_PATTERN = regex.compile(r"[\p{P}\p{S}\p{Z}\p{Cf}\u02bc\u0300-\u036f]+")
_NUMBER_PATTERN = re.compile(r"\d+(?:[.,: ]\d{3}(?!\d))*")
_UNUSUAL_CHARACTER_PATTERN = regex.compile(
    r"""[^\p{L}\p{M}\p{Nd}\p{Term}\p{Pd}\p{QMark}\u180e\u200c\u200d\u202f ()¿¡…%]"""
)


def compute_match_key(sentence: str) -> bytes:
    """The sentence without case, punctuation, spaces and accents, whose conventions vary between corpora."""
    if sentence.isascii():
        key = sentence.encode().lower().translate(None, _IGNORED_ASCII_BYTES)
    else:
        # Deleting the ASCII characters first leaves the slower pattern few matches.
        key = unicodedata.normalize("NFD", sentence.casefold()).encode().translate(None, _IGNORED_ASCII_BYTES)
        key = _IGNORED_CHARACTER_PATTERN.sub("", key.decode()).encode()
    return key or sentence.encode()


def compute_short_hash(content: bytes) -> bytes:
    return hashlib.blake2b(content, digest_size=HASH_BYTES).digest()


def compute_sentence_hashes(pairs: Iterable[Pair]) -> set[bytes]:
    # A held-out set that format 1 stored may still contain escapes.
    return {compute_short_hash(compute_match_key(unescape_moses(side))) for pair in pairs for side in pair}


def clean_pairs(
    pairs: Iterable[Pair], filters: Filters, drop_counts: Counter[str]
) -> Iterator[tuple[bytes, bytes, bytes]]:
    """Yield the TSV line, source hash and translation hash of each distinct pair that passes `filters`."""
    seen_lines: set[bytes] = set()
    for source, translation in pairs:
        line = f"{source}\t{translation}\n".encode()
        source_key, translation_key = compute_match_key(source), compute_match_key(translation)
        if line in seen_lines:
            drop_counts["duplicate"] += 1
        elif source_key == translation_key:
            drop_counts["copy"] += 1
        elif drop_reason := _find_drop_reason(source, translation, filters):
            drop_counts[drop_reason] += 1
        else:
            seen_lines.add(line)
            yield line, compute_short_hash(source_key), compute_short_hash(translation_key)


def parse_pair(line: bytes) -> Pair:
    source, translation = line[:-1].decode().split("\t")
    return source, translation


def sample_line_indices(
    lines: Sequence[bytes], max_pairs: int | None, drop_counts: Counter[str]
) -> list[int]:
    """At most `max_pairs` line indices. Ranking by hash nests a smaller sample in every larger one."""
    indices = range(len(lines))
    if max_pairs is None or max_pairs >= len(lines):
        return list(indices)
    drop_counts["over max_pairs"] += len(lines) - max_pairs
    return sorted(heapq.nsmallest(max_pairs, indices, key=lambda index: compute_short_hash(lines[index])))


def _extract_numbers(sentence: str) -> list[str]:
    """The sentence's numbers, sorted, in ASCII digits and without thousands separators."""
    numbers = _NUMBER_PATTERN.findall(sentence)
    return sorted("".join(str(int(digit)) for digit in number if digit.isdecimal()) for number in numbers)


def _find_drop_reason(source: str, translation: str, filters: Filters) -> str | None:
    for side in source, translation:
        if filters.min_words > 1 and count_words(side) < filters.min_words:
            return "too short"
        if len(side) > filters.max_characters or (
            len(side) > filters.max_words and count_words(side) > filters.max_words
        ):
            return "too long"
        if not side.isascii() and ("\ufffd" in side or is_mojibake(get_raw_text(side))):
            return "garbled"
        if filters.plain_characters and _UNUSUAL_CHARACTER_PATTERN.search(side):
            return "unusual characters"
    if filters.matching_numbers and _extract_numbers(source) != _extract_numbers(translation):
        return "different numbers"
    return None
