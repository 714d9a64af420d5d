"""The Python API. The command line is a thin wrapper around it."""

import itertools
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from fedmt.config.corpus import Corpus
from fedmt.config.in_memory import store_in_memory_corpus
from fedmt.config.loader import convert_validation_errors, load_config
from fedmt.config.schema import Hardware, Scoring
from fedmt.exporting import Format, export_run
from fedmt.observer import Observer
from fedmt.storage.run_directory import RunDirectory
from fedmt.storage.schemas import Scores
from fedmt.strategies.stage import load_strategy, plan_stages

if TYPE_CHECKING:
    from fedmt.comparison.summary import Comparison
    from fedmt.inference.translator import Translator

Device = Literal["auto", "cpu", "cuda"]
RUNS_DIRECTORY = Path("runs")


def train(
    config: str | Path | Mapping[str, Any],
    overrides: Sequence[str] = (),
    *,
    out: str | Path | None = None,
    resume: bool = False,
    allow_code: bool = False,
    observer: Observer | None = None,
    client_app: str | None = None,
) -> RunDirectory:
    """Train from a configuration file, a preset's name or a mapping, and return the finished run."""
    start_time = time.monotonic()
    run_config = load_config(config, overrides)
    strategy = load_strategy(run_config, allow_code)
    plan_stages(strategy, run_config)
    label = run_config.target if isinstance(config, Mapping) else Path(config).stem
    if resume and not out and not isinstance(config, Mapping):
        stored_run = RunDirectory(Path(config).parent)
        if stored_run.config_file == Path(config) and stored_run.metadata_file.exists():
            out = stored_run.path

    # Imported late, so that an invalid setting is rejected without importing PyTorch.
    from fedmt.clients.simulation import create_call_handler
    from fedmt.server.simulation import run_simulation
    from fedmt.server.training.options import RunOptions

    with _reserve_run_directory(out, f"{label}-{strategy.name}", resume) as path:
        options = RunOptions(
            run_config, strategy, path, resume, observer or Observer(), start_time=start_time
        )
        run_simulation(
            options,
            partial(create_call_handler, run_config.clients, RunDirectory(path.absolute()), client_app),
        )
    report(path)
    return open_run(path)


def open_run(path: str | Path) -> RunDirectory:
    run = RunDirectory(Path(path))
    run.read_metadata()
    return run


def load_translator(run: str | Path | RunDirectory, device: Device = "auto") -> Translator:
    directory = _resolve_run(run)
    from fedmt.inference.loading import load_run_translator

    return load_run_translator(directory, Hardware(device=device))


def translate(
    run: str | Path | RunDirectory,
    file: str | Path | None,
    out: str | Path | None,
    *,
    column: int | str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    beam: int | None = None,
    device: Device = "auto",
) -> None:
    """Translate a text file or a document into the file `out`. None is standard input or output."""
    from fedmt.inference.file_translation import FileTranslationJob

    directory = _resolve_run(run)
    input_file, output_file = (None if path is None else Path(path) for path in (file, out))
    job = FileTranslationJob.from_paths(
        input_file, output_file, directory.config.language_pair, column, sheet, encoding
    )
    job.write_translation(load_translator(directory, device), beam)


def serve(
    *runs: str | Path | RunDirectory,
    host: str = "127.0.0.1",
    port: int = 5000,
    api_key: str | None = None,
    allowed_hosts: Sequence[str] = (),
    corrections: str | Path | None = None,
    device: Device = "auto",
    notice: Callable[[str], None] = lambda _: None,
) -> None:
    """Serve a translation page and LibreTranslate's API, until interrupted."""
    from fedmt.serving.access import AccessPolicy
    from fedmt.serving.directions import load_directions
    from fedmt.serving.server import open_listener, run_server

    directories = list(map(_resolve_run, runs))
    policy = AccessPolicy.from_options(host, api_key, allowed_hosts)
    with open_listener(host, port) as listener:
        corrections_directory = None if corrections is None else Path(corrections)
        directions = load_directions(directories, corrections_directory, Hardware(device=device))
        run_server(listener, directions, policy, notice)


def evaluate(
    run: str | Path | RunDirectory,
    *files: Any,
    beam: int | None = None,
    device: Device = "auto",
    spbleu: str | None = None,
    spbleu_model: str | Path | None = None,
    **reading: Any,
) -> Scores:
    """Score a run on a corpus, in any format that training reads. `reading` takes a corpus's settings."""
    from fedmt.corpus.held_out import read_evaluation_set, reject_misaligned_set
    from fedmt.corpus.languages import CorpusLanguages
    from fedmt.corpus.pairs import describe_dropped, summarize_warnings
    from fedmt.inference.scoring import Scorer, create_subword_splitter

    config = _resolve_run(run).config
    with convert_validation_errors("corpus"):
        corpus = Corpus.model_validate(
            {"files": list(map(store_in_memory_corpus, files)), **reading}
        ).resolve_paths(Path.cwd())
    with convert_validation_errors():
        scoring = Scoring.model_validate(
            {"spbleu": spbleu, "spbleu_model": spbleu_model and str(spbleu_model)}
        )
    splitter = create_subword_splitter(scoring)
    pairs = read_evaluation_set(corpus, config.target, config.shared_language)
    reject_misaligned_set("the corpus", corpus, CorpusLanguages(config.target, config.shared_language))
    for warning in summarize_warnings(pairs.warnings):
        Observer().notice(warning)
    if dropped := describe_dropped(pairs.dropped):
        Observer().notice(f"excluded from the scores: {dropped}")
    inputs, references = pairs.orient_sides(config.language_pair, config.shared_language)
    return Scorer(references, splitter).compute_scores(load_translator(run, device).translate(inputs, beam))


def export(
    run: str | Path | RunDirectory,
    out: str | Path,
    format: Format = "transformers",
    quantization: str | None = None,
) -> None:
    """Write the run's translator as a model directory for transformers or CTranslate2."""
    export_run(_resolve_run(run), Path(out), format, quantization)


def compare(
    config: str | Path | Mapping[str, Any],
    overrides: Sequence[str] = (),
    *,
    strategies: Sequence[str] | None = None,
    seeds: int | None = None,
    sweep: Mapping[str, Sequence[Any]] | None = None,
    out: str | Path | None = None,
    jobs: int | None = None,
    allow_code: bool = False,
    notice: Callable[[str], None] = lambda _: None,
) -> Comparison:
    """Train every strategy, seed and swept value that is missing from `out`, and return the comparison."""
    from fedmt.comparison.plan import build_plan
    from fedmt.comparison.runner import run_plan
    from fedmt.comparison.summary import Comparison

    plan = build_plan(config, overrides, strategies, seeds, sweep or {}, allow_code)
    label = plan.base.target if isinstance(config, Mapping) else Path(config).stem
    output_directory = Path(out or RUNS_DIRECTORY / f"{label}-comparison")
    run_plan(plan, output_directory, jobs, allow_code, notice)
    from fedmt.reporting.pages import write_comparison_report

    comparison = Comparison(output_directory)
    write_comparison_report(comparison)
    return comparison


def report(folder: str | Path) -> Path:
    """Write the report of a run or a comparison, finished or not, and return its file."""
    from fedmt.comparison.summary import Comparison, is_comparison
    from fedmt.reporting.pages import write_comparison_report, write_run_report

    path = Path(folder)
    return (
        write_comparison_report(Comparison(path)) if is_comparison(path) else write_run_report(open_run(path))
    )


def _resolve_run(run: str | Path | RunDirectory) -> RunDirectory:
    return run if isinstance(run, RunDirectory) else open_run(run)


@contextmanager
def _reserve_run_directory(requested_path: str | Path | None, name: str, resume: bool) -> Iterator[Path]:
    """Yield `requested_path`, or else a new directory under runs/ (with `resume`, the latest of `name`)."""
    if requested_path:
        yield Path(requested_path)
        return
    name = re.sub(r"[^\w-]", "-", name)
    matches = (re.fullmatch(rf"{name}(?:-(\d+))?", path.name) for path in RUNS_DIRECTORY.glob(f"{name}*"))
    latest_number = max((int(match[1] or 1) for match in matches if match), default=0)
    for number in itertools.count(latest_number if resume and latest_number else latest_number + 1):
        path = RUNS_DIRECTORY / (f"{name}-{number}" if number > 1 else name)
        # Created immediately, so that concurrently started runs get different directories.
        with suppress(FileExistsError):
            path.mkdir(parents=True, exist_ok=number == latest_number)
            break
    try:
        yield path
    finally:
        with suppress(OSError):
            path.rmdir()  # succeeds only if the run never started
