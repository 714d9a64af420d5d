"""fedmt against itself: whole runs, start-up, many clients, many rounds, other models and two Ray nodes."""

import os
import secrets
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from statistics import median

from harness import (
    SMALL_MODEL,
    RoundTimer,
    create_offline_environment,
    create_temporary_directory,
    format_distribution,
    measure_megabytes,
    print_comparison,
    print_row,
    run_python,
    time_calls,
    time_rounds,
    to_milliseconds,
)

from fedmt.strategies.meritfed import CheapMerit

TINY_MODEL = ["model={width: 16, layers: 1, heads: 2, feed_forward: 32, vocabulary: 500}", "batch.tokens=100"]
# `ray start` would join a second node only with its ports open to the network.
_CLUSTER_SCRIPT = """
import sys
from ray.cluster_utils import Cluster
cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 1, "include_dashboard": False})
cluster.add_node(num_cpus=1)
print(cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
"""


def benchmark_whole_run(_: Namespace) -> None:
    def time_run(*overrides: str) -> list[float]:
        command = ["-m", "fedmt", "train", "kirundi", *SMALL_MODEL, "budget.batches=4000", *overrides]
        return time_calls(lambda: run_python(*command, "--out", create_temporary_directory()), 1)

    seconds, pooled_seconds = [], []
    for _repetition in range(2):
        seconds += time_run()
        pooled_seconds += time_run("strategy.name=pooled", "runtime=local")
    note = f"{median(seconds) / median(pooled_seconds):.2f} times the time of `pooled` in one process"
    print_comparison("A whole `meritfed` run on Ray, 4,000 batches", seconds, pooled_seconds, "s", note)


def benchmark_start_up(_: Namespace) -> None:
    for label, arguments in {
        "`fedmt --help`": ["--help"],
        "An invalid setting": ["train", "kirundi", "strategy.optimizer.rl=1"],
    }.items():
        run_command = partial(
            subprocess.run, [sys.executable, "-m", "fedmt", *arguments], capture_output=True
        )
        print(f"{label}: {format_distribution(time_calls(run_command, 7, warmup_count=1), 's')}")


def benchmark_many_clients(_: Namespace) -> None:
    print_row("Clients", "To the first round", "A round", "A round that validates", "Memory")
    print_row(*["--:"] * 5)
    for client_count in (2, 10, 100):
        helpers = {
            f"helper-{index}": {"language": "qab", "files": "demo:sibling", "max_pairs": 900 + index}
            for index in range(client_count - 1)
        }
        config = {"target": "qaa", "into": "eng", "clients": {"qaa": "demo:target", **helpers}}
        round_count, start_time = 100 + 3 * client_count, time.perf_counter()
        timer = time_rounds(config, SMALL_MODEL, RoundTimer(round_count, measure_megabytes, round_count))
        # By the last 80 rounds, the workers have opened most clients' corpora.
        durations = list(enumerate(timer.get_durations(), 1))[-80:]
        validating = [seconds for number, seconds in durations if number % CheapMerit().every == 0]
        ordinary = [seconds for number, seconds in durations if number % CheapMerit().every]
        print_row(
            client_count,
            f"{timer.timestamps[0] - start_time:.1f} s",
            *(f"{1000 * median(seconds):,.0f} ms" for seconds in (ordinary, validating)),
            f"{timer.probe_results[-1]:,.0f} MB",
        )


def benchmark_many_rounds(_: Namespace) -> None:
    megabytes = time_rounds("demo", TINY_MODEL, RoundTimer(5000, measure_megabytes, 1000)).probe_results
    print(f"Memory on Ray after each 1,000 rounds: {', '.join(f'{value:,.0f}' for value in megabytes)} MB")


def benchmark_other_models(_: Namespace) -> None:
    common_overrides = ["split={valid_pairs: 4, test_pairs: 4}", "strategy.name=pooled", "batch.tokens=500"]
    for label, round_count, *overrides in (
        ("bahdanau", 50, "model.name=bahdanau"),
        ("t5-small", 8, "model.name=google-t5/t5-small"),
        ("t5-small with LoRA", 8, "model.name=google-t5/t5-small", "model.lora.rank=16"),
    ):
        timer = time_rounds("kirundi", [*overrides, *common_overrides], RoundTimer(round_count))
        # A round of `pooled` is two batches.
        milliseconds = [value / 2 for value in to_milliseconds(timer.get_durations((round_count - 1) // 3))]
        print(f"A batch of 500 tokens on Ray, {label}: {format_distribution(milliseconds, 'ms')}", flush=True)


@contextmanager
def _start_two_node_cluster() -> Iterator[str]:
    os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)  # for the cluster and its client
    command, pipe = [sys.executable, "-c", _CLUSTER_SCRIPT], subprocess.PIPE
    with subprocess.Popen(
        command, env=create_offline_environment(), stdin=pipe, stdout=pipe, text=True
    ) as cluster:
        if not (address := cluster.stdout.readline().strip()):
            raise RuntimeError("the Ray cluster did not start")
        yield address


def benchmark_two_nodes(_: Namespace) -> None:
    def print_round_time(label: str, *overrides: str) -> None:
        timer = time_rounds("kirundi", [*SMALL_MODEL, "strategy.name=pooled", *overrides], RoundTimer(200))
        print(f"A round {label}: {format_distribution(to_milliseconds(timer.get_durations(100)), 'ms')}")

    with _start_two_node_cluster() as address:
        print_round_time("on a cluster of two local Ray nodes", f"ray.address={address}")
    print_round_time("on the Ray instance that fedmt starts")
    print_round_time("in one process", "runtime=local")
