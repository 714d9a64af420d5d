"""Output tokens trained on per second, against Joey NMT and transformers' Seq2SeqTrainer.

All train on the pooled Kirundi corpora, with the same vocabulary and about 1,000 tokens per update.
"""

import json
import subprocess
import time
from argparse import Namespace
from pathlib import Path
from statistics import fmean, median
from typing import Any

import torch
import transformers
from harness import (
    MODEL_SIZES,
    RoundTimer,
    create_temporary_directory,
    format_distribution,
    print_comparison,
    time_calls,
    time_rounds,
)
from workload import Workload, collate_batch, get_supported_precisions, load_workload

from fedmt.tokenization.batch_sampler import Batch

WARMUP_UPDATES, WINDOW_UPDATES, WINDOW_COUNT = 10, 12, 4
BFLOAT16_WARMUP_UPDATES = 150  # by then, the kernels of most shapes have been compiled


def compute_rates(
    timestamps: list[float], token_totals: list[float], window: int = WINDOW_UPDATES
) -> list[float]:
    """Tokens per second in each of the last WINDOW_COUNT windows."""
    ends = range(len(timestamps) - 1, len(timestamps) - 1 - WINDOW_COUNT * window, -window)
    return [
        (token_totals[end] - token_totals[end - window]) / (timestamps[end] - timestamps[end - window])
        for end in ends
    ]


def measure_seq2seq_trainer(workload: Workload, batches: list[Batch], precision: str) -> list[float]:
    timestamps, token_totals = [], [0]

    class TimedTrainer(transformers.Seq2SeqTrainer):
        def training_step(self, model: Any, inputs: Any, *args: Any) -> Any:
            timestamps.append(time.perf_counter())
            token_totals.append(token_totals[-1] + int((inputs["labels"] >= 0).sum()))
            return super().training_step(model, inputs, *args)

    def collate_rows(rows: list[dict[str, Any]]) -> dict[str, torch.Tensor]:
        inputs, outputs = [row["input_ids"] for row in rows], [row["labels"] for row in rows]
        return collate_batch(Batch(batches[0].template, inputs, outputs))

    warmup_updates = BFLOAT16_WARMUP_UPDATES if precision == "bfloat16" else WARMUP_UPDATES
    settings = transformers.Seq2SeqTrainingArguments(
        str(create_temporary_directory()),
        per_device_train_batch_size=round(2 * fmean(len(batch.inputs) for batch in batches)),
        train_sampling_strategy="group_by_length",
        max_steps=warmup_updates + WINDOW_COUNT * WINDOW_UPDATES,
        use_cpu=True,
        bf16=precision == "bfloat16",
        save_strategy="no",
        logging_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    rows = [
        {"input_ids": source, "labels": output}
        for batch in batches
        for source, output in zip(batch.inputs, batch.outputs, strict=True)
    ]
    trainer = TimedTrainer(workload.create_peer_model(precision), settings, collate_rows, rows)
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train()
    return compute_rates(timestamps, list(token_totals))


def measure_joey(python: Path, workload: Workload, batches: list[Batch]) -> list[float]:
    directory = create_temporary_directory()
    for side, suffix in (("inputs", "src"), ("outputs", "trg")):
        lines = [" ".join(f"t{token}" for token in ids) for batch in batches for ids in getattr(batch, side)]
        (directory / f"train.{suffix}").write_text("\n".join(lines) + "\n")
        (directory / f"dev.{suffix}").write_text("\n".join(lines[:5]) + "\n")
    tokens = range(4, workload.pool.tokenizer.size)
    (directory / "vocabulary").write_text("".join(f"t{token}\n" for token in tokens))
    command = [
        python,
        Path(__file__).with_name("joey_trainer.py"),
        workload.pool.spec.settings.model_dump_json(),
        str(WARMUP_UPDATES + WINDOW_COUNT * WINDOW_UPDATES),
    ]
    output = subprocess.run(command, cwd=directory, check=True, capture_output=True).stdout
    return compute_rates(*json.loads(output.splitlines()[-1]))


def print_utilization(
    size: str, workload: Workload, inputs_per_output: float, tokens_per_second: float
) -> None:
    """The linear layers' FLOP/s, as a fraction of a large matrix product's."""
    settings: Any = workload.pool.spec.settings
    stack_parameters = settings.layers * (2 * settings.width * settings.feed_forward + 6 * settings.width**2)
    per_output = (inputs_per_output + 1) * stack_parameters + settings.width * settings.vocabulary
    flops, precision = 6 * per_output * tokens_per_second, workload.pool.spec.hardware.precision
    matrix = torch.randn(2048, 2048).to(getattr(torch, precision))
    peak_flops = 2 * 2048**3 / min(time_calls(lambda: matrix @ matrix, 8, warmup_count=2))
    print(
        f"At {size} that is {flops / 1e9:.0f} GFLOP/s, {flops / peak_flops:.0%} of the "
        f"{peak_flops / 1e9:.0f} measured in {precision}."
    )


def benchmark_throughput(arguments: Namespace) -> None:
    for size, model_overrides in MODEL_SIZES.items():
        workload = load_workload(size)
        batches = [batch for sampler in workload.samplers.values() for batch in sampler]
        input_tokens = fmean(sum(len(ids) + 2 for ids in batch.inputs) for batch in batches)
        output_tokens = fmean(sum(len(ids) + 1 for ids in batch.outputs) for batch in batches)
        peer_rates = {
            f"Seq2SeqTrainer in {precision}": measure_seq2seq_trainer(workload, batches, precision)
            for precision in get_supported_precisions()
        }
        if arguments.joey:
            peer_rates["Joey NMT"] = measure_joey(arguments.joey, workload, batches)
        rates = {}
        for optimizer in "adam", "muon":  # the peers use Adam
            overrides = [
                "strategy.name=pooled",
                f"strategy.optimizer={optimizer}",
                workload.vocabulary_override,
            ]
            timer = time_rounds("kirundi", [*overrides, *model_overrides], RoundTimer(300))
            token_totals = [batch_count * output_tokens for batch_count in timer.batch_counts]
            rates[optimizer] = compute_rates(timer.timestamps, token_totals, 50)
        fastest = max(peer_rates, key=lambda name: median(peer_rates[name]))
        other_rates = peer_rates | {"fedmt with Muon": rates["muon"]}
        note = "; ".join(
            f"{name}: {format_distribution(values, 'tokens/s')}"
            for name, values in other_rates.items()
            if name != fastest
        )
        print_comparison(
            f"Training on Ray, {size}", rates["adam"], peer_rates[fastest], "tokens/s", f"{fastest}. {note}"
        )
        print_utilization(size, workload, input_tokens / output_tokens, median(rates["adam"]))
