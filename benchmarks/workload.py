"""The Kirundi preset's vocabulary, batches and initial parameters, in the form that the peers need."""

from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from harness import MODEL_SIZES, SMALL_MODEL, create_temporary_directory
from transformers import M2M100Config, M2M100ForConditionalGeneration

from fedmt.compute.hardware import resolve_hardware
from fedmt.config.loader import load_config
from fedmt.core.seeds import derive_seed
from fedmt.corpus.held_out import load_held_out_sets
from fedmt.corpus.training import open_training_corpus
from fedmt.models.flat_parameters import get_trainable_parameters
from fedmt.models.pool import ModelPool
from fedmt.models.spec import ModelSpec
from fedmt.models.transformer import Transformer
from fedmt.server.training.validator import Validator
from fedmt.tokenization.batch_sampler import Batch, BatchSampler
from fedmt.tokenization.token_cache import load_token_sequences
from fedmt.tokenization.vocabulary import EOS_ID, PAD_ID, train_vocabulary_locally


@dataclass(frozen=True)
class Workload:
    pool: ModelPool
    samplers: dict[str, BatchSampler]
    validator: Validator
    vocabulary_override: str  # so that a run does not train the vocabulary again

    def create_peer_model(self, precision: str, dropout: float = 0.1) -> Any:
        settings: Any = self.pool.spec.settings
        sizes = {
            "layers": settings.layers,
            "attention_heads": settings.heads,
            "ffn_dim": settings.feed_forward,
            "layerdrop": 0.0,
        }
        config = M2M100Config(
            vocab_size=self.pool.tokenizer.size,
            d_model=settings.width,
            dropout=dropout,
            attention_dropout=0.0,
            # In bfloat16 on a CPU, transformers' eager attention is much faster than SDPA.
            attn_implementation="eager" if precision == "bfloat16" else "sdpa",
            **{f"{stack}_{key}": size for stack in ("encoder", "decoder") for key, size in sizes.items()},
        )
        model = M2M100ForConditionalGeneration(config)
        initial_model = Transformer(settings, self.pool.tokenizer.size, derive_seed(0, "model"))
        model.model.load_state_dict(initial_model.get_transformers_weights(), strict=False)
        return model

    def flatten_parameters(self, peer_model: Any) -> torch.Tensor:
        """In the layout of fedmt's flat buffer."""
        model: Any = self.pool.spec.create_model(self.pool.tokenizer)
        for name, weight in model.get_transformers_weights().items():
            weight.copy_(peer_model.model.get_parameter(name).detach())
        return torch.nn.utils.parameters_to_vector(get_trainable_parameters(model).values()).detach()


def load_workload(model_size: str) -> Workload:
    config = load_config("kirundi", MODEL_SIZES[model_size])
    config = config.model_copy(update={"hardware": resolve_hardware(config.hardware, config.model, 6)})
    corpora, vocabulary_file = _open_corpora()
    pool = ModelPool(ModelSpec.from_config(config, vocabulary_file.read_text("utf-8"), config.hardware))
    samplers = {
        name: BatchSampler(
            *load_token_sequences(corpus, pool.tokenizer, config.get_language_pair(name)),
            pool.tokenizer.get_template(config.get_language_pair(name)),
            config.batch,
            derive_seed(0, name),
            pool.tokenizer.max_sequence_length,
        )
        for name, corpus in corpora.items()
    }
    validator = Validator(pool, load_held_out_sets(config).valid, config.language_pair, config)
    return Workload(pool, samplers, validator, f"model.pieces={vocabulary_file}")


@cache
def _open_corpora() -> tuple[dict[str, Any], Path]:
    config: Any = load_config("kirundi", SMALL_MODEL)
    hashes = load_held_out_sets(config).compute_hashes()
    corpora = {
        name: open_training_corpus(config.clients[name], name, "eng", config.filters, hashes)
        for name in sorted(config.clients)
    }
    vocabulary_file = create_temporary_directory() / "vocabulary.json"
    vocabulary = train_vocabulary_locally(corpora, ["run"], config.model.vocabulary, config.languages)
    vocabulary.save(str(vocabulary_file))
    return corpora, vocabulary_file


def collate_batch(batch: Batch) -> dict[str, torch.Tensor]:
    """As the keyword arguments of a transformers model."""
    pad = partial(torch.nn.utils.rnn.pad_sequence, batch_first=True)
    inputs = pad(
        [torch.tensor([*batch.template.input_prefix, *ids.tolist(), EOS_ID]) for ids in batch.inputs],
        padding_value=PAD_ID,
    )
    labels = pad([torch.tensor([*ids.tolist(), EOS_ID]) for ids in batch.outputs], padding_value=-100)
    return {"input_ids": inputs, "attention_mask": inputs != PAD_ID, "labels": labels}


def get_supported_precisions() -> list[str]:
    return ["float32", *["bfloat16"] * bool(torch.cpu.get_capabilities().get("avx512_bf16"))]


def create_autocast(precision: str) -> Any:
    # The MeritOpt authors' optimizer changes the weights between passes, so their casts cannot be cached.
    return torch.autocast("cpu", torch.bfloat16, enabled=precision == "bfloat16", cache_enabled=False)
