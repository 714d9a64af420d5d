"""After any interruption, `--resume` gives the same result as an uninterrupted run."""

import json
import os
import shutil
import signal
import time
from types import SimpleNamespace

import pytest
from support import (
    TINY,
    find_last_checkpoint,
    list_differences,
    read_outcome,
    run_fedmt,
    start_fedmt,
    wait_for_exit,
    wait_until,
    write_config,
)

import fedmt
from fedmt.corpus.demo import generate_demo_pairs
from fedmt.observer import Observer

slow = pytest.mark.slow
RUNTIMES = ["local", pytest.param("ray", marks=slow)]
FEDMETA = {"name": "fedmeta", "fedavg": {"rounds": 12, "weighting": {"every": 2, "trials": 4}}}


class InterruptingObserver(Observer):
    """Records notices, and raises SIGINT once `interrupt_batches` batches are spent."""

    def __init__(self, interrupt_batches=1e9):
        self.interrupt_batches, self.notices = interrupt_batches, []

    def advanced(self, batches, weights):
        if batches >= self.interrupt_batches:
            self.interrupt_batches = 1e9
            signal.raise_signal(signal.SIGINT)

    def notice(self, text):
        self.notices.append(text)


def train_until_interrupted(config, run_directory, batch_count):
    with pytest.raises(fedmt.FedmtError, match="stopped by SIGINT"):
        fedmt.train(config, out=run_directory, resume=True, observer=InterruptingObserver(batch_count))


@pytest.fixture
def interrupted_run(tmp_path):
    for batch_count in (20, 40):
        train_until_interrupted(TINY, tmp_path / "run", batch_count)
    return tmp_path / "run"


@pytest.mark.parametrize(
    ("changes", "interrupt_points"),
    [
        ({"strategy": FEDMETA, "budget": {"batches": 240}}, (30, 130, 190, 210, 225)),
        ({"strategy": {"name": "meritopt", "optimizer": "adagrad-norm"}}, (20,)),
        ({"strategy": {"optimizer": {"lr": 1e-12}}, "validation": {"times": 10, "patience": 4}}, (14, 20)),
    ],
    ids=["fedmeta", "meritopt", "early-stopping"],
)
def test_an_interruption_in_any_stage_does_not_change_the_result(changes, interrupt_points, tmp_path):
    for batch_count in interrupt_points:
        train_until_interrupted(TINY | changes, tmp_path / "interrupted", batch_count)
    fedmt.train(TINY | changes, out=tmp_path / "interrupted", resume=True)
    uninterrupted = fedmt.train(TINY | changes, out=tmp_path / "uninterrupted")
    assert not list_differences(read_outcome(uninterrupted.path), read_outcome(tmp_path / "interrupted"))


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize(
    "signal_number", [pytest.param(signal.SIGINT, marks=slow), signal.SIGTERM, signal.SIGKILL]
)
def test_a_signalled_process_resumes_to_the_same_result(signal_number, runtime, tiny_run, tmp_path):
    faults = [
        {
            "client": "*",
            "kind": "sleep",
            "seconds": 300,
            "from_round": 14,
            "marker_file": tmp_path / "reached",
        }
    ]
    arguments = [
        "train",
        write_config(tmp_path),
        f"runtime={runtime}",
        "checkpoint.seconds=0.01",
        "--out",
        tmp_path / "run",
    ]
    process = start_fedmt(*arguments, faults=faults)
    wait_until((tmp_path / "reached").exists)
    with pytest.raises(fedmt.FedmtError, match="another process is training"):
        fedmt.train(TINY, out=tmp_path / "run", resume=True)

    os.killpg(process.pid, signal_number)
    completed = wait_for_exit(process)

    if signal_number != signal.SIGKILL:
        assert completed.returncode == 128 + signal_number and "saved at round 14" in completed.stderr
    assert run_fedmt(*arguments, "--resume").returncode == 0
    assert not list_differences(read_outcome(tiny_run.path), read_outcome(tmp_path / "run"))


def test_sigint_does_not_wait_for_long_local_steps(tmp_path):
    overrides = ["strategy.name=fedavg", "strategy.rule.steps=1000000", "budget.batches=3000000"]
    process = start_fedmt("train", write_config(tmp_path), *overrides, "--out", tmp_path / "run")
    wait_until(
        lambda: (tmp_path / "run/checkpoints/000000.safetensors").exists() or process.poll() is not None
    )
    time.sleep(0.3)
    process.send_signal(signal.SIGINT)
    assert wait_for_exit(process).returncode == 130


@slow
@pytest.mark.parametrize("runtime", ["local", "ray"])
def test_a_run_resumes_after_a_full_disk(runtime, tiny_run, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    # Enough for the first checkpoints, but not for the three that coexist while a later one is written.
    size_bytes = int(2.6 * find_last_checkpoint(tiny_run.path).stat().st_size)
    script = (
        f'cd {tmp_path}; mount -t tmpfs -o size={size_bytes} none disk && "$@"; '
        "code=$?; cp -r disk/run .; exit $code"
    )
    arguments = ["train", write_config(tmp_path), f"runtime={runtime}", "checkpoint.seconds=0.01", "--out"]
    faults = [{"client": "*", "kind": "sleep", "seconds": 0.05}]

    completed = run_fedmt(
        *arguments, disk / "run", faults=faults, prefix=["unshare", "-rm", "sh", "-c", script, "-"]
    )

    assert completed.returncode == 1 and "No space left on device" in completed.stderr
    resumed = run_fedmt(*arguments, tmp_path / "run", "--resume")
    assert resumed.returncode == 0 and "no checkpoint" not in resumed.stderr
    assert not list_differences(read_outcome(tiny_run.path), read_outcome(tmp_path / "run"))


@pytest.mark.parametrize(
    "corrupt_bytes",
    [lambda data: data[:5000], lambda data: data[:-9000] + b"\x01\x02" + data[-8998:]],
    ids=["truncated", "altered"],
)
def test_a_corrupted_checkpoint_falls_back_to_the_previous_one(corrupt_bytes, interrupted_run, tiny_run):
    checkpoint_file, observer = find_last_checkpoint(interrupted_run), InterruptingObserver()
    checkpoint_file.write_bytes(corrupt_bytes(checkpoint_file.read_bytes()))
    fedmt.train(TINY, out=interrupted_run, resume=True, observer=observer)
    assert observer.notices == [
        f"{checkpoint_file} is corrupted, so the run falls back to the previous checkpoint"
    ]
    assert not list_differences(read_outcome(tiny_run.path), read_outcome(interrupted_run))


def test_without_a_checkpoint_the_run_restarts_with_a_notice(interrupted_run, tiny_run):
    shutil.rmtree(interrupted_run / "checkpoints")
    fedmt.train(TINY, out=interrupted_run, resume=True, observer=(observer := InterruptingObserver()))
    assert "starts from the beginning" in observer.notices[0]
    assert not list_differences(read_outcome(tiny_run.path), read_outcome(interrupted_run))


def test_changed_settings_or_data_are_rejected_with_the_difference(interrupted_run, tiny_run, tmp_path):
    (tmp_path / "other.tsv").write_text(
        "".join(f"{source}\t{english}\n" for source, english in generate_demo_pairs("cousin")[:99])
    )
    expected_errors = {
        "strategy.optimizer.lr=0.5": r"strategy.optimizer.lr: was None, now 0.5",
        "seed=3": "seed: was 0, now 3",
        "hardware.threads=2": "hardware.threads: was 1, now 2",
        "clients.cousin=": "clients.cousin: was qac, now not set",
        "budget.batches=59": "the budget was 60 batches",
        f"clients.cousin={{language: qac, files: {tmp_path}/other.tsv}}": "cousin: was 150 pairs .* now 99",
    }
    for override, message in expected_errors.items():
        with pytest.raises(fedmt.FedmtError, match=message):
            fedmt.train(TINY, [override], out=interrupted_run, resume=True)
    fedmt.train(interrupted_run / "config.yaml", ["hardware.workers=1"], out=interrupted_run, resume=True)
    assert not list_differences(read_outcome(tiny_run.path), read_outcome(interrupted_run))


def test_slow_checkpoints_lengthen_the_checkpoint_interval(tmp_path, monkeypatch):
    """With a fake clock, on which each round and each checkpoint takes 1 s."""
    clock, checkpoint_times = [0], []

    class ClockAdvancingObserver(Observer):
        def advanced(self, batches, weights):
            clock[0] += 1

    def record_checkpoint(state, directory):
        checkpoint_times.append(clock[0])
        clock[0] += 1

    monkeypatch.setattr("fedmt.server.training.loop.time", SimpleNamespace(monotonic=lambda: clock[0]))
    monkeypatch.setattr("fedmt.server.training.loop.save_checkpoint", record_checkpoint)
    fedmt.train(
        TINY,
        ["checkpoint.seconds=1", "budget.batches=200"],
        out=tmp_path / "often",
        observer=ClockAdvancingObserver(),
    )
    assert checkpoint_times[:4] == [0, 25, 50, 75]
    clock[0], checkpoint_times[:] = 0, []
    fedmt.train(
        TINY,
        ["checkpoint.seconds=40", "budget.batches=200"],
        out=tmp_path / "rare",
        observer=ClockAdvancingObserver(),
    )
    assert checkpoint_times[:3] == [0, 40, 80]


def test_an_unfinished_run_translates_and_reports(interrupted_run):
    assert fedmt.load_translator(interrupted_run).translate(["Gunabo."])[0]
    assert run_fedmt("report", interrupted_run).returncode == 0
    assert "has not finished" in (interrupted_run / "report.html").read_text()


def test_a_finished_run_resumes_only_with_a_larger_budget(tiny_run, tmp_path):
    run_directory = shutil.copytree(tiny_run.path, tmp_path / "run")
    assert fedmt.train(TINY, out=run_directory, resume=True).result == tiny_run.result
    extended = fedmt.train(TINY, ["budget.batches=120"], out=run_directory, resume=True)
    assert extended.result.batches > 115
    assert extended.metrics()[: len(tiny_run.metrics())] == tiny_run.metrics()


def test_a_finished_result_stays_until_the_extension_replaces_it(tiny_run, tmp_path):
    def read_result_files(directory):
        return [(directory / name).read_bytes() for name in ("result.json", "model.safetensors", "test.hyp")]

    extended = TINY | {"budget": {"batches": 600}}
    interrupted, uninterrupted = (shutil.copytree(tiny_run.path, tmp_path / name) for name in ("a", "b"))
    train_until_interrupted(extended, interrupted, 450)
    assert max(row.valid_chrf for row in fedmt.open_run(interrupted).metrics()) > tiny_run.result.valid_chrf
    assert read_result_files(interrupted) == read_result_files(tiny_run.path)

    for directory in interrupted, uninterrupted:
        assert fedmt.train(extended, out=directory, resume=True).result.batches > 595
    assert not list_differences(read_outcome(interrupted), read_outcome(uninterrupted))
    assert read_result_files(interrupted)[1] != read_result_files(tiny_run.path)[1]


def test_a_larger_budget_gives_fedavg_more_rounds(tmp_path):
    config = TINY | {"strategy": {"name": "fedavg", "rounds": 5}}
    fedmt.train(config, out=tmp_path / "run")
    extended = fedmt.train(config, ["budget.batches=120"], out=tmp_path / "run", resume=True).result
    assert (extended.rounds, extended.batches) == (10, 120)


def test_a_finished_run_without_its_checkpoints_is_not_overwritten(tiny_run, tmp_path):
    run_directory = shutil.copytree(
        tiny_run.path, tmp_path / "run", ignore=shutil.ignore_patterns("checkpoints")
    )
    with pytest.raises(fedmt.FedmtError, match="has finished"):
        fedmt.train(TINY, out=run_directory, resume=True)
    assert fedmt.open_run(run_directory).result == tiny_run.result


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("run.json", json.dumps({"format": 99}), "upgrade fedmt"),
        ("run.json", "[", "run.json is corrupted"),
        ("vocabulary.json", "{}", "vocabulary.json is corrupted"),
        ("model.safetensors", "cos\nsystem\n(S'touch ran'\ntR.", "model.safetensors is corrupted"),
        ("config.yaml", "target: !!python/object/apply:os.system ['touch ran']", "config.yaml"),
    ],
)
def test_loading_an_untrusted_run_directory_executes_no_code(
    file, content, message, tiny_run, tmp_path, monkeypatch
):
    monkeypatch.chdir(run_directory := shutil.copytree(tiny_run.path, tmp_path / "run"))
    (run_directory / file).write_text(content)
    with pytest.raises(fedmt.FedmtError, match=message):
        fedmt.load_translator(run_directory)
    assert not (run_directory / "ran").exists()
