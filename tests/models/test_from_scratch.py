"""The Transformer, compared with transformers' M2M100, and the Bahdanau model."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from support import encode_input

from fedmt.config.models import BahdanauSettings, TransformerSettings
from fedmt.corpus.demo import generate_demo_pairs
from fedmt.inference.beam_search import run_beam_search
from fedmt.models.bahdanau import Bahdanau
from fedmt.models.flat_parameters import FlatParameters
from fedmt.models.transformer import Transformer
from fedmt.tokenization.batch_sampler import Batch, SpecialTokenTemplate
from fedmt.tokenization.vocabulary import EOS_ID, PAD_ID

SOURCES, REFERENCES = map(list, zip(*generate_demo_pairs("target")[:24], strict=True))
TEMPLATE = SpecialTokenTemplate((4,), (EOS_ID,), (EOS_ID,), EOS_ID)


def pad_rows(rows, padding_value):
    return torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, rows)), True, padding_value)


# Edge cases: sequences of equal length need no padding, and a total of 32 tokens needs no filler.
@pytest.mark.parametrize(
    "sources", [SOURCES, [SOURCES[0] * 3] * 2, ["1" * 29]], ids=["mixed", "equal", "full"]
)
def test_transformer_loss_and_gradient_match_m2m100(sources, generator, upstream_model):
    tokenizer, model = generator.tokenizer, generator.model
    batch = Batch(
        generator.template,
        list(tokenizer.encode(sources)),
        list(tokenizer.encode(REFERENCES[: len(sources)])),
    )
    inputs = pad_rows([encode_input(generator, source) for source in sources], PAD_ID)
    labels = pad_rows([[*ids.tolist(), EOS_ID] for ids in batch.outputs], -100)
    expected = upstream_model(inputs, inputs != PAD_ID, labels=labels).loss
    upstream_model.zero_grad()
    expected.backward()

    flat = FlatParameters(model)
    loss, token_count = model.compute_loss(batch)

    assert token_count == (labels >= 0).sum()
    torch.testing.assert_close(loss, expected)
    flat.load_values(flat.compute_gradient(loss))
    torch.testing.assert_close(
        model.get_transformers_weights(),
        {name: parameter.grad for name, parameter in upstream_model.model.named_parameters()},
    )


def generate_batch(vocabulary_size):
    generator = np.random.default_rng(0)
    return Batch(
        TEMPLATE,
        *(
            [generator.integers(5, vocabulary_size, length) for length in generator.integers(1, 25, 9)]
            for _ in range(2)
        ),
    )


def test_bfloat16_gives_nearly_the_same_gradient():
    gradients = []
    for dtype in (torch.float32, torch.bfloat16):
        flat = FlatParameters(model := Transformer(TransformerSettings(), 500, seed=0).to(dtype))
        gradients.append(
            flat.compute_gradient(model.compute_loss(generate_batch(500), dropout_seed=1)[0]).float()
        )
    assert 0 < (gradients[0] - gradients[1]).norm() < 0.06 * gradients[0].norm()


def test_bahdanau_has_the_papers_parameter_count():
    assert len(
        FlatParameters(Bahdanau(BahdanauSettings(), BahdanauSettings().vocabulary, 0))
    ) == pytest.approx(4.8e6, rel=0.01)


@torch.no_grad()
def test_bahdanau_loss_and_beam_search_are_independent_of_batching():
    model, batch = Bahdanau(BahdanauSettings(width=16, embedding=8), 12, seed=0), generate_batch(12)
    total_loss = 0
    for source, output in zip(batch.inputs, batch.outputs, strict=True):
        decoder, ids = model.create_decoder(TEMPLATE, [source]), [EOS_ID, *output, EOS_ID]
        total_loss -= sum(
            decoder.decode_step(torch.tensor([previous_token]))[0].log_softmax(0)[next_token]
            for previous_token, next_token in pairwise(ids)
        )
    loss, token_count = model.compute_loss(batch)
    assert float(loss) * token_count == pytest.approx(float(total_loss), rel=1e-5)
    batched_hypotheses = [
        best.ids for (best,) in run_beam_search(model, TEMPLATE, batch.inputs, 3, [0, 1], 12)
    ]
    assert batched_hypotheses == [
        run_beam_search(model, TEMPLATE, [source], 3, [0, 1], 12)[0][0].ids for source in batch.inputs
    ]
