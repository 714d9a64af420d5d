"""Running a site: the simulation's ClientApp, behind a SuperNode that reconnects automatically."""

import signal
import time
from collections.abc import Callable
from contextlib import suppress

from fedmt.clients.app import app, create_error_reply
from fedmt.compute.hardware import resolve_hardware
from fedmt.config.corpus import Corpus, Filters
from fedmt.config.models import TransformerSettings
from fedmt.config.site_policy import SitePolicy
from fedmt.corpus.pairs import summarize_warnings
from fedmt.corpus.training import open_training_corpus
from fedmt.deployment.directories import SiteDirectory
from fedmt.deployment.keys import read_private_key
from fedmt.deployment.site_model import store_model
from fedmt.deployment.site_monitor import SiteMonitor
from fedmt.errors import FedmtError
from fedmt.flower import Context, Message
from fedmt.flower.conversion import count_content_bytes, pack_content, unpack_content
from fedmt.flower.patches import STALE_NODE_SECONDS, ConnectionRejectedError
from fedmt.flower.supernode import InProcessSuperNode
from fedmt.protocol.messages import REQUEST_TYPES, ExclusionRequest, GoodbyeRequest, MessageBody, Request

_RETRY_SECONDS = 2
_SITE_REQUEST_TYPES: dict[str, type[Request]] = REQUEST_TYPES | {
    request_type.message_type: request_type for request_type in (ExclusionRequest, GoodbyeRequest)
}


class _RunFinished(BaseException):
    """Exits the SuperNode's loop. Not an Exception, since Flower catches those."""


def join_federation(site: SiteDirectory, log_message: Callable[[str], None]) -> None:
    """Handles the server's requests until the run has finished."""
    server_address = str(site.settings.server)  # raises unless this is a site directory
    if not site.private_key_file.exists():
        raise FedmtError(
            "the site has no key yet: run `fedmt deploy key`, and send "
            f"{site.public_key_file} to the server's operator"
        )
    private_key, ca_certificate = read_private_key(site.private_key_file), site.ca_file.read_bytes()
    node_config = _build_node_config(site, log_message)
    monitor = SiteMonitor(site, log_message)
    handler = _MessageHandler(site, node_config, monitor, log_message)
    node, first_rejection_time = InProcessSuperNode(handler.handle_message, handler.handle_idle), None
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the node disconnects cleanly
    with monitor.run_heartbeat(), suppress(_RunFinished):
        while True:
            try:
                node.handle_messages(server_address, ca_certificate, private_key, node_config)
                first_rejection_time = None
            except ConnectionRejectedError as error:
                first_rejection_time = check_rejection_timeout(str(error), first_rejection_time)
            if handler.is_finished:
                return
            monitor.record_disconnection(
                "rejects this site's key" if first_rejection_time else "is unreachable"
            )
            time.sleep(_RETRY_SECONDS)


def check_rejection_timeout(error_message: str, first_rejection_time: float | None) -> float | None:
    """Returns the time of the first consecutive rejection, or None if the server is unreachable."""
    if "CERTIFICATE_VERIFY_FAILED" in error_message:
        raise FedmtError(
            "the server's certificate is not signed by this site's ca.crt, "
            "or does not match server.host in site.yaml"
        )
    if "[code:" not in error_message and "401" not in error_message:
        return None
    if first_rejection_time and time.monotonic() - first_rejection_time > STALE_NODE_SECONDS + 5:
        raise FedmtError(
            "the server rejects this site's key: it was not added, was revoked, or is in use by another "
            "process; or this machine's clock is wrong"
        )
    return first_rejection_time or time.monotonic()


def _build_node_config(site: SiteDirectory, log_message: Callable[[str], None]) -> dict[str, str]:
    """Reads the corpus before connecting, so that the site's operator sees its errors in full."""
    settings = site.settings
    site.state_directory.mkdir(parents=True, exist_ok=True)
    corpus = settings.corpus.resolve_paths(site.path)
    resolve_hardware(settings.hardware, TransformerSettings())
    pairs = open_training_corpus(corpus, corpus.language or settings.name, settings.other, Filters(), b"")
    for warning in summarize_warnings(pairs.warnings):
        log_message(warning)
    log_message(f"{settings.name} has {len(pairs):,} pairs and connects to {settings.server}")
    raw_policy = settings.model_dump(include=set(SitePolicy.model_fields))
    if settings.model and (site.path / settings.model).is_dir():
        raw_policy["model"] = str(site.path / settings.model)
    return {
        "name": settings.name,
        "corpus": corpus.model_dump_json(),
        "policy": SitePolicy.model_validate(raw_policy).model_dump_json(),
        "accountant_file": str(site.accountant_file),
        "state_directory": str(site.training_state_directory),
    }


class _MessageHandler:
    """Passes the training's requests to the ClientApp, and handles those that concern the site itself."""

    def __init__(
        self,
        site: SiteDirectory,
        node_config: dict[str, str],
        monitor: SiteMonitor,
        log_message: Callable[[str], None],
    ) -> None:
        self._site, self._monitor, self._log_message = site, monitor, log_message
        self._corpus = Corpus.model_validate_json(node_config["corpus"])
        self._policy = SitePolicy.model_validate_json(node_config["policy"])
        self.is_finished = False

    def handle_message(self, message: Message, context: Context) -> Message:
        self._monitor.record_connection()
        try:
            reply = self._answer_request(message, context)
        except Exception as error:
            reply = create_error_reply(message, error)
        if reply.has_error():
            self._log_message(f"sent an error to the server: {reply.error.reason}")
        return reply

    def handle_idle(self) -> None:
        if self.is_finished:
            raise _RunFinished
        self._monitor.record_connection()

    def _answer_request(self, message: Message, context: Context) -> Message:
        request, parameters = unpack_content(
            message.content, _SITE_REQUEST_TYPES[message.metadata.message_type]
        )
        self._monitor.record_request(request)
        if isinstance(request, GoodbyeRequest) and parameters:
            path = store_model(self._site, self._corpus, self._policy, request, parameters)
            self._monitor.record_model(str(path))
            self.is_finished = True
        is_training_request = request.message_type in REQUEST_TYPES
        reply = (
            app(message, context)
            if is_training_request
            else Message(pack_content(MessageBody()), reply_to=message)
        )
        self._monitor.record_reply(request, count_content_bytes(message), count_content_bytes(reply))
        return reply
