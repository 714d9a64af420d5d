"""Building a Translator from stored weights."""

from fedmt.compute.hardware import resolve_hardware
from fedmt.config.schema import Config, Hardware
from fedmt.errors import FedmtError
from fedmt.inference.generator import Generator
from fedmt.inference.translator import Translator
from fedmt.models.registry import get_model_family
from fedmt.models.spec import ModelSpec
from fedmt.storage.run_directory import RunDirectory, WeightsFile


def load_run_translator(run: RunDirectory, hardware: Hardware) -> Translator:
    config = run.config
    if not run.model_file.exists():
        raise FedmtError(f"{run.path} has no model yet: training stopped before its first validation")
    vocabulary = get_model_family(config.model).read_vocabulary(run.vocabulary_file)
    return create_translator(config, vocabulary, WeightsFile(run.model_file), hardware)


def create_translator(
    config: Config, vocabulary: str, weights: WeightsFile | None, hardware: Hardware
) -> Translator:
    """In float32 whatever the training precision, so that its exports translate identically."""
    hardware = resolve_hardware(
        hardware.model_copy(update={"precision": "float32"}), config.model, client_count=64
    )
    spec = ModelSpec.from_config(config, vocabulary, hardware)
    tokenizer = spec.create_tokenizer()
    model = spec.create_model(tokenizer, weights=weights).to(hardware.device)
    return Translator(Generator(model, tokenizer, config.language_pair, hardware), config.decoding.beam)
