"""Timing, subprocesses and Markdown output for the benchmarks."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

import psutil

import fedmt
from fedmt.observer import Observer
from fedmt.storage.schemas import RunMetadata

# The peers' models have no word dropout.
SMALL_MODEL = ["model.vocabulary=3000", "model.word_dropout=0"]
MODEL_SIZES = {"1.2M": SMALL_MODEL, "5M": [*SMALL_MODEL, "model.width=256", "model.feed_forward=1024"]}
_TEMPORARY_ROOT = tempfile.TemporaryDirectory(prefix="fedmt-bench-")


def create_temporary_directory() -> Path:
    return Path(tempfile.mkdtemp(dir=_TEMPORARY_ROOT.name))


def format_distribution(values: Sequence[float], unit: str) -> str:
    """The median, with the interquartile range of 8 or more values, or the range of fewer."""
    ordered, trim_count = sorted(values), len(values) // 4 * (len(values) > 7)
    digits = max(0, 3 - len(str(int(median(values)))))
    middle, low, high = (
        f"{value:,.{digits}f}" for value in (median(values), ordered[trim_count], ordered[-1 - trim_count])
    )
    return f"{middle} {unit}" + f" ({low} to {high})" * (len(values) > 1)


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_comparison(
    label: str, values: Sequence[float], peer_values: Sequence[float], unit: str, note: str = ""
) -> None:
    ratio = median(values) / median(peer_values)
    speedup = ratio if unit.endswith("/s") else 1 / ratio
    cells = format_distribution(values, unit), format_distribution(peer_values, unit)
    print_row(label, *cells, f"{speedup:.2f}x", note)


def time_calls(function: Callable[[], object], call_count: int, warmup_count: int = 0) -> list[float]:
    timestamps = [time.perf_counter()]
    for _ in range(warmup_count + call_count):
        function()
        timestamps.append(time.perf_counter())
    return compute_differences(timestamps[warmup_count:])


def compute_differences(values: Iterable[float]) -> list[float]:
    return [later - earlier for earlier, later in pairwise(values)]


def to_milliseconds(seconds: Iterable[float]) -> list[float]:
    return [1000 * value for value in seconds]


def measure_megabytes() -> float:
    """Of this process and its descendants, with shared pages counted once."""
    total = 0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total / 1e6


def run_python(*arguments: object, **options: Any) -> str:
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def create_offline_environment() -> dict[str, str]:
    """In it, unmodified Flower and Ray send no telemetry and query no cloud metadata address."""
    (home := create_temporary_directory()).joinpath("ray_bootstrap_config.yaml").write_text("{}")
    disabled = dict.fromkeys(
        ("FLWR_TELEMETRY_ENABLED", "RAY_USAGE_STATS_ENABLED", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"), "0"
    )
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return os.environ | disabled | {"FLWR_DISABLE_UPDATE_CHECK": "1", "HOME": str(home), "PATH": path}


class _RoundLimitError(Exception):
    pass


class RoundTimer(Observer):
    """Records round timestamps, calls `probe` every `probe_interval` rounds, and stops at `round_limit`."""

    def __init__(
        self, round_limit: int | None, probe: Callable[[], object] = lambda: None, probe_interval: int = 1
    ) -> None:
        self.timestamps: list[float] = []
        self.batch_counts: list[float] = []
        self.probe_results: list[Any] = []
        self._round_limit, self._probe, self._probe_interval = round_limit, probe, probe_interval

    def started(self, metadata: RunMetadata, budget: int) -> None:
        self.parameter_count = metadata.parameters

    def advanced(self, batches: float, weights: dict[str, float]) -> None:
        self.timestamps.append(time.perf_counter())
        self.batch_counts.append(batches)
        if len(self.timestamps) % self._probe_interval == 0:
            self.probe_results.append(self._probe())
        self.weights = weights
        if len(self.timestamps) == self._round_limit:
            raise _RoundLimitError

    def get_durations(self, warmup_count: int = 0) -> list[float]:
        return compute_differences(self.timestamps[warmup_count:])


def time_rounds(config: Any, overrides: Sequence[str], timer: RoundTimer, **options: Any) -> RoundTimer:
    unbounded = ["budget.batches=1000000", "validation.times=1", "checkpoint.seconds=9999"]
    with suppress(_RoundLimitError):
        fedmt.train(
            config, [*unbounded, *overrides], out=create_temporary_directory(), observer=timer, **options
        )
    return timer
