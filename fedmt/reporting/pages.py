"""Writing the HTML reports of runs and comparisons."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from fedmt.core.filesystem import write_atomically
from fedmt.corpus.pairs import describe_dropped
from fedmt.reporting.figures import (
    Series,
    SvgFigure,
    build_series,
    plot_aggregation_weights,
    plot_lines,
    plot_optuna_trials,
)
from fedmt.storage.optuna_database import read_studies
from fedmt.storage.run_directory import RunDirectory
from fedmt.storage.schemas import Metrics

if TYPE_CHECKING:
    from fedmt.comparison.summary import Comparison, RunGroup

_MAX_PLOTTED_SETTINGS = 8


def write_run_report(run: RunDirectory) -> Path:
    metrics = run.metrics()
    result = run.result if run.result_file.exists() else None
    studies = read_studies(run.study_file) if run.study_file.exists() else {}
    losses_by_round = {round_number: [loss for loss, _ in trials] for round_number, trials in studies.items()}
    return _render_page(
        "run",
        run.report_file,
        config=run.config,
        metadata=run.read_metadata(),
        result=result,
        mean_weights=result.weights if result else None,
        missed_rounds=result.missed if result else metrics[-1].missed if metrics else [],
        samples=run.sample_translations(20) if result else [],
        weight_figure=metrics and plot_aggregation_weights("Each client's weight during training", [metrics]),
        learning_curves=_plot_learning_curves({"": [metrics]}) if metrics else [],
        trial_figure=losses_by_round and plot_optuna_trials(losses_by_round),
        tuned_weights={
            round_number: min(trials, key=lambda trial: trial[0])[1]
            for round_number, trials in studies.items()
        },
    )


def write_comparison_report(comparison: Comparison) -> Path:
    from fedmt.comparison.tables import build_notes, build_table, write_tables

    write_tables(comparison)
    groups_by_setting: dict[str, list[RunGroup]] = {}
    for group in comparison.groups:
        label = ", ".join(f"{key}={value}" for key, value in group.spec.setting.items())
        groups_by_setting.setdefault(label and f" ({label})", []).append(group)
    plotted_settings = list(groups_by_setting.items())[:_MAX_PLOTTED_SETTINGS]
    metrics_by_setting = {
        title_suffix: {group.spec.strategy: [run.metrics() for run in group.runs] for group in groups}
        for title_suffix, groups in plotted_settings
    }
    first_run = comparison.groups[0].runs[0] if comparison.groups else None
    samples_by_strategy = {
        group.spec.strategy: group.runs[0].sample_translations(10)
        for _, groups in plotted_settings[:1]
        for group in groups
    }
    return _render_page(
        "comparison",
        comparison.report_file,
        config=first_run and first_run.config,
        metadata=first_run and first_run.read_metadata(),
        table=build_table(comparison.rows),
        rows=comparison.rows,
        notes=build_notes(comparison),
        unfinished=comparison.unfinished,
        sweep_figures=list(_plot_sweeps(comparison)),
        weight_figures=[
            plot_aggregation_weights(f"Each client's weight under {name}{title_suffix}", metrics_by_seed)
            for title_suffix, metrics_by_strategy in metrics_by_setting.items()
            for name, metrics_by_seed in metrics_by_strategy.items()
            if len({tuple(row.weights.values()) for row in metrics_by_seed[0]}) > 3
        ],
        learning_curves=[
            figure
            for title_suffix, metrics_by_strategy in metrics_by_setting.items()
            for figure in _plot_learning_curves(metrics_by_strategy, title_suffix)
        ],
        samples=[
            (
                samples[0][0],
                samples[0][2],
                dict(zip(samples_by_strategy, (sample[1] for sample in samples), strict=True)),
            )
            for samples in zip(*samples_by_strategy.values(), strict=True)
        ],
        run_names=[
            spec.name for spec in comparison.run_specs if comparison.get_run(spec).report_file.exists()
        ],
    )


def _plot_learning_curves(
    metrics_by_strategy: Mapping[str, Sequence[Sequence[Metrics]]], title_suffix: str = ""
) -> list[SvgFigure]:
    return [
        plot_lines(
            f"Learning by {unit}{title_suffix}",
            {
                name: build_series(metrics_by_seed, unit, lambda row: row.valid_chrf)
                for name, metrics_by_seed in metrics_by_strategy.items()
            },
            unit,
            "validation chrF++",
        )
        for unit in ("batches", "seconds")
    ]


def _plot_sweeps(comparison: Comparison) -> Iterator[SvgFigure]:
    """Yields a figure for each key that was swept over numbers, such as `strategy.shots`."""
    for swept_key in comparison.run_specs[0].setting:
        scores_by_label: dict[str, dict[float, list[float]]] = {}
        for row in comparison.rows:
            if row.setting[swept_key].replace(".", "", 1).isdecimal():
                other_settings = [f"{key}={value}" for key, value in row.setting.items() if key != swept_key]
                label = ", ".join([row.strategy, *other_settings])
                scores_by_label.setdefault(label, {})[float(row.setting[swept_key])] = row.chrf.seeds
        series: dict[str, Series] = {
            label: (sorted(scores), list(zip(*(scores[x] for x in sorted(scores)), strict=False)))
            for label, scores in scores_by_label.items()
        }
        if series:
            x_label = "target pairs (k)" if swept_key == "strategy.shots" else swept_key
            yield plot_lines(f"Test chrF++ by {x_label}", series, x_label, "test chrF++", is_sweep=True)


def _render_page(template_name: str, output_file: Path, **variables: Any) -> Path:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined
    )
    template = environment.get_template(f"{template_name}.jinja")
    write_atomically(output_file, template.render(describe_dropped=describe_dropped, **variables))
    return output_file
