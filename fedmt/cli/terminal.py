"""Terminal output: live progress on standard error, and the result on standard output."""

import shlex
import time
from datetime import timedelta
from typing import TYPE_CHECKING, Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from fedmt.corpus.pairs import describe_dropped
from fedmt.observer import Observer
from fedmt.storage.run_directory import RunDirectory
from fedmt.storage.schemas import Metrics, Result, RunMetadata, Scores

if TYPE_CHECKING:
    from fedmt.comparison.summary import Comparison

_MAX_DISPLAYED_WEIGHTS = 12


class ProgressDisplay(Observer):
    """Redraws a panel on a terminal. Otherwise, it prints a line per validation."""

    def __init__(self) -> None:
        self._console = _create_console(stderr=True)
        self._setup_step: str | None = "starting"
        self._budget_batches = 1
        self._initial_progress: tuple[float, float] | None = None  # time and batches
        self._aggregation_weights: dict[str, float] = {}
        self._validation_text = ""
        self._live = Live(
            console=self._console, get_renderable=self._render_panel, refresh_per_second=2, transient=True
        )

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop_panel()

    def stop_panel(self) -> None:
        self._live.stop()

    def preparing(self, step: str) -> None:
        self._setup_step = step
        self._print_unless_terminal(f"{step}...")

    def started(self, metadata: RunMetadata, budget: int) -> None:
        self._setup_step, self._budget_batches = None, budget
        table = Table("client", "language", "pairs", "dropped", box=None)
        for name, client in metadata.clients.items():
            table.add_row(name, client.language, f"{client.pairs:,}", describe_dropped(client.dropped))
        self._console.print(table)
        for name, client in metadata.clients.items():
            if client.unknown_tokens:
                self._print_message(
                    f"{name} has {client.unknown_tokens:,} tokens unknown to the "
                    "model: `fedmt check` lists them"
                )
        if metadata.license_restriction:
            self._print_message(metadata.license_restriction)
        for credit in metadata.credits:
            self._print_message(f"data: {credit}")
        self._print_message(f"training {metadata.parameters:,} parameters for {budget:,} batches")

    def advanced(self, batches: float, weights: dict[str, float]) -> None:
        self.batches, self._aggregation_weights = batches, weights
        self._initial_progress = self._initial_progress or (time.monotonic(), batches)

    def validated(self, metrics: Metrics) -> None:
        self.batches = metrics.batches
        self._validation_text = f"validation chrF++ {metrics.valid_chrf:.1f}, loss {metrics.valid_loss:.2f}"
        self._print_unless_terminal(
            f"{self._format_status()} | "
            + " ".join(f"{name} {weight:.2f}" for name, weight in self._get_top_weights())
        )

    def notice(self, text: str) -> None:
        self._print_message(text)

    def _print_message(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)

    def _print_unless_terminal(self, text: str) -> None:
        if not self._console.is_terminal:
            self._print_message(text)

    def _get_top_weights(self) -> list[tuple[str, float]]:
        """Sorted by name, so that the row order is stable between redraws."""
        return sorted(
            sorted(self._aggregation_weights.items(), key=lambda item: -item[1])[:_MAX_DISPLAYED_WEIGHTS]
        )

    def _format_status(self) -> str:
        status = f"{self.batches:,.0f}/{self._budget_batches:,} batches"
        if self._initial_progress and (completed_batches := self.batches - self._initial_progress[1]):
            remaining_seconds = (
                (time.monotonic() - self._initial_progress[0])
                * (self._budget_batches - self.batches)
                / completed_batches
            )
            status += f", {timedelta(seconds=max(0, round(remaining_seconds)))} left"
        return " | ".join(filter(None, (status, self._validation_text)))

    def _render_panel(self) -> RenderableType:
        if self._setup_step:
            return f"{self._setup_step}..."
        weight_table = Table.grid(padding=(0, 2))
        for name, weight in self._get_top_weights():
            weight_table.add_row(name, f"{weight:.2f}", _format_bar(weight))
        return Group(
            self._format_status(),
            ProgressBar(self._budget_batches, self.batches, width=60),
            "",
            "",
            weight_table,
        )


def format_scores(scores: Scores) -> str:
    metrics = [
        ("chrF++", scores.chrf, scores.chrf_signature),
        ("BLEU", scores.bleu, scores.bleu_signature),
        ("spBLEU", scores.spbleu, scores.spbleu_signature),
    ]
    return "\n".join(
        f"{name:<6} {score:5.1f}  {signature}" for name, score, signature in metrics if signature
    )


def print_comparison(comparison: Comparison) -> None:
    from fedmt.comparison.tables import format_comparison

    print(f"{format_comparison(comparison)}\n\nReport: {comparison.report_file}")
    print(f"Tables: {comparison.path / 'results'}.csv, .json, .md and .tex")


def print_result(run: RunDirectory) -> None:
    console, result = _create_console(stderr=False), run.result
    lines = ["", "Sample translations from the test set"]
    for source, hypothesis, reference in run.sample_translations(4):
        lines += [
            f"  source       {source}",
            f"  translation  {hypothesis}",
            f"  reference    {reference}",
            "",
        ]
    console.print("\n".join(lines), soft_wrap=True)
    weight_table = Table("weight of", "mean", "last", "", box=None)
    for name, mean in sorted(result.weights.items(), key=lambda item: -item[1]):
        weight_table.add_row(name, f"{mean:.2f}", f"{result.last_weights[name]:.2f}", _format_bar(mean))
    console.print(weight_table)
    lines = [
        *map(str, result.missed),
        f"\nTest scores on {result.test.sentences} sentences, after {result.batches:,.0f} batches of "
        f"{result.strategy} in {timedelta(seconds=round(result.seconds))}",
        format_scores(result.test),
        *_format_baseline_scores(result),
        f"\nReport: {run.report_file}\nTranslate with: fedmt translate {shlex.quote(str(run.path))} FILE",
    ]
    console.print("\n".join(lines), soft_wrap=True)


def _format_baseline_scores(result: Result) -> list[str]:
    if (scores := result.start_test) is None:
        return []
    lines = [f"The pretrained baseline scored chrF++ {scores.chrf:.1f} and BLEU {scores.bleu:.1f}."]
    if not result.chosen_batches:
        lines.append("No checkpoint outperformed it on the validation set, so it was kept.")
    return lines


def _create_console(stderr: bool) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def _format_bar(fraction: float) -> str:
    return "#" * round(40 * fraction)
