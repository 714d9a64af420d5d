"""The validation and test sets: configured, or split from the target's corpus."""

import json
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence, Set
from dataclasses import asdict
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fedmt.config.corpus import Corpus, Filters, Split
from fedmt.config.schema import Config
from fedmt.core.filesystem import write_atomically
from fedmt.corpus.alignment_checks import detect_alignment_problems
from fedmt.corpus.ancestors import read_ancestor_hashes
from fedmt.corpus.cache import get_or_build_entry, list_corpus_dependencies
from fedmt.corpus.cleaning import (
    clean_pairs,
    compute_sentence_hashes,
    compute_short_hash,
    parse_pair,
    sample_line_indices,
)
from fedmt.corpus.held_out_files import HeldOutSets
from fedmt.corpus.languages import CorpusLanguages
from fedmt.corpus.pairs import Pairs
from fedmt.corpus.reader import CorpusReader
from fedmt.errors import FedmtError
from fedmt.storage.schemas import reject_misaligned_corpus

MIN_PAIRS_TO_SPLIT = 20


class _TooFewPairsError(FedmtError):
    pass


def load_held_out_sets(config: Config) -> HeldOutSets:
    """A set that is not configured is split from the first client in the target language."""
    target_corpora = [config.clients[name] for name in config.target_clients[:1]]
    ancestor_hashes: set[bytes] = set()
    if config.model.start and target_corpora and not (config.valid and config.test):
        ancestor_hashes = read_ancestor_hashes(Path(config.model.start))
    return build_held_out_sets(
        target_corpora,
        config.valid,
        config.test,
        config.target,
        config.shared_language,
        config.filters,
        config.split,
        ancestor_hashes,
    )


def reject_misaligned_set(label: str, corpus: Corpus | None, languages: CorpusLanguages) -> None:
    if corpus and corpus.check_alignment:
        problems = [
            problem
            for file_pairs in CorpusReader(languages, default_split=None).iterate_files(corpus)
            for problem in detect_alignment_problems(file_pairs, languages)
        ]
        reject_misaligned_corpus(label, problems)


def reject_misaligned_sets(config: Config) -> None:
    for name in "valid", "test":
        reject_misaligned_set(
            f"`{name}`", getattr(config, name), CorpusLanguages(config.target, config.shared_language)
        )


def read_evaluation_set(corpus: Corpus, language: str, shared_language: str) -> Pairs:
    """Every pair with two non-empty sides. No filter applies, and dropped rows are counted."""
    reader = CorpusReader(CorpusLanguages(language, shared_language), default_split=None)
    pairs = list(reader.iterate_pairs(corpus))
    if not pairs:
        raise FedmtError(f"`exclude` matches every row of {corpus.format_label()}")
    indices = sample_line_indices(
        ["\t".join(pair).encode() for pair in pairs], corpus.max_pairs, reader.drop_counts
    )
    return Pairs.from_pairs((pairs[index] for index in indices), reader.drop_counts, reader.warnings)


def build_held_out_sets(
    target_corpora: Sequence[Corpus],
    valid: Corpus | None,
    test: Corpus | None,
    language: str,
    shared_language: str,
    filters: Filters,
    split: Split,
    ancestor_hashes: Set[bytes] = frozenset(),
) -> HeldOutSets:
    """Read the configured sets and split the others from `target_corpora`. The sets share no sentence."""
    corpora = {"test": test, "valid": valid}
    configured_sets = {
        name: read_evaluation_set(corpus, language, shared_language)
        for name, corpus in corpora.items()
        if corpus
    }
    missing_names = [name for name in corpora if name not in configured_sets]
    if not missing_names:
        test_pairs = configured_sets["test"]
        return HeldOutSets(_remove_test_overlap(configured_sets["valid"], test_pairs), test_pairs)
    if not target_corpora:
        raise FedmtError(
            f"there is no local corpus of {language} to split: set `{'` and `'.join(missing_names)}`"
        )
    excluded_hashes = (
        compute_sentence_hashes(pair for pairs in configured_sets.values() for pair in pairs)
        | ancestor_hashes
    )

    def build_entry(directory: Path) -> None:
        languages = CorpusLanguages(language, shared_language)
        try:
            sampled_sets = _sample_sets(
                target_corpora, languages, filters, split, missing_names, excluded_hashes
            )
        except _TooFewPairsError as error:
            if not ancestor_hashes:
                raise
            raise FedmtError(
                f"too few pairs of {language} remain that the ancestor runs were not trained on: "
                f"set `valid` and `test` to pairs that the model has not seen ({error})"
            ) from None
        document = {name: asdict(sampled_sets[name]) for name in missing_names}
        write_atomically(directory / "sets.json", json.dumps(document))

    dependencies = [
        [list_corpus_dependencies(corpus) for corpus in target_corpora],
        [language, shared_language, filters.model_dump(), split.model_dump(), missing_names],
        b"".join(sorted(excluded_hashes)).hex(),
    ]
    cached_sets = json.loads((get_or_build_entry(dependencies, build_entry) / "sets.json").read_bytes())
    return HeldOutSets(**configured_sets, **{name: Pairs(**fields) for name, fields in cached_sets.items()})


def _remove_test_overlap(valid: Pairs, test: Pairs) -> Pairs:
    """Aggregation weights and checkpoints are selected on the validation set, so overlap would leak."""
    test_hashes = compute_sentence_hashes(test)
    disjoint_pairs = [pair for pair in valid if test_hashes.isdisjoint(compute_sentence_hashes([pair]))]
    if not disjoint_pairs:
        raise FedmtError("every pair of `valid` shares a sentence with `test`: use two different sets")
    overlap_count = len(valid) - len(disjoint_pairs)
    return Pairs.from_pairs(
        disjoint_pairs,
        Counter(valid.dropped) + Counter({"also in the test set": overlap_count}),
        valid.warnings,
    )


def _sample_sets(
    target_corpora: Sequence[Corpus],
    languages: CorpusLanguages,
    filters: Filters,
    split: Split,
    set_names: Sequence[str],
    excluded_hashes: set[bytes],
) -> dict[str, Pairs]:
    label = ", ".join(corpus.format_label() for corpus in target_corpora)
    lines, sentence_hashes, pair_count = _read_candidates(target_corpora, languages, filters, excluded_hashes)
    if pair_count < MIN_PAIRS_TO_SPLIT:
        raise _TooFewPairsError(
            f"{label} has {pair_count} usable pairs, too few to split: "
            f"expected at least {MIN_PAIRS_TO_SPLIT}. Add pairs, or set `valid` and `test`"
        )
    requested_sizes = {
        "test": max(1, min(split.test_pairs, int(split.test_share * pair_count))),
        "valid": max(1, min(split.valid_pairs, int(split.valid_share * pair_count))),
    }
    pair_group_ids = _compute_group_ids(sentence_hashes)
    group_ids, group_sizes = np.unique(pair_group_ids, return_counts=True)
    # Large groups are ranked last, so that a single group cannot fill a set.
    is_large = group_sizes > max(10, min(requested_sizes.values()) // 5)
    # Ranked by hash, because NumPy's shuffle is not stable across versions.
    ranks = [compute_short_hash(b"%d" % split.seed + int(group_id).to_bytes(8)) for group_id in group_ids]
    available_indices = sorted(range(len(group_ids)), key=lambda index: (bool(is_large[index]), ranks[index]))
    sampled_sets = {}
    for name in set_names:
        remaining_size, selected_indices = requested_sizes[name], set()
        for index in available_indices:
            if group_sizes[index] <= remaining_size:
                selected_indices.add(index)
                remaining_size -= int(group_sizes[index])
            if not remaining_size:
                break
        available_indices = [index for index in available_indices if index not in selected_indices]
        line_indices = np.flatnonzero(np.isin(pair_group_ids, group_ids[list(selected_indices)]))
        if len(line_indices) * 2 < requested_sizes[name]:
            raise _TooFewPairsError(
                f"{label} yields only {len(line_indices)} of the {requested_sizes[name]} pairs requested for "
                f"`{name}`: the others are `train_only`, are already held out, or share sentences. "
                f"Set `{name}`, or reduce `split.{name}_pairs` or `split.{name}_share`"
            )
        sampled_sets[name] = Pairs.from_pairs(parse_pair(lines[index]) for index in line_indices)
    return sampled_sets


def _read_candidates(
    target_corpora: Sequence[Corpus],
    languages: CorpusLanguages,
    filters: Filters,
    excluded_hashes: set[bytes],
) -> tuple[list[bytes], NDArray[np.uint64], int]:
    """The lines that may be held out, their sentence hashes, and the pair count including `train_only`."""
    reader = CorpusReader(languages)
    parts = [part for corpus in target_corpora for part in corpus.iterate_parts()]

    def read_cleaned_pairs(train_only: bool) -> Iterable[tuple[bytes, bytes, bytes]]:
        pairs = (
            pair for part in parts if part.train_only == train_only for pair in reader.iterate_pairs(part)
        )
        records = clean_pairs(pairs, filters, reader.drop_counts)
        return (record for record in records if excluded_hashes.isdisjoint(record[1:]))

    lines, sentence_hashes = [], bytearray()
    for line, source_hash, translation_hash in read_cleaned_pairs(train_only=False):
        lines.append(line)
        sentence_hashes += source_hash + translation_hash
    train_only_count = sum(1 for _ in read_cleaned_pairs(train_only=True))
    return lines, np.frombuffer(sentence_hashes, "<u8"), len(lines) + train_only_count


def _compute_group_ids(sentence_hashes: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """For each pair, the minimum hash in its connected component (union-find over shared sentences)."""
    unique_hashes, indices = np.unique(sentence_hashes, return_inverse=True)
    parents = array("q", range(len(unique_hashes)))

    def find_root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    source_indices, translation_indices = array("q", indices[::2]), array("q", indices[1::2])
    for source_index, translation_index in zip(source_indices, translation_indices, strict=True):
        min_root, max_root = sorted((find_root(source_index), find_root(translation_index)))
        parents[max_root] = min_root
    return unique_hashes[np.fromiter(map(find_root, source_indices), np.int64)]
