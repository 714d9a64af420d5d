"""Corpus settings as command-line options, for the commands that read corpus files."""

import argparse
import codecs
from typing import Any

_SCALAR_OPTIONS = (
    "source",
    "translation",
    "dataset",
    "subset",
    "split",
    "revision",
    "sheet",
    "encoding",
    "max_pairs",
    "check_alignment",
)


def add_encoding_option(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--encoding", type=_parse_encoding, help="of text that is not Unicode, as in cp1250")


def _parse_encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError:
        raise argparse.ArgumentTypeError(f"unknown encoding '{name}'") from None


def parse_column(column: str) -> int | str:
    return int(column) if column.isdecimal() else column


def add_corpus_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("how to read the files")
    group.add_argument("--columns", nargs=2, metavar=("SOURCE", "TRANSLATION"), help="by heading or number")
    group.add_argument("--sheet", help="the sheet of a workbook")
    group.add_argument(
        "--exclude", nargs=2, action="append", metavar=("COLUMN", "VALUE"), help="exclude matching rows"
    )
    add_encoding_option(group)
    group.add_argument("--max-pairs", type=int, metavar="N", help="use a sample of N pairs")
    group.add_argument(
        "--no-check-alignment",
        dest="check_alignment",
        action="store_const",
        const=False,
        help="set check_alignment: false",
    )
    group.add_argument("--source", metavar="FILE", help="with --translation: two line-aligned text files")
    group.add_argument("--translation", metavar="FILE", help="the file that translates --source")
    group.add_argument("--dataset", metavar="NAME", help="a Hugging Face dataset, by name or directory")
    for name in "subset", "split", "revision":
        group.add_argument(f"--{name}", help=f"the dataset's {name}")


def parse_corpus_options(arguments: argparse.Namespace) -> dict[str, Any]:
    settings = {name: value for name in _SCALAR_OPTIONS if (value := getattr(arguments, name)) is not None}
    if arguments.columns:
        settings["columns"] = list(map(parse_column, arguments.columns))
    for column, excluded_value in arguments.exclude or ():
        settings.setdefault("exclude", {}).setdefault(column, []).append(excluded_value)
    return settings
