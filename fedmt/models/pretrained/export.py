"""A fine-tuned model with its adapters merged, and its tokenizer set to the run's languages."""

from typing import Any

from transformers import MBart50Tokenizer

from fedmt.core.language_pair import LanguagePair
from fedmt.models.base import TranslationModel
from fedmt.models.family import TransformersExport
from fedmt.models.pretrained.model import PretrainedModel
from fedmt.models.pretrained.tokenizer import PretrainedTokenizer
from fedmt.models.pretrained.vocabulary_extension import LanguageScheme
from fedmt.tokenization.tokenizer import TextTokenizer


def convert_pretrained_model(
    model: TranslationModel, tokenizer: TextTokenizer, language_pair: LanguagePair
) -> TransformersExport:
    template = tokenizer.get_template(language_pair)
    assert isinstance(model, PretrainedModel) and isinstance(tokenizer, PretrainedTokenizer)
    backend, source_token = tokenizer.backend, None
    if tokenizer.scheme is LanguageScheme.CODES:
        input_token, output_token = (tokenizer.extension.codes[language] for language in language_pair)
        fixed_codes = _get_fixed_language_codes(backend)
        if fixed_codes and input_token not in fixed_codes:
            source_token = input_token
        else:
            backend.src_lang = backend.init_kwargs["src_lang"] = fixed_codes.get(input_token, input_token)
        if not fixed_codes or output_token in fixed_codes:
            backend.tgt_lang = backend.init_kwargs["tgt_lang"] = fixed_codes.get(output_token, output_token)
    prompt = tokenizer.build_prompt(language_pair)
    return TransformersExport(
        model.merge_adapters().eval(), backend, template, prompt and f"{prompt} ", source_token
    )


def _get_fixed_language_codes(tokenizer: Any) -> dict[str, str]:
    """Token to code, for the tokenizers that raise KeyError on any other `src_lang`: M2M100 and mBART-50."""
    if isinstance(tokenizer, MBart50Tokenizer):
        return {code: code for code in tokenizer.lang_code_to_id}
    return {token: code for code, token in getattr(tokenizer, "lang_code_to_token", {}).items()}
