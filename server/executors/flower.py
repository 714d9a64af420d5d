"""Clients behind any Flower Grid: `flwr run`, or a deployment's SuperLink."""

import time
from collections.abc import Iterator, Sequence

from fedmt.core.cancellation import CancellationToken
from fedmt.flower import Grid
from fedmt.flower.conversion import pack_call, unpack_reply
from fedmt.protocol.calls import CallResult, ClientCall, ClientFailure
from fedmt.server.executors.base import ClientExecutor

_POLL_SECONDS = 0.05
# A Grid itself replies to a message whose TTL has expired. This much later, stop waiting for the Grid.
_GRACE_SECONDS = 120


class FlowerExecutor(ClientExecutor):
    def __init__(self, grid: Grid) -> None:
        self._grid = grid

    def get_node_ids(self) -> list[int]:
        return list(self._grid.get_node_ids())

    def send_requests(
        self, calls: Sequence[ClientCall], cancellation: CancellationToken
    ) -> Iterator[tuple[int, CallResult]]:
        message_ids = self._grid.push_messages(list(map(pack_call, calls))) if calls else []
        pending = {message_id: index for index, message_id in enumerate(message_ids) if message_id}
        for index in set(range(len(calls))) - set(pending.values()):
            yield index, ClientFailure("is not registered")
        deadline = time.monotonic() + sum(call.timeout_seconds for call in calls) + _GRACE_SECONDS
        while pending and (poll_time := time.monotonic()) < deadline:
            replies = list(self._grid.pull_messages(list(pending)))
            cancellation.raise_if_cancelled()
            if not replies:
                time.sleep(max(0, poll_time + _POLL_SECONDS - time.monotonic()))
            while replies:  # each is released at once, since it may be large
                # A node can also send a message that replies to nothing, or reply twice.
                if (message_id := replies[-1].metadata.reply_to_message_id) in pending:
                    index = pending.pop(message_id)
                    yield index, unpack_reply(replies.pop(), calls[index])
                else:
                    replies.pop()
        for index in pending.values():
            yield index, ClientFailure("timed out")
