"""Detection of one letter that a corpus spells with several code points."""

from collections import Counter
from collections.abc import Iterator

import regex

from fedmt.corpus.languages import CorpusLanguages

# Each string's characters look alike, and keyboards substitute them for one another.
_VARIANT_GROUPS = (
    "'`\u00b4\u02b9\u02bb\u02bc\u02c8\u02ca\u2032\ua78c",  # apostrophes, glottal stops and soft signs
    "\u014b\u019e\u03b7",  # eng
    "\u0259\u01dd\u04d9",  # schwa
    "\u025b\u03b5\u0511\u0454",  # open e
    "\u0254\u2184\u1d10\u037b",  # open o
    "\u0263\u03b3",  # gamma
    "\u015f\u0219",  # s with a cedilla or a comma
    "\u0163\u021b",  # t with a cedilla or a comma
    "\u00d0\u0110\u0189",  # capital D with a stroke
    "\u0643\u06a9",  # kaf
    "\u064a\u06cc",  # yeh
)
_MAX_DOMINANT_FRACTION = 0.99  # above it, the other variants are typing errors
_ASCII_BYTES = bytes(range(128))


def describe_mixed_variants(tsv_content: bytes, languages: CorpusLanguages) -> Iterator[str]:
    """One message per language and letter that occurs after another letter as several code points."""
    characters = set(tsv_content.translate(None, _ASCII_BYTES).decode()) | {"'"}
    groups = [group for group in _VARIANT_GROUPS if len(characters.intersection(group)) > 1]
    if not groups:
        return
    pattern = regex.compile(rf"[{''.join(groups)}](?<=[\p{{L}}\p{{M}}].)")
    counts = Counter[str](), Counter[str]()
    for line in tsv_content.splitlines():
        for side_counts, side in zip(counts, line.decode().split("\t"), strict=True):
            if matches := pattern.findall(side):
                side_counts.update(matches)
    for language, side_counts in zip(languages, counts, strict=True):
        for group in groups:
            variants = [
                f"U+{ord(variant):04X} ({side_counts[variant]:,})"
                for variant in group
                if side_counts[variant]
            ]
            group_counts = [side_counts[variant] for variant in group]
            if max(group_counts) < _MAX_DOMINANT_FRACTION * sum(group_counts):
                yield (
                    f"the {language} text mixes the look-alike characters {', '.join(variants)}. "
                    "If they are one letter, replace them with one code point"
                )
