"""Model instances that the server and the clients of one process share."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from fedmt.compute.flat_tensors import MatrixStack
from fedmt.compute.hardware import get_dtype
from fedmt.models.base import TranslationModel
from fedmt.models.flat_parameters import FlatParameters, get_trainable_parameters
from fedmt.models.spec import ModelSpec
from fedmt.storage.run_directory import WeightsFile


@dataclass(frozen=True)
class ModelInstance:
    model: TranslationModel
    flat: FlatParameters

    @cached_property
    def matrix_stacks(self) -> list[MatrixStack]:
        return self.flat.find_matrix_stacks(self.model.is_inner)


class ModelPool:
    """Instances of one ModelSpec. The caller must load its parameters after `acquire_model`."""

    def __init__(self, spec: ModelSpec) -> None:
        self.spec, self.tokenizer = spec, spec.create_tokenizer()
        self._idle_instances: list[ModelInstance] = []
        # A pretrained model is too large to hold twice, and draws its dropout from the global generator.
        self._lock = threading.Lock() if spec.settings.is_pretrained else nullcontext()

    def create_initial_parameters(self, seed: int, weights: WeightsFile | None) -> Tensor:
        """In float32, whatever precision the instances compute in."""
        self._idle_instances.clear()
        model = self.spec.create_model(self.tokenizer, seed, weights)
        parameters = torch.cat(
            [value.detach().reshape(-1) for value in get_trainable_parameters(model).values()]
        )
        self._idle_instances.append(self._create_instance(model))
        return parameters.to(self.spec.hardware.device)

    @contextmanager
    def acquire_model(self) -> Iterator[ModelInstance]:
        with self._lock:
            try:
                instance = self._idle_instances.pop()
            except IndexError:
                instance = self._create_instance(self.spec.create_model(self.tokenizer))
            try:
                yield instance
            finally:
                self._idle_instances.append(instance)

    def _create_instance(self, model: TranslationModel) -> ModelInstance:
        model.to(self.spec.hardware.device, get_dtype(self.spec.hardware.precision))
        return ModelInstance(model, FlatParameters(model))


class ModelPoolProvider:
    """Keeps the pool of the latest ModelSpec, which clients learn only when they join a run."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pools: dict[str, ModelPool] = {}

    def get_pool(self, spec_json: str) -> ModelPool:
        with self._lock:
            if spec_json not in self._pools:
                self._pools = {spec_json: ModelPool(ModelSpec.model_validate_json(spec_json))}
            return self._pools[spec_json]

    def release_models(self) -> None:
        with self._lock:
            self._pools = {}
