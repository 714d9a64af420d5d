"""A client's training pairs: cleaned once, then read from the cache."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from random import Random

from pydantic import TypeAdapter

from fedmt.config.corpus import Corpus, Filters
from fedmt.core.filesystem import write_atomically
from fedmt.corpus.alignment_checks import AlignmentChecker
from fedmt.corpus.cache import get_or_build_entry, list_corpus_dependencies
from fedmt.corpus.character_variants import describe_mixed_variants
from fedmt.corpus.cleaning import HASH_BYTES, clean_pairs, parse_pair, sample_line_indices
from fedmt.corpus.languages import CorpusLanguages
from fedmt.corpus.pairs import Pair, Pairs, describe_dropped
from fedmt.corpus.reader import CorpusReader
from fedmt.errors import FedmtError
from fedmt.storage.schemas import AlignmentProblem

PAIRS_FILE_NAME = "pairs.tsv"
METADATA_FILE_NAME = "facts.json"


@dataclass(frozen=True)
class TrainingCorpus:
    path: Path
    """The cleaned pairs, as TSV. The other fields are the keys of the cache entry's metadata file."""
    size: int
    dropped: dict[str, int]
    fingerprint: str
    alignment_problems: list[AlignmentProblem]
    warnings: list[str] = field(default_factory=list)
    skipped_files: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[Pair]:
        with self.path.open("rb") as lines:
            yield from map(parse_pair, lines)

    def sample_pairs(self, max_count: int) -> Pairs:
        """At most `max_count` evenly spaced pairs."""
        sample_size = min(max_count, self.size)
        indices = {step * self.size // sample_size for step in range(sample_size)}
        with self.path.open("rb") as lines:
            return Pairs.from_pairs(parse_pair(line) for index, line in enumerate(lines) if index in indices)


def open_training_corpus(
    corpus: Corpus, language: str, shared_language: str, filters: Filters, held_out_hashes: bytes
) -> TrainingCorpus:
    """The pairs of `corpus` that pass `filters` and have neither side in `held_out_hashes`."""

    def build_entry(directory: Path) -> None:
        excluded_hashes = {
            held_out_hashes[offset : offset + HASH_BYTES]
            for offset in range(0, len(held_out_hashes), HASH_BYTES)
        }
        reader = CorpusReader(CorpusLanguages(language, shared_language))
        lines, checker = [], AlignmentChecker(reader.languages)
        pairs = chain.from_iterable(
            checker.iterate_pairs(file_pairs) if corpus.check_alignment else file_pairs.pairs
            for file_pairs in reader.iterate_files(corpus)
        )
        for line, source_hash, translation_hash in clean_pairs(pairs, filters, reader.drop_counts):
            if source_hash in excluded_hashes or translation_hash in excluded_hashes:
                reader.drop_counts["held-out overlap"] += 1
            else:
                lines.append(line)
        if not lines:
            raise FedmtError(
                f"{corpus.format_label()} has no training pairs after cleaning "
                f"({describe_dropped(reader.drop_counts)})"
            )
        lines = [lines[index] for index in sample_line_indices(lines, corpus.max_pairs, reader.drop_counts)]
        if corpus.misaligned_pairs:
            lines = _generate_misaligned_lines(lines, corpus.misaligned_pairs)
        content = b"".join(lines)
        write_atomically(directory / PAIRS_FILE_NAME, content)
        metadata = {
            "size": len(lines),
            "dropped": reader.drop_counts,
            "fingerprint": hashlib.sha256(content).hexdigest(),
            "alignment_problems": [problem.model_dump() for problem in checker.problems],
            "warnings": [*reader.warnings, *describe_mixed_variants(content, reader.languages)],
            "skipped_files": reader.skipped_files,
        }
        write_atomically(directory / METADATA_FILE_NAME, json.dumps(metadata))

    entry_directory = get_or_build_entry(
        [
            list_corpus_dependencies(corpus),
            language,
            shared_language,
            filters.model_dump(),
            held_out_hashes.hex(),
        ],
        build_entry,
    )
    metadata = json.loads((entry_directory / METADATA_FILE_NAME).read_bytes())
    return TypeAdapter(TrainingCorpus).validate_python(metadata | {"path": entry_directory / PAIRS_FILE_NAME})


def limit_shots(corpus: Corpus, target_language: str, shot_count: int | None) -> Corpus:
    """For k-shot training: limit a corpus in the target language to `shot_count` pairs."""
    if not shot_count or corpus.language != target_language:
        return corpus
    return corpus.model_copy(update={"max_pairs": min(shot_count, corpus.max_pairs or shot_count)})


def _generate_misaligned_lines(lines: list[bytes], line_count: int) -> list[bytes]:
    if len(lines) < 2:
        raise FedmtError(f"`misaligned_pairs` requires a corpus of at least 2 pairs, got {len(lines)}")
    random = Random(0)
    samples = (random.sample(lines, 2) for _ in range(line_count))
    return [
        source_line.split(b"\t")[0] + b"\t" + translation_line.split(b"\t")[1]
        for source_line, translation_line in samples
    ]
