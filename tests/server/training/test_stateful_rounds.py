"""Local steps with client state and low-bit transfers: the rounds of a deployment."""

import shutil
from types import SimpleNamespace

import pytest
from support import TINY, list_differences, read_outcome

import fedmt
from fedmt.clients.local_client import LocalClient
from fedmt.observer import Observer
from fedmt.server.aggregation.step_limits import StepLimits
from fedmt.server.training.loop import TrainingLoop

CONFIG = TINY | {
    "strategy": {"rule": "stateful-steps", "rounds": 12},
    "budget": {"batches": 160},
    "transfer": "int3",
}


class Interrupter(Observer):
    """Ends the run like a kill: the clients are several rounds ahead of the last checkpoint."""

    def advanced(self, batches, weights):
        self.round_count = getattr(self, "round_count", 0) + 1
        if self.round_count == 7:
            raise ZeroDivisionError


@pytest.fixture(scope="module")
def reference_run(tmp_path_factory):
    return fedmt.train(CONFIG, out=tmp_path_factory.mktemp("stateful") / "run")


@pytest.fixture
def requests(monkeypatch):
    """Each train request's client, its step count, and whether its optimizer had state."""
    recorded, compute_update = [], LocalClient.compute_update

    def record_request(client, request, parameters, optimizer_state):
        recorded.append((request.request_id.split("/")[1], request.step_count, bool(optimizer_state)))
        return compute_update(client, request, parameters, optimizer_state)

    monkeypatch.setattr(LocalClient, "compute_update", record_request)
    return recorded


@pytest.fixture
def interrupted_run(tmp_path, monkeypatch):
    def save_after_third_round(loop, save_checkpoint=TrainingLoop._save_checkpoint):
        if loop._progress.round in (0, 3):
            save_checkpoint(loop)
            loop._next_checkpoint_time = 0

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(TrainingLoop, "_save_checkpoint", save_after_third_round)
        fedmt.train(CONFIG, out=tmp_path / "run", observer=Interrupter())
    return tmp_path / "run"


def test_steps_follow_the_weights_and_the_optimizer_is_kept(requests, tmp_path):
    weighting = {"name": "fixed", "weights": {"target": 7, "sibling": 2, "cousin": 0.01}, "draws": None}
    strategy = {
        "name": "stages",
        "stages": [{"rule": "stateful-steps", "weighting": weighting, "optimizer": "sgd", "rounds": 4}],
    }
    fedmt.train(CONFIG | {"strategy": strategy, "budget": {"batches": 48}}, out=tmp_path / "run")
    assert set(requests) == {
        (name, steps, has_state)
        for name, steps in (("target", 8), ("sibling", 3), ("cousin", 1))
        for has_state in (False, True)
    }
    assert [has_state for _, _, has_state in requests] == [False] * 3 + [True] * 9


def test_three_bits_cost_a_tenth_of_the_bytes_and_little_loss(reference_run, tmp_path):
    result, exact = (
        reference_run.result,
        fedmt.train(CONFIG, ["transfer=float32"], out=tmp_path / "run").result,
    )
    assert result.valid_loss < result.start_valid_loss - 1
    assert result.valid_loss == pytest.approx(exact.valid_loss, abs=0.05)
    # The first round's parameters are sent whole.
    assert result.bytes / exact.bytes == pytest.approx((23 * 3.125 + 32) / (24 * 32), rel=0.02)


@pytest.mark.parametrize("is_newest_corrupted", [False, True])
def test_a_resumed_run_is_exact(reference_run, interrupted_run, is_newest_corrupted):
    if is_newest_corrupted:
        (interrupted_run / "checkpoints/000001.safetensors").write_bytes(b"")
    fedmt.train(CONFIG, out=interrupted_run, resume=True)
    assert not list_differences(read_outcome(reference_run.path), read_outcome(interrupted_run))


def test_a_retried_round_is_exact(reference_run, tmp_path, monkeypatch):
    answer_request, failed_rounds = LocalClient.answer_train_request, set()

    def lose_first_reply(client, request, *arguments):
        reply = answer_request(client, request, *arguments)
        if "sibling" in request.request_id and request.round not in failed_rounds:
            failed_rounds.add(request.round)
            raise OSError
        return reply

    monkeypatch.setattr(LocalClient, "answer_train_request", lose_first_reply)
    run = fedmt.train(CONFIG, out=tmp_path / "run")
    assert len(failed_rounds) == 12 and not list_differences(
        read_outcome(reference_run.path), read_outcome(run.path)
    )


def test_a_client_that_lost_its_state_continues_and_is_named(reference_run, interrupted_run, caplog):
    shutil.rmtree(interrupted_run / "checkpoints/clients/sibling")
    result = fedmt.train(CONFIG, out=interrupted_run, resume=True).result
    assert caplog.text.count("sibling has lost its stored state") == 1 and not result.missed
    assert result.valid_loss == pytest.approx(reference_run.result.valid_loss, abs=0.05)


def test_a_step_limit_applies_after_the_measured_steps_and_is_stored(requests, tmp_path):
    run = fedmt.train(CONFIG, ["step_limits.sibling=1"], out=tmp_path / "run")
    step_counts = [steps for name, steps, _ in requests if name == "sibling"]
    assert step_counts[0] > 1 and set(step_counts[6:]) == {1} and run.config.step_limits == {"sibling": 1}


def test_only_a_slow_client_gets_a_limit_and_only_once():
    def create_updates(previous_step_count, **seconds):
        request = SimpleNamespace(step_count=10, previous_step_count=previous_step_count)
        return [
            SimpleNamespace(
                assignment=SimpleNamespace(client_name=name, request=request),
                response=SimpleNamespace(batch_seconds=value),
            )
            for name, value in seconds.items()
        ]

    step_limits = StepLimits({}, True, lambda _: None)
    step_limits.record_speeds(create_updates(0, fast=0.1, usual=1, slower=1.9, slow=5))
    step_limits.record_speeds(create_updates(10, fast=0.1, usual=1, slower=99, slow=99))
    assert step_limits.limits == {"slow": 4}  # 20 steps of the median client


@pytest.mark.parametrize(
    "settings",
    [{"strategy": "meritfed"}, {"strategy": {"rule": "stateful-steps", "weighting": {"draws": 2}}}],
)
def test_sampling_clients_is_rejected_before_training(settings, tmp_path):
    with pytest.raises(fedmt.FedmtError, match="needs each client once in every round"):
        fedmt.train(CONFIG | settings, out=tmp_path / "run")
