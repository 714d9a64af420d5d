"""Decoding and line splitting of text files."""

import codecs
import io
import math
from collections.abc import Iterable, Iterator

from charset_normalizer import from_bytes

from fedmt.corpus.languages import uses_windows_1252
from fedmt.corpus.sentences import is_mojibake
from fedmt.errors import FedmtError

MAX_LINE_LENGTH = 100_000

_ENCODING_ADVICE = (
    "Save it as UTF-8, or set `encoding`, as in `encoding: cp1250` (--encoding on the command line)"
)


def convert_to_utf8(text: str) -> bytes:
    """With LF line endings and no byte-order mark."""
    content = text.encode().removeprefix(codecs.BOM_UTF8)
    if content.count(b"\r") > 2 * content.count(b"\n"):
        return content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    # If lines end in LF or CRLF, a lone CR is whitespace.
    return content.replace(b"\r\n", b"\n").replace(b"\r", b" ")


def decode_text(
    content: bytes, file_name: str, encoding: str | None, languages: Iterable[str]
) -> tuple[str, str]:
    """The text and its encoding. `encoding` applies if `content` is neither UTF-8 nor UTF-16 with a BOM."""
    try:
        encoding = encoding and codecs.lookup(encoding).name.removesuffix("-sig")
    except LookupError:
        raise FedmtError(f"{file_name} declares an unknown encoding. {_ENCODING_ADVICE}") from None
    is_default_allowed = not encoding and all(map(uses_windows_1252, languages))
    encodings = ["utf-8", "utf-16", *([encoding] if encoding else ["cp1252"] * is_default_allowed)]
    if encoding and encoding.startswith(("utf-16-", "utf-32-")):
        encodings.reverse()  # without a BOM, Latin text in these is also valid UTF-8
    # charset_normalizer scores text with many tone marks as noise, so its ranking is not used.
    matches = from_bytes(content, cp_isolation=encodings, preemptive_behaviour=False, threshold=math.inf)
    best_match = min(
        matches, key=lambda match: encodings.index(codecs.lookup(match.encoding).name), default=None
    )
    text, is_legacy = str(best_match), best_match is not None and not best_match.encoding.startswith("utf")
    if is_legacy and any(map(is_mojibake, text.splitlines())):
        line_number = content.decode(errors="replace").partition("\ufffd")[0].count("\n") + 1
        raise FedmtError(
            f"{file_name} is partly UTF-8, but line {line_number} is not: correct it and save as UTF-8"
        )
    if best_match is None or (is_legacy and not encoding and best_match.chaos > 0.2):
        cause = (
            f"is not text in UTF-8, UTF-16 or {encoding}"
            if encoding
            else "is not text in UTF-8 or UTF-16, and its encoding is ambiguous"
        )
        raise FedmtError(f"{file_name} {cause}. {_ENCODING_ADVICE}")
    if "\0" in text:
        line_number = text.partition("\0")[0].count("\n") + 1
        raise FedmtError(
            f"{file_name}, line {line_number} contains a NUL character: the file is corrupted, is binary, "
            "or is UTF-16 without a byte-order mark. " + _ENCODING_ADVICE
        )
    return text, best_match.encoding


def iterate_lines(content: bytes, file_name: str) -> Iterator[str]:
    for line_number, raw_line in enumerate(io.BytesIO(content), 1):
        line = raw_line.decode().removesuffix("\n")
        if len(line) > MAX_LINE_LENGTH:
            raise build_line_length_error(f"{file_name}, line {line_number}")
        yield line


def build_line_length_error(location: str) -> FedmtError:
    return FedmtError(
        f"{location} is longer than the limit of {MAX_LINE_LENGTH:,} characters: split it into sentences"
    )
