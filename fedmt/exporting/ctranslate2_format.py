"""Converting a transformers model directory to CTranslate2's format."""

from pathlib import Path
from typing import Any

from ctranslate2.converters import transformers as converters

from fedmt.core.overrides import override_items
from fedmt.errors import FedmtError
from fedmt.models.family import TransformersExport


class _FineTunedMarianLoader(converters.MarianMTLoader):  # type: ignore[misc]
    """The upstream loader assumes a last, all-zero padding embedding, which fine-tuning invalidates."""

    def _remove_pad_weights(self, spec: Any) -> None:
        pass

    def get_vocabulary(self, model: Any, tokenizer: Any) -> Any:
        return converters.BartLoader.get_vocabulary(self, model, tokenizer)

    def set_decoder(self, spec: Any, decoder: Any) -> None:
        converters.BartLoader.set_decoder(self, spec, decoder)

    def set_config(self, config: Any, model: Any, tokenizer: Any) -> None:
        super().set_config(config, model, tokenizer)
        config.decoder_start_token = tokenizer.pad_token


class _MBartLoader(converters.MBartLoader):  # type: ignore[misc]
    """The upstream loader reads `normalize_before` and `tokenizer_class`, which a config.json may lack."""

    def get_model_spec(self, model: Any) -> Any:
        model.config.normalize_before = True
        return super().get_model_spec(model)

    def set_config(self, config: Any, model: Any, tokenizer: Any) -> None:
        super().set_config(config, model, tokenizer)
        config.bos_token = tokenizer.bos_token or tokenizer.cls_token  # MBart50Tokenizer sets no bos_token
        start_token_id = model.generation_config.decoder_start_token_id
        config.decoder_start_token = tokenizer.convert_ids_to_tokens(start_token_id)


def convert_to_ctranslate2(
    export: TransformersExport, model_directory: Path, output_directory: Path, quantization: str | None
) -> Path:
    tokenizer = export.tokenizer
    if hasattr(tokenizer, "num_madeup_words"):  # M2M100's unused embedding rows; added tokens occupy some
        tokenizer.num_madeup_words = export.model.config.vocab_size - len(tokenizer.get_vocab())
    converter = converters.TransformersConverter(str(model_directory))
    converter.load_model = lambda *_, **__: export.model
    converter.load_tokenizer = lambda *_, **__: tokenizer
    try:
        with override_items(
            converters._MODEL_LOADERS,
            {"MarianConfig": _FineTunedMarianLoader(), "MBartConfig": _MBartLoader()},
        ):
            converter.convert(str(output_directory), quantization=quantization)
    except ValueError as error:
        raise FedmtError(f"CTranslate2 cannot convert this model: {error!s:.200}") from None
    return output_directory
