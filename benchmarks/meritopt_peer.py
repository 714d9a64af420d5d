"""Against the optimizer of the MeritOpt paper's authors, loaded from a checkout of their code."""

import math
import runpy
import time
from argparse import Namespace
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from statistics import median
from types import SimpleNamespace
from typing import Any

import torch
from harness import (
    MODEL_SIZES,
    SMALL_MODEL,
    RoundTimer,
    create_temporary_directory,
    print_comparison,
    time_calls,
    time_rounds,
)
from workload import Workload, collate_batch, create_autocast, get_supported_precisions, load_workload

import fedmt

BUDGETS = (1000, 1500, 2000, 3000, 4000, 6000, 8000, 16_000)


class PeerTrainer:
    """The authors' training step, with their optimizer and transformers' model, on fedmt's batches."""

    def __init__(self, checkout: Path, workload: Workload, precision: str, dropout: float = 0.1) -> None:
        optimizer_class = runpy.run_path(str(checkout / "pipeline_src/optimizers.py"))["MeritFedParallelMD"]
        self.model = workload.create_peer_model(precision, dropout)
        self.model.forward = create_autocast(precision)(self.model.forward)
        self._workload, self._step_numbers = workload, count()
        settings = SimpleNamespace(
            lr=1e-3,
            npeers=len(workload.samplers),
            weight_name_map={},
            drop_threshold=0,
            fl_beta_1=0.9,
            mdlr_=0.1,
            mdniters_=5,
        )
        accelerator = SimpleNamespace(device="cpu", backward=torch.Tensor.backward)
        self.optimizer = optimizer_class(
            self.model.parameters(), settings, self._iterate_validation_batches(), self.model, accelerator
        )

    def _iterate_validation_batches(self) -> Iterator[dict[str, Any]]:
        unused, sampler = (
            dict.fromkeys(("src", "src_att_mask"), torch.zeros(1)),
            self._workload.validator.sampler,
        )
        return ({"model_input": collate_batch(sampler[number]) | unused} for number in count())

    def run_step(self) -> None:
        step_number = next(self._step_numbers)
        for index, sampler in enumerate(self._workload.samplers.values()):
            self.optimizer.zero_grad()
            self.model(**collate_batch(sampler[step_number])).loss.backward()
            self.optimizer.register_worker_grad(index)
        self.optimizer.step()


def _time_fastest_precision(checkout: Path, workload: Workload, step_count: int) -> tuple[list[float], str]:
    timings = [
        (time_calls(PeerTrainer(checkout, workload, precision).run_step, step_count, 2), precision)
        for precision in get_supported_precisions()
    ]
    return min(timings, key=lambda timing: median(timing[0]))


def benchmark_exact_step(arguments: Namespace) -> None:
    for size, overrides in MODEL_SIZES.items():
        workload = load_workload(size)
        peer_seconds, precision = _time_fastest_precision(arguments.meritopt, workload, 5)
        overrides = ["strategy.name=meritopt", *overrides, workload.vocabulary_override]
        seconds = time_rounds("kirundi", overrides, RoundTimer(25)).get_durations(9)
        print_comparison(
            f"One `meritopt` step, {size}", seconds, peer_seconds, "s", f"the peer in {precision}"
        )
    _compare_weights(arguments.meritopt)


def _compare_weights(checkout: Path) -> None:
    workload = load_workload("1.2M")
    overrides = [
        *SMALL_MODEL,
        "strategy.name=meritopt",
        # The peer's epsilon is under the square root, which is about equivalent to this value outside it.
        "strategy.optimizer={lr: 1.0e-3, epsilon: 3.0e-5, schedule: constant, warmup: 0}",
        "model.dropout=0",
        "model.label_smoothing=0",
        "hardware.precision=float32",
        "runtime=local",
        workload.vocabulary_override,
    ]
    weights = time_rounds("kirundi", overrides, RoundTimer(6)).weights.values()
    peer = PeerTrainer(checkout, workload, "float32", dropout=0)
    time_calls(peer.run_step, 6)
    max_change = max(abs(weight - 1 / 6) for weight in weights)
    max_difference = (torch.tensor(list(weights)) - peer.optimizer.weights).abs().max()
    print(
        f"After 6 steps with no dropout, the weights have moved by up to {max_change:.4f} "
        f"and differ by up to {max_difference:.4f}."
    )


def benchmark_time_to_score(arguments: Namespace) -> None:
    """Both sides warm up and anneal over their budget. Only the peer's validation time is excluded."""
    workload, budget_seconds = load_workload("1.2M"), 60 * arguments.minutes
    peer = PeerTrainer(
        arguments.meritopt, workload, _time_fastest_precision(arguments.meritopt, workload, 3)[1]
    )
    elapsed_seconds, scores = 0.0, []
    while elapsed_seconds < budget_seconds:
        fraction, start_time = elapsed_seconds / budget_seconds, time.perf_counter()
        peer.optimizer.param_groups[0]["lr"] = (
            3e-3 * min(1, 0.01 + 10 * fraction) * (0.51 + 0.49 * math.cos(math.pi * fraction))
        )
        peer.run_step()
        elapsed_seconds += time.perf_counter() - start_time
        if elapsed_seconds >= budget_seconds * (len(scores) + 1) / 15:
            scores.append(workload.validator.compute_chrf(workload.flatten_parameters(peer.model)))
    for budget in BUDGETS:
        overrides = [*SMALL_MODEL, f"budget.batches={budget}", "validation.times=8"]
        run = fedmt.train("kirundi", overrides, out=create_temporary_directory())
        if metrics := next((row for row in run.metrics() if row.valid_chrf >= max(scores)), None):
            label = f"Time to validation chrF++ {max(scores):.1f}"
            note = f"the peer made {peer.optimizer.i:,} steps; fedmt had a budget of {budget:,}"
            print_comparison(label, [metrics.seconds], [budget_seconds], "s", note)
            return
    print(f"meritfed never reached the peer's validation chrF++ of {max(scores):.1f}")
