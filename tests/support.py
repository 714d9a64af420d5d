"""A configuration that trains in a second, and functions that run fedmt and compare its outputs."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import yaml
from safetensors.torch import load_file

import fedmt
from fedmt.inference.generator import Prompt

TESTS = Path(__file__).parent
ROOT = TESTS.parent

TINY = {
    "target": "qaa",
    "into": "eng",
    "clients": {
        "target": {"language": "qaa", "files": "demo:target"},
        "sibling": {"language": "qab", "files": "demo:sibling", "max_pairs": 300},
        "cousin": {"language": "qac", "files": "demo:cousin", "max_pairs": 150},
    },
    "split": {"valid_pairs": 12, "test_pairs": 12},
    "model": {"width": 16, "layers": 1, "heads": 2, "feed_forward": 32, "vocabulary": 450},
    "batch": {"tokens": 150},
    "budget": {"batches": 60},
    "validation": {"times": 3},
    "runtime": "local",
    "hardware": {"device": "cpu", "threads": 1, "workers": 2},
}

# TINY's corpora under real language codes, which a pretrained model may or may not support.
BANTU = {key: value for key, value in TINY.items() if key != "model"} | {
    "target": "run",
    "clients": {
        name: {"files": f"demo:{corpus}", "max_pairs": 300}
        for name, corpus in (("run", "target"), ("kin", "sibling"), ("lug", "cousin"))
    },
    "validation": {"times": 2},
    "hardware": {"device": "cpu", "threads": 1, "precision": "float32"},
}


def write_config(directory, **changes):
    file = Path(directory) / "tiny.yaml"
    file.write_text(yaml.safe_dump(TINY | changes))
    return file


def start_fedmt(*arguments, faults=None, prefix=(), environment=None):
    """Start `fedmt` in a new process group, with `faults` injected into its clients (see faulty.py)."""
    program = ["-m", "fedmt"] if faults is None else ["-m", "faulty"]
    python_path = os.pathsep.join([str(TESTS), str(ROOT / "examples" / "plugin")])
    if environment and "PYTHONPATH" in environment:
        python_path += os.pathsep + environment["PYTHONPATH"]
    return subprocess.Popen(
        [*prefix, sys.executable, *program, *map(str, arguments)],
        env=(environment or os.environ)
        | {"PYTHONPATH": python_path, "FAULTS": json.dumps(faults, default=str)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def wait_for_exit(process, text=None):
    try:
        stdout, stderr = process.communicate(text, timeout=400)
    finally:
        process.kill()
    assert "Traceback" not in stderr, stderr
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def run_fedmt(*arguments, text=None, **options):
    return wait_for_exit(start_fedmt(*arguments, **options), text)


def wait_until(condition, timeout_seconds=200):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"condition is still false after {timeout_seconds} s"
        time.sleep(0.02)


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def find_last_checkpoint(run):
    return max((Path(run) / "checkpoints").glob("*.safetensors"))


def read_outcome(run):
    """A run's outputs and last checkpoint, without the elapsed times."""
    run = Path(run)
    tensors = load_file(find_last_checkpoint(run))
    progress = json.loads(tensors.pop("progress").numpy().tobytes())
    metrics = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    result = json.loads((run / "result.json").read_text())
    for record in (progress, result, *metrics, *progress["metrics"]):
        del record["seconds"]
    return {
        "tensors": {name: tensor.numpy().tobytes() for name, tensor in tensors.items()},
        "files": [(run / name).read_bytes() for name in ("model.safetensors", "vocabulary.json", "test.hyp")],
        "progress": progress,
        "metrics": metrics,
        "result": result,
        "studies": load_optuna_studies(run),
    }


def load_optuna_studies(run):
    if not (Path(run) / "optuna.db").exists():
        return {}
    import optuna

    storage = optuna.storages.get_storage(f"sqlite:///{run}/optuna.db")
    return {
        name: [
            (trial.params, trial.value, trial.user_attrs)
            for trial in optuna.load_study(study_name=name, storage=storage).trials
        ]
        for name in optuna.get_all_study_names(storage)
    }


def list_differences(expected, actual):
    """The keys whose values differ. Asserting on the values would print megabytes."""
    return [key for key in expected if expected[key] != actual[key]]


def translate_with_model_card(directory, sentences):
    """Decode greedily with the code in an export's README, in a process that cannot import fedmt."""
    code = (Path(directory) / "README.md").read_text().split("```python\n")[1].partition("```")[0]
    script = (
        f"import json, sys\nsys.modules['fedmt'] = None\n{code}\n"
        "print(json.dumps([translate(sentence, 1) for sentence in json.load(sys.stdin)]))"
    )
    return json.loads(
        subprocess.check_output(
            [sys.executable, "-c", script], input=json.dumps(sentences), cwd=directory, text=True
        )
    )


def collect_complete_translations(run, sample_count=12):
    """Greedy translations by source. Truncated ones are omitted, since they depend on the length limit."""
    generator = fedmt.load_translator(run, "cpu").generator
    sources = [source for source, _, _ in run.sample_translations(sample_count)]
    generations = generator.generate_hypotheses(list(map(Prompt, sources)), 1, allows_loops=True)
    return {
        source: text
        for source, generation, text in zip(
            sources, generations, generator.decode_best(generations), strict=True
        )
        if not (generation.is_truncated or generation.has_unknown_tokens)
    }


def train_tiny(directory, *overrides, name="run", **settings):
    """Train TINY into `directory / name`, with its top-level keys replaced by `settings`."""
    return fedmt.train(TINY | settings, overrides, out=directory / name)


def encode_input(generator, source):
    template = generator.template
    return [*template.input_prefix, *generator.tokenizer.backend.encode(source).ids, *template.input_suffix]
