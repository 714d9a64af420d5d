"""A SuperNode that runs its ClientApp in the same process.

The upstream SuperNode starts a process per message, which runs the app bundle that the server sent. This one
opens no port, starts no process and never fetches a bundle.
"""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import cast

from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey
from flwr.supercore.inflatable.inflatable_object import (
    get_all_nested_objects,
    get_object_tree,
    iterate_object_tree,
    no_object_id_recompute,
)
from flwr.supercore.inflatable.inflatable_utils import inflate_object_from_contents, push_objects
from flwr.supercore.run import RunNotRunningException
from flwr.supernode import fleet_http_connection

from fedmt.flower import Context, Message, RecordDict
from fedmt.flower.patches import (
    patch_fleet_connection,
    pull_objects_eagerly,
    set_message_id,
    set_task_identity,
)

_ACTIVE_POLL_SECONDS, _IDLE_POLL_SECONDS = 0.05, 1
_IDLE_AFTER_SECONDS = 30
_RETRY_TIMEOUT_SECONDS = 5


class InProcessSuperNode:
    def __init__(self, app: Callable[[Message, Context], Message], on_idle: Callable[[], None]) -> None:
        self._app, self._on_idle, self._last_message_time = app, on_idle, time.monotonic()
        patch_fleet_connection()
        logging.getLogger("flwr").setLevel(logging.CRITICAL)

    def handle_messages(
        self,
        address: str,
        ca_certificate: bytes,
        private_key: EllipticCurvePrivateKey,
        node_config: dict[str, str],
    ) -> None:
        """Connects, and handles messages until the connection is lost."""
        key_pair, context = (private_key, private_key.public_key()), None
        with fleet_http_connection.http_request_response(
            address, False, ca_certificate, key_pair, max_wait_time=_RETRY_TIMEOUT_SECONDS
        ) as (node_id, receive_message, send_message, _, _, pull_object, push_object, confirm_receipt):
            while True:
                with suppress(RunNotRunningException):
                    if (incoming_message := receive_message()) is None:
                        self._wait_for_next_poll()
                        continue
                    header, object_tree = incoming_message
                    run_id, message_id = header.metadata.run_id, header.metadata.message_id
                    try:
                        object_ids = [child.object_id for child in iterate_object_tree(object_tree)]
                        contents = pull_objects_eagerly(object_ids, partial(pull_object, run_id))
                    finally:  # an unconfirmed message would be delivered again and block later ones
                        confirm_receipt(run_id, message_id)
                    request = cast(Message, inflate_object_from_contents(message_id, contents))
                    set_message_id(request, message_id)
                    if context is None or context.run_id != run_id:
                        context = Context(run_id, node_id, dict(node_config), RecordDict(), {})
                    set_task_identity(run_id=run_id, node_id=node_id)
                    start_time = time.monotonic()
                    reply = self._app(request, context)
                    with no_object_id_recompute():
                        set_message_id(reply, reply.object_id)
                        missing_object_ids, session_id = send_message(
                            reply, get_object_tree(reply), time.monotonic() - start_time
                        )
                        push_objects(
                            get_all_nested_objects(reply),
                            partial(push_object, run_id, session_id),
                            object_ids_to_push=missing_object_ids,
                        )
                    self._last_message_time = time.monotonic()

    def _wait_for_next_poll(self) -> None:
        self._on_idle()
        is_active = time.monotonic() - self._last_message_time < _IDLE_AFTER_SECONDS
        time.sleep(_ACTIVE_POLL_SECONDS if is_active else _IDLE_POLL_SECONDS)
