"""An Optuna trial against averaging state dicts, and `fedmt translate` against transformers' `generate`."""

import sys
from argparse import Namespace
from functools import partial
from itertools import batched, chain
from pathlib import Path
from statistics import median

import torch
from harness import (
    SMALL_MODEL,
    create_temporary_directory,
    print_comparison,
    run_python,
    time_calls,
    to_milliseconds,
)
from workload import Workload, collate_batch, create_autocast, get_supported_precisions, load_workload

import fedmt
from fedmt.compute.hardware import configure_threads, get_dtype, map_in_threads
from fedmt.corpus.held_out import read_evaluation_set
from fedmt.inference.beam_search import compute_length_limit
from fedmt.inference.scoring import Scorer
from fedmt.server.training.validator import MeteredValidationObjective
from fedmt.strategies.lookahead import LookaheadEvaluator
from fedmt.strategies.optimizers import AVERAGING
from fedmt.strategies.server_step import ServerStep

LINE_COUNT, PEER_BATCH_SIZE = 10_000, 64
WEIGHTS = [1 / 6] * 6


def _time_peer_trial(workload: Workload, precision: str) -> list[float]:
    validator, model = workload.validator, workload.create_peer_model(precision).eval()
    batches = [collate_batch(validator.sampler[number]) for number in range(validator.lookahead_batch_count)]
    states = [{name: value.clone() for name, value in model.named_parameters()} for _ in WEIGHTS]

    @torch.no_grad()
    def run_trial() -> list[float]:
        average = {
            name: sum(weight * state[name] for weight, state in zip(WEIGHTS, states, strict=True))
            for name in states[0]
        }
        model.load_state_dict(average, strict=False)
        with create_autocast(precision):
            return [float(model(**batch, use_cache=False).loss) for batch in batches]

    return time_calls(run_trial, 20, warmup_count=2)


def benchmark_optuna_trial(_: Namespace) -> None:
    workload = load_workload("1.2M")
    peer_seconds = {
        precision: _time_peer_trial(workload, precision) for precision in get_supported_precisions()
    }
    hardware = workload.pool.spec.hardware
    parameters = workload.flatten_parameters(workload.create_peer_model("float32"))
    dtype = get_dtype(hardware.precision)
    step = ServerStep(
        [torch.zeros_like(parameters, dtype=dtype) for _ in WEIGHTS],
        parameters,
        AVERAGING,
        optimizer_state={},
        step_number=1,
        learning_rate=1,
        lookahead_dtype=dtype,
        parallel_map=partial(map_in_threads, hardware),
    )
    trial = LookaheadEvaluator(
        list(workload.samplers), step, MeteredValidationObjective(workload.validator, 0, 0)
    )
    with configure_threads(hardware):
        seconds = time_calls(lambda: trial.loss(WEIGHTS), 20, warmup_count=4)
    fastest = min(peer_seconds, key=lambda precision: median(peer_seconds[precision]))
    timings = to_milliseconds(seconds), to_milliseconds(peer_seconds[fastest])
    print_comparison("One Optuna trial", *timings, "ms", f"the peer in {fastest}")


def translate_with_transformers(model_directory: str, input_file: str) -> None:
    """In length-sorted batches, with fedmt's limit on a translation's length."""
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(model_directory)
    model = AutoModelForSeq2SeqLM.from_pretrained(model_directory)
    lines = Path(input_file).read_text("utf-8").splitlines()
    lengths, translations = list(map(len, tokenizer(lines).input_ids)), {}
    for indices in batched(sorted(range(len(lines)), key=lengths.__getitem__), PEER_BATCH_SIZE, strict=False):
        inputs = tokenizer([lines[index] for index in indices], padding=True, return_tensors="pt")
        outputs = model.generate(**inputs, max_length=compute_length_limit(lengths[indices[-1]]))
        translations |= zip(indices, tokenizer.batch_decode(outputs, skip_special_tokens=True), strict=True)
    print(*(translations[index] for index in range(len(lines))), sep="\n")


def benchmark_translation(arguments: Namespace) -> None:
    """Distinct lines of the test set, the other Kirundi and then Kinyarwanda. Start-up is included."""
    if arguments.run:
        run = fedmt.open_run(arguments.run)
    else:
        run = fedmt.train("kirundi", [*SMALL_MODEL, "budget.batches=16000"], out=create_temporary_directory())
    sources, _, references = run.read_test_lines()
    other_sources = (
        read_evaluation_set(run.config.clients[name], name, "eng").source for name in ("run", "kin")
    )
    lines = list(dict.fromkeys(chain(sources, *other_sources)))[:LINE_COUNT]
    directory, outputs = create_temporary_directory(), {}
    (input_file := directory / "lines.txt").write_text("\n".join(lines) + "\n", "utf-8")
    fedmt.export(run, directory / "model")
    seconds = time_calls(
        lambda: outputs.update(fedmt=run_python("-m", "fedmt", "translate", run.path, input_file)), 3
    )
    peer_seconds = time_calls(
        lambda: outputs.update(peer=run_python(__file__, directory / "model", input_file)), 1
    )
    scorer, test_indices = Scorer(references), [lines.index(source) for source in sources]
    scores = [
        scorer.compute_chrf([translations[index] for index in test_indices])
        for translations in (output.split("\n") for output in outputs.values())
    ]
    note = "test chrF++ " + " and ".join(f"{score:.1f}" for score in scores)
    print_comparison(f"Translating {len(lines):,} lines, beam 4", seconds, peer_seconds, "s", note)


if __name__ == "__main__":
    translate_with_transformers(*sys.argv[1:])
