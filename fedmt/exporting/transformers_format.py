"""A run's model and tokenizer as transformers classes, configured for its language pair."""

from transformers import GenerationConfig

from fedmt.config.schema import Hardware
from fedmt.inference.beam_search import compute_length_limit
from fedmt.inference.generator import MAX_INPUT_TOKENS
from fedmt.inference.loading import load_run_translator
from fedmt.models.family import TransformersExport
from fedmt.models.registry import get_model_family
from fedmt.storage.run_directory import RunDirectory


def convert_to_transformers(run: RunDirectory) -> TransformersExport:
    translator = load_run_translator(run, Hardware(device="cpu"))
    template, tokenizer = translator.generator.template, translator.generator.tokenizer
    export = get_model_family(run.config.model).convert_to_transformers(
        translator.generator.model, tokenizer, translator.language_pair
    )
    export.model.generation_config = GenerationConfig(
        decoder_start_token_id=template.decoder_prefix[0],
        forced_bos_token_id=template.decoder_prefix[1] if len(template.decoder_prefix) > 1 else None,
        eos_token_id=template.eos_id,
        pad_token_id=export.tokenizer.pad_token_id,
        suppress_tokens=[
            token for token in tokenizer.suppressed_ids if token not in template.decoder_prefix[1:]
        ],
        min_length=len(template.decoder_prefix) + 1,
        max_length=min(compute_length_limit(MAX_INPUT_TOKENS), tokenizer.max_sequence_length),
        num_beams=translator.beam,
    )
    return export
