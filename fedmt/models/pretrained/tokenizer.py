"""A pretrained model's tokenizer, with a run's vocabulary extension applied."""

import hashlib
import json
import threading
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import batched

from langcodes import Language, tag_is_valid

from fedmt.config.models import PretrainedSettings
from fedmt.core.language_pair import LanguagePair
from fedmt.models.pretrained import hub
from fedmt.models.pretrained.vocabulary_extension import (
    LanguageScheme,
    VocabularyExtension,
    detect_language_scheme,
)
from fedmt.tokenization.batch_sampler import SpecialTokenTemplate
from fedmt.tokenization.token_sequences import TokenSequences
from fedmt.tokenization.tokenizer import TextTokenizer

_ENCODING_BATCH_SIZE = 2048
_MAX_TEMPLATE_TOKENS = 32


class PretrainedTokenizer(TextTokenizer):
    def __init__(self, settings: PretrainedSettings, vocabulary: str, shared_language: str) -> None:
        self.settings, self.shared_language = settings, shared_language
        self.extension = VocabularyExtension.model_validate_json(vocabulary)
        self.config, self.backend = hub.load_model_config(settings), hub.load_tokenizer(settings)
        self.scheme, self._language_tokens = detect_language_scheme(self.backend)
        self.extension.apply_to_tokenizer(self.backend)
        self._ids: dict[str, int] = self.backend.get_vocab()
        self._backend_lock = threading.Lock()  # encoding outputs mutates the backend's state
        # NLLB has more embedding rows than tokens, and the extra rows must be kept.
        self.size = max(self.config.vocab_size, max(self._ids.values()) + 1)
        self.max_sequence_length = getattr(self.config, "max_position_embeddings", 512) - _MAX_TEMPLATE_TOKENS
        self.unknown_id = self.backend.unk_token_id
        special_ids = {
            *self.backend.all_special_ids,
            *(self._ids[token] for token in self._language_tokens.values()),
        }
        self.suppressed_ids = sorted(
            (special_ids | set(range(self.size)) - set(self._ids.values())) - {self.backend.eos_token_id}
        )

    @cached_property
    def identity(self) -> str:  # type: ignore[override]
        class_name = type(self.backend).__name__
        return hashlib.sha256(
            json.dumps([class_name, self.settings.name, sorted(self._ids.items())]).encode()
        ).hexdigest()

    def encode(self, texts: Iterable[str], is_output: bool = False) -> TokenSequences:
        def encode_batches() -> Iterator[list[int]]:
            for batch in batched(texts, _ENCODING_BATCH_SIZE, strict=False):
                # Only Marian tokenizes outputs differently; the others would need `tgt_lang` to be set.
                keyword = "text_target" if is_output and self.scheme is not LanguageScheme.CODES else "text"
                with self._backend_lock:
                    encodings = self.backend(
                        **{keyword: list(batch)}, add_special_tokens=False, split_special_tokens=True
                    )
                yield from encodings.input_ids

        return TokenSequences.from_lists(encode_batches())

    def decode(self, sequences: Sequence[list[int]]) -> list[str]:
        return [
            self.backend.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)
            for ids in sequences
        ]

    def get_template(self, language_pair: LanguagePair) -> SpecialTokenTemplate:
        prefix, suffix = self._default_affixes
        eos_id, start_id = self.backend.eos_token_id, self.config.decoder_start_token_id
        if self.scheme is not LanguageScheme.CODES:
            token = self.extension.codes.get(language_pair.output_language)
            prompt_ids = (
                [self._ids[token]] if token else self.encode([self.build_prompt(language_pair)])[0].tolist()
            )
            return SpecialTokenTemplate((*prefix, *prompt_ids), suffix, (start_id, *prefix), eos_id)
        input_id, output_id = (self._ids[self.extension.codes[language]] for language in language_pair)
        if prefix:
            return SpecialTokenTemplate((input_id,), (eos_id,), (start_id, output_id), eos_id)
        # The original mBART puts the input's language code after EOS.
        return SpecialTokenTemplate((), (eos_id, input_id), (output_id,), eos_id)

    def build_prompt(self, language_pair: LanguagePair) -> str:
        """The text that precedes an input."""
        if self.scheme is LanguageScheme.PROMPT:
            names = [
                Language.get(code).display_name() if tag_is_valid(code) else code for code in language_pair
            ]
            labels = [
                code if name.startswith("Unknown") else name
                for code, name in zip(language_pair, names, strict=True)
            ]
            return "translate {} to {}:".format(*labels)
        if self.scheme is LanguageScheme.OUTPUT_TOKEN:
            return self.extension.codes.get(language_pair.output_language, "")
        return ""

    def get_token_ids(self) -> dict[str, int]:
        # Byte-level vocabularies spell a space as Ġ.
        if "Ġ" in self._ids and "▁" not in self._ids:
            return {token.replace("Ġ", "▁"): token_id for token, token_id in self._ids.items()}
        return self._ids

    def get_token_id(self, token: str) -> int:
        return self._ids[token]

    def find_unknown_characters(self, characters: Sequence[str]) -> list[str]:
        encodings = [self.encode(characters, is_output) for is_output in (False, True)]
        return [
            character
            for index, character in enumerate(characters)
            if any(self.unknown_id in sequences[index] for sequences in encodings)
        ]

    @cached_property
    def _default_affixes(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The special tokens that the backend adds before and after a sentence."""
        ids = self.backend("").input_ids
        eos_index = ids.index(self.backend.eos_token_id)
        return tuple(ids[:eos_index]), tuple(ids[eos_index:])
