"""Every strategy and variant, in complete training runs."""

import pytest
import torch
from safetensors.torch import load_file
from support import (
    find_last_checkpoint,
    load_optuna_studies,
    train_tiny,
)

from fedmt.strategies.stage import Strategy

EXPECTED_STAGES = {
    "reptile": ["reptile", "personalization"],
    "perfedavg": ["perfedavg", "personalization"],
    "fedmeta": ["fedavg", "reptile", "personalization"],
    "pooled-then-target": ["training", "personalization"],
    "helpers-then-target": ["training", "personalization"],
}


@pytest.mark.parametrize("name", sorted(Strategy.built_in.keys() - {"stages"}))
def test_every_strategy_learns_within_the_budget(name, tmp_path):
    run = train_tiny(tmp_path, f"strategy.name={name}", "budget.batches=400", "validation.times=1")
    result = run.result
    assert 380 <= result.batches <= 400
    assert result.valid_loss < result.start_valid_loss - 0.1
    if name in EXPECTED_STAGES:
        assert [row.stage for row in run.metrics()] == EXPECTED_STAGES[name]
    assert (result.weights["target"] == 0) == (name == "helpers-only")
    assert (result.weights["sibling"] == 0) == (name == "target-only")
    assert bool(load_optuna_studies(run.path)) == (name in ("fedavg-optuna", "fedmeta"))


def test_the_weightings_validation_passes_count_against_the_budget(tmp_path):
    result = train_tiny(tmp_path, "strategy.name=meritopt", "budget.batches=85", name="meritopt").result
    assert (result.rounds, result.batches) == (10, 10 * (3 + 5))

    optuna_strategy = {
        "name": "fedavg-optuna",
        "rounds": 4,
        "rule": {"steps": 2},
        "weighting": {"every": 1, "trials": 6},
    }
    run = train_tiny(
        tmp_path, "batch.tokens=1000", strategy=optuna_strategy
    )  # the validation set is one batch
    assert run.result.batches == 4 * 3 * 2 + 2 * 6 / 3
    assert {name: len(trials) for name, trials in load_optuna_studies(run.path).items()} == {
        "round-3": 6,
        "round-4": 6,
    }


@pytest.mark.slow
def test_contrast_lowers_the_weight_of_a_misaligned_corpus(tmp_path):
    overrides = [
        "clients.cousin={language: qae, files: 'demo:misaligned'}",
        "model.width=32",
        "strategy.optimizer.lr=0.01",
        "budget.batches=700",
    ]
    baseline, contrasted = (
        train_tiny(tmp_path, *overrides, f"strategy.weighting.contrast={contrast}", name=str(contrast)).result
        for contrast in (0, 0.9)
    )
    assert contrasted.weights["cousin"] < baseline.weights["cousin"] - 0.05
    assert contrasted.rounds < baseline.rounds  # the second validation pass counts against the budget


def test_shots_limits_only_the_target_client(tmp_path):
    clients = train_tiny(tmp_path, "strategy.shots=7").read_metadata().clients
    assert (clients["target"].pairs, clients["sibling"].pairs) == (7, 300)


def test_frozen_inner_layers_do_not_change(tmp_path):
    def train_parameters(batch_count):
        stage = {"freeze_inner": True, "optimizer": {"weight_decay": 0.1}}
        run = train_tiny(
            tmp_path,
            f"budget.batches={batch_count}",
            name=str(batch_count),
            strategy={"name": "stages", "stages": [stage]},
        )
        return load_file(run.model_file)

    early, late = train_parameters(4), train_parameters(40)
    changed_names = {name for name in early if not torch.equal(early[name], late[name])}
    assert "shared.weight" in changed_names
    assert changed_names == {name for name in early if ".layers." not in name}


# Each variant's base strategy, and the `strategy.*` overrides that must each affect training.
VARIANTS = {
    "plain-first": ({"name": "meritopt"}, ["optimizer.name=sgd", "plain_first=0.5"]),
    # With few shots an epoch is short, so `cycle` and `drop_below` take effect within the budget.
    "cycle": ({"name": "meritopt", "shots": 12}, ["optimizer.name=adagrad-norm", "weighting.cycle=2"]),
    "drop": ({"name": "meritopt", "shots": 12}, ["weighting.drop_below=0.34"]),
    "adaptive-batch": (
        {"name": "meritopt"},
        ["optimizer.name=rmsprop", "adaptive_batch={total: 48, least: 4, most: 20}"],
    ),
    "meritfed-rounds": ({"name": "meritfed"}, ["rounds=10"]),
    "fedprox": ({"name": "fedavg"}, ["rule.epochs=0.25", "rule.proximal=0.01", "optimizer.momentum=0.5"]),
    "fedadam": ({"name": "fedavg"}, ["rounds=10", "optimizer={name: adam, warmup: 0}"]),
    "hessian-free": (
        {"name": "perfedavg"},
        ["personalize=false", "meta.rule.hessian_free=true", "meta.rule.steps=2"],
    ),
    "fedmeta": (
        {"name": "fedmeta", "reptile": {"share": 0.3}},
        ["fedavg.weighting={name: fixed, by: size}", "reptile.share=0.5"],
    ),
    "stages": (
        {"name": "stages", "stages": [{}]},
        ["stages=[{clients: [cousin], epochs: 1}, {weighting: cheap-merit}]"],
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize(("strategy", "settings"), VARIANTS.values(), ids=VARIANTS)
def test_a_variant_learns_and_each_of_its_settings_changes_the_parameters(strategy, settings, tmp_path):
    def train_variant(omitted_index):
        overrides = [
            f"strategy.{setting}" for index, setting in enumerate(settings) if index != omitted_index
        ]
        overrides += ["budget.batches=200", "validation.times=1", "decoding.beam=1"]
        return train_tiny(tmp_path, *overrides, name=f"without-{omitted_index}", strategy=strategy)

    def read_parameters(run):
        return load_file(find_last_checkpoint(run.path))["parameters"]

    run = train_variant(None)
    assert run.result.valid_loss < run.result.start_valid_loss - 0.02
    ignored_settings = [
        setting
        for index, setting in enumerate(settings)
        if torch.equal(read_parameters(run), read_parameters(train_variant(index)))
    ]
    assert not ignored_settings


def test_each_stage_uses_its_own_clients_epochs_and_weighting(tmp_path):
    stages = [{"clients": ["cousin"], "epochs": 1}, {"weighting": "cheap-merit"}]
    run = train_tiny(
        tmp_path, "budget.batches=100", "validation.times=1", strategy={"name": "stages", "stages": stages}
    )
    pooled = train_tiny(
        tmp_path,
        "budget.batches=100",
        "validation.times=1",
        name="pooled",
        strategy={"name": "stages", "stages": [stages[0], {}]},
    )
    first, second = run.metrics()
    assert first.weights == {"cousin": 1, "sibling": 0, "target": 0}
    assert first.batches < 40  # one epoch, although the stage's share is 50 batches
    assert all(second.weights.values())
    assert second.weights != pytest.approx(pooled.metrics()[1].weights)


def test_optuna_records_only_the_trials_that_ran(tmp_path):
    strategy = {"name": "fedavg-optuna", "rounds": 2, "weighting": {"every": 1, "trials": 2}}
    run = train_tiny(tmp_path, strategy=strategy)
    assert [len(trials) for trials in load_optuna_studies(run.path).values()] == [2]
