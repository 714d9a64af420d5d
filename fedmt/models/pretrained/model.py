"""A transformers seq2seq model, fine-tuned in full or with LoRA."""

import os
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutput

from fedmt.config.models import Lora
from fedmt.config.schema import Hardware
from fedmt.errors import FedmtError
from fedmt.models.base import TranslationModel
from fedmt.models.layers import compute_smoothed_cross_entropy, pad_sequences
from fedmt.models.pretrained import hub
from fedmt.models.pretrained.added_embeddings import AddedEmbeddings
from fedmt.models.pretrained.tokenizer import PretrainedTokenizer
from fedmt.tokenization.batch_sampler import Batch, SpecialTokenTemplate, TokenIds

# A forward pass registers a hook on the model, and seeds the global random generator.
_forward_lock = threading.Lock()
# oneDNN caches a kernel per shape, and padded batches seldom repeat a shape. A thousand kernels, allocated
# between large freed buffers, would fragment the heap and retain gigabytes.
_KERNEL_CACHE_LIMITS = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "64", "LRU_CACHE_CAPACITY": "64"}


class PretrainedModel(TranslationModel):
    def __init__(self, tokenizer: PretrainedTokenizer, hardware: Hardware, seed: int) -> None:
        super().__init__()
        self.settings = settings = tokenizer.settings
        for variable, capacity in _KERNEL_CACHE_LIMITS.items():
            os.environ.setdefault(variable, capacity)
        config = hub.load_model_config(settings)
        # A dropped layer has no gradient, and clients would drop different layers.
        config.update(
            {name: 0.0 for name in ("encoder_layerdrop", "decoder_layerdrop") if hasattr(config, name)}
        )
        # On a CPU, fused attention in bfloat16 is ten times slower than eager attention.
        options = {"attn_implementation": "eager"} if hardware.device == "cpu" else {}
        self.network = hub.load_model(settings, config=config, **options)
        # Loading makes Marian's fixed position table trainable, but saving omits it.
        for name, parameter in self.network.named_parameters():
            parameter.requires_grad_(name not in (self.network._keys_to_ignore_on_save or ()))
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            added_rows = _initialize_added_embeddings(self.network, tokenizer)
            if settings.checkpointing:
                self.network.activation_checkpointing_enable()
            if settings.lora:
                self.network = self._add_adapters(settings.lora)
        self.new_rows = AddedEmbeddings(self.network, added_rows) if settings.lora and added_rows else None

    def compute_loss(self, batch: Batch, dropout_seed: int | None = None) -> tuple[Tensor, int]:
        self.network.train(dropout_seed is not None)
        template = batch.template
        inputs, attention_mask = self.pad_batch(batch.inputs, template.input_prefix, template.input_suffix)
        outputs, label_mask = self.pad_batch(batch.outputs, template.decoder_prefix, (template.eos_id,))
        label_mask[:, : len(template.decoder_prefix)] = False
        with (
            _forward_lock,
            _seed_dropout(dropout_seed, inputs.device),
            self._restrict_output_layer(label_mask[:, 1:]),
        ):
            logits = self.network(
                input_ids=inputs,
                attention_mask=attention_mask,
                decoder_input_ids=outputs[:, :-1],
                use_cache=False,
            ).logits
        smoothing = 0.0 if dropout_seed is None else self.settings.label_smoothing
        return compute_smoothed_cross_entropy(logits, outputs[label_mask], smoothing), len(logits)

    def create_decoder(self, template: SpecialTokenTemplate, inputs: Sequence[TokenIds]) -> CachedDecoder:
        self.network.eval()
        ids, attention_mask = self.pad_batch(inputs, template.input_prefix, template.input_suffix)
        encoder_output = self.network.get_encoder()(
            input_ids=ids, attention_mask=attention_mask
        ).last_hidden_state
        decoder = CachedDecoder(self.network, encoder_output, attention_mask)
        for token in template.decoder_prefix[:-1]:
            decoder.decode_step(ids.new_full((len(ids),), token))
        return decoder

    def is_inner(self, parameter_name: str) -> bool:
        return re.search(r"\.\d+\.", parameter_name) is not None

    def is_frozen_in_round(self, parameter_name: str, round_number: int) -> bool:
        """LoRA's factors alternate: the mean of products is the product of means only if one is fixed."""
        return f".lora_{'AB'[round_number % 2]}." in parameter_name

    def is_optional_in_parent(self, parameter_name: str) -> bool:
        """A parent run that added no tokens has no `new_rows`."""
        return parameter_name.startswith("new_rows.")

    def pad_batch(
        self, sequences: Sequence[TokenIds], prefix: Sequence[int], suffix: Sequence[int]
    ) -> tuple[Tensor, Tensor]:
        ids, token_mask = pad_sequences(sequences, prefix, suffix)
        ids[~token_mask] = self.network.config.pad_token_id
        device = self.network.device
        return torch.from_numpy(ids).to(device), torch.from_numpy(token_mask).to(device)

    def merge_adapters(self) -> Any:
        """The transformers model with the adapters merged. This instance is not usable afterwards."""
        if self.new_rows:
            self.new_rows.merge_into_embeddings()
        return self.network.merge_and_unload() if self.settings.lora else self.network

    def _restrict_output_layer(self, label_mask: Tensor) -> Any:
        """The output layer is expensive, so it is applied only to the positions in `label_mask`."""
        return self.network.get_output_embeddings().register_forward_pre_hook(
            lambda _, arguments: arguments[0][label_mask]
        )

    def _add_adapters(self, lora: Lora) -> Any:
        import peft

        config = peft.LoraConfig(
            r=lora.rank,
            lora_alpha=lora.alpha or 2 * lora.rank,  # type: ignore[arg-type]
            target_modules=lora.modules or "all-linear",
        )
        try:
            return peft.get_peft_model(self.network, config)
        except ValueError as error:
            raise FedmtError(f"model.lora: {error}") from None


@contextmanager
def _seed_dropout(seed: int | None, device: torch.device) -> Iterator[None]:
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.manual_seed(seed or 0)
        yield


@torch.no_grad()
def _initialize_added_embeddings(network: Any, tokenizer: PretrainedTokenizer) -> list[int]:
    """Initialize the added tokens' rows, identically on every client, and return their indices."""
    row_count = network.get_input_embeddings().num_embeddings
    if tokenizer.size > row_count:
        network.resize_token_embeddings(tokenizer.size, mean_resizing=False)
    related_tokens_by_row = {
        tokenizer.get_token_id(token): related_tokens
        for token, related_tokens in tokenizer.extension.added.items()
    }
    for weight in {network.get_input_embeddings().weight, network.get_output_embeddings().weight}:
        for row, related_tokens in related_tokens_by_row.items():
            weight[row] = weight[
                [tokenizer.get_token_id(token) for token in related_tokens]
                or [tokenizer.backend.unk_token_id]
            ].mean(0)
    return list(related_tokens_by_row)


class CachedDecoder:
    def __init__(self, network: Any, encoder_output: Tensor, attention_mask: Tensor) -> None:
        self._network, self._encoder_output, self._attention_mask = network, encoder_output, attention_mask
        self._cache: Any = None
        self._input_count = len(attention_mask)

    def decode_step(self, tokens: Tensor) -> Tensor:
        output = self._network(
            encoder_outputs=BaseModelOutput(self._encoder_output),
            attention_mask=self._attention_mask,
            decoder_input_ids=tokens[:, None],
            cache=self._cache,
            use_cache=True,
        )
        self._cache = output.cache
        logits: Tensor = output.logits[:, 0]
        return logits

    def reorder_cache(self, input_indices: Tensor, row_indices: Tensor) -> None:
        self._cache.self_attention_cache.reorder_cache(row_indices)
        # Beams share their input, so its cache changes only when inputs finish or beams are first expanded.
        if len(row_indices) != len(self._attention_mask) or len(input_indices) != self._input_count:
            self._cache.cross_attention_cache.reorder_cache(row_indices)
            self._encoder_output = self._encoder_output[row_indices]
            self._attention_mask = self._attention_mask[row_indices]
            self._input_count = len(input_indices)
