"""Peak memory and bytes a round for a random model of NLLB-600M's exact shape, with four clients.

    python benchmarks/nllb_memory.py [--scratch DIRECTORY]

It needs about 20 GB of memory and 45 GB of disk. Memory is what the kernel cannot reclaim: the
anonymous and shared pages of the whole process tree, without files that are only mapped.
"""

import argparse
import shutil
import string
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

import fedmt

SETTINGS = [
    "clients.misaligned=",
    "split={valid_pairs: 2, test_pairs: 2}",
    "decoding.beam=1",
    "validation.times=1",
    "checkpoint.seconds=9999",
]
STRATEGIES = {"meritfed": ["budget.batches=6"], "fedavg": ["strategy.rule.steps=1", "budget.batches=8"]}
LORA = "model.lora.rank=16"
CASES = [
    (strategy, "local", lora_overrides) for lora_overrides in ([LORA], []) for strategy in STRATEGIES
] + [("meritfed", "ray", [LORA])]


def write_model(directory: str) -> None:
    import transformers

    sizes = {"layers": 12, "attention_heads": 16, "ffn_dim": 4096, "layerdrop": 0.0}
    stacks = {f"{stack}_{key}": size for stack in ("encoder", "decoder") for key, size in sizes.items()}
    config = transformers.M2M100Config(vocab_size=256_206, d_model=1024, **stacks)
    transformers.logging.disable_progress_bar()
    model = transformers.M2M100ForConditionalGeneration(config)
    # Biased towards EOS, or decoding would take minutes to reach the length limit.
    model.model.decoder.layer_norm.bias.data = 50 * model.model.shared.weight.data[config.eos_token_id]
    model.save_pretrained(directory)
    letters = "▁." + string.ascii_letters
    merges = [(first, second) for first in letters for second in string.ascii_lowercase]
    tokens = ["<s>", "<pad>", "</s>", "<unk>", *letters, *map("".join, merges)]
    transformers.NllbTokenizer({token: index for index, token in enumerate(tokens)}, merges).save_pretrained(
        directory
    )


def measure_resident_bytes(root: psutil.Process) -> tuple[int, int]:
    """Without mapped files, and with them."""
    unreclaimable = resident = 0
    for process in (root, *root.children(recursive=True)):
        with suppress(OSError):
            sizes = dict(
                line.split()[:2]
                for line in Path(f"/proc/{process.pid}/status").read_text().splitlines()
                if line.startswith("Rss")
            )
            unreclaimable += sum(int(sizes.get(f"Rss{kind}:", 0)) for kind in ("Anon", "Shmem"))
            resident += sum(map(int, sizes.values()))
    return 1024 * unreclaimable, 1024 * resident


def run_cases(directory: Path, only: str | None) -> None:
    subprocess.run([sys.executable, __file__, "--write-model", directory / "model"], check=True)
    print(
        "| Strategy | Trained | Runtime | Peak memory | With mapped files | A round's "
        "bytes |\n|---|---|---|--:|--:|--:|"
    )
    for strategy, runtime, lora_overrides in (case for case in CASES if only in (None, case[0])):
        overrides = [
            f"model.name={directory / 'model'}",
            f"strategy.name={strategy}",
            f"runtime={runtime}",
            *STRATEGIES[strategy],
            *SETTINGS,
            *lora_overrides,
        ]
        with (directory / "log").open("w") as log:
            process = psutil.Popen(
                [sys.executable, "-m", "fedmt", "train", "demo", *overrides, "--out", directory / "run"],
                stdout=log,
                stderr=log,
            )
        peaks = [0, 0]
        while process.poll() is None:
            with suppress(psutil.Error):
                peaks = list(map(max, peaks, measure_resident_bytes(process), strict=False))
            time.sleep(0.02)
        if process.returncode:
            sys.exit((directory / "log").read_text())
        run = fedmt.open_run(directory / "run")
        trained = f"{run.read_metadata().parameters / 1e6:,.1f}M" + " (LoRA)" * bool(lora_overrides)
        cells = [
            strategy,
            trained,
            runtime,
            *(f"{peak / 1e9:.1f} GB" for peak in peaks),
            f"{run.result.bytes / run.result.rounds / 1e6:,.0f} MB",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
        shutil.rmtree(run.path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--scratch", help="a directory with 45 GB of free space")
    parser.add_argument("--only", choices=STRATEGIES)
    parser.add_argument("--write-model", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.write_model:
        write_model(arguments.write_model)
    else:
        with tempfile.TemporaryDirectory(dir=arguments.scratch) as directory:
            run_cases(Path(directory), arguments.only)
