"""Streaming of text to translate, so that file size is unlimited and piped input is processed immediately."""

import codecs
import gzip
import io
import sys
from collections.abc import Iterator
from pathlib import Path

from fedmt.corpus.archives import convert_archive_errors
from fedmt.corpus.text import MAX_LINE_LENGTH, build_line_length_error, decode_text
from fedmt.errors import FedmtError

_BLOCK_BYTES = 2**18


def read_line_blocks(path: Path | None, language: str, encoding: str | None = None) -> Iterator[list[str]]:
    """Yield the lines of `path` or of standard input, including blank lines, as they become available."""
    file_name, line_count, partial_line = str(path or "standard input"), 0, ""
    for text in _decode_blocks(path, file_name, language, encoding):
        *lines, partial_line = (partial_line + text).split("\n")
        for line_number, line in enumerate([*lines, partial_line], line_count + 1):
            if len(line) > MAX_LINE_LENGTH:
                raise build_line_length_error(f"{file_name}, line {line_number}")
        line_count += len(lines)
        if lines:
            yield lines
    if partial_line:
        yield [partial_line]


def _decode_blocks(path: Path | None, file_name: str, language: str, encoding: str | None) -> Iterator[str]:
    """The encoding is detected from the first block that is not ASCII text."""
    decoder, newline = None, ""
    for block in _read_blocks(path, file_name):
        if decoder is None and not (block.isascii() and b"\0" not in block):
            has_utf16_bom = block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            encoding = (
                "utf_16"
                if has_utf16_bom
                else decode_text(block.removesuffix(b"\n"), file_name, encoding, [language])[1]
            )
            decoder = codecs.getincrementaldecoder(encoding.replace("utf_8", "utf_8_sig"))()
        try:
            text = decoder.decode(block) if decoder else block.decode()
        except UnicodeDecodeError:
            raise FedmtError(f"{file_name} changes its encoding mid-stream: save it as UTF-8") from None
        # If lines end in LF or CRLF, a lone CR is whitespace.
        newline = newline or ("\r" if text.count("\r") > 2 * text.count("\n") else "\n" * ("\n" in text))
        yield text.replace("\n", "").replace("\r", "\n") if newline == "\r" else text
    if decoder and decoder.getstate()[0]:
        raise FedmtError(f"{file_name} ends in the middle of a character: it may be truncated")


def _read_blocks(path: Path | None, file_name: str) -> Iterator[bytes]:
    with path.open("rb") if path else sys.stdin.buffer as raw_stream:
        assert isinstance(raw_stream, io.BufferedIOBase)
        stream = gzip.GzipFile(fileobj=raw_stream) if file_name.lower().endswith(".gz") else raw_stream
        while True:
            with convert_archive_errors(file_name):
                block = stream.read(_BLOCK_BYTES) if path else stream.read1(_BLOCK_BYTES)
                # Extend to the next ASCII byte, so that no block ends inside a multi-byte character.
                while (
                    block[-1:] >= b"\x80" and len(block) < 2 * _BLOCK_BYTES and (next_byte := stream.read(1))
                ):
                    block += next_byte
            if not block:
                return
            yield block
