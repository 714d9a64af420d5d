"""Merging concurrent requests into batches, with one batch in the model at a time."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

from starlette.exceptions import HTTPException

from fedmt.inference.translation import Translation
from fedmt.serving.directions import Direction

MAX_PENDING_REQUESTS = 256
# A long request is queued one chunk at a time, so that short ones need not wait for all of it.
_CHUNK_CHARACTERS = 10_000
_BATCH_CHARACTERS = 20_000
_MAX_WAIT_SECONDS = 0.02
_TEXT_OVERHEAD_CHARACTERS = 10


class _Job(NamedTuple):
    options: tuple[Direction, int]  # jobs share a batch only if these are equal
    texts: list[str]
    future: asyncio.Future[list[Translation]]


class AdmissionLimit:
    def __init__(self, capacity: int) -> None:
        self._free_count = capacity

    @contextmanager
    def admit_request(self) -> Iterator[None]:
        if not self._free_count:
            raise HTTPException(429, "The server is busy: try again shortly", {"Retry-After": "1"})
        self._free_count -= 1
        try:
            yield
        finally:
            self._free_count += 1


class Batcher:
    """A batch is whatever arrived during the previous one. A single caller never waits for others."""

    def __init__(self) -> None:
        self._jobs: list[_Job] = []
        self._worker: asyncio.Task[None] | None = None
        self._executor = ThreadPoolExecutor(1)
        self._limit = AdmissionLimit(MAX_PENDING_REQUESTS)

    async def translate_texts(
        self, direction: Direction, texts: Sequence[str], alternative_count: int = 0
    ) -> list[Translation]:
        translations = []
        with self._limit.admit_request():
            for chunk in _split_into_chunks(texts):
                job = _Job((direction, alternative_count), chunk, asyncio.get_running_loop().create_future())
                self._jobs.append(job)
                if not self._worker or self._worker.done():
                    self._worker = asyncio.create_task(self._process_jobs())
                translations += await job.future
        return translations

    async def _process_jobs(self) -> None:
        while self._jobs:
            await self._translate_batch(batch := self._take_batch())
            # Callers that were just answered often ask again at once. A batch without them would be small.
            if (expected_count := len(batch) + len(self._jobs)) > 1:
                deadline = time.monotonic() + _MAX_WAIT_SECONDS
                while len(self._jobs) < expected_count and time.monotonic() < deadline:
                    await asyncio.sleep(0.001)

    def _take_batch(self) -> list[_Job]:
        batch, remaining, size = [], [], 0
        for job in self._jobs:
            if job.options == self._jobs[0].options and size < _BATCH_CHARACTERS:
                batch.append(job)
                size += sum(map(_measure_text, job.texts))
            else:
                remaining.append(job)
        self._jobs = remaining
        return batch

    async def _translate_batch(self, batch: list[_Job]) -> None:
        (direction, alternative_count), texts = (
            batch[0].options,
            [text for job in batch for text in job.texts],
        )
        try:
            translations = iter(
                await asyncio.get_running_loop().run_in_executor(
                    self._executor, direction.translator.translate_texts, texts, None, alternative_count
                )
            )
        except Exception as error:
            if len(batch) > 1:  # so that only the request that caused it fails
                for job in batch:
                    await self._translate_batch([job])
            elif not batch[0].future.done():
                batch[0].future.set_exception(error)
            return
        for job in batch:
            results = [next(translations) for _ in job.texts]
            if not job.future.done():
                job.future.set_result(results)


def _measure_text(text: str) -> int:
    return len(text) + _TEXT_OVERHEAD_CHARACTERS


def _split_into_chunks(texts: Sequence[str]) -> Iterator[list[str]]:
    chunk, size = [], 0
    for text in texts:
        chunk.append(text)
        if (size := size + _measure_text(text)) >= _CHUNK_CHARACTERS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
