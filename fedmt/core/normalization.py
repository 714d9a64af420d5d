"""Text normalization, applied identically in training, scoring and translation."""

import re
import unicodedata

# Excludes the joiners U+200C and U+200D, which are part of the orthography of several scripts.
_INVISIBLE_CODE_POINTS = [*range(9), *range(0x0E, 0x1C), *range(0x7F, 0x85), *range(0x86, 0xA0), 0xAD, 0x200B]
_INVISIBLE_CODE_POINTS += [0x200E, 0x200F, *range(0x202A, 0x202F), 0x2060, *range(0x2066, 0x206A), 0xFEFF]
CHARACTER_REPLACEMENTS = (
    dict.fromkeys(map(chr, _INVISIBLE_CODE_POINTS), "")
    | dict.fromkeys("‘’‚‛", "'")
    | dict.fromkeys("“”„‟", '"')
    | dict.fromkeys(map(chr, range(0xD800, 0xE000)), "\ufffd")
)
_ANSI_COLOR_CODE = r"\x1b\[[0-9;]{0,20}m"
_REPLACEMENT_PATTERN = re.compile(f"{_ANSI_COLOR_CODE}|[{''.join(CHARACTER_REPLACEMENTS)}]")
# In the Mongolian script, U+202F attaches a suffix to its word.
WHITESPACE_PATTERN = r"(?:(?!(?<=\S)\u202f[\u1820-\u18aa])\s)+"


def normalize_text(text: str) -> str:
    """Canonicalize accents, quotation marks and whitespace. Preserves case, tone marks and apostrophes."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize(
            "NFC", _REPLACEMENT_PATTERN.sub(lambda match: CHARACTER_REPLACEMENTS.get(match[0], ""), text)
        )
        if "\u202f" in text:
            return re.sub(WHITESPACE_PATTERN, " ", text).strip()
    return " ".join(text.split())
