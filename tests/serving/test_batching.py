"""Batching and the queue limit, with a stand-in for the translator."""

import asyncio

from starlette.exceptions import HTTPException

from fedmt.serving.app import _create_error_response
from fedmt.serving.batching import MAX_PENDING_REQUESTS, Batcher


class RecordingDirection:
    def __init__(self):
        self.translator, self.batches = self, []

    def translate_texts(self, texts, beam, alternative_count):
        self.batches.append(texts)
        if "private text" in texts:
            raise ValueError(texts)
        return [text.upper() for text in texts]


def send_concurrently(requests):
    async def send_requests():
        batcher = Batcher()
        return await asyncio.gather(
            *(batcher.translate_texts(*request) for request in requests), return_exceptions=True
        )

    return asyncio.run(send_requests())


def test_requests_of_one_direction_share_a_batch():
    first, second = RecordingDirection(), RecordingDirection()
    results = send_concurrently([(first, ["a", "b"]), (second, ["c"]), (first, ["d"]), (first, ["e"], 2)])
    assert results == [["A", "B"], ["C"], ["D"], ["E"]]
    assert (first.batches, second.batches) == ([["a", "b", "d"], ["e"]], [["c"]])


def test_a_short_request_does_not_wait_for_all_of_a_long_one():
    direction = RecordingDirection()
    results = send_concurrently([(direction, ["x" * 5000] * 20), (direction, ["short"])])
    assert len(results[0]) == 20 and "short" in direction.batches[0] and len(direction.batches) == 10


def test_requests_beyond_the_queue_limit_are_rejected():
    *results, last = send_concurrently([(RecordingDirection(), ["a"])] * (MAX_PENDING_REQUESTS + 1))
    assert results == [["A"]] * MAX_PENDING_REQUESTS
    assert isinstance(last, HTTPException) and last.status_code == 429


def test_a_failure_affects_only_its_request_and_logs_no_text(caplog):
    direction = RecordingDirection()
    error, result = send_concurrently([(direction, ["private text"]), (direction, ["a"])])
    response = _create_error_response(error)
    assert result == ["A"] and response.status_code == 500
    assert "ValueError" in caplog.text and "private text" not in caplog.text + response.body.decode()
