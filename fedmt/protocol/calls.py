"""A request with its addressee, and its possible results."""

from dataclasses import dataclass
from typing import Any, Protocol

from fedmt.protocol.messages import MessageBody, Request
from fedmt.protocol.tensor_encoding import EncodedTensor


@dataclass(frozen=True)
class ClientCall:
    node_id: int
    request: Request
    timeout_seconds: float
    parameters: EncodedTensor | None = None


@dataclass(frozen=True)
class ClientReply:
    response: MessageBody  # of the request's `response_type`
    update: EncodedTensor | None = None


@dataclass(frozen=True)
class ClientFailure:
    """Why a client's reply is missing or unusable. The reason follows the client's name in messages."""

    reason: str

    def __str__(self) -> str:
        return self.reason


CallResult = ClientReply | ClientFailure


class CallHandler(Protocol):
    """Runs simulated clients, whose node IDs are their indices in the configuration."""

    def handle_call(self, call: ClientCall, node_state: Any) -> tuple[CallResult, Any]:
        """Returns the result and the node's new state, or None if that is unchanged.

        The executor keeps the picklable state between calls, so that any worker can serve any node.
        """
