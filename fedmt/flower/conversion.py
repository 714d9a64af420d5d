"""Between fedmt's typed calls and Flower's messages."""

import secrets

from fedmt.core.normalization import normalize_text
from fedmt.flower import ArrayRecord, ConfigRecord, Message, RecordDict
from fedmt.flower.patches import create_array_view
from fedmt.protocol.calls import CallResult, ClientCall, ClientFailure, ClientReply
from fedmt.protocol.messages import MessageBody
from fedmt.protocol.tensor_encoding import EncodedTensor

_MAX_REASON_LENGTH = 1000
_FLOWER_ERRORS = {3: "timed out", 4: "timed out", 5: "lost its connection"}


def pack_content(body: MessageBody, tensor: EncodedTensor | None = None) -> RecordDict:
    content = RecordDict({"body": ConfigRecord({"json": body.model_dump_json()})})
    if tensor:
        content["buffer"] = record = ArrayRecord()
        record["flat"] = create_array_view(tensor.encoding, tensor.length, tensor.to_buffer())
    return content


def unpack_content[Body: MessageBody](
    content: RecordDict, body_type: type[Body]
) -> tuple[Body, EncodedTensor | None]:
    """Raises KeyError or ValueError if `content` is malformed."""
    body = body_type.model_validate_json(str(content["body"]["json"]))
    if "buffer" not in content:
        return body, None
    array = content.array_records["buffer"]["flat"]
    (length,) = array.shape
    return body, EncodedTensor.from_buffer(array.dtype, length, array.data)


def count_content_bytes(message: Message) -> int:
    if message.has_error():
        return 0
    records: list[ArrayRecord | ConfigRecord] = [
        *message.content.array_records.values(),
        *message.content.config_records.values(),
    ]
    return sum(record.count_bytes() for record in records)


def pack_call(call: ClientCall) -> Message:
    # A random group makes the ID unguessable: the SuperLink accepts any node's reply to a known ID.
    return Message(
        pack_content(call.request, call.parameters),
        call.node_id,
        call.request.message_type,
        ttl=call.timeout_seconds,
        group_id=secrets.token_hex(16),
    )


def unpack_reply(reply: Message, call: ClientCall) -> CallResult:
    if reply.has_error():
        reason = _FLOWER_ERRORS.get(reply.error.code) or normalize_text(reply.error.reason or "failed")
        return ClientFailure(reason[:_MAX_REASON_LENGTH])
    try:
        return ClientReply(*unpack_content(reply.content, call.request.response_type))
    except KeyError, ValueError:
        return ClientFailure("sent a malformed response")
