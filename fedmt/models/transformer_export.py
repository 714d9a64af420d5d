"""The default model as transformers' M2M100."""

from typing import Any

from tokenizers import Regex, normalizers, processors
from transformers import M2M100Config, M2M100ForConditionalGeneration, TokenizersBackend

from fedmt.core.language_pair import LanguagePair
from fedmt.core.normalization import CHARACTER_REPLACEMENTS, WHITESPACE_PATTERN
from fedmt.models.base import TranslationModel
from fedmt.models.family import TransformersExport
from fedmt.models.transformer import Transformer
from fedmt.tokenization.tokenizer import TextTokenizer, UnigramTokenizer
from fedmt.tokenization.vocabulary import EOS_ID, PAD_ID, SPECIAL_TOKENS


def convert_to_m2m100(
    model: TranslationModel, tokenizer: TextTokenizer, language_pair: LanguagePair
) -> TransformersExport:
    template = tokenizer.get_template(language_pair)
    assert isinstance(model, Transformer) and isinstance(tokenizer, UnigramTokenizer)
    settings = model.settings
    sizes = {
        "layers": settings.layers,
        "attention_heads": settings.heads,
        "ffn_dim": settings.feed_forward,
        "layerdrop": 0.0,
    }
    stack_settings: dict[str, Any] = {
        f"{stack}_{key}": size for stack in ("encoder", "decoder") for key, size in sizes.items()
    }
    network = M2M100ForConditionalGeneration(
        M2M100Config(
            vocab_size=tokenizer.size,
            d_model=settings.width,
            pad_token_id=PAD_ID,
            eos_token_id=EOS_ID,
            **stack_settings,
        )
    )
    weights = model.get_transformers_weights()
    for name, parameter in network.model.named_parameters():
        parameter.data = weights[name].clone()

    backend = tokenizer.backend
    tag, eos_token = (backend.id_to_token(token) for token in (*template.input_prefix, EOS_ID))
    backend.post_processor = processors.TemplateProcessing(
        single=f"tag $A {eos_token}",
        special_tokens=[
            {"id": "tag", "ids": list(template.input_prefix), "tokens": [tag]},
            (eos_token, EOS_ID),
        ],
    )
    backend.normalizer = _build_normalizer()
    special_tokens = dict(
        zip(("bos_token", "pad_token", "eos_token", "unk_token"), SPECIAL_TOKENS, strict=True)
    )
    exported_tokenizer = TokenizersBackend(
        tokenizer_object=backend, model_input_names=["input_ids", "attention_mask"], **special_tokens
    )
    return TransformersExport(network.eval(), exported_tokenizer, template)


def _build_normalizer() -> Any:
    """The equivalent of `normalize_text` as a tokenizers normalizer."""
    replacements = [
        normalizers.Replace(
            Regex(
                "["
                + "".join(
                    rf"\x{{{ord(character):x}}}"
                    for character, value in CHARACTER_REPLACEMENTS.items()
                    if value == replacement
                )
                + "]"
            ),
            replacement,
        )
        for replacement in ("", "'", '"')
    ]
    return normalizers.Sequence(
        [
            *replacements,
            normalizers.NFC(),
            normalizers.Replace(Regex(WHITESPACE_PATTERN), " "),
            normalizers.Strip(),
        ]
    )
