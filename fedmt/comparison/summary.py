"""Aggregating the results of a comparison's runs."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean, stdev

from pydantic import BaseModel

from fedmt.comparison.plan import Manifest, RunSpec
from fedmt.comparison.runner import LOGS_DIRECTORY, MANIFEST_FILE, RUNS_DIRECTORY
from fedmt.comparison.significance import SIGNIFICANCE_LEVEL, compute_p_value
from fedmt.errors import FedmtError
from fedmt.storage.run_directory import RunDirectory

# The goal, as a fraction of the best baseline's mean validation chrF++. Half of that baseline's seeds would
# never reach the mean itself.
GOAL_FRACTION = 0.9


class ScoreSummary(BaseModel):
    mean: float
    sd: float | None  # standard deviation over the seeds
    seeds: list[float]

    @classmethod
    def from_scores(cls, scores: list[float]) -> ScoreSummary:
        return cls(mean=fmean(scores), sd=stdev(scores) if len(scores) > 1 else None, seeds=scores)


class CostToGoal(BaseModel):
    """The cost until the first validation at or above the goal, averaged over the seeds."""

    batches: float
    seconds: float
    bytes: float


class ResultRow(BaseModel):
    strategy: str
    setting: dict[str, str]
    chrf: ScoreSummary
    bleu: ScoreSummary
    valid_chrf: ScoreSummary
    weights: dict[str, float]
    against: str | None = None  # the best baseline with the same setting; None for that baseline itself
    difference: float | None = None
    p: float | None = None
    verdict: str = ""
    goal: float
    cost: CostToGoal | None  # None unless every seed reached the goal


@dataclass(frozen=True)
class RunGroup:
    """The runs that differ only in their seed."""

    spec: RunSpec  # of the first run
    runs: list[RunDirectory]

    @property
    def valid_chrf(self) -> float:
        return fmean(run.result.valid_chrf for run in self.runs)

    def read_hypotheses(self) -> list[list[str]]:
        return [run.read_test_lines()[1] for run in self.runs]

    def read_references(self) -> list[str]:
        return self.runs[0].read_test_lines()[2]


def is_comparison(path: Path) -> bool:
    return (path / MANIFEST_FILE).is_file()


class Comparison:
    def __init__(self, path: Path) -> None:
        self.path, self.report_file = path, path / "report.html"
        self.run_specs = Manifest.read_file(path / MANIFEST_FILE).cells

    def get_run(self, spec: RunSpec) -> RunDirectory:
        return RunDirectory(self.path / RUNS_DIRECTORY / spec.name)

    @cached_property
    def groups(self) -> list[RunGroup]:
        """The finished runs, grouped by strategy and setting."""
        groups: dict[str, RunGroup] = {}
        for spec in self.run_specs:
            if (run := self.get_run(spec)).result_file.exists():
                groups.setdefault(repr((spec.strategy, spec.setting)), RunGroup(spec, [])).runs.append(run)
        return list(groups.values())

    @cached_property
    def unfinished(self) -> dict[str, str]:
        """The reason why each run without a result has none, by run name."""
        names = [spec.name for spec in self.run_specs if not self.get_run(spec).result_file.exists()]
        failure_files = {name: self.path / LOGS_DIRECTORY / f"{name}.failed" for name in names}
        return {
            name: file.read_text("utf-8") if file.exists() else "not finished"
            for name, file in failure_files.items()
        }

    def raise_failures(self) -> None:
        if self.unfinished:
            reasons = "".join(f"\n  {name}: {reason}" for name, reason in self.unfinished.items())
            raise FedmtError(
                f"{len(self.unfinished)} of the {len(self.run_specs)} runs failed; "
                f"run the same command to retry them{reasons}"
            )

    @cached_property
    def rows(self) -> list[ResultRow]:
        """Grouped by setting, then sorted by descending test chrF++."""
        rows = []
        for setting in {repr(spec.setting): spec.setting for spec in self.run_specs}.values():
            if groups := [group for group in self.groups if group.spec.setting == setting]:
                # Without a baseline strategy, the first group is the reference.
                baselines = [group for group in groups if group.spec.is_baseline] or groups[:1]
                # Selected on the validation set, so that the test set influences no choice.
                best_baseline = max(baselines, key=lambda group: group.valid_chrf)
                rows += sorted(
                    (_build_row(group, best_baseline) for group in groups), key=lambda row: -row.chrf.mean
                )
        return rows


def _compute_cost_to_goal(runs: list[RunDirectory], goal: float) -> CostToGoal | None:
    goal_metrics = [
        next((metrics for metrics in run.metrics() if metrics.valid_chrf >= goal), None) for run in runs
    ]
    if not all(goal_metrics):
        return None
    return CostToGoal(
        **{key: fmean(getattr(metrics, key) for metrics in goal_metrics) for key in CostToGoal.model_fields}
    )


def _build_row(group: RunGroup, baseline: RunGroup) -> ResultRow:
    results, goal = [run.result for run in group.runs], GOAL_FRACTION * baseline.valid_chrf
    row = ResultRow(
        strategy=group.spec.strategy,
        setting=group.spec.setting,
        chrf=ScoreSummary.from_scores([result.test.chrf for result in results]),
        bleu=ScoreSummary.from_scores([result.test.bleu for result in results]),
        valid_chrf=ScoreSummary.from_scores([result.valid_chrf for result in results]),
        weights={name: fmean(result.weights[name] for result in results) for name in results[0].weights},
        goal=goal,
        cost=_compute_cost_to_goal(group.runs, goal),
    )
    if group is baseline:
        row.verdict = "best baseline" if group.spec.is_baseline else "reference"
        return row
    baseline_scores, references = [run.result.test.chrf for run in baseline.runs], baseline.read_references()
    if group.read_references() != references:
        raise FedmtError(
            f"{group.runs[0].path} and {baseline.runs[0].path} have different test sets: "
            "set `valid` and `test`"
        )
    row.against, row.difference = baseline.spec.strategy, row.chrf.mean - fmean(baseline_scores)
    row.p = compute_p_value(group.read_hypotheses(), baseline.read_hypotheses(), references)
    if row.p >= SIGNIFICANCE_LEVEL:
        row.verdict = "not significant"
        return row
    row.verdict = "better" if row.difference > 0 else "worse"
    # The bootstrap covers the variance from sampling the test set, but not the variance between seeds.
    if min(row.chrf.seeds) <= max(baseline_scores) and min(baseline_scores) <= max(row.chrf.seeds):
        row.verdict += ", but the seeds overlap"
    return row
