"""The `fedmt` command. Subcommands import lazily, so that help and usage errors appear immediately."""

import argparse
import io
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from fedmt.cli import check
from fedmt.cli.corpus_options import (
    add_corpus_options,
    add_encoding_option,
    parse_column,
    parse_corpus_options,
)
from fedmt.cli.deploy import add_deploy_commands
from fedmt.core.version import __version__
from fedmt.errors import FedmtError


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="fedmt", description="Federated machine translation for low-resource languages."
    )
    parser.add_argument("--version", action="version", version=__version__)
    command_parsers = _add_commands(parser)
    command_line = list(sys.argv[1:] if argv is None else argv)
    command_length = 2 if command_line[:1] == ["deploy"] else 1
    if (command := " ".join(command_line[:command_length])) not in command_parsers:
        parser.parse_args(command_line if len(command_line) >= command_length else [*command_line, "--help"])
    # Intermixed, so that KEY=VALUE may follow an option.
    arguments = command_parsers[command].parse_intermixed_args(command_line[command_length:])
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        arguments.handler(arguments)
        sys.stdout.flush()
    except FedmtError as error:
        print("\n".join(filter(None, (f"fedmt: {error}", error.private))), file=sys.stderr)
        return error.exit_code
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        print(
            f"fedmt: {error.strerror or error}" + f": {error.filename}" * bool(error.filename),
            file=sys.stderr,
        )
        return 1
    except KeyboardInterrupt:
        print("fedmt: interrupted", file=sys.stderr)
        return 130
    return 0


def _add_commands(parser: argparse.ArgumentParser) -> dict[str, argparse.ArgumentParser]:
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)

    def add_command(
        name: str, handler: Callable[[argparse.Namespace], None], summary: str
    ) -> argparse.ArgumentParser:
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(handler=handler)
        return subparser

    train_parser = add_command("train", _run_train, "train a translator")
    compare_parser = add_command(
        "compare", _run_compare, "train several strategies on one split and budget, and rank them"
    )
    for subparser in (train_parser, compare_parser):
        subparser.add_argument(
            "config", metavar="CONFIG", help="a configuration file, or a preset such as demo or kirundi"
        )
        subparser.add_argument(
            "overrides", metavar="KEY=VALUE", nargs="*", default=[], help="for example budget.batches=2000"
        )
        subparser.add_argument("--out", metavar="DIR", help="the output directory (default: under runs/)")
        subparser.add_argument(
            "--allow-code", action="store_true", help="let the configuration import module:Class"
        )
    train_parser.add_argument("--resume", action="store_true", help="resume from the run's last checkpoint")
    compare_parser.add_argument("--strategies", metavar="A,B", help="default: meritfed and two baselines")
    compare_parser.add_argument("--seeds", type=int, metavar="N", help="default: 3")
    compare_parser.add_argument(
        "--sweep", metavar="KEY=V1,V2", action="append", default=[], help="a setting to vary; may be repeated"
    )
    compare_parser.add_argument(
        "--jobs", type=int, metavar="N", help="concurrent runs (default: by cores and memory)"
    )

    translate_parser = add_command(
        "translate", _run_translate, "translate a document, or text with one output line per input line"
    )
    evaluate_parser = add_command("evaluate", _run_evaluate, "score a run on a corpus")
    for subparser in (translate_parser, evaluate_parser):
        subparser.add_argument("run_directory", metavar="RUN", help="a run directory")
        subparser.add_argument(
            "--beam", type=int, choices=range(1, 65), metavar="N", help="default: the run's setting"
        )
    serve_parser = add_command("serve", _run_serve, "serve a translation page and LibreTranslate's API")
    for subparser in (translate_parser, evaluate_parser, serve_parser):
        subparser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
    serve_parser.add_argument("run_directories", metavar="RUN", nargs="+", help="one for each direction")
    serve_parser.add_argument(
        "--host",
        default="127.0.0.1",
        help="any address but loopback needs FEDMT_API_KEY (default: 127.0.0.1)",
    )
    serve_parser.add_argument("--port", type=int, default=5000, help="default: 5000")
    serve_parser.add_argument(
        "--allow-host", metavar="NAME", action="append", default=[], help="another name of this server"
    )
    serve_parser.add_argument("--corrections", metavar="DIR", help="where to store them (default: each RUN)")
    translate_parser.add_argument(
        "file", metavar="FILE", nargs="?", type=Path, help="default: standard input"
    )
    translate_parser.add_argument("--out", metavar="FILE", type=Path, help="default: standard output")
    translate_parser.add_argument("--column", type=parse_column, help="of a table, by heading or number")
    translate_parser.add_argument("--sheet", help="the sheet of a workbook")
    add_encoding_option(translate_parser)
    evaluate_parser.add_argument(
        "files", metavar="FILE", nargs="*", help="sentences with their reference translations"
    )
    evaluate_parser.add_argument("--json", action="store_true", help="print the scores as JSON")
    evaluate_parser.add_argument("--spbleu", choices=("flores200", "flores101"), help="also compute spBLEU")
    evaluate_parser.add_argument(
        "--spbleu-model", metavar="FILE", help="its SentencePiece file, instead of a download"
    )
    add_corpus_options(evaluate_parser)

    export_parser = add_command(
        "export", _run_export, "write a run's translator as a directory that loads without fedmt"
    )
    export_parser.add_argument("run_directory", metavar="RUN", help="a run directory")
    export_parser.add_argument("output_directory", metavar="DIR", help="a new directory")
    export_parser.add_argument("--format", choices=("transformers", "ctranslate2"), default="transformers")
    export_parser.add_argument(
        "--quantization", choices=("int8", "float16", "bfloat16"), help="for ctranslate2"
    )

    check.add_arguments(
        add_command("check", check.run_check, "validate and describe each corpus, without training")
    )
    report_parser = add_command(
        "report", _run_report, "write the report.html of a run or a comparison, finished or not"
    )
    report_parser.add_argument("directory", metavar="DIR", help="a run directory or a comparison directory")
    init_parser = add_command("init", _run_init, "print a commented configuration to start from")
    init_parser.add_argument(
        "preset", metavar="PRESET", nargs="?", help="default: a template for your corpora"
    )
    deploy_parsers = add_deploy_commands(
        subparsers.add_parser("deploy", help="train across machines, each with a local corpus")
    )
    top_level_parsers = {
        name: subparser for name, subparser in subparsers.choices.items() if name != "deploy"
    }
    return top_level_parsers | {f"deploy {name}": subparser for name, subparser in deploy_parsers.items()}


def _run_train(arguments: argparse.Namespace) -> None:
    from fedmt.api import train
    from fedmt.cli.terminal import ProgressDisplay, print_result

    with ProgressDisplay() as progress_display:
        run = train(
            arguments.config,
            arguments.overrides,
            out=arguments.out,
            resume=arguments.resume,
            allow_code=arguments.allow_code,
            observer=progress_display,
        )
    print_result(run)


def _run_translate(arguments: argparse.Namespace) -> None:
    from fedmt.api import translate

    translate(
        arguments.run_directory,
        arguments.file,
        arguments.out,
        column=arguments.column,
        sheet=arguments.sheet,
        encoding=arguments.encoding,
        beam=arguments.beam,
        device=arguments.device,
    )


def _run_serve(arguments: argparse.Namespace) -> None:
    from fedmt.api import serve

    serve(
        *arguments.run_directories,
        host=arguments.host,
        port=arguments.port,
        api_key=os.environ.get("FEDMT_API_KEY"),  # not an option, which other users could read in `ps`
        allowed_hosts=arguments.allow_host,
        corrections=arguments.corrections,
        device=arguments.device,
        notice=lambda text: print(text, file=sys.stderr, flush=True),
    )


def _run_export(arguments: argparse.Namespace) -> None:
    from fedmt.api import export

    export(arguments.run_directory, arguments.output_directory, arguments.format, arguments.quantization)
    print(f"{Path(arguments.output_directory) / 'README.md'} describes how to use the model")


def _run_compare(arguments: argparse.Namespace) -> None:
    from fedmt.api import compare
    from fedmt.cli.terminal import print_comparison

    sweep = {}
    for sweep_option in arguments.sweep:
        key, _, values = sweep_option.partition("=")
        sweep[key] = values.split(";" if ";" in values or "[" in values else ",")
    comparison = compare(
        arguments.config,
        arguments.overrides,
        strategies=arguments.strategies and arguments.strategies.split(","),
        seeds=arguments.seeds,
        sweep=sweep,
        out=arguments.out,
        jobs=arguments.jobs,
        allow_code=arguments.allow_code,
        notice=lambda text: print(text, file=sys.stderr, flush=True),
    )
    print_comparison(comparison)
    comparison.raise_failures()


def _run_evaluate(arguments: argparse.Namespace) -> None:
    from fedmt.api import evaluate
    from fedmt.cli.terminal import format_scores

    scores = evaluate(
        arguments.run_directory,
        *arguments.files,
        beam=arguments.beam,
        device=arguments.device,
        spbleu=arguments.spbleu,
        spbleu_model=arguments.spbleu_model,
        **parse_corpus_options(arguments),
    )
    print(scores.model_dump_json(indent=2) if arguments.json else format_scores(scores))


def _run_report(arguments: argparse.Namespace) -> None:
    from fedmt.api import report

    print(report(arguments.directory))


def _run_init(arguments: argparse.Namespace) -> None:
    from fedmt.config.loader import get_preset_file, get_template_file

    sys.stdout.buffer.write(
        (get_preset_file(arguments.preset) if arguments.preset else get_template_file()).read_bytes()
    )
