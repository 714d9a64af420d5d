"""Hardware settings and threads. `auto` values are resolved once, and never from timing measurements."""

import ctypes
import platform
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache

import torch

from fedmt.config.models import ModelSettings
from fedmt.config.schema import Hardware
from fedmt.errors import FedmtError

# A small model's matrices are too small to keep more threads busy.
MAX_THREADS = 4
# Below this width, the setup overhead of bfloat16 matrix multiplication on a CPU exceeds its speedup.
_MIN_BFLOAT16_WIDTH = 96
_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3  # from malloc.h
_thread_state = threading.local()


def resolve_hardware(requested: Hardware, model: ModelSettings, client_count: int = 1) -> Hardware:
    if requested.device == "cuda" and not torch.cuda.is_available():
        raise FedmtError("hardware.device is cuda, but PyTorch finds no GPU here: set hardware.device=cpu")
    device = (
        requested.device if requested.device != "auto" else "cuda" if torch.cuda.is_available() else "cpu"
    )
    core_count, is_small_model = torch.get_num_threads(), not model.is_pretrained
    # A round samples two clients, and two concurrent passes are faster than one with twice the threads.
    threads = requested.threads or (
        max(1, min(MAX_THREADS, core_count // 2)) if is_small_model else core_count
    )
    workers = (
        max(1, min(core_count // threads, max(client_count, 2))) if is_small_model and device == "cpu" else 1
    )
    precision = requested.precision
    if precision == "auto":
        is_wide_model = getattr(model, "width", _MIN_BFLOAT16_WIDTH) >= _MIN_BFLOAT16_WIDTH
        precision = "bfloat16" if is_wide_model and _has_bfloat16(device) else "float32"
    return Hardware(device=device, threads=threads, workers=requested.workers or workers, precision=precision)


def get_dtype(name: str) -> torch.dtype:
    return torch.bfloat16 if name == "bfloat16" else torch.float32


@contextmanager
def configure_threads(hardware: Hardware) -> Iterator[None]:
    """The thread count determines the summation order, so the server and all clients use the run's."""
    _configure_malloc()
    previous_thread_count = torch.get_num_threads()
    was_flushing = getattr(_thread_state, "is_flushing", False)
    torch.set_num_threads(hardware.threads or previous_thread_count)
    # Many probabilities are near 0, and a CPU is about 100 times slower on denormal numbers.
    _set_flush_denormal(True)
    try:
        yield
    finally:
        _set_flush_denormal(was_flushing)
        torch.set_num_threads(previous_thread_count)


def map_in_threads[Item, Result](
    hardware: Hardware, function: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    """Map with up to `hardware.workers` threads. The results are independent of that number."""
    results: dict[int, Result] = {}
    pending_items = enumerate(items)

    def process_items() -> None:
        with configure_threads(hardware):
            for index, item in pending_items:
                results[index] = function(item)

    extra_thread_count = min(hardware.workers or 1, len(items)) - 1
    with configure_threads(hardware):
        futures = [
            _get_thread_pool((hardware.workers or 1) - 1).submit(process_items)
            for _ in range(extra_thread_count)
        ]
        try:
            process_items()
        finally:
            deque(pending_items, maxlen=0)  # after a failure, discard the items that have not started
            wait(futures)
    for future in futures:
        future.result()
    return [results[index] for index in range(len(items))]


@cache
def _configure_malloc() -> None:
    """Keep freed memory. By default glibc releases it after each pass, causing page faults in the next."""
    if platform.libc_ver()[0] == "glibc":
        for option, byte_count in (_TRIM_THRESHOLD, 2**28), (_TOP_PAD, 2**26), (_MMAP_THRESHOLD, 2**25):
            ctypes.CDLL(None).mallopt(option, byte_count)


def _set_flush_denormal(is_enabled: bool) -> None:
    torch.set_flush_denormal(is_enabled)
    _thread_state.is_flushing = is_enabled


@cache
def _get_thread_pool(thread_count: int) -> ThreadPoolExecutor:
    """Cached, because each thread compiles its own matrix kernels."""
    return ThreadPoolExecutor(thread_count)


def _has_bfloat16(device: str) -> bool:
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
