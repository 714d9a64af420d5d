"""Complete training runs on the in-process executor."""

import json
import os

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from support import (
    TINY,
    find_last_checkpoint,
    list_differences,
    read_outcome,
    train_tiny,
)

import fedmt
from fedmt.clients import local_client
from fedmt.corpus.demo import generate_demo_pairs
from fedmt.inference.scoring import Scorer
from fedmt.server.training.round_runner import RoundRunner
from fedmt.server.training.validator import Validator


def test_the_run_directory_contains_the_documented_files_and_results(trained_run):
    files = {file.name for file in trained_run.path.iterdir()}
    assert files >= {
        "config.yaml",
        "metrics.jsonl",
        "model.safetensors",
        "test.hyp",
        "test.ref",
        "report.html",
    }
    result, metrics = json.loads(trained_run.result_file.read_text()), trained_run.metrics()
    assert (result["format"], result["strategy"], result["seed"]) == (3, "meritfed", 0)
    assert 495 <= result["batches"] <= 500
    assert result["valid_loss"] < result["start_valid_loss"] / 2
    assert result["valid_chrf"] == max(row.valid_chrf for row in metrics)
    assert sum(result["weights"].values()) == pytest.approx(1)


def test_no_client_trains_on_a_held_out_pair(tiny_run):
    target = tiny_run.read_metadata().clients["target"]
    assert (target.pairs, target.dropped["held-out overlap"]) == (500 - 24, 24)


def test_each_metrics_row_has_the_mean_weights_since_the_previous_row(tmp_path):
    run = train_tiny(tmp_path, "strategy.weighting.every=2")
    rows = run.metrics()
    batch_counts = np.diff([0, *(row.batches for row in rows)])
    weights = [row.weights["target"] for row in rows]
    assert len(set(weights)) == len(rows) > 1
    assert np.average(weights, weights=batch_counts) == pytest.approx(run.result.weights["target"])


def test_the_target_may_have_only_validation_and_test_pairs(tmp_path):
    for name, pairs in (
        ("valid", generate_demo_pairs("target")[:10]),
        ("test", generate_demo_pairs("target")[10:20]),
    ):
        (tmp_path / f"{name}.tsv").write_text("".join(f"{source}\t{english}\n" for source, english in pairs))
    overrides = ["clients.target=", f"valid={tmp_path}/valid.tsv", f"test={tmp_path}/test.tsv"]
    run = train_tiny(tmp_path, *overrides, "strategy.name=reptile")
    assert {row.stage for row in run.metrics()} == {"reptile"}
    assert run.result.valid_loss < run.result.start_valid_loss
    with pytest.raises(fedmt.FedmtError, match="needs a client in the target language"):
        train_tiny(tmp_path, *overrides, "strategy.name=target-only", name="other")


def test_bahdanau_learns_and_its_export_is_rejected(tmp_path):
    run = train_tiny(
        tmp_path,
        "budget.batches=100",
        model={"name": "bahdanau", "width": 24, "embedding": 16, "vocabulary": 450, "lr_scale": 4},
    )
    assert run.result.valid_loss < run.result.start_valid_loss - 1.5
    with pytest.raises(fedmt.FedmtError, match="neither transformers nor CTranslate2"):
        fedmt.export(run, tmp_path / "out")


def test_tensorboard_shows_each_validation_once_after_resuming(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    train_tiny(tmp_path, "tensorboard=true")
    run = fedmt.train(TINY, ["tensorboard=true", "budget.batches=90"], out=tmp_path / "run", resume=True)
    events = EventAccumulator(str(run.tensorboard_directory)).Reload().Scalars("weight/sibling")
    assert [event.value for event in events] == pytest.approx(
        [row.weights["sibling"] for row in run.metrics()]
    )


def test_early_stopping_ends_a_stage_that_no_longer_improves(tmp_path):
    run = train_tiny(tmp_path, "strategy.optimizer.lr=1e-12", "validation.times=20", "validation.patience=3")
    assert len(run.metrics()) == 4
    assert run.result.batches < 20


def test_budget_minutes_is_converted_to_batches_once(tmp_path, monkeypatch):
    run = train_tiny(tmp_path, "budget.minutes=0.02")
    progress = json.loads(load_file(find_last_checkpoint(run.path))["progress"].numpy().tobytes())
    assert progress["minutes"] == 0.02
    assert 0 <= progress["budget"] - run.result.batches < 4
    monkeypatch.delattr("fedmt.server.training.run_initializer._measure_throughput")
    assert fedmt.train(TINY, ["budget.minutes=0.02"], out=run.path, resume=True).result == run.result


@pytest.mark.parametrize("strategy", ["meritfed", "reptile"])
def test_the_stored_configuration_names_the_optimizer_that_ran(strategy, tmp_path):
    model = {"name": "bahdanau", "width": 8, "embedding": 8, "vocabulary": 450}
    run = train_tiny(
        tmp_path, f"strategy.name={strategy}", "budget.batches=30", "validation.times=1", model=model
    )
    config_text = run.config_file.read_text()
    assert "muon" not in config_text and "name: adam" in config_text
    repeated = fedmt.train(run.config_file, out=tmp_path / "repeated")
    assert not list_differences(read_outcome(run.path), read_outcome(repeated.path))


@pytest.mark.parametrize("umask", [0o022, 0o002, 0o077], ids=oct)
def test_every_file_of_a_run_follows_the_umask(umask, tmp_path):
    previous_umask = os.umask(umask)
    try:
        run = train_tiny(tmp_path, "budget.batches=6")
    finally:
        os.umask(previous_umask)
    assert {file.stat().st_mode & 0o777 for file in run.path.rglob("[!.]*.*")} == {0o666 & ~umask}


def test_from_english_trains_every_client_in_the_reverse_direction(tmp_path, monkeypatch):
    language_pairs, load_token_sequences = set(), local_client.load_token_sequences

    def record_language_pair(corpus, tokenizer, language_pair):
        language_pairs.add(language_pair)
        return load_token_sequences(corpus, tokenizer, language_pair)

    monkeypatch.setattr(local_client, "load_token_sequences", record_language_pair)
    run = train_tiny(
        tmp_path, "from=eng", "model.width=32", "budget.batches=500", "strategy.optimizer.lr=0.01"
    )

    inputs, hypotheses, references = map(list, zip(*run.sample_translations(12), strict=True))
    assert set(zip(references, inputs, strict=True)) <= set(generate_demo_pairs("target"))
    assert run.result.valid_loss < 0.6 * run.result.start_valid_loss
    # The hypotheses are in the target language, not in English.
    assert Scorer(references).compute_chrf(hypotheses) > 2 * Scorer(inputs).compute_chrf(hypotheses)
    assert language_pairs == {("eng", "qaa"), ("eng", "qab"), ("eng", "qac")}


def test_each_client_trains_on_consecutive_batches(tmp_path, monkeypatch):
    first_batches, compute_update = [], local_client.LocalClient.compute_update

    def record_request(client, request, *arguments):
        first_batches.append(request.first_batch)
        return compute_update(client, request, *arguments)

    monkeypatch.setattr(local_client.LocalClient, "compute_update", record_request)
    train_tiny(tmp_path, "budget.batches=18", strategy={"name": "fedavg", "rule": {"steps": 2}})
    assert first_batches == [0, 0, 0, 2, 2, 2, 4, 4, 4]


def test_the_model_file_has_the_parameters_of_the_best_validation(tmp_path, monkeypatch):
    scores, validated_parameters = iter([10, 30, 20]), []

    def return_next_score(validator, parameters):
        validated_parameters.append(parameters.clone())
        return next(scores)

    monkeypatch.setattr(Validator, "compute_chrf", return_next_score)
    run = train_tiny(tmp_path)
    assert (run.result.valid_chrf, run.result.chosen_batches) == (30, run.metrics()[1].batches)
    stored = torch.cat([tensor.flatten() for tensor in load_file(run.model_file).values()]).sort().values
    matches = [torch.equal(stored, parameters.sort().values) for parameters in validated_parameters]
    assert matches == [False, True, False]


@pytest.mark.parametrize("averaging", [0, 0.2])
def test_validation_averaging_enables_the_moving_average(averaging, tmp_path):
    run = train_tiny(tmp_path, f"validation.averaging={averaging}")
    tensors = load_file(find_last_checkpoint(run.path))
    assert torch.equal(tensors["parameters"], tensors["ema_parameters"]) == (averaging == 0)


def test_the_next_stage_starts_from_the_ema_with_no_optimizer_state(tmp_path, monkeypatch):
    initial_states, run_round = [], RoundRunner.run_round

    def record_initial_state(runner, state):
        if (state.progress.stage.index, state.progress.stage.round) == (1, 0):
            initial_states.append(
                (torch.equal(state.parameters, state.ema_parameters), list(state.optimizer_state))
            )
        return run_round(runner, state)

    monkeypatch.setattr(RoundRunner, "run_round", record_initial_state)
    train_tiny(tmp_path, "validation.averaging=0.2", strategy={"name": "stages", "stages": [{}, {}]})
    assert initial_states == [(True, [])]
