"""Client failures. Each fault is injected in this process, and in a subprocess on both runtimes."""

import json

import pytest
from faulty import SECRET
from support import TINY, list_differences, read_outcome, run_fedmt, train_tiny, write_config

import fedmt
from fedmt.cli.main import main
from fedmt.clients.local_client import LocalClient
from fedmt.corpus.demo import generate_demo_pairs

# Every client trains in every round, so a fault in a given round is always triggered.
ALL_CLIENTS_STRATEGY = {"name": "fedavg", "rule": {"steps": 1}}
slow = pytest.mark.slow
EXPECTED_REASONS = {
    "crash": ("crashed", "failed with RuntimeError"),
    "sleep": ("timed out after",),
    "not-finite": ("not finite",),
    "wrong-size": ("wrong size",),
    "stale": ("stale",),
    "enormous": ("with L2 norm",),
}


@pytest.fixture(params=["in-process", pytest.param("local", marks=slow), pytest.param("ray", marks=slow)])
def run_with_faults(request, tmp_path, monkeypatch, capsys):
    """A function that runs `fedmt train`, and returns its exit code and its stdout and stderr."""

    def run_command(faults, *overrides, strategy=ALL_CLIENTS_STRATEGY):
        config = write_config(tmp_path, strategy=strategy, faults={"least_seconds": 3})
        arguments = ["train", str(config), "--out", str(tmp_path / "run"), *overrides]
        if request.param != "in-process":
            completed = run_fedmt(*arguments, f"runtime={request.param}", faults=faults)
            return completed.returncode, completed.stdout + completed.stderr
        monkeypatch.setenv("FAULTS", json.dumps(faults, default=str))
        monkeypatch.setitem(fedmt.train.__kwdefaults__, "client_app", "faulty:app")
        return main(arguments), "".join(capsys.readouterr())

    return run_command


@pytest.fixture(scope="module")
def expected_outcome(tmp_path_factory):
    return read_outcome(
        fedmt.train(
            TINY | {"strategy": ALL_CLIENTS_STRATEGY}, out=tmp_path_factory.mktemp("clean") / "run"
        ).path
    )


def create_fault(client, kind, **options):
    return {"client": client, "kind": kind, "seconds": 600} | options


def test_transient_faults_are_retried_and_do_not_change_the_model(
    run_with_faults, expected_outcome, tmp_path
):
    kinds = [*EXPECTED_REASONS, "restart"]
    faults = [
        create_fault(
            ("cousin", "target")[index % 2], kind, from_round=2 * index + 2, marker_file=tmp_path / kind
        )
        for index, kind in enumerate(kinds)
    ]
    exit_code, output = run_with_faults(faults)
    assert exit_code == 0
    assert output.count("retrying") == len(kinds)
    assert all(any(reason in output for reason in reasons) for reasons in EXPECTED_REASONS.values())
    assert SECRET not in output
    assert not list_differences(expected_outcome, read_outcome(tmp_path / "run"))


@pytest.mark.parametrize("kind", ["crash", "sleep", "not-finite"])
def test_a_helper_that_keeps_failing_is_excluded_and_reported(kind, run_with_faults, tmp_path):
    exit_code, output = run_with_faults([create_fault("cousin", kind, from_round=4)])
    result = fedmt.open_run(tmp_path / "run").result
    (missed_rounds,) = result.missed
    assert exit_code == 0
    assert (missed_rounds.client, missed_rounds.first_round, missed_rounds.last_round) == (
        "cousin",
        5,
        result.rounds,
    )
    assert any(reason in missed_rounds.reason for reason in EXPECTED_REASONS[kind])
    assert str(missed_rounds) in output and str(missed_rounds) in (tmp_path / "run/report.html").read_text()
    assert result.last_weights == pytest.approx({"cousin": 0, "sibling": 300 / 776, "target": 476 / 776})
    assert result.valid_loss < result.start_valid_loss


def test_a_helper_that_recovers_is_reconnected(run_with_faults, tmp_path):
    delay_fault = create_fault("target", "sleep", seconds=0.3, from_round=4)
    exit_code, output = run_with_faults(
        [create_fault("cousin", "stale", from_round=3, until_round=5), delay_fault]
    )
    result = fedmt.open_run(tmp_path / "run").result
    assert exit_code == 0 and "cousin has reconnected" in output
    assert result.missed[0].first_round == 4 and result.missed[-1].last_round < result.rounds
    assert result.last_weights["cousin"] == pytest.approx(150 / 926)


def test_a_consistently_slow_client_does_not_time_out(run_with_faults, tmp_path):
    exit_code, output = run_with_faults([create_fault("cousin", "sleep", seconds=3.2)], "budget.batches=6")
    assert exit_code == 0 and "retrying" not in output
    assert not fedmt.open_run(tmp_path / "run").result.missed


def test_the_order_of_responses_does_not_change_the_result(run_with_faults, expected_outcome, tmp_path):
    assert run_with_faults([create_fault("cousin", "sleep", seconds=0.05)], "hardware.workers=3")[0] == 0
    assert not list_differences(expected_outcome, read_outcome(tmp_path / "run"))


@pytest.mark.parametrize(
    ("clients", "message"),
    [
        (["target"], "no client in the target language is available: target sent"),
        (["sibling", "cousin"], "too few clients are available (1, and faults.least_clients is 2"),
    ],
)
def test_a_run_without_a_quorum_saves_a_checkpoint_and_resumes(
    clients, message, run_with_faults, expected_outcome, tmp_path
):
    exit_code, output = run_with_faults(
        [create_fault(client, "wrong-size", from_round=7) for client in clients]
    )
    assert exit_code == 1 and message in output and "saved at round 7" in output
    assert all(client in output.split("fedmt: ")[1] for client in clients)
    assert run_with_faults([], "--resume")[0] == 0
    assert not list_differences(expected_outcome, read_outcome(tmp_path / "run"))


def test_a_client_that_fails_at_the_start_fails_the_run(run_with_faults, tmp_path):
    (tmp_path / "empty.tsv").touch()
    exit_code, output = run_with_faults([], f"clients.cousin={tmp_path / 'empty.tsv'}")
    assert exit_code == 1 and "client cousin" in output and "empty.tsv" in output
    assert not (tmp_path / "run").exists()


def test_divergence_stops_the_run_with_its_best_model_intact(run_with_faults, tmp_path):
    diverging_stage = {"optimizer": {"name": "sgd", "lr": 1e30}}
    exit_code, output = run_with_faults([], strategy={"name": "stages", "stages": [{}, diverging_stage]})
    assert exit_code == 1 and "diverged" in output
    run = fedmt.open_run(tmp_path / "run")
    model = fedmt.load_translator(run).generator.model
    assert run.metrics() and all(parameter.abs().max() < 10 for parameter in model.parameters())


@pytest.mark.parametrize(("name", "expected_attempts"), [("cousin", 2), ("target", 4)])
def test_the_retry_count_is_higher_for_the_target(name, expected_attempts, tmp_path, monkeypatch):
    request_ids, compute_update = [], LocalClient.compute_update

    def fail_for_client(client, request, *arguments):
        if f"/{name}/" in request.request_id:
            request_ids.append(request.request_id)
            raise RuntimeError
        return compute_update(client, request, *arguments)

    monkeypatch.setattr(LocalClient, "compute_update", fail_for_client)
    with pytest.raises(fedmt.FedmtError, match=f"{name} failed with RuntimeError"):
        train_tiny(tmp_path, "faults.least_clients=3", strategy=ALL_CLIENTS_STRATEGY)
    assert request_ids == [f"0/{name}/0"] * expected_attempts


def test_a_client_that_rejoins_with_a_changed_corpus_is_excluded(tmp_path, monkeypatch):
    corpus_file, compute_update = tmp_path / "cousin.tsv", LocalClient.compute_update
    lines = [f"{source}\t{english}\n" for source, english in generate_demo_pairs("cousin")]
    corpus_file.write_text("".join(lines[:100]))

    def change_corpus_and_fail(client, request, *arguments):
        if request.request_id == "1/cousin/1":
            monkeypatch.setattr(LocalClient, "compute_update", compute_update)
            corpus_file.write_text("".join(lines[:120]))
            raise RuntimeError
        return compute_update(client, request, *arguments)

    monkeypatch.setattr(LocalClient, "compute_update", change_corpus_and_fail)
    overrides = [f"clients.cousin={{language: qac, files: {corpus_file}}}", "budget.batches=12"]
    result = train_tiny(tmp_path, *overrides, strategy=ALL_CLIENTS_STRATEGY).result
    assert [(missed.client, missed.first_round, missed.reason) for missed in result.missed] == [
        ("cousin", 2, "has a changed corpus")
    ]
