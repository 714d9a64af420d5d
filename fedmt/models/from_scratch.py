"""The families that are trained from scratch, on a vocabulary learned from the clients' token counts."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from tokenizers import Tokenizer

from fedmt.config.models import BahdanauSettings, FromScratchSettings, TransformerSettings
from fedmt.config.schema import Config, Hardware
from fedmt.core.language_pair import LanguagePair
from fedmt.corpus.training import TrainingCorpus
from fedmt.errors import FedmtError
from fedmt.models.family import ModelFamily, ModelShape, TokenCounter, TransformersExport
from fedmt.tokenization.tokenizer import TextTokenizer, UnigramTokenizer
from fedmt.tokenization.vocabulary import add_language_tags, train_vocabulary, train_vocabulary_locally

if TYPE_CHECKING:
    from fedmt.models.base import TranslationModel


class FromScratchFamily[Settings: FromScratchSettings](ModelFamily[Settings]):
    def build_vocabulary(
        self,
        config: Config,
        inherited: str | None,
        count_tokens: TokenCounter,
        log_message: Callable[[str], None],
    ) -> str:
        if not inherited and self.settings.pieces:
            inherited = self.read_vocabulary(Path(self.settings.pieces))
        if inherited:
            return add_language_tags(inherited, config.languages)
        size = self.settings.vocabulary
        return str(train_vocabulary(partial(count_tokens, size), size, config.languages).to_str())

    def build_local_vocabulary(self, config: Config, corpora: Mapping[str, TrainingCorpus]) -> str:
        size = self.settings.vocabulary
        return str(train_vocabulary_locally(corpora, config.target_clients, size, config.languages).to_str())

    def read_vocabulary(self, file: Path) -> str:
        content = file.read_bytes()
        try:
            Tokenizer.from_str(text := content.decode())
        except Exception as error:  # tokenizers raises no narrower type
            raise FedmtError(f"{file} is corrupted, or belongs to another kind of model: {error}") from None
        return text

    def create_tokenizer(self, vocabulary: str, shared_language: str) -> TextTokenizer:
        return UnigramTokenizer(vocabulary, shared_language)


class TransformerFamily(FromScratchFamily[TransformerSettings]):
    def create_model(self, tokenizer: TextTokenizer, hardware: Hardware, seed: int) -> TranslationModel:
        from fedmt.models.transformer import Transformer

        return Transformer(self.settings, tokenizer.size, seed)

    def estimate_shape(self) -> ModelShape:
        settings = self.settings
        layer_size = 12 * settings.width + 4 * settings.feed_forward
        count = settings.width * (settings.vocabulary + settings.layers * layer_size)
        return ModelShape(count, count, settings.vocabulary, 2 * settings.layers * settings.width)

    def convert_to_transformers(
        self, model: TranslationModel, tokenizer: TextTokenizer, language_pair: LanguagePair
    ) -> TransformersExport:
        from fedmt.models.transformer_export import convert_to_m2m100

        return convert_to_m2m100(model, tokenizer, language_pair)


class BahdanauFamily(FromScratchFamily[BahdanauSettings]):
    def create_model(self, tokenizer: TextTokenizer, hardware: Hardware, seed: int) -> TranslationModel:
        from fedmt.models.bahdanau import Bahdanau

        return Bahdanau(self.settings, tokenizer.size, seed)

    def estimate_shape(self) -> ModelShape:
        settings = self.settings
        count = settings.embedding * (settings.vocabulary + 12 * settings.width) + 19 * settings.width**2
        return ModelShape(count, count, settings.vocabulary, 2 * settings.width)
