"""Answering typed requests for any number of clients, whatever the transport."""

import logging
import secrets
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from fedmt.clients.local_client import LocalClient
from fedmt.clients.policy import PolicyEnforcingClient
from fedmt.clients.state_store import ClientStateStore
from fedmt.config.corpus import Corpus
from fedmt.config.site_policy import SitePolicy
from fedmt.core.version import __version__
from fedmt.errors import FedmtError
from fedmt.models.pool import ModelPoolProvider
from fedmt.protocol.calls import CallResult, ClientCall, ClientFailure, ClientReply
from fedmt.protocol.messages import (
    HelloRequest,
    HelloResponse,
    JoinRequest,
    Request,
    TokenCountRequest,
    TrainRequest,
)
from fedmt.protocol.tensor_encoding import EncodedTensor


class NodeSettings(BaseModel, frozen=True):
    """What a node's operator, and not the server, decides."""

    name: str
    corpus: Corpus
    policy: SitePolicy | None = None
    accountant_file: Path = Path()
    state_directory: Path | None = None


class Session(NamedTuple):
    """A client's latest join, serialized. Any host can rebuild the client from it."""

    session_id: str
    settings_json: bytes
    request_json: bytes


class ClientHost:
    def __init__(self, model_pools: ModelPoolProvider) -> None:
        self._model_pools = model_pools
        self._clients: dict[
            bytes, tuple[str, LocalClient]
        ] = {}  # by settings: the session ID, and the client

    def handle_request(
        self,
        request: Request,
        parameters: EncodedTensor | None,
        session: Session | None,
        get_settings: Callable[[], NodeSettings],
    ) -> tuple[ClientReply, Session | None]:
        """Returns the reply, and the new session if the request started one."""
        match request:
            case HelloRequest():
                return ClientReply(HelloResponse(name=get_settings().name, version=__version__)), None
            case JoinRequest():
                # A new ID makes every host read the corpus again, since its files may have changed.
                session = Session(
                    secrets.token_hex(16),
                    get_settings().model_dump_json().encode(),
                    request.model_dump_json().encode(),
                )
                return ClientReply(self._get_client(session).get_corpus_info()), session
            case TokenCountRequest():
                return ClientReply(self._get_client(session).count_tokens(request)), None
            case TrainRequest() if parameters:
                client, store = self._get_client(session), None
                if request.state:
                    if not (directory := get_settings().state_directory):
                        raise FedmtError("has no state_directory, which this rule or transfer needs")
                    store = ClientStateStore(directory)
                return client.answer_train_request(request, parameters, store), None
        raise FedmtError("received a malformed request")

    def _get_client(self, session: Session | None) -> LocalClient:
        if session is None:
            raise FedmtError("restarted, and has not joined again")
        session_id, client = self._clients.get(session.settings_json, (None, None))
        if client is None or session_id != session.session_id:
            client = self._create_client(session)
            self._clients[session.settings_json] = session.session_id, client
        return client

    def _create_client(self, session: Session) -> LocalClient:
        node = NodeSettings.model_validate_json(session.settings_json)
        arguments = (
            node.name,
            node.corpus,
            JoinRequest.model_validate_json(session.request_json),
            self._model_pools,
        )
        if node.policy:
            return PolicyEnforcingClient(*arguments, node.policy, node.accountant_file)
        return LocalClient(*arguments)


def describe_failure(error: Exception) -> str:
    """The reason to send to the server. Only fedmt's own messages are known not to quote the corpus."""
    if isinstance(error, FedmtError):
        return str(error)
    logging.getLogger(__name__).debug("the client failed", exc_info=error)
    cause = error.strerror if isinstance(error, OSError) else None
    return f"failed with {type(error).__name__}" + (f" ({cause})" if cause else "")


class DirectCallHandler:
    """The CallHandler of a simulation that has no custom ClientApp."""

    def __init__(self, nodes: Sequence[NodeSettings], model_pools: ModelPoolProvider) -> None:
        self._nodes = nodes
        self._host = ClientHost(model_pools)

    def handle_call(self, call: ClientCall, node_state: Session | None) -> tuple[CallResult, Session | None]:
        try:
            return self._host.handle_request(
                call.request, call.parameters, node_state, lambda: self._nodes[call.node_id]
            )
        except Exception as error:
            return ClientFailure(describe_failure(error)), None
