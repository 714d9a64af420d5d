"""The Flower ClientApps. `app` reads the corpus that its node config names; `simulated` is for `flwr run`."""

import pkgutil
import secrets
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any

from fedmt.clients.host import ClientHost, NodeSettings, Session, describe_failure
from fedmt.config.corpus import Corpus
from fedmt.config.loader import load_config
from fedmt.config.site_policy import SitePolicy
from fedmt.errors import FedmtError
from fedmt.flower import ClientApp, ConfigRecord, Context, Error, Message, RecordDict
from fedmt.flower.conversion import pack_call, pack_content, unpack_content, unpack_reply
from fedmt.flower.patches import set_message_id, set_task_identity
from fedmt.models.pool import ModelPoolProvider
from fedmt.protocol.calls import CallResult, ClientCall
from fedmt.protocol.messages import REQUEST_TYPES
from fedmt.storage.run_directory import RunDirectory

# Returns a client's name, and its corpus's settings as JSON.
CorpusLocator = Callable[[Context], tuple[str, str]]
_CLIENT_APP_ERROR_CODE = 2  # Flower's
_SESSION_KEY = "session"
# Flower's simulation pickles the ClientApp for every message, so the host cannot be part of it.
_process_host = ClientHost(ModelPoolProvider())
# fedmt's own simulation replaces it with a host that shares its models with the server.
_current_host = ContextVar("current_host", default=_process_host)


def client_app(locate: CorpusLocator, *mods: Callable[..., Message]) -> ClientApp:
    app = ClientApp(mods=[*mods, _sanitize_failures])
    for message_type in REQUEST_TYPES:
        category, _, action = message_type.partition(".")
        register_handler = getattr(app, category)(action or "default")
        register_handler(lambda message, context: _handle_message(locate, message, context))
    return app


def from_node_config(context: Context) -> tuple[str, str]:
    return str(context.node_config["name"]), str(context.node_config["corpus"])


def locate_partition(context: Context) -> tuple[str, str]:
    """Flower's simulation gives a node only its partition ID, so the rest comes from the run config."""
    config = load_config(str(context.run_config["config"]), str(context.run_config["overrides"]).split())
    if context.node_config["num-partitions"] != len(config.clients):
        raise FedmtError(f"the configuration has {len(config.clients)} clients: set num-supernodes to that")
    name = sorted(config.clients)[int(context.node_config["partition-id"])]
    return name, config.clients[name].model_dump_json()


class ClientAppCallHandler:
    """The CallHandler of a simulation that runs the ClientApp at `address`, as `module:name`."""

    def __init__(self, address: str, nodes: Sequence[NodeSettings], model_pools: ModelPoolProvider) -> None:
        set_task_identity()
        self._app, self._host = pkgutil.resolve_name(address), ClientHost(model_pools)
        self._node_configs = [
            {
                "name": node.name,
                "corpus": node.corpus.model_dump_json(),
                "state_directory": str(node.state_directory),
            }
            for node in nodes
        ]

    def handle_call(self, call: ClientCall, node_state: Context | None) -> tuple[CallResult, Context]:
        context = node_state or Context(
            1, call.node_id, dict(self._node_configs[call.node_id]), RecordDict(), {}
        )
        message = pack_call(call)
        set_message_id(message, secrets.token_hex(16))
        with _current_host.set(self._host):
            return unpack_reply(self._app(message, context), call), context


def _handle_message(locate: CorpusLocator, message: Message, context: Context) -> Message:
    request, parameters = unpack_content(message.content, REQUEST_TYPES[message.metadata.message_type])
    record: Any = context.state.config_records.get(_SESSION_KEY)
    reply, session = _current_host.get().handle_request(
        request,
        parameters,
        Session(**record) if record else None,
        partial(_read_node_settings, locate, context),
    )
    if session:
        context.state[_SESSION_KEY] = ConfigRecord(session._asdict())
    return Message(pack_content(reply.response, reply.update), reply_to=message)


def _read_node_settings(locate: CorpusLocator, context: Context) -> NodeSettings:
    name, corpus_json = locate(context)
    policy_json = str(context.node_config.get("policy", ""))
    state_directory = (
        Path(str(directory)) if (directory := context.node_config.get("state_directory")) else None
    )
    if "partition-id" in context.node_config and "out" in context.run_config:  # Flower's simulation
        state_directory = RunDirectory(Path(str(context.run_config["out"]))).get_client_state_directory(name)
    return NodeSettings(
        state_directory=state_directory,
        name=name,
        corpus=Corpus.model_validate_json(corpus_json),
        policy=SitePolicy.model_validate_json(policy_json) if policy_json else None,
        accountant_file=Path(str(context.node_config.get("accountant_file", ""))),
    )


def _sanitize_failures(message: Message, context: Context, call_next: Callable[..., Message]) -> Message:
    """Flower would send the server an exception's text, which may quote the corpus."""
    try:
        return call_next(message, context)
    except Exception as error:
        return create_error_reply(message, error)


def create_error_reply(message: Message, error: Exception) -> Message:
    return Message(Error(_CLIENT_APP_ERROR_CODE, describe_failure(error)), reply_to=message)


app = client_app(from_node_config)
simulated = client_app(locate_partition)
