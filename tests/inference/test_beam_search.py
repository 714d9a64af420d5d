"""Beam search, compared with a reference implementation."""

import numpy as np
import torch
from support import encode_input

from fedmt.corpus.demo import generate_demo_pairs
from fedmt.inference.beam_search import compute_length_limit, run_beam_search
from fedmt.tokenization.vocabulary import EOS_ID

SOURCES = [source for source, _ in generate_demo_pairs("target")[:24]]


def run_reference_beam_search(generator, upstream_model, source, beam_size):
    """One sentence at a time, with no cache, on the upstream model."""
    inputs = torch.tensor([encode_input(generator, source)])
    active_hypotheses, best = [(0.0, [EOS_ID])], (-np.inf, None)
    for length in range(1, compute_length_limit(inputs.shape[1] - 2) + 1):
        candidates = []
        for score, ids in active_hypotheses:
            log_probabilities = (
                upstream_model(inputs, decoder_input_ids=torch.tensor([ids])).logits[0, -1].log_softmax(0)
            )
            log_probabilities[generator.tokenizer.suppressed_ids + [EOS_ID] * (length == 1)] = -np.inf
            candidates += [
                (score + float(token_score), [*ids, int(token)])
                for token_score, token in zip(*log_probabilities.topk(beam_size), strict=True)
            ]
        top_candidates = sorted(candidates, reverse=True)[:beam_size]
        best = max([best, *((score / length, ids[1:]) for score, ids in top_candidates if ids[-1] == EOS_ID)])
        active_hypotheses = [(score, ids) for score, ids in top_candidates if ids[-1] != EOS_ID]
        if not active_hypotheses or active_hypotheses[0][0] / (length + 1) <= best[0]:
            break
    return best[1]


@torch.no_grad()
def test_batched_cached_beam_search_matches_the_reference(generator, upstream_model):
    inputs, suppressed_ids = (
        list(generator.tokenizer.encode(SOURCES[:8])),
        generator.tokenizer.suppressed_ids,
    )
    hypotheses, greedy_hypotheses = (
        [
            best.ids
            for (best,) in run_beam_search(
                generator.model, generator.template, inputs, beam_size, suppressed_ids, 999
            )
        ]
        for beam_size in (4, 1)
    )
    assert hypotheses == [
        run_reference_beam_search(generator, upstream_model, source, 4) for source in SOURCES[:8]
    ]
    assert hypotheses != greedy_hypotheses
