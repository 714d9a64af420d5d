"""Kills runs at seeded random moments, and checks that each resumes to the uninterrupted run's result.

python tests/soak.py [--kills 50] [--runtime local|ray]

A run is killed up to nine times, and then runs to completion. Most kills occur during training, while
checkpoints are written several times a second; one in five occurs during start-up.
"""

import argparse
import json
import os
import signal
import subprocess
import tempfile
from contextlib import suppress
from itertools import cycle
from pathlib import Path
from random import Random

from support import list_differences, read_outcome, run_fedmt, start_fedmt, write_config

STRATEGIES = ("meritfed", "fedavg-optuna", "fedmeta")
MAX_KILLS_PER_RUN = 9


def run_and_kill(arguments, random, training_seconds):
    """Run `fedmt` and send SIGKILL after a random delay_seconds. False if it had already exited."""
    process, delay_seconds = start_fedmt(*arguments, "--resume"), random.uniform(0, 4)
    if random.random() >= 0.2:
        next((line for line in process.stderr if line.startswith("training ")), None)
        delay_seconds = random.uniform(0, training_seconds / 2)
    with suppress(subprocess.TimeoutExpired):
        process.wait(delay_seconds)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    _, stderr = process.communicate()
    assert process.returncode in (0, -signal.SIGKILL), stderr
    return process.returncode != 0


def run_soak_test(directory, total_kills, runtime, seed):
    config = write_config(directory, runtime=runtime, budget={"batches": 600}, checkpoint={"seconds": 0.01})
    random, baselines, kill_count = Random(seed), {}, 0
    for run_index, strategy in enumerate(cycle(STRATEGIES)):
        arguments = ["train", config, f"strategy.name={strategy}", "validation.times=6", "--out"]
        if strategy not in baselines:
            assert run_fedmt(*arguments, directory / strategy).returncode == 0
            lines = (directory / strategy / "metrics.jsonl").read_text().splitlines()
            start_seconds, end_seconds = (json.loads(line)["seconds"] for line in (lines[0], lines[-1]))
            baselines[strategy] = read_outcome(directory / strategy), end_seconds - start_seconds
        expected, training_seconds = baselines[strategy]
        run_directory, previous_kill_count = directory / f"run-{run_index}", kill_count
        while (
            kill_count < min(total_kills, previous_kill_count + MAX_KILLS_PER_RUN)
            and not (run_directory / "result.json").exists()
        ):
            kill_count += run_and_kill([*arguments, run_directory], random, training_seconds)
        assert run_fedmt(*arguments, run_directory, "--resume").returncode == 0
        differences = list_differences(expected, read_outcome(run_directory))
        verdict = f"differs in {differences}" if differences else "identical"
        print(f"{strategy}: {kill_count - previous_kill_count} kills, {verdict}", flush=True)
        if differences or kill_count == total_kills:
            return not differences


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", dest="total_kills", type=int, default=50)
    parser.add_argument("--runtime", choices=("local", "ray"), default="local")
    parser.add_argument("--seed", type=int, default=0)
    with tempfile.TemporaryDirectory() as temporary_directory:
        raise SystemExit(not run_soak_test(Path(temporary_directory), **vars(parser.parse_args())))
