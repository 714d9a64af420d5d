"""Batched decoding of sentences that are ready for the model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from fedmt.compute.hardware import map_in_threads
from fedmt.config.schema import BatchSize, Hardware
from fedmt.core.language_pair import LanguagePair
from fedmt.core.normalization import normalize_text
from fedmt.inference.beam_search import Constraint, Hypothesis, run_beam_search
from fedmt.inference.constraints import LengthPrior, RepetitionLimit, RequiredTokens, TokenClasses
from fedmt.models.base import TranslationModel
from fedmt.tokenization.batch_sampler import SpecialTokenTemplate, TokenIds, split_into_batches
from fedmt.tokenization.tokenizer import TextTokenizer

# Models are trained on sentences, and omit parts of much longer inputs.
MAX_INPUT_TOKENS = 256
_MAX_TOKENS_PER_BATCH = 12_000
_MAX_LOGITS_PER_STEP = 2**26
_MIN_SPLIT_ROWS = 16


class Prompt(NamedTuple):
    text: str  # normalized
    required_ids: tuple[int, ...] = ()


class Generation(NamedTuple):
    hypotheses: list[Hypothesis]  # at least one, the best first, and without EOS
    is_truncated: bool = False
    has_unknown_tokens: bool = False


@dataclass(frozen=True)
class Generator:
    model: TranslationModel
    tokenizer: TextTokenizer
    language_pair: LanguagePair
    hardware: Hardware

    @cached_property
    def template(self) -> SpecialTokenTemplate:
        return self.tokenizer.get_template(self.language_pair)

    @cached_property
    def device(self) -> torch.device:
        return next(self.model.parameters()).device

    @cached_property
    def _token_classes(self) -> TokenClasses:
        return TokenClasses.from_tokenizer(self.tokenizer, self.template.eos_id, self.device)

    def is_too_long(self, text: str) -> bool:
        max_tokens = min(MAX_INPUT_TOKENS, self.tokenizer.max_sequence_length)
        byte_count = len(text.encode(errors="replace"))
        return (
            byte_count >= max_tokens and len(self.tokenizer.encode([normalize_text(text)]).ids) > max_tokens
        )

    def generate_hypotheses(
        self, prompts: Sequence[Prompt], beam_size: int, hypothesis_count: int = 1, allows_loops: bool = False
    ) -> list[Generation]:
        unique_prompts = list(dict.fromkeys(prompts))
        inputs = self.tokenizer.encode(prompt.text for prompt in unique_prompts)
        suppressed_ids = [
            token for token in self.tokenizer.suppressed_ids if token not in self.template.decoder_prefix[1:]
        ]

        def decode_batch(rows: TokenIds) -> dict[Prompt, Generation]:
            batch, batch_prompts = inputs.select_rows(rows), [unique_prompts[row] for row in rows]
            constraints: list[Constraint] = (
                []
                if allows_loops
                else [RepetitionLimit(batch, self.device), LengthPrior(batch, self._token_classes)]
            )
            if any(required_ids := [prompt.required_ids for prompt in batch_prompts]):
                constraints.append(RequiredTokens(batch, required_ids, self._token_classes))
            results = run_beam_search(
                self.model,
                self.template,
                batch,
                beam_size,
                suppressed_ids,
                self.tokenizer.max_sequence_length,
                constraints,
                hypothesis_count,
            )
            return dict(
                zip(batch_prompts, map(self._create_generation, batch, results, strict=True), strict=True)
            )

        generations = dict.fromkeys(unique_prompts, Generation([Hypothesis(0, [])]))
        batches = self._plan_batches(np.diff(inputs.offsets), beam_size)
        if len(batches) == 1 and len(batches[0]) >= _MIN_SPLIT_ROWS and not allows_loops:
            batches = np.array_split(batches[0], 2)[::-1]  # for a second core
        for batch_generations in map_in_threads(self.hardware, decode_batch, batches):
            generations |= batch_generations
        return [generations[prompt] for prompt in prompts]

    def decode_best(self, generations: Sequence[Generation]) -> list[str]:
        texts = self.tokenizer.decode([generation.hypotheses[0].ids for generation in generations])
        return list(map(normalize_text, texts))

    def _plan_batches(self, lengths: TokenIds, beam_size: int) -> list[TokenIds]:
        """The rows of each batch, the longest inputs first. Empty inputs are omitted."""
        sorted_rows = np.argsort(lengths, kind="stable")[np.count_nonzero(lengths == 0) :]
        if not len(sorted_rows):
            return []
        # With a large vocabulary, the logits limit the batch size before the token count does.
        max_tokens = min(_MAX_TOKENS_PER_BATCH, 8 * _MAX_LOGITS_PER_STEP // self.tokenizer.size)
        batch_size = BatchSize(tokens=max(1, max_tokens // max(beam_size, 4)))
        return [
            sorted_rows[span] for span in reversed(split_into_batches(lengths[sorted_rows] + 2, batch_size))
        ]

    def _create_generation(self, input_ids: TokenIds, hypotheses: list[Hypothesis]) -> Generation:
        eos_id, unknown_id = self.template.eos_id, self.tokenizer.unknown_id
        hypotheses = hypotheses or [Hypothesis(-math.inf, [])]  # a model with NaN weights scores none
        return Generation(
            [Hypothesis(score, ids[:-1] if ids[-1:] == [eos_id] else ids) for score, ids in hypotheses],
            is_truncated=hypotheses[0].ids[-1:] != [eos_id],
            has_unknown_tokens=unknown_id is not None and unknown_id in input_ids,
        )
