"""Reads the normalized pairs that a corpus's settings refer to. This is the package's entry point."""

from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

from fedmt.config.corpus import CorpusPart
from fedmt.corpus.archives import File
from fedmt.corpus.context import ReadContext
from fedmt.corpus.discovery import discover_files, is_saved_dataset, locate_file
from fedmt.corpus.languages import CorpusLanguages, LanguageMatch
from fedmt.corpus.pairs import FilePairs, NotACorpusError, Pair, RawPairs, describe_dropped
from fedmt.corpus.readers.formats import open_file_pair, open_table, plan_reads
from fedmt.corpus.sentences import is_placeholder, normalize_sentence, unescape_moses
from fedmt.corpus.table import Table
from fedmt.errors import FedmtError

_MAX_LISTED_CAUSES = 5


@dataclass
class CorpusReader:
    languages: CorpusLanguages
    default_split: str | None = "train"
    """Used if a dataset has several splits and `split` is not set."""
    drop_counts: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)
    """They name files, and never quote corpus text."""
    skipped_files: list[str] = field(default_factory=list)
    """Hidden files and documentation, with the reason. Any other skipped file is a warning."""

    def iterate_pairs(self, corpus: CorpusPart) -> Iterator[Pair]:
        """Every pair with two non-empty sides."""
        for file_pairs in self.iterate_files(corpus):
            yield from file_pairs.pairs

    def iterate_files(self, corpus: CorpusPart) -> Iterator[FilePairs]:
        for part in corpus.iterate_parts():
            yield from self._read_part(ReadContext(self.languages, part, self.drop_counts, self.warnings))

    def _read_part(self, context: ReadContext) -> Iterator[FilePairs]:
        part = context.settings
        paths = [locate_file(name) for name in part.list_paths()]
        discovered = {
            path: files
            for path in paths
            if not is_saved_dataset(path) and (files := discover_files(path, self.skipped_files)) is not None
        }
        if part.source:
            sides = (discovered.get(path, [File.from_path(path)]) for path in paths)
            yield self._normalize_pairs(open_file_pair(context, *sides))
            return
        dataset_names = (
            [part.dataset] if part.dataset else [str(path) for path in paths if is_saved_dataset(path)]
        )
        files, named_files = [], set()
        for path in paths:
            if path in discovered:
                files += discovered[path]
            elif not path.is_dir():
                files.append(file := File.from_path(path))
                named_files.add(file)
        if files or discovered:
            yield from self._read_files(context, files, named_files)
        for name in dataset_names:
            from fedmt.corpus.readers.hub_datasets import read_dataset

            dataset = read_dataset(name, context, self.default_split)
            if isinstance(dataset, Table):
                yield self._normalize_pairs(open_table(context, dataset))
            else:
                yield from self._read_files(context, dataset, set(dataset))

    def _read_files(
        self, context: ReadContext, files: Sequence[File], named_files: set[File]
    ) -> Iterator[FilePairs]:
        """A file that is not a corpus is an error if it is in `named_files`, and else a warning."""
        causes: list[NotACorpusError] = []
        inexact_reads: dict[str, Callable[[], RawPairs]] = {}
        has_pairs = False

        def try_read(read: Callable[[], RawPairs], is_named: bool, should_defer: bool) -> Iterator[FilePairs]:
            nonlocal has_pairs
            try:
                raw_pairs = read()
                if raw_pairs.match == LanguageMatch.MACROLANGUAGE and should_defer:
                    inexact_reads[raw_pairs.name] = read
                    return
                file_pairs = self._normalize_pairs(raw_pairs)
            except NotACorpusError as error:
                if is_named:
                    raise
                causes.append(error.with_traceback(None))
                return
            has_pairs = True
            yield file_pairs

        for file, read in plan_reads(context, files, named_files):
            yield from try_read(read, is_named=file in named_files, should_defer=file not in named_files)
        if has_pairs:
            causes += map(partial(_build_inexact_match_error, self.languages), inexact_reads)
        else:
            for read in inexact_reads.values():
                yield from try_read(read, is_named=False, should_defer=False)
        if not has_pairs:
            raise _build_no_corpus_error(context, causes)
        self.warnings += [f"skipped: {cause}" for cause in causes]

    def _normalize_pairs(self, raw_pairs: RawPairs) -> FilePairs:
        """Reads up to the first pair, to raise if there is none."""
        initial_drop_counts, row_numbers = self.drop_counts.copy(), array("q")
        pairs = self._iterate_complete_pairs(raw_pairs, row_numbers)
        first_pair = next(pairs, None)
        file_drop_counts = self.drop_counts - initial_drop_counts
        if first_pair is None and not file_drop_counts["excluded"]:
            reasons = f" ({describe_dropped(file_drop_counts)})" if file_drop_counts else ""
            raise NotACorpusError(
                f"{raw_pairs.name} contains no pairs of {' and '.join(self.languages)}{reasons}"
            )
        return FilePairs(
            raw_pairs.name, chain([first_pair] if first_pair else [], pairs), raw_pairs.row_label, row_numbers
        )

    def _iterate_complete_pairs(self, raw_pairs: RawPairs, row_numbers: array[int]) -> Iterator[Pair]:
        unescaped_count = 0
        for row_number, source, translation in raw_pairs.rows:
            if "&" in source or "&" in translation or "@" in source or "@" in translation:
                escaped_pair = source, translation
                source, translation = map(unescape_moses, escaped_pair)
                unescaped_count += (source, translation) != escaped_pair
            source, translation = normalize_sentence(source), normalize_sentence(translation)
            if not (source[:1].isalnum() and translation[:1].isalnum()):
                if not source and not translation:
                    continue
                if not source or not translation:
                    self.drop_counts["empty side"] += 1
                    continue
                if is_placeholder(source) or is_placeholder(translation):
                    self.drop_counts["placeholder"] += 1
                    continue
            row_numbers.append(row_number)
            yield source, translation
        if unescaped_count:
            self.warnings.append(
                f"{raw_pairs.name}: undid escapes such as &apos; and @-@ in {unescaped_count:,} pairs"
            )


def _build_inexact_match_error(languages: CorpusLanguages, file_name: str) -> NotACorpusError:
    return NotACorpusError(
        f"{file_name} matches only by macrolanguage, and other files match {languages.own} and "
        f"{languages.other} exactly. To use it, list it in `files`"
    )


def _build_no_corpus_error(context: ReadContext, causes: Sequence[FedmtError]) -> FedmtError:
    lines = [
        f"{context.settings.format_label()} contains no corpus of {' and '.join(context.languages)}",
        *(f"  {cause}" for cause in causes[:_MAX_LISTED_CAUSES]),
    ]
    if len(causes) > _MAX_LISTED_CAUSES:
        lines.append(f"  and {len(causes) - _MAX_LISTED_CAUSES:,} more files")
    return FedmtError("\n".join(lines), next((cause.private for cause in causes if cause.private), ""))
