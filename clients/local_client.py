"""One corpus in one run. It holds only state that the join request and the corpus can rebuild."""

import time
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from tokenizers import Tokenizer
from torch import Tensor

from fedmt.clients.state_store import ClientState, ClientStateStore
from fedmt.compute.hardware import configure_threads
from fedmt.config.corpus import Corpus
from fedmt.config.schema import BatchSize
from fedmt.core.cancellation import WorkerCancellation, worker_cancellation
from fedmt.core.seeds import derive_seed
from fedmt.corpus.pairs import summarize_warnings
from fedmt.corpus.training import limit_shots, open_training_corpus
from fedmt.errors import FedmtError
from fedmt.models.pool import ModelInstance, ModelPool, ModelPoolProvider
from fedmt.protocol.calls import ClientReply
from fedmt.protocol.messages import (
    JoinRequest,
    JoinResponse,
    TokenCountRequest,
    TokenCountResponse,
    TrainingSetup,
    TrainRequest,
    TrainResponse,
)
from fedmt.protocol.tensor_encoding import EncodedTensor
from fedmt.strategies.local_updates import LocalTrainingContext, Rule
from fedmt.tokenization.batch_sampler import BatchSampler
from fedmt.tokenization.token_cache import load_token_sequences
from fedmt.tokenization.token_sequences import TokenSequences
from fedmt.tokenization.vocabulary import VOCABULARY_SAMPLE_PAIRS, count_characters, count_tokens

_MAX_REPORTED_PROBLEMS = 1000


class LocalClient:
    def __init__(
        self, name: str, corpus: Corpus, request: JoinRequest, model_pools: ModelPoolProvider
    ) -> None:
        self._name, self._training, self._model_pools = name, request.training, model_pools
        language = corpus.language or name
        corpus = limit_shots(
            corpus.model_copy(update={"language": language}), request.target_language, request.shots
        )
        self._corpus = open_training_corpus(
            corpus, language, request.shared_language, request.filters, request.held_out_hashes
        )
        self._samplers: dict[BatchSize, BatchSampler] = {}

    @property
    def training(self) -> TrainingSetup:
        if self._training is None:
            raise FedmtError("received a train request before the vocabulary")
        return self._training

    def get_corpus_info(self) -> JoinResponse:
        corpus = self._corpus
        problems = [
            problem.model_copy(update={"file": _remove_directories(problem.file)})
            for problem in corpus.alignment_problems[:_MAX_REPORTED_PROBLEMS]
        ]
        response = JoinResponse(
            pair_count=len(corpus),
            dropped=corpus.dropped,
            fingerprint=corpus.fingerprint,
            alignment_problems=problems,
            warnings=summarize_warnings(corpus.warnings),
        )
        if self._training is None:
            return response
        sampler, unknown_id = self._get_sampler(None), self._model_pool.tokenizer.unknown_id
        too_long = Counter({"too long for the model": len(corpus) - sampler.pair_count})
        token_statistics = {
            "pair_count": sampler.pair_count,
            "dropped": dict(Counter(corpus.dropped) + too_long),
            "batches_per_epoch": len(sampler),
            "unknown_token_count": sum(int((side.ids == unknown_id).sum()) for side in self._token_sequences),
        }
        return response.model_copy(update=token_statistics)

    def count_tokens(self, request: TokenCountRequest) -> TokenCountResponse:
        if request.vocabulary_size is None:
            return TokenCountResponse(
                sides=[count_characters(side for pair in self._corpus for side in pair)]
            )
        draft = Tokenizer.from_str(request.draft_vocabulary) if request.draft_vocabulary else None
        sample = self._corpus.sample_pairs(VOCABULARY_SAMPLE_PAIRS)
        return TokenCountResponse(
            sides=[
                count_tokens(side, request.vocabulary_size, draft)
                for side in (sample.source, sample.translation)
            ]
        )

    def answer_train_request(
        self, request: TrainRequest, parameters: EncodedTensor, store: ClientStateStore | None
    ) -> ClientReply:
        versions, encoding = request.state, self.training.update_encoding
        version = versions and versions.previous
        stored_state = (
            store.load_state(version, self._model_pool.spec.hardware.device) if store and version else None
        )
        state = stored_state or ClientState()
        response, update = self.compute_update(
            request, state.receive_parameters(parameters, encoding), state.optimizer_state
        )
        max_norm = Rule.model_validate(request.rule).compute_max_update_norm(len(update), request.step_count)
        encoded = state.encode_update(update, encoding, max_norm)
        if store and versions:
            store.save_state(state, versions)
        if version and not stored_state:
            response = response.model_copy(update={"has_lost_state": True})
        return ClientReply(response, encoded)

    def compute_update(
        self, request: TrainRequest, parameters: Tensor, optimizer_state: dict[str, Tensor]
    ) -> tuple[TrainResponse, Tensor]:
        pool, sampler, rule = (
            self._model_pool,
            self._get_sampler(request.batch),
            Rule.model_validate(request.rule),
        )
        hardware, loss_sum, token_sum = pool.spec.hardware, 0.0, 0
        pass_seconds: list[float] = []
        cancellation = worker_cancellation.get(WorkerCancellation())
        with cancellation.guard_training(), configure_threads(hardware), pool.acquire_model() as instance:
            mask_frozen = _create_gradient_masker(instance, request, rule)

            def compute_gradient(point: Tensor, batch_offset: int) -> Tensor:
                nonlocal loss_sum, token_sum
                cancellation.raise_if_cancelled()
                batch_number, start_time = request.first_batch + batch_offset, time.monotonic()
                instance.flat.load_values(point)
                dropout_seed = derive_seed(self.training.seed, self._name, batch_number)
                loss, token_count = instance.model.compute_loss(sampler[batch_number], dropout_seed)
                loss_sum, token_sum = loss_sum + loss.item() * token_count, token_sum + token_count
                gradient = mask_frozen(instance.flat.compute_gradient(loss))
                pass_seconds.append(time.monotonic() - start_time)
                return gradient

            context = LocalTrainingContext(
                compute_gradient,
                request.step_count,
                request.previous_step_count,
                request.stage_fraction,
                instance.matrix_stacks,
                optimizer_state,
            )
            update = mask_frozen(rule.compute_update(parameters.to(hardware.device), context))
        return TrainResponse(
            request_id=request.request_id,
            loss=loss_sum / token_sum,
            token_count=token_sum,
            batch_seconds=min(pass_seconds),
        ), update

    @property
    def _model_pool(self) -> ModelPool:
        return self._model_pools.get_pool(self.training.model_spec_json)

    @cached_property
    def _token_sequences(self) -> tuple[TokenSequences, TokenSequences]:
        return load_token_sequences(self._corpus, self._model_pool.tokenizer, self.training.language_pair)

    def _get_sampler(self, batch_size: BatchSize | None) -> BatchSampler:
        batch_size = batch_size or self.training.batch
        if batch_size not in self._samplers:
            tokenizer, seed = self._model_pool.tokenizer, derive_seed(self.training.seed, self._name)
            template = tokenizer.get_template(self.training.language_pair)
            self._samplers[batch_size] = BatchSampler(
                *self._token_sequences, template, batch_size, seed, tokenizer.max_sequence_length
            )
        return self._samplers[batch_size]


def _remove_directories(label: str) -> str:
    """The server and its report need a file's name, and not where the site keeps it."""
    return " with ".join(Path(name).name for name in label.split(" with "))


def _create_gradient_masker(
    instance: ModelInstance, request: TrainRequest, rule: Rule
) -> Callable[[Tensor], Tensor]:
    """A function that zeroes, in place, the slices of the parameters that are frozen in this round."""

    def is_frozen(name: str) -> bool:
        return (request.freeze_inner and instance.model.is_inner(name)) or (
            rule.returns_parameter_delta and instance.model.is_frozen_in_round(name, request.round)
        )

    frozen_spans = instance.flat.find_spans(is_frozen)

    def mask_frozen(vector: Tensor) -> Tensor:
        for span in frozen_spans:
            vector[span] = 0
        return vector

    return mask_frozen
