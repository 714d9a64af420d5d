import subprocess
import sys

import pytest
import yaml
from support import TINY, write_config

from fedmt.cli.main import main
from fedmt.config.loader import dump_config, list_presets, load_config
from fedmt.strategies.stage import Strategy, load_strategy


@pytest.mark.parametrize(
    ("override", "expected_message"),
    [
        ("budget.batchs=5", "budget: unknown key 'batchs': did you mean 'batches'?"),
        ("modle.width=8", "unknown key 'modle': did you mean 'model'?"),
        ("strategy.name=meritfde", "unknown strategy 'meritfde': did you mean 'meritfed'?"),
        ("strategy.optimizer.rl=1", "strategy.optimizer: unknown key 'rl'"),
        ("strategy.optimizer.lr=-1", "strategy.optimizer.lr: Input should be greater than 0 (got -1)"),
        ("strategy.name=os:system", "pass --allow-code"),
        ("budget.batches=many", "budget.batches: Input should be a valid integer"),
        ("model.heads=3", "multiple of heads"),
        ("runtime=docker", "'ray' or 'local'"),
        ("target=zzz", "no client has the target language 'zzz'"),
        ("into=qaa", "'target' and 'into' must differ, but are both 'qaa'"),
        ("batch={tokens: 9, sentences: 2}", "batch: set either tokens or sentences, not both (got 9 and 2)"),
        ("seed", "is not KEY=VALUE"),
        ("runtime.x=1", "cannot set 'x' inside 'local', which is not a mapping"),
        ("seed.x=1", "seed: Input should be a valid integer"),
        ("strategy.clients=[sibing]", "did you mean 'sibling'?"),
        ("budget.batches=2", "too few for one round"),
        ("clients.cousin=missing.tsv", "missing.tsv"),
    ],
)
def test_invalid_override_is_reported_and_creates_no_run_directory(
    override, expected_message, tmp_path, capsys
):
    assert main(["train", str(write_config(tmp_path)), "--out", str(tmp_path / "run"), override]) == 1
    assert expected_message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"", "is not a configuration"),
        (b"target: run\nclients:\n  run: a.tsv\n  run: b.tsv\n", "line 4: duplicate key 'run'"),
        (b"target: run\n\tinto: eng\n", "line 2"),
        (b"target: run\ninto:\xc2\xa0eng\nseed: 1\n", "non-breaking spaces"),
        (b"# caf\xe9\ntarget: run\n", "save it as UTF-8"),
        (b"target: !!python/object/apply:os.getcwd []\n", "could not determine a constructor"),
        (b"target: run\nclients: {run: a.tsv}\n", "set exactly one of 'into'"),
    ],
)
def test_invalid_file_is_reported_with_its_cause(content, expected_message, tmp_path, capsys):
    (tmp_path / "user.yaml").write_bytes(content)
    assert main(["train", str(tmp_path / "user.yaml")]) == 1
    assert expected_message in capsys.readouterr().err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_language_code_no_is_a_string_in_every_encoding(encoding, tmp_path):
    (tmp_path / "user.yaml").write_text("target: se\r\ninto: no\r\nclients: {se: sámi.tsv}\r\n", encoding)
    config = load_config(tmp_path / "user.yaml")
    assert config.into == "no"
    assert str(tmp_path / "sámi.tsv") in config.clients["se"].model_dump_json()


def test_override_removes_conflicting_settings():
    raw_settings = TINY | {"strategy": {"name": "meritopt", "plain_first": 0.5}}
    config = load_config(
        raw_settings, ["from=eng", "budget.minutes=2", "strategy.name=pooled", "clients.cousin="]
    )
    assert (config.into, config.from_, config.budget.minutes) == (None, "eng", 2)
    assert config.strategy == {"name": "pooled"}
    assert list(config.clients) == ["target", "sibling"]


@pytest.mark.parametrize(("name", "expected_dropout"), [("transformer", 0.3), ("bahdanau", 0.1)])
def test_model_name_override_keeps_settings_only_within_a_family(name, expected_dropout):
    config = load_config(TINY | {"model": {"dropout": 0.3}}, [f"model.name={name}"])
    assert (config.model.name, config.model.dropout) == (name, expected_dropout)


def test_override_adds_a_setting_to_a_shorthand_corpus():
    original, overridden = (
        load_config("kirundi", overrides).clients["kin"] for overrides in ([], ["clients.kin.max_pairs=9"])
    )
    assert overridden == original.model_copy(update={"max_pairs": 9})


def test_overriding_one_component_setting_keeps_the_other_defaults():
    def load_with_overrides(*overrides):
        return load_strategy(load_config(TINY, overrides))

    default = load_with_overrides("strategy.name=reptile").meta
    overridden = load_with_overrides("strategy.name=reptile", "strategy.meta.rule.optimizer.lr=1e-4").meta
    assert overridden.rule.optimizer == default.rule.optimizer.model_copy(update={"lr": 1e-4})
    assert (overridden.clients, overridden.rule.steps) == ("helpers", default.rule.steps)
    assert load_with_overrides("strategy.optimizer=sgd").optimizer.peak_lr == 0.5
    assert load_with_overrides("strategy.optimizer=sgd", "strategy.optimizer.lr=2").optimizer.lr == 2
    assert load_with_overrides("strategy.rule.steps=8").weighting.every == 1
    assert load_with_overrides("strategy.rounds=100").rule.name == "steps"


@pytest.mark.parametrize("name", sorted(Strategy.built_in.keys() - {"stages"}))
def test_strategy_round_trips_through_yaml(name):
    strategy = load_strategy(load_config(TINY, [f"strategy.name={name}"]))
    yaml_text = dump_config(load_config(TINY | {"strategy": strategy.model_dump(mode="json")}))
    assert load_strategy(load_config(yaml.safe_load(yaml_text))) == strategy


@pytest.mark.parametrize("preset", [None, *list_presets()])
def test_init_prints_a_valid_configuration(preset, tmp_path, capsysbinary):
    assert main(["init", *filter(None, [preset])]) == 0
    (tmp_path / "user.yaml").write_bytes(capsysbinary.readouterr().out)
    config = load_config(tmp_path / "user.yaml")
    assert config.target_clients
    assert load_config(yaml.safe_load(dump_config(config))) == config


def test_invalid_setting_is_rejected_without_slow_imports():
    code = (
        "import sys, fedmt.cli.main; fedmt.cli.main.main(['train', 'demo', 'strategy.optimizer.rl=1']);"
        "print([name for name in ('torch', 'numpy', 'flwr', 'ray', 'optuna', 'datasets') "
        "if name in sys.modules])"
    )
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "strategy.optimizer: unknown key 'rl'" in process.stderr
    assert process.stdout == "[]\n"
