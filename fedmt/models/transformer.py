"""The default model: a pre-norm Transformer with tied embeddings.

Its weights are those of transformers' `M2M100Model`. It is reimplemented here because that class
spends most of a small model's time on padding, dropout and Python overhead.
"""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from fedmt.config.models import TransformerSettings
from fedmt.models.base import TranslationModel
from fedmt.models.layers import (
    Dropout,
    PackedSequences,
    build_causal_mask,
    build_position_table,
    compute_attention,
    compute_smoothed_cross_entropy,
)
from fedmt.tokenization.batch_sampler import Batch, SpecialTokenTemplate, TokenIds
from fedmt.tokenization.vocabulary import UNK_ID

AttentionFunction = Callable[["Attention", Tensor], Tensor]


class Attention(nn.Module):
    """Projections of the same input are fused into one matrix, whose name lists them."""

    def __init__(self, settings: TransformerSettings, is_cross_attention: bool) -> None:
        super().__init__()
        self.heads, width = settings.heads, settings.width
        if is_cross_attention:
            self.q_proj, self.kv_proj = nn.Linear(width, width), nn.Linear(width, 2 * width)
        else:
            self.qkv_proj = nn.Linear(width, 3 * width)
        self.out_proj = nn.Linear(width, width)

    def apply_self_attention(self, hidden: Tensor, packed: PackedSequences, mask: Tensor) -> Tensor:
        queries, keys, values = packed.pad_projections(self.qkv_proj(hidden), 3)
        return packed.remove_padding(compute_attention(queries, keys, values, mask), hidden)

    def apply_cross_attention(
        self, hidden: Tensor, packed: PackedSequences, encoder_output: Tensor, packed_inputs: PackedSequences
    ) -> Tensor:
        (queries,) = packed.pad_projections(self.q_proj(hidden), 1)
        keys, values = packed_inputs.pad_projections(self.kv_proj(encoder_output), 2)
        return packed.remove_padding(compute_attention(queries, keys, values, packed_inputs.mask), hidden)


class TransformerLayer(nn.Module):
    def __init__(self, settings: TransformerSettings, is_decoder: bool) -> None:
        super().__init__()
        self.self_attn = Attention(settings, is_cross_attention=False)
        self.self_attn_layer_norm = nn.LayerNorm(settings.width)
        if is_decoder:
            self.encoder_attn = Attention(settings, is_cross_attention=True)
            self.encoder_attn_layer_norm = nn.LayerNorm(settings.width)
        self.fc1 = nn.Linear(settings.width, settings.feed_forward)
        self.fc2 = nn.Linear(settings.feed_forward, settings.width)
        self.final_layer_norm = nn.LayerNorm(settings.width)

    def forward(
        self,
        hidden: Tensor,
        self_attention: AttentionFunction,
        cross_attention: AttentionFunction | None,
        dropout: Dropout,
    ) -> Tensor:
        attention_output = self_attention(self.self_attn, self.self_attn_layer_norm(hidden))
        hidden = dropout.add_to_residual(hidden, self.self_attn.out_proj(attention_output))
        if cross_attention:
            attention_output = cross_attention(self.encoder_attn, self.encoder_attn_layer_norm(hidden))
            hidden = dropout.add_to_residual(hidden, self.encoder_attn.out_proj(attention_output))
        return dropout.add_to_residual(hidden, self.fc2(self.fc1(self.final_layer_norm(hidden)).relu_()))


class LayerStack(nn.Module):
    def __init__(self, settings: TransformerSettings, is_decoder: bool) -> None:
        super().__init__()
        self.layers = nn.ModuleList(TransformerLayer(settings, is_decoder) for _ in range(settings.layers))
        self.layer_norm = nn.LayerNorm(settings.width)

    def forward(
        self,
        hidden: Tensor,
        self_attention: AttentionFunction,
        cross_attention: AttentionFunction | None,
        dropout: Dropout,
    ) -> Tensor:
        hidden = dropout(hidden)
        for layer in self.layers:
            hidden = layer(hidden, self_attention, cross_attention, dropout)
        normalized: Tensor = self.layer_norm(hidden)
        return normalized


class Transformer(TranslationModel):
    def __init__(self, settings: TransformerSettings, vocabulary_size: int, seed: int) -> None:
        super().__init__()
        self.settings = settings
        self.shared = nn.Embedding(vocabulary_size, settings.width)
        self.encoder = LayerStack(settings, is_decoder=False)
        self.decoder = LayerStack(settings, is_decoder=True)
        generator = torch.Generator().manual_seed(seed)
        nn.init.normal_(self.shared.weight, std=settings.width**-0.5, generator=generator)
        for name, weight in self.get_transformers_weights().items():
            if name.endswith(".bias"):
                nn.init.zeros_(weight)
            elif weight.ndim == 2 and name != "shared.weight":
                nn.init.xavier_uniform_(weight, generator=generator)

    def get_transformers_weights(self) -> dict[str, Tensor]:
        """Views of the parameters under M2M100's names."""
        weights = {}
        for name, value in self.state_dict().items():
            fused_letters = next((letters for letters in ("qkv", "kv") if f".{letters}_proj." in name), None)
            if fused_letters is None:
                weights[name] = value
                continue
            for letter, chunk in zip(fused_letters, value.chunk(len(fused_letters)), strict=True):
                weights[name.replace(f".{fused_letters}_", f".{letter}_")] = chunk
        return weights

    def compute_loss(self, batch: Batch, dropout_seed: int | None = None) -> tuple[Tensor, int]:
        dropout = Dropout(self.settings.dropout, dropout_seed, self.settings.word_dropout)
        packed_inputs, encoder_output = self.encode_inputs(batch.template, batch.inputs, dropout)
        packed_outputs = self.pack_sequences(batch.outputs, batch.template.decoder_prefix, ())
        causal_mask = build_causal_mask(packed_outputs.padded_length, encoder_output.device)
        hidden = self.decoder(
            self.embed_tokens(
                dropout.drop_words(packed_outputs, UNK_ID),
                packed_outputs.positions,
                packed_outputs.padded_length,
            ),
            lambda attention, states: attention.apply_self_attention(states, packed_outputs, causal_mask),
            lambda attention, states: attention.apply_cross_attention(
                states, packed_outputs, encoder_output, packed_inputs
            ),
            dropout,
        )
        # Every output starts with EOS, so the next packed token is always the label.
        labels = packed_outputs.ids[: packed_outputs.token_count].roll(-1)
        smoothing = 0.0 if dropout_seed is None else self.settings.label_smoothing
        loss = compute_smoothed_cross_entropy(self.compute_logits(hidden), labels, smoothing)
        return loss, packed_outputs.token_count

    def create_decoder(self, template: SpecialTokenTemplate, inputs: Sequence[TokenIds]) -> CachedDecoder:
        return CachedDecoder(self, *self.encode_inputs(template, inputs, Dropout()))

    def is_inner(self, parameter_name: str) -> bool:
        return ".layers." in parameter_name

    def encode_inputs(
        self, template: SpecialTokenTemplate, inputs: Sequence[TokenIds], dropout: Dropout
    ) -> tuple[PackedSequences, Tensor]:
        packed_inputs = self.pack_sequences(inputs, template.input_prefix, template.input_suffix)
        return packed_inputs, self.encoder(
            self.embed_tokens(
                dropout.drop_words(packed_inputs, UNK_ID),
                packed_inputs.positions,
                packed_inputs.padded_length,
            ),
            lambda attention, states: attention.apply_self_attention(
                states, packed_inputs, packed_inputs.mask
            ),
            None,
            dropout,
        )

    def pack_sequences(
        self, sequences: Sequence[TokenIds], prefix: Sequence[int], suffix: Sequence[int]
    ) -> PackedSequences:
        return PackedSequences(sequences, prefix, suffix, self.settings.heads, self.shared.weight.device)

    def embed_tokens(self, ids: Tensor, positions: Tensor, padded_length: int) -> Tensor:
        width, weight = self.settings.width, self.shared.weight
        table = build_position_table(
            max(256, 1 << padded_length.bit_length()), width, weight.dtype, weight.device
        )
        return table.index_select(0, positions).add(self.shared(ids), alpha=math.sqrt(width))

    def compute_logits(self, hidden: Tensor) -> Tensor:
        return functional.linear(hidden, self.shared.weight)


class CachedDecoder:
    """Decoding with a KV cache. The beams of an input share its cross-attention keys and values."""

    def __init__(self, model: Transformer, packed_inputs: PackedSequences, encoder_output: Tensor) -> None:
        self._model, self._position = model, 0
        self._mask = packed_inputs.mask.unflatten(0, (packed_inputs.sequence_count, -1))
        self._dropout = Dropout()
        self._row_indices: Tensor | None = None
        # Indexed by position, then row, so that reordering the beams and appending a position are one copy.
        self._self_attention_cache: dict[Attention, Tensor] = {}
        self._cross_attention_cache: dict[Attention, Tensor] = {}
        for attention in model.decoder.modules():
            if isinstance(attention, Attention) and hasattr(attention, "kv_proj"):
                cache = torch.stack(packed_inputs.pad_projections(attention.kv_proj(encoder_output), 2), 1)
                self._cross_attention_cache[attention] = cache.unflatten(
                    0, (packed_inputs.sequence_count, -1)
                )

    def decode_step(self, tokens: Tensor) -> Tensor:
        hidden = self._model.embed_tokens(tokens, tokens.new_tensor([self._position]), self._position + 1)
        hidden = self._model.decoder(
            hidden, self._apply_self_attention, self._apply_cross_attention, self._dropout
        )
        self._position += 1
        return self._model.compute_logits(hidden)

    def reorder_cache(self, input_indices: Tensor, row_indices: Tensor) -> None:
        self._row_indices = row_indices
        if len(input_indices) < len(self._mask):
            self._mask = self._mask.index_select(0, input_indices)
            self._cross_attention_cache = {
                attention: cache.index_select(0, input_indices)
                for attention, cache in self._cross_attention_cache.items()
            }

    def _apply_self_attention(self, attention: Attention, hidden: Tensor) -> Tensor:
        projected = (
            attention.qkv_proj(hidden).float().view(len(hidden), 3, attention.heads, -1).transpose(1, 2)
        )
        cache = projected.new_empty(self._position + 1, *projected[:, :, 1:].shape)
        cache[-1] = projected[:, :, 1:]
        if self._row_indices is not None:
            torch.index_select(self._self_attention_cache[attention], 1, self._row_indices, out=cache[:-1])
        self._self_attention_cache[attention] = cache
        keys, values = cache.flatten(1, 2).permute(2, 1, 0, 3)
        attention_output = compute_attention(
            projected[:, :, :1].flatten(0, 1), keys, values, keys.new_zeros(())
        )
        return attention_output.view(hidden.shape).to(hidden.dtype)

    def _apply_cross_attention(self, attention: Attention, hidden: Tensor) -> Tensor:
        keys, values = self._cross_attention_cache[attention].flatten(0, 1).unbind(1)
        queries = attention.q_proj(hidden).float().view(len(self._mask), -1, attention.heads, keys.shape[2])
        attention_output = compute_attention(
            queries.transpose(1, 2).flatten(0, 1), keys, values, self._mask.flatten(0, 1)
        )
        attention_output = attention_output.view(len(queries), attention.heads, *attention_output.shape[1:])
        return attention_output.transpose(1, 2).reshape(hidden.shape).to(hidden.dtype)
