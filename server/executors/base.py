"""The interface through which the server reaches its clients."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

from fedmt.core.cancellation import CancellationToken
from fedmt.protocol.calls import CallResult, ClientCall


class ClientExecutor(ABC):
    @abstractmethod
    def get_node_ids(self) -> list[int]: ...

    @abstractmethod
    def send_requests(
        self, calls: Sequence[ClientCall], cancellation: CancellationToken
    ) -> Iterator[tuple[int, CallResult]]:
        """Yield each call's index and result, in order of arrival. A timeout is a ClientFailure."""
