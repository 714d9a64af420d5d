"""The validation set of one language pair, which scores aggregation weights and checkpoints."""

from dataclasses import dataclass, replace
from functools import reduce

import torch
from torch import Tensor

from fedmt.compute.hardware import map_in_threads
from fedmt.config.schema import Config
from fedmt.core.language_pair import LanguagePair
from fedmt.core.seeds import derive_seed
from fedmt.corpus.pairs import Pairs
from fedmt.inference.generator import Generator
from fedmt.inference.scoring import Scorer
from fedmt.inference.translator import Translator
from fedmt.models.pool import ModelPool
from fedmt.server.training.state import UNITS_PER_BATCH
from fedmt.tokenization.batch_sampler import Batch, BatchSampler

# Maximum number of validation batches per `trial.loss` call. Each costs one forward pass.
_MAX_LOOKAHEAD_BATCHES = 8


class Validator:
    def __init__(self, pool: ModelPool, pairs: Pairs, language_pair: LanguagePair, config: Config) -> None:
        self._pool, self._language_pair, self._config, tokenizer = pool, language_pair, config, pool.tokenizer
        self._inputs, references = pairs.orient_sides(language_pair, config.shared_language)
        self._scorer = Scorer(references)
        self.sampler = BatchSampler(
            tokenizer.encode(self._inputs),
            tokenizer.encode(references, is_output=True),
            tokenizer.get_template(language_pair),
            config.batch,
            derive_seed(config.seed),
            tokenizer.max_sequence_length,
        )
        self.lookahead_batch_count = min(len(self.sampler), _MAX_LOOKAHEAD_BATCHES)

    def compute_loss(self, parameters: Tensor, batch_numbers: range | None = None) -> float:
        """Per token and without label smoothing. By default, on the whole set."""
        batches = [self.sampler[number] for number in batch_numbers or range(len(self.sampler))]
        with self._pool.acquire_model() as instance:
            instance.flat.load_values(parameters)
            losses = map_in_threads(
                self._config.hardware, torch.inference_mode()(instance.model.compute_loss), batches
            )
        return sum(float(loss) * count for loss, count in losses) / sum(count for _, count in losses)

    def compute_gradient(self, parameters: Tensor, batch_number: int, contrast: float = 0) -> Tensor:
        """Of a batch's loss, minus `contrast` times the loss of its outputs after mismatched inputs."""
        batch = self.sampler[batch_number]
        token_count = sum(map(len, batch.outputs)) + len(batch.outputs)
        if contrast:
            mismatched = replace(batch, inputs=[*batch.inputs[1:], batch.inputs[0]])
            terms = [(batch, 1 / token_count), (mismatched, -contrast / token_count)]
        else:
            terms = [(half, 1 / token_count) for half in self._split_batch(batch)]
        with self._pool.acquire_model() as instance:
            instance.flat.load_values(parameters)

            def differentiate_term(term: tuple[Batch, float]) -> Tensor:
                loss, count = instance.model.compute_loss(term[0])
                return instance.flat.compute_gradient(loss * (count * term[1]))

            return reduce(Tensor.add_, map_in_threads(self._config.hardware, differentiate_term, terms))

    def compute_chrf(self, parameters: Tensor) -> float:
        """With greedy decoding and no constraints, which would hide a checkpoint's faults."""
        with self._pool.acquire_model() as instance:
            instance.flat.load_values(parameters)
            generator = Generator(
                instance.model, self._pool.tokenizer, self._language_pair, self._config.hardware
            )
            return self._scorer.compute_chrf(
                Translator(generator, beam=1).translate_unconstrained(self._inputs)
            )

    def _split_batch(self, batch: Batch) -> list[Batch]:
        """In two for a small model, so that a second core can share the work."""
        if len(batch.inputs) < 2 or self._config.model.is_pretrained:
            return [batch]
        return [Batch(batch.template, batch.inputs[offset::2], batch.outputs[offset::2]) for offset in (0, 1)]


@dataclass
class MeteredValidationObjective:
    """One round's ValidationObjective, which counts what its calls cost."""

    validator: Validator
    round_number: int
    batch_cursor: int
    cost_units: int = 0

    def compute_loss(self, parameters: Tensor) -> float:
        first, count = self.round_number * len(self.validator.sampler), self.validator.lookahead_batch_count
        self.cost_units += count
        return self.validator.compute_loss(parameters, range(first, first + count))

    def compute_gradient(self, parameters: Tensor, contrast: float = 0) -> Tensor:
        self.cost_units += UNITS_PER_BATCH * (2 if contrast else 1)
        self.batch_cursor += 1
        return self.validator.compute_gradient(parameters, self.batch_cursor - 1, contrast)
