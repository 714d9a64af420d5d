"""The settings and the outputs that all readers share."""

from collections import Counter
from dataclasses import dataclass

from fedmt.config.corpus import CorpusPart
from fedmt.corpus.archives import File
from fedmt.corpus.languages import CorpusLanguages
from fedmt.corpus.text import convert_to_utf8, decode_text


@dataclass(frozen=True)
class ReadContext:
    languages: CorpusLanguages
    settings: CorpusPart
    drop_counts: Counter[str]
    warnings: list[str]

    def read_as_utf8(self, file: File, declared_encoding: str | None = None) -> bytes:
        """The file's text as UTF-8 with LF line endings."""
        content, encoding = file.read_bytes(), self.settings.encoding or declared_encoding
        text, used_encoding = decode_text(content, file.name, encoding, self.languages)
        if used_encoding == "cp1252" and not encoding and content.decode("cp1250", "replace") != text:
            self.warnings.append(
                f"{file.name} is not UTF-8, and was read as Windows-1252. "
                "Set `encoding` (--encoding on the command line) to confirm or change that"
            )
        return convert_to_utf8(text)
