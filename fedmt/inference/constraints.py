"""Constraints on beam search: no loops, and tokens that a translation must contain."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import regex
import torch
from torch import Tensor

from fedmt.tokenization.batch_sampler import TokenIds
from fedmt.tokenization.tokenizer import TextTokenizer

_NGRAM_SIZE = 4
_FREE_LENGTH_RATIO, _FREE_EXTRA_TOKENS = 1.5, 10
_EXCESS_TOKEN_COST = 0.15  # in nats, per token beyond that length
_REQUIRED_TOKEN_BONUS = 4.0  # in nats, which keeps a hypothesis that has paid for the token in the beam
_OVERDUE_COST = 0.2  # in nats, per token beyond the required token's position in the input
_OVERDUE_MARGIN = 4  # in tokens
_EARLY_END_COST = 3.0

_WORD_CONTINUATION_PATTERN = regex.compile(r"[\p{Lu}\p{Ll}\p{M}\d]|<0x")
_SENTENCE_END_PATTERN = regex.compile(r"▁?\p{STerm}+")


class RepetitionLimit:
    """An n-gram may occur only as often as the input's most frequent n-gram does."""

    def __init__(self, inputs: Sequence[TokenIds], device: torch.device) -> None:
        self._limits = torch.tensor([_count_top_ngram(ids.tolist()) for ids in inputs], device=device)

    def adjust_scores(self, log_probabilities: Tensor, hypotheses: Tensor, input_indices: Tensor) -> None:
        if hypotheses.shape[1] < _NGRAM_SIZE:
            return
        ngrams, vocabulary_size = hypotheses.unfold(1, _NGRAM_SIZE, 1), log_probabilities.shape[1]
        is_match = (ngrams[:, :, :-1] == hypotheses[:, None, 1 - _NGRAM_SIZE :]).all(2)
        rows, columns = is_match.nonzero(as_tuple=True)
        if len(rows):
            cells, counts = (rows * vocabulary_size + ngrams[rows, columns, -1]).unique(return_counts=True)
            is_banned = counts >= self._limits[input_indices[cells // vocabulary_size]]
            log_probabilities.view(-1).index_fill_(0, cells[is_banned], -math.inf)


def _count_top_ngram(ids: list[int]) -> int:
    ngrams = zip(*(ids[offset:] for offset in range(_NGRAM_SIZE)), strict=False)
    return max(Counter(ngrams).values(), default=1)


@dataclass(frozen=True)
class TokenClasses:
    is_continuation: Tensor  # whether a token would extend the word or number before it
    digit_ids: Tensor
    end_ids: Tensor  # EOS and sentence-final punctuation

    @classmethod
    def from_tokenizer(cls, tokenizer: TextTokenizer, eos_id: int, device: torch.device) -> Self:
        token_ids = tokenizer.get_token_ids().items()
        is_continuation = torch.zeros(tokenizer.size, dtype=torch.bool)
        is_continuation[[index for token, index in token_ids if _WORD_CONTINUATION_PATTERN.match(token)]] = (
            True
        )
        digit_ids = [
            index
            for token, index in token_ids
            if not token.isalpha() and regex.search(r"^<0x3\d>|^(?!<0x).*\d", token)
        ]
        end_ids = [eos_id, *(index for token, index in token_ids if _SENTENCE_END_PATTERN.fullmatch(token))]
        return cls(
            is_continuation.to(device),
            *(torch.tensor(ids, dtype=torch.long, device=device) for ids in (digit_ids, end_ids)),
        )


class LengthPrior:
    """Far beyond the input's length, any token but a sentence's end has a growing cost."""

    def __init__(self, inputs: Sequence[TokenIds], classes: TokenClasses) -> None:
        free_lengths = [_FREE_LENGTH_RATIO * len(ids) + _FREE_EXTRA_TOKENS for ids in inputs]
        self._free_lengths, self._end_ids = classes.end_ids.new_tensor(free_lengths), classes.end_ids
        self._min_free_length = min(free_lengths)

    def adjust_scores(self, log_probabilities: Tensor, hypotheses: Tensor, input_indices: Tensor) -> None:
        if (length := hypotheses.shape[1]) > self._min_free_length:
            costs = _EXCESS_TOKEN_COST * (length - self._free_lengths[input_indices, None]).clamp_min(0)
            log_probabilities.sub_(costs)[:, self._end_ids] += costs


class RequiredTokens:
    """Each output has its required tokens exactly as often as listed, each as a whole word.

    The model chooses their positions. The cost of delaying one grows once the output has passed its position
    in the input, and a sentence cannot end before it. An output with a required digit has no other digit.
    """

    def __init__(
        self, inputs: Sequence[TokenIds], required: Sequence[Sequence[int]], classes: TokenClasses
    ) -> None:
        device, self._classes = classes.end_ids.device, classes
        token_ids = sorted({token for tokens in required for token in tokens})
        counts = [[tokens.count(token) for token in token_ids] for tokens in required]
        depth = max(map(max, counts)) + 1
        self._token_ids, self._counts = (
            torch.tensor(values, device=device) for values in (token_ids, counts)
        )
        self._positions = torch.tensor(
            [[_list_positions(ids.tolist(), token, depth) for token in token_ids] for ids in inputs],
            device=device,
        )
        self._has_digit = (torch.isin(self._token_ids, classes.digit_ids) & (self._counts > 0)).any(1)

    def adjust_scores(self, log_probabilities: Tensor, hypotheses: Tensor, input_indices: Tensor) -> None:
        rows = self._counts[input_indices].any(1).nonzero()[:, 0]
        scores, hypotheses, input_indices = log_probabilities[rows], hypotheses[rows], input_indices[rows]
        classes, counts, length = self._classes, self._counts[input_indices], hypotheses.shape[1]
        occurrences = (hypotheses[:, :, None] == self._token_ids) & (counts[:, None] > 0)
        emitted_counts = occurrences.sum(1).minimum(counts)
        is_pending = emitted_counts < counts
        has_pending = is_pending.any(1, keepdim=True)
        token_scores, end_scores = scores[:, self._token_ids], scores[:, classes.end_ids]

        positions = self._positions[input_indices].gather(2, emitted_counts[:, :, None])[:, :, 0]
        delays = (length - _OVERDUE_MARGIN - positions).clamp_min(0) * is_pending
        # Where the model would end the sentence, a pending token comes instead.
        fallback_scores = end_scores.amax(1, keepdim=True) - _EARLY_END_COST - _REQUIRED_TOKEN_BONUS
        token_scores = token_scores.maximum(fallback_scores) + _REQUIRED_TOKEN_BONUS
        scores -= _OVERDUE_COST * delays.amax(1, keepdim=True)
        scores[:, classes.end_ids] = end_scores.masked_fill(has_pending, -math.inf)
        scores[self._has_digit[input_indices].nonzero(), classes.digit_ids] = -math.inf
        if length:
            scores.masked_fill_(occurrences[:, -1].any(1, keepdim=True) & classes.is_continuation, -math.inf)
        scores[:, self._token_ids] = torch.where(
            counts > 0, token_scores.masked_fill(~is_pending, -math.inf), scores[:, self._token_ids]
        )
        if not length:  # so that a complete hypothesis has no net bonus
            scores -= _REQUIRED_TOKEN_BONUS * counts.sum(1, keepdim=True)
        log_probabilities[rows] = scores


def _list_positions(ids: list[int], token: int, count: int) -> list[int]:
    return ([index for index, other in enumerate(ids) if other == token] + [len(ids)] * count)[:count]
