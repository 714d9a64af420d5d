"""The Kirundi paper's small model: a GRU encoder-decoder with additive attention (Bahdanau et al. 2014)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import rnn

from fedmt.config.models import BahdanauSettings
from fedmt.models.base import TranslationModel
from fedmt.models.layers import Dropout, compute_smoothed_cross_entropy, pad_sequences
from fedmt.tokenization.batch_sampler import Batch, SpecialTokenTemplate, TokenIds


class Bahdanau(TranslationModel):
    def __init__(self, settings: BahdanauSettings, vocabulary_size: int, seed: int) -> None:
        super().__init__()
        self.settings = settings
        width, embedding_size = settings.width, settings.embedding
        self.shared = nn.Embedding(vocabulary_size, embedding_size)
        self.encoder = nn.GRU(embedding_size, width, batch_first=True, bidirectional=True)
        self.first_state = nn.Linear(width, width)
        self.keys, self.queries = nn.Linear(2 * width, width), nn.Linear(width, width, bias=False)
        self.energy = nn.Linear(width, 1, bias=False)
        self.decoder = nn.GRUCell(embedding_size + 2 * width, width)
        self.readout = nn.Linear(3 * width + embedding_size, embedding_size)
        generator = torch.Generator().manual_seed(seed)
        for name, weight in self.named_parameters():
            if name == "shared.weight":
                nn.init.normal_(weight, std=embedding_size**-0.5, generator=generator)
            elif weight.ndim == 2:
                nn.init.xavier_uniform_(weight, generator=generator)
            else:
                nn.init.zeros_(weight)

    def compute_loss(self, batch: Batch, dropout_seed: int | None = None) -> tuple[Tensor, int]:
        dropout = Dropout(self.settings.dropout, dropout_seed)
        decoder = RecurrentDecoder(self, batch.template, batch.inputs, dropout)
        ids, token_mask = self.pad_batch(batch.outputs, batch.template.decoder_prefix, ())
        embedded_outputs = dropout(self.embed_tokens(ids))
        states = torch.stack([decoder.advance_state(embedded) for embedded in embedded_outputs.unbind(1)], 1)
        labels = ids[token_mask].roll(-1)  # every output starts with EOS
        smoothing = 0.0 if dropout_seed is None else self.settings.label_smoothing
        logits = self.compute_logits(dropout(states[token_mask]))
        return compute_smoothed_cross_entropy(logits, labels, smoothing), len(labels)

    def create_decoder(self, template: SpecialTokenTemplate, inputs: Sequence[TokenIds]) -> RecurrentDecoder:
        return RecurrentDecoder(self, template, inputs, Dropout())

    def is_inner(self, parameter_name: str) -> bool:
        return not parameter_name.startswith(("shared.", "readout."))

    def pad_batch(
        self, sequences: Sequence[TokenIds], prefix: Sequence[int], suffix: Sequence[int]
    ) -> tuple[Tensor, Tensor]:
        ids, token_mask = pad_sequences(sequences, prefix, suffix)
        device = self.shared.weight.device
        return torch.from_numpy(ids).to(device), torch.from_numpy(token_mask).to(device)

    def embed_tokens(self, ids: Tensor) -> Tensor:
        embedded: Tensor = self.shared(ids) * math.sqrt(self.settings.embedding)
        return embedded

    def compute_logits(self, states: Tensor) -> Tensor:
        return functional.linear(self.readout(states).tanh(), self.shared.weight)


class RecurrentDecoder:
    """The decoding state of a batch. The beams of an input share its annotations (the encoder output)."""

    def __init__(
        self, model: Bahdanau, template: SpecialTokenTemplate, inputs: Sequence[TokenIds], dropout: Dropout
    ) -> None:
        ids, token_mask = model.pad_batch(inputs, template.input_prefix, template.input_suffix)
        packed = rnn.pack_padded_sequence(
            dropout(model.embed_tokens(ids)), token_mask.sum(1).cpu(), True, enforce_sorted=False
        )
        encoder_output, final_states = model.encoder(packed)
        self._model, self._padding_mask = model, ~token_mask[:, None]
        self._annotations = dropout(
            rnn.pad_packed_sequence(encoder_output, True, total_length=ids.shape[1])[0]
        )
        self._keys = model.keys(self._annotations)[:, None]
        self._state: Tensor = model.first_state(final_states[1]).tanh()

    def advance_state(self, embedded: Tensor) -> Tensor:
        """Update the hidden state, and return the features that predict the next token."""
        model = self._model
        queries = model.queries(self._state).unflatten(0, (len(self._keys), -1, 1))
        energies = model.energy((self._keys + queries).tanh_())[..., 0].masked_fill(
            self._padding_mask, -math.inf
        )
        decoder_input = torch.cat([embedded, (energies.softmax(2) @ self._annotations).flatten(0, 1)], dim=1)
        self._state = model.decoder(decoder_input, self._state)
        return torch.cat([self._state, decoder_input], dim=1)

    def decode_step(self, tokens: Tensor) -> Tensor:
        return self._model.compute_logits(self.advance_state(self._model.embed_tokens(tokens)))

    def reorder_cache(self, input_indices: Tensor, row_indices: Tensor) -> None:
        self._state = self._state[row_indices]
        if len(input_indices) < len(self._keys):
            self._padding_mask, self._annotations, self._keys = (
                tensor[input_indices] for tensor in (self._padding_mask, self._annotations, self._keys)
            )
