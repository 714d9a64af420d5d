"""The `fedmt check` command."""

import argparse
import re
import shutil
import sys
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from fedmt.cli.corpus_options import add_corpus_options, parse_corpus_options
from fedmt.core.normalization import normalize_text
from fedmt.errors import FedmtError

if TYPE_CHECKING:
    from fedmt.config.schema import Config
    from fedmt.corpus.diagnostics import CorpusDiagnostics

_MAX_LISTED_CHARACTERS = 20
_MAX_SAMPLE_LENGTH = 200


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="*",
        metavar="CONFIG | FILE | KEY=VALUE",
        help="a configuration or a preset; or, with --from and --into, the files of one corpus",
    )
    group = parser.add_argument_group("for files")
    group.add_argument("--from", dest="language", metavar="LANGUAGE", help="the corpus's source language")
    group.add_argument(
        "--into", dest="shared_language", metavar="LANGUAGE", help="the language of its translations"
    )
    group.add_argument("--print", action="store_true", help="print only the cleaned pairs, as unquoted TSV")
    add_corpus_options(parser)


def run_check(arguments: argparse.Namespace) -> None:
    from fedmt.check import check

    config = _load_config(arguments)
    if arguments.print:
        _print_pairs(config, arguments.language)
        return
    result = check(config, held_out=not arguments.language)
    # Printed as plain text, so that corpus text is never interpreted as markup.
    for name, diagnostics in [*result.clients.items(), *result.held_out.items()]:
        print(*_format_diagnostics(name, diagnostics), "", sep="\n")
    if result.errors:
        # Deduplicated by message: the target's corpus and the sets split from it raise the same error.
        errors = {str(error): (name, error.private) for name, error in result.errors.items()}
        raise FedmtError(
            "\n".join(f"{name}: {message}" for message, (name, _) in errors.items()),
            "\n".join(f"{name}: {private}" for name, private in errors.values() if private),
        )


def _load_config(arguments: argparse.Namespace) -> Config:
    from fedmt.config.loader import load_config

    language, shared_language = arguments.language, arguments.shared_language
    overrides = [item for item in arguments.inputs if re.match(r"[\w.-]+=", item) and not Path(item).exists()]
    paths = [item for item in arguments.inputs if item not in overrides]
    corpus_settings = parse_corpus_options(arguments)
    if language and shared_language and (paths or corpus_settings):
        clients = {language: corpus_settings | {"files": paths}}
        return load_config({"target": language, "into": shared_language, "clients": clients}, overrides)
    has_file_options = language or shared_language or arguments.print or corpus_settings
    if has_file_options or len(paths) != 1 or _is_corpus_file(paths[0]):
        raise FedmtError(
            "expected either one configuration, as in `fedmt check kirundi`, or corpus files with both "
            "languages, as in `fedmt check pairs.tsv --from run --into eng`"
        )
    return load_config(paths[0], overrides)


def _format_diagnostics(name: str, diagnostics: CorpusDiagnostics) -> Iterator[str]:
    from fedmt.corpus.pairs import describe_dropped

    def format_row(label: str, text: str) -> str:
        return f"  {label:<17} {text}"

    languages = diagnostics.languages
    yield f"{name} ({languages.own} with {languages.other}): {diagnostics.kept:,} pairs kept"
    yield format_row("dropped", describe_dropped(diagnostics.dropped) or "none")
    for language, lengths in zip(languages, diagnostics.lengths, strict=True):
        yield format_row(
            f"words in {language}", f"{lengths.least} to {lengths.most}, median {lengths.median}"
        )
    characters = [
        f"{_format_character(character)} ({pair_count:,})"
        for character, pair_count in diagnostics.unknown_characters.items()
    ]
    yield format_row(
        "not in vocabulary", " ".join(_truncate_list(characters, _MAX_LISTED_CHARACTERS)) or "none"
    )
    for pair in diagnostics.samples:
        for label, language, sentence in zip(("sample", ""), languages, pair, strict=True):
            ellipsis = "…" * (len(sentence) > _MAX_SAMPLE_LENGTH)
            yield format_row(label, f"{language}: {sentence[:_MAX_SAMPLE_LENGTH]}{ellipsis}")
    for description in diagnostics.skipped_files:
        yield format_row("skipped", normalize_text(description))
    for warning in diagnostics.signs:
        yield format_row("WARNING", normalize_text(warning))


def _truncate_list(items: list[str], max_count: int) -> list[str]:
    return items if len(items) <= max_count else [*items[:max_count], f"and {len(items) - max_count:,} more"]


def _format_character(character: str) -> str:
    return f"U+{ord(character):04X}" if unicodedata.category(character)[0] in "CM" else character


def _is_corpus_file(name: str) -> bool:
    return Path(name).is_file() and Path(name).suffix.lower() not in ("", ".yaml", ".yml", ".json")


def _print_pairs(config: Config, language: str) -> None:
    from fedmt.corpus.training import open_training_corpus

    corpus = open_training_corpus(
        config.clients[language], language, config.shared_language, config.filters, b""
    )
    for label, messages in (
        ("skipped", corpus.skipped_files),
        ("WARNING", [*corpus.alignment_problems, *corpus.warnings]),
    ):
        for message in messages:
            print(f"{label}: {normalize_text(str(message))}", file=sys.stderr)
    with corpus.path.open("rb") as stream:
        shutil.copyfileobj(stream, sys.stdout.buffer)
