"""The family of pretrained transformers models."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import cast

import torch
from transformers import AutoModelForSeq2SeqLM

from fedmt.config.models import ModelSettings, PretrainedSettings
from fedmt.config.schema import Config, Hardware
from fedmt.core.language_pair import LanguagePair
from fedmt.corpus.training import TrainingCorpus
from fedmt.errors import FedmtError
from fedmt.models.base import TranslationModel
from fedmt.models.family import ModelFamily, ModelShape, TokenCounter, TransformersExport
from fedmt.models.pretrained import hub
from fedmt.models.pretrained.export import convert_pretrained_model
from fedmt.models.pretrained.model import PretrainedModel
from fedmt.models.pretrained.tokenizer import PretrainedTokenizer
from fedmt.models.pretrained.vocabulary_extension import VocabularyExtension, add_characters, add_languages
from fedmt.tokenization.tokenizer import TextTokenizer


class PretrainedFamily(ModelFamily[PretrainedSettings]):
    def build_vocabulary(
        self,
        config: Config,
        inherited: str | None,
        count_tokens: TokenCounter,
        log_message: Callable[[str], None],
    ) -> str:
        tokenizer = self.create_tokenizer(inherited or "{}", config.shared_language)
        characters = sorted({character for _, counts in count_tokens(None, None) for character in counts})
        unknown = tokenizer.find_unknown_characters(characters)
        language_pairs = list(map(config.get_language_pair, config.languages))
        extension = add_languages(
            tokenizer.extension,
            tokenizer.backend,
            self.settings,
            language_pairs,
            config.language_pair,
            config.shared_language,
        )
        extension = add_characters(extension, tokenizer.backend, unknown)
        for token, related_tokens in extension.added.items():
            if related_tokens and token not in tokenizer.extension.added:
                log_message(
                    f"the model lacks a language: the new token {token} is initialized from "
                    f"{', '.join(related_tokens)}"
                )
        for is_added, outcome in ((True, "are added to it"), (False, "stay unknown to it")):
            if listed := [character for character in unknown if (character in extension.added) == is_added]:
                log_message(f"the model lacks these characters, which {outcome}: {' '.join(listed)}")
        return extension.model_dump_json(indent=2)

    def build_local_vocabulary(self, config: Config, corpora: Mapping[str, TrainingCorpus]) -> str:
        return VocabularyExtension().model_dump_json()

    def read_vocabulary(self, file: Path) -> str:
        extension = VocabularyExtension.read_file(file)
        if "added" not in extension.model_fields_set:
            raise FedmtError(f"{file} is corrupted, or belongs to another kind of model")
        return extension.model_dump_json(indent=2)

    def create_tokenizer(self, vocabulary: str, shared_language: str) -> PretrainedTokenizer:
        return PretrainedTokenizer(self.settings, vocabulary, shared_language)

    def create_model(self, tokenizer: TextTokenizer, hardware: Hardware, seed: int) -> TranslationModel:
        return PretrainedModel(cast(PretrainedTokenizer, tokenizer), hardware, seed)

    def estimate_shape(self) -> ModelShape:
        settings, model_config = self.settings, hub.load_model_config(self.settings)
        with torch.device("meta"):
            network = AutoModelForSeq2SeqLM.from_config(model_config)
        count = sum(parameter.numel() for parameter in network.parameters())
        linear_layers = [layer for layer in network.modules() if isinstance(layer, torch.nn.Linear)]
        count_per_rank = sum(sum(layer.weight.shape) for layer in linear_layers)
        layer_count = 2 if settings.checkpointing else 2 * getattr(model_config, "num_hidden_layers", 12)
        return ModelShape(
            count,
            settings.lora.rank * count_per_rank if settings.lora else count,
            model_config.vocab_size,
            layer_count * network.get_input_embeddings().embedding_dim,
        )

    def convert_to_transformers(
        self, model: TranslationModel, tokenizer: TextTokenizer, language_pair: LanguagePair
    ) -> TransformersExport:
        return convert_pretrained_model(model, tokenizer, language_pair)

    def pin_settings(self, stored: ModelSettings | None) -> PretrainedSettings:
        settings = self.settings
        if stored and stored.name == settings.name and settings.revision is None:
            settings = settings.model_copy(update={"revision": getattr(stored, "revision", None)})
        return hub.pin_revision(settings)

    def read_license(self) -> str | None:
        return hub.read_license(self.settings)

    def list_memory_remedies(self) -> list[str]:
        is_applicable = {
            "model.lora.rank=16": self.settings.lora is None,
            "model.checkpointing=true": not self.settings.checkpointing,
        }
        return [override for override, applies in is_applicable.items() if applies]
