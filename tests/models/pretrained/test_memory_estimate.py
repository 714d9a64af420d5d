"""The memory estimate for NLLB-600M's shape, from its config.json alone."""

from types import SimpleNamespace

import psutil
import pytest
import transformers

from fedmt import FedmtError
from fedmt.config.loader import load_config
from fedmt.server.training.memory import check_available_memory, estimate_memory_bytes
from fedmt.strategies.stage import load_strategy, plan_stages

PARAMETER_COUNT = 615_073_792
LORA = "model.lora.rank=16"


@pytest.fixture
def build_arguments(tmp_path):
    sizes = {"layers": 12, "attention_heads": 16, "ffn_dim": 4096}
    stack_settings = {
        f"{stack}_{key}": size for stack in ("encoder", "decoder") for key, size in sizes.items()
    }
    transformers.M2M100Config(vocab_size=256_206, d_model=1024, **stack_settings).save_pretrained(tmp_path)

    def build_config_and_stages(precision, *overrides):
        settings = [f"model.name={tmp_path}", f"hardware.precision={precision}", "hardware.device=cpu"]
        config = load_config("demo", [*settings, "clients.misaligned=", *overrides])
        return config, plan_stages(load_strategy(config), config)

    return build_config_and_stages


@pytest.mark.parametrize(
    ("overrides", "measured_bytes"),
    [
        (["strategy.name=meritfed", "runtime=local", LORA], 5.9e9),
        (["strategy.name=fedavg", "runtime=local", LORA], 5.6e9),
        (["strategy.name=meritfed", "runtime=local"], 16.3e9),
        (["strategy.name=fedavg", "runtime=local"], 16.1e9),
        (["strategy.name=meritfed", "runtime=ray", LORA], 7.8e9),
    ],
)
def test_estimate_is_close_to_the_measurements_in_the_docs(overrides, measured_bytes, build_arguments):
    # The measurements include the server's imports, which are resident before the check reads free memory.
    assert 0.9 < estimate_memory_bytes(*build_arguments("bfloat16", *overrides)) / measured_bytes < 1.25


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_estimate_covers_the_float32_model_that_translates_the_test_set(device, build_arguments):
    overrides = [LORA, "runtime=local", "model.checkpointing=true", f"hardware.device={device}"]
    assert estimate_memory_bytes(*build_arguments("bfloat16", *overrides)) > 4 * PARAMETER_COUNT


def test_memory_error_reports_the_float32_estimate(build_arguments, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=8e9))
    check_available_memory(*build_arguments("bfloat16", LORA, "runtime=ray"))
    with pytest.raises(FedmtError, match=r"needs about 10\.5 GB of memory in float32"):
        check_available_memory(*build_arguments("float32", LORA, "runtime=ray"))
