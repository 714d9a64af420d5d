"""Rejecting a run that cannot fit in memory, before any weight is loaded."""

from collections.abc import Sequence

import psutil
import torch

from fedmt.compute.disk_offload import MIN_OFFLOADED_BYTES
from fedmt.compute.hardware import get_dtype
from fedmt.config.schema import Config
from fedmt.errors import FedmtError
from fedmt.models.registry import get_model_family
from fedmt.strategies.stage import Stage

_TYPICAL_SENTENCE_TOKENS = 30
# Activations that a layer stores per token, in multiples of its width. NLLB's layers store 23 in either
# precision; the rest is a margin for padding and temporaries.
_ACTIVATIONS_PER_WIDTH = 40


def check_available_memory(config: Config, stages: Sequence[Stage]) -> None:
    is_gpu = config.hardware.device == "cuda"
    available_bytes = torch.cuda.mem_get_info()[0] if is_gpu else psutil.virtual_memory().available
    if (required_bytes := estimate_memory_bytes(config, stages)) <= available_bytes:
        return
    remedies = get_model_family(config.model).list_memory_remedies()
    remedies += ["runtime=local"] * (config.runtime == "ray") + ["a lower batch.tokens", "a smaller model"]
    raise FedmtError(
        f"the run needs about {required_bytes / 1e9:,.1f} GB of memory in {config.hardware.precision}, "
        f"and the {'GPU' if is_gpu else 'machine'} has {available_bytes / 1e9:,.1f} GB free: "
        f"try {', or '.join(remedies)}"
    )


def estimate_memory_bytes(config: Config, stages: Sequence[Stage]) -> int:
    shape, hardware = get_model_family(config.model).estimate_shape(), config.hardware
    worker_count, is_gpu, is_ray = hardware.workers or 1, hardware.device == "cuda", config.runtime == "ray"
    compute_size = get_dtype(hardware.precision).itemsize
    transfer_size = {"auto": compute_size, "bfloat16": 2, "int8": 2}.get(config.transfer, 4)
    batch = config.batch
    token_count = batch.sentences * _TYPICAL_SENTENCE_TOKENS if batch.sentences else batch.tokens
    has_local_steps = any(stage.rule.returns_parameter_delta for stage in stages)
    # The gradient, by parameter and flat. With local steps, also the client's parameters and optimizer state.
    worker_bytes = shape.trainable_count * (2 * compute_size + 12 * has_local_steps)
    worker_bytes += (
        token_count
        * compute_size
        * (shape.vocabulary_size + _ACTIVATIONS_PER_WIDTH * shape.total_layer_width)
    )
    # The parameters, their encoded copy, a validation gradient and Adam's state.
    server_bytes = shape.trainable_count * (4 + transfer_size + compute_size + 8 * (not has_local_steps))
    if is_gpu or shape.trainable_count * transfer_size < MIN_OFFLOADED_BYTES:
        # The EMA, the best parameters and a round's updates, which are otherwise offloaded to disk.
        server_bytes += shape.trainable_count * (8 + transfer_size * len(config.clients))
    # A model is loaded in float32 on the CPU and then cast, whatever hardware.precision is.
    model_bytes = shape.parameter_count * (compute_size if is_gpu else 4)
    training_bytes = worker_count * worker_bytes + (worker_count + is_ray) * model_bytes
    # The server translates the test set in float32, while Ray's workers still hold their models.
    testing_bytes = 4 * shape.parameter_count + is_ray * worker_count * model_bytes
    return server_bytes + max(training_bytes, testing_bytes)
