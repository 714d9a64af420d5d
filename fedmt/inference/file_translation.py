"""Translating a file or standard input, as lines or as a document."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import IO, TYPE_CHECKING

from fedmt.core.filesystem import replace_atomically
from fedmt.core.language_pair import LanguagePair
from fedmt.corpus.archives import File
from fedmt.corpus.stream import read_line_blocks
from fedmt.errors import FedmtError
from fedmt.inference.documents.base import MAX_DOCUMENT_BYTES, Document, DocumentSource, write_translations
from fedmt.inference.documents.formats import (
    BINARY_SUFFIXES,
    check_options,
    find_document_suffix,
    parse_document,
)
from fedmt.inference.documents.plain_text import reject_markup
from fedmt.inference.translation import ProblemReport

if TYPE_CHECKING:
    from fedmt.inference.translator import Translator

_SEGMENTS_PER_BLOCK = 5000


@dataclass(frozen=True)
class FileTranslationJob:
    """Creating it validates the input without a model, so that an error appears immediately."""

    input_file: Path | None  # None for standard input
    output_file: Path | None  # None for standard output
    encoding: str | None
    document: Document | None  # None for plain text, which is streamed

    @classmethod
    def from_paths(
        cls,
        input_file: Path | None,
        output_file: Path | None,
        language_pair: LanguagePair,
        column: int | str | None,
        sheet: str | None,
        encoding: str | None,
    ) -> FileTranslationJob:
        name = str(input_file or "standard input")
        suffix = find_document_suffix(name, language_pair.input_language)
        check_options(name, suffix, column, sheet)
        if output_file:
            _check_output_file(input_file, output_file)
        elif suffix in BINARY_SUFFIXES:
            raise FedmtError(f"the translation of {name} is a binary file: name it with --out")
        if not (input_file and suffix):
            return cls(input_file, output_file, encoding, None)
        with File.from_path(input_file).open_stream() as stream:
            content = stream.read(MAX_DOCUMENT_BYTES + 1)
        source = DocumentSource(name, content, language_pair, column, sheet, encoding)
        return cls(input_file, output_file, encoding, parse_document(source))

    def write_translation(self, translator: Translator, beam: int | None) -> None:
        with self._open_output() as output:
            if self.document:
                output.write(_translate_document(self.document, translator, beam))
                return
            line_count, language = 0, translator.language_pair.input_language
            for lines in read_line_blocks(self.input_file, language, self.encoding):
                if not line_count:
                    reject_markup("\n".join(lines[:100]), str(self.input_file or "standard input"))
                translations = translator.translate_block(lines, beam, line_count + 1)
                output.write("".join(line + os.linesep for line in translations).encode())
                output.flush()
                line_count += len(lines)

    @contextmanager
    def _open_output(self) -> Iterator[IO[bytes]]:
        if self.output_file is None:
            yield sys.stdout.buffer
            return
        with (
            replace_atomically(self.output_file.resolve()) as temporary_file,
            temporary_file.open("wb") as output,
        ):
            yield output


def _check_output_file(input_file: Path | None, output_file: Path) -> None:
    if not output_file.exists():
        if not output_file.resolve().parent.is_dir():
            raise FedmtError(f"the directory of the output file {output_file} does not exist")
    elif not output_file.is_file():
        raise FedmtError(f"the output {output_file} is not a regular file")
    elif os.path.samestat(input_file.stat() if input_file else os.fstat(0), output_file.stat()):
        raise FedmtError(f"the output file {output_file} is the input file: choose another name")


def _translate_document(document: Document, translator: Translator, beam: int | None) -> bytes:
    report = ProblemReport(document.unit)
    for segments in batched(document.segments, _SEGMENTS_PER_BLOCK, strict=False):
        translations = translator.translate_texts([segment.text for segment in segments], beam)
        write_translations(segments, translations, report)
    for warning in report.describe_problems():
        translator.log_warning(warning)
    return document.serialize()
