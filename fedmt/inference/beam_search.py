"""Beam search over any model's decoder. A beam size of 1 is greedy decoding."""

import math
from bisect import insort
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from fedmt.models.base import TranslationModel
from fedmt.tokenization.batch_sampler import SpecialTokenTemplate, TokenIds

_COLUMNS_PER_GROUP = 50
_TRUNCATION_COST = 100  # so that any complete hypothesis outranks a truncated one


class Hypothesis(NamedTuple):
    score: float  # the log-probability per token, with the constraints' costs
    ids: list[int]  # ends with EOS, unless it was truncated at the length limit


class Constraint(Protocol):
    def adjust_scores(self, log_probabilities: Tensor, hypotheses: Tensor, input_indices: Tensor) -> None:
        """Modify the next token's scores in place. `input_indices` has the input of each row."""


def compute_length_limit(input_length: int) -> int:
    """Far above the length of any real translation: it only stops a model that repeats itself."""
    return 3 * input_length + 16


@torch.inference_mode()
def run_beam_search(
    model: TranslationModel,
    template: SpecialTokenTemplate,
    inputs: Sequence[TokenIds],
    beam_size: int,
    suppressed_ids: list[int],
    max_sequence_length: int,
    constraints: Sequence[Constraint] = (),
    hypothesis_count: int = 1,
) -> list[list[Hypothesis]]:
    """For each input, up to `hypothesis_count` hypotheses, the best first."""
    decoder, eos_id = model.create_decoder(template, inputs), template.eos_id
    device = next(model.parameters()).device
    results: list[list[Hypothesis]] = [[] for _ in inputs]
    # The score that a hypothesis must exceed to be among an input's results.
    thresholds = torch.full((len(inputs),), -math.inf, device=device)
    length_limits = torch.tensor(
        [min(compute_length_limit(len(ids)), max_sequence_length) for ids in inputs], device=device
    )
    active_inputs = torch.arange(len(inputs), device=device)
    scores = torch.zeros(len(inputs), 1, device=device)
    hypotheses = torch.full((len(inputs), 1), template.decoder_prefix[-1], device=device)
    always_suppressed, initially_suppressed = (
        torch.tensor(ids, dtype=torch.long, device=device)
        for ids in (suppressed_ids, [*suppressed_ids, eos_id])
    )

    while len(active_inputs):
        length, (input_count, beam_count) = hypotheses.shape[1], scores.shape
        log_probabilities = decoder.decode_step(hypotheses[:, -1]).log_softmax(dim=1, dtype=torch.float32)
        log_probabilities.index_fill_(1, always_suppressed if length > 1 else initially_suppressed, -math.inf)
        for constraint in constraints:
            constraint.adjust_scores(
                log_probabilities, hypotheses[:, 1:], active_inputs.repeat_interleave(beam_count)
            )
        token_scores, candidate_tokens = _select_top_k(log_probabilities, beam_size)
        candidate_scores = token_scores.view(input_count, beam_count, beam_size) + scores[:, :, None]
        scores, candidate_indices = candidate_scores.flatten(1).topk(beam_size)
        first_rows = beam_count * torch.arange(input_count, device=device)[:, None]
        parent_rows = candidate_indices // beam_size + first_rows
        tokens = candidate_tokens.view(input_count, -1).gather(1, candidate_indices)

        is_finished = (tokens == eos_id) | (length >= length_limits[active_inputs, None])
        finished_scores = scores.masked_fill(~is_finished, -math.inf).div_(length)
        finished_scores -= _TRUNCATION_COST * (tokens != eos_id)
        rows, beams = (finished_scores > thresholds[active_inputs, None]).nonzero(as_tuple=True)
        if len(rows):
            finished_ids = torch.cat([hypotheses[parent_rows[rows, beams], 1:], tokens[rows, beams, None]], 1)
            indices, finished = active_inputs[rows].tolist(), finished_scores[rows, beams].tolist()
            for index, score, ids in zip(indices, finished, finished_ids.tolist(), strict=True):
                insort(results[index], Hypothesis(score, ids), key=lambda hypothesis: -hypothesis.score)
                del results[index][hypothesis_count:]
            full_indices = [index for index in indices if len(results[index]) == hypothesis_count]
            thresholds[full_indices] = thresholds.new_tensor(
                [results[index][-1].score for index in full_indices]
            )

        # An input is complete once no active hypothesis could enter its results by ending at the next token.
        scores = scores.masked_fill(is_finished, -math.inf)
        remaining = (scores.amax(dim=1) / (length + 1) > thresholds[active_inputs]).nonzero()[:, 0]
        active_inputs, scores = active_inputs[remaining], scores[remaining]
        row_indices = parent_rows[remaining].flatten()
        hypotheses = torch.cat([hypotheses[row_indices], tokens[remaining].reshape(-1, 1)], dim=1)
        decoder.reorder_cache(remaining, row_indices)
    return results


def _select_top_k(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Row-wise `topk`, several times faster: only the column groups with the highest maxima are sorted."""
    row_count, column_count = scores.shape
    group_count = column_count // _COLUMNS_PER_GROUP
    if group_count < k:
        return scores.topk(k)
    grouped_count = _COLUMNS_PER_GROUP * group_count
    grouped_scores = scores[:, :grouped_count].view(row_count, _COLUMNS_PER_GROUP, group_count)
    top_groups = grouped_scores.amax(1).topk(k).indices
    top_columns = top_groups[:, :, None] + group_count * torch.arange(
        _COLUMNS_PER_GROUP, device=scores.device
    )
    ungrouped_columns = torch.arange(grouped_count, column_count, device=scores.device).expand(row_count, -1)
    candidates = torch.cat([top_columns.flatten(1), ungrouped_columns], dim=1)
    values, indices = scores.gather(1, candidates).topk(k)
    return values, candidates.gather(1, indices)
