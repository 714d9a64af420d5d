"""What differs between kinds of model. Importing a family does not import PyTorch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokenizers import Tokenizer

from fedmt.config.models import ModelSettings
from fedmt.config.schema import Config, Hardware
from fedmt.core.language_pair import LanguagePair
from fedmt.corpus.training import TrainingCorpus
from fedmt.tokenization.batch_sampler import SpecialTokenTemplate
from fedmt.tokenization.tokenizer import TextTokenizer
from fedmt.tokenization.vocabulary import WeightedTokenCounts

if TYPE_CHECKING:
    from fedmt.models.base import TranslationModel

# Collects every client's token counts for a vocabulary size and a draft. With no size, it counts characters.
TokenCounter = Callable[[int | None, Tokenizer | None], list[WeightedTokenCounts]]


@dataclass(frozen=True)
class ModelShape:
    parameter_count: int
    trainable_count: int
    vocabulary_size: int
    total_layer_width: int  # summed over the layers whose activations are kept


@dataclass(frozen=True)
class TransformersExport:
    """A run's model and tokenizer as transformers' own classes."""

    model: Any
    tokenizer: Any
    template: SpecialTokenTemplate
    prompt: str = ""  # the text before an input
    source_token: str | None = None  # an input's first token, where the tokenizer cannot be set to it


class ModelFamily[Settings: ModelSettings](ABC):
    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @abstractmethod
    def build_vocabulary(
        self,
        config: Config,
        inherited: str | None,
        count_tokens: TokenCounter,
        log_message: Callable[[str], None],
    ) -> str:
        """The text of a new run's vocabulary.json. It extends `inherited`, an earlier run's, if any."""

    @abstractmethod
    def build_local_vocabulary(self, config: Config, corpora: Mapping[str, TrainingCorpus]) -> str:
        """A vocabulary that needs no client requests, for corpora that are all on this machine."""

    @abstractmethod
    def read_vocabulary(self, file: Path) -> str:
        """The validated text of a vocabulary.json, in the current format."""

    @abstractmethod
    def create_tokenizer(self, vocabulary: str, shared_language: str) -> TextTokenizer: ...

    @abstractmethod
    def create_model(self, tokenizer: TextTokenizer, hardware: Hardware, seed: int) -> TranslationModel:
        """In float32, on the CPU."""

    @abstractmethod
    def estimate_shape(self) -> ModelShape:
        """Without loading any weights."""

    def convert_to_transformers(
        self, model: TranslationModel, tokenizer: TextTokenizer, language_pair: LanguagePair
    ) -> TransformersExport:
        """Required if the settings' `is_exportable` is true. `model` is not usable afterwards."""
        raise NotImplementedError

    def pin_settings(self, stored: ModelSettings | None) -> Settings:
        """The settings with nothing left that may change later. `stored` are those of a resumed run."""
        return self.settings

    def read_license(self) -> str | None:
        return None

    def list_memory_remedies(self) -> list[str]:
        """Overrides that would reduce memory."""
        return []
