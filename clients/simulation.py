"""The clients of a simulation, for the server's executors to run."""

from collections.abc import Mapping

from fedmt.clients.host import DirectCallHandler, NodeSettings
from fedmt.config.corpus import Corpus
from fedmt.models.pool import ModelPoolProvider
from fedmt.protocol.calls import CallHandler
from fedmt.storage.run_directory import RunDirectory


def create_call_handler(
    corpora: Mapping[str, Corpus], run: RunDirectory, client_app: str | None, model_pools: ModelPoolProvider
) -> CallHandler:
    nodes = [
        NodeSettings(name=name, corpus=corpus, state_directory=run.get_client_state_directory(name))
        for name, corpus in corpora.items()
    ]
    if client_app is None:
        return DirectCallHandler(nodes, model_pools)
    from fedmt.clients.app import ClientAppCallHandler

    return ClientAppCallHandler(client_app, nodes, model_pools)
