"""Diagnostics of each corpus on this machine, without training."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fedmt.config.loader import load_config
from fedmt.config.schema import Config
from fedmt.corpus.alignment_checks import detect_alignment_problems
from fedmt.corpus.diagnostics import CorpusDiagnostics, diagnose_corpus
from fedmt.corpus.held_out import load_held_out_sets
from fedmt.corpus.languages import CorpusLanguages
from fedmt.corpus.pairs import FilePairs
from fedmt.corpus.training import open_training_corpus
from fedmt.errors import FedmtError
from fedmt.models.registry import get_model_family


@dataclass
class CheckResult:
    clients: dict[str, CorpusDiagnostics] = field(default_factory=dict)
    held_out: dict[str, CorpusDiagnostics] = field(default_factory=dict)
    """The keys are `valid` and `test`."""
    errors: dict[str, FedmtError] = field(default_factory=dict)
    """The error of each unreadable corpus, such as one that is at another site."""


def check(config: Config | str | Path | Mapping[str, Any], held_out: bool = True) -> CheckResult:
    """Read each corpus as training would. An unreadable corpus is recorded in `errors` and skipped."""
    config = config if isinstance(config, Config) else load_config(config)
    result, pairs_by_set, held_out_hashes = CheckResult(), {}, b""
    if held_out:
        try:
            held_out_sets = load_held_out_sets(config)
            pairs_by_set = {"valid": held_out_sets.valid, "test": held_out_sets.test}
            held_out_hashes = held_out_sets.compute_hashes()
        except FedmtError as error:
            result.errors["valid and test"] = error
    training_corpora = {}
    for name, corpus in config.clients.items():
        try:
            training_corpora[name] = open_training_corpus(
                corpus, corpus.language or name, config.shared_language, config.filters, held_out_hashes
            )
        except FedmtError as error:
            result.errors[name] = error
    family = get_model_family(config.model)
    vocabulary = family.build_local_vocabulary(config, training_corpora)
    tokenizer = family.create_tokenizer(vocabulary, config.shared_language)

    def is_in_vocabulary(character: str) -> bool:
        return not tokenizer.find_unknown_characters([character])

    for name, training_corpus in training_corpora.items():
        languages = CorpusLanguages(config.clients[name].language or name, config.shared_language)
        warnings = [*training_corpus.alignment_problems, *training_corpus.warnings]
        result.clients[name] = diagnose_corpus(
            training_corpus,
            training_corpus.dropped,
            languages,
            is_in_vocabulary,
            warnings,
            training_corpus.skipped_files,
        )
    languages = CorpusLanguages(config.target, config.shared_language)
    for name, pairs in pairs_by_set.items():
        warnings = [*detect_alignment_problems(FilePairs("", pairs), languages), *pairs.warnings]
        result.held_out[name] = diagnose_corpus(pairs, pairs.dropped, languages, is_in_vocabulary, warnings)
    return result
