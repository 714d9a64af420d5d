"""Everything that is needed to build a run's tokenizer and model on any machine."""

from typing import Self

from pydantic import BaseModel, SerializeAsAny
from safetensors import SafetensorError
from safetensors.torch import load_file

from fedmt.config.models import ModelSettings
from fedmt.config.schema import Config, Hardware
from fedmt.errors import FedmtError
from fedmt.models.base import TranslationModel
from fedmt.models.registry import get_model_family
from fedmt.storage.run_directory import WeightsFile
from fedmt.tokenization.tokenizer import TextTokenizer


class ModelSpec(BaseModel, frozen=True):
    settings: SerializeAsAny[ModelSettings]
    vocabulary: str  # the text of vocabulary.json
    shared_language: str
    hardware: Hardware

    @classmethod
    def from_config(cls, config: Config, vocabulary: str, hardware: Hardware) -> Self:
        # Clients get none of the server's paths.
        settings = config.model.model_copy(update=dict.fromkeys(config.model.server_paths))
        return cls(
            settings=settings,
            vocabulary=vocabulary,
            shared_language=config.shared_language,
            hardware=hardware,
        )

    def create_tokenizer(self) -> TextTokenizer:
        return get_model_family(self.settings).create_tokenizer(self.vocabulary, self.shared_language)

    def create_model(
        self, tokenizer: TextTokenizer, seed: int = 0, weights: WeightsFile | None = None
    ) -> TranslationModel:
        """In float32, on the CPU."""
        model = get_model_family(self.settings).create_model(tokenizer, self.hardware, seed)
        if weights:
            try:
                model.load_weights(load_file(weights.path), weights.parent_parameter_count)
            except (SafetensorError, ValueError) as error:
                raise FedmtError(
                    f"{weights.path} is corrupted, or belongs to another model: {error!s:.200}"
                ) from None
        return model
