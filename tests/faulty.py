"""`fedmt`, with the faults in the environment variable FAULTS injected into its clients.

FAULTS is a JSON list of {client, kind, seconds, from_round, until_round, marker_file}. A fault with a
`marker_file` is injected once and creates that file, since a crashed worker loses its state.
"""

import functools
import json
import os
import sys
import time
from pathlib import Path

import torch

from fedmt import api
from fedmt.cli.main import main
from fedmt.clients.app import client_app, from_node_config
from fedmt.core.seeds import derive_seed
from fedmt.flower import Message
from fedmt.flower.conversion import pack_content, unpack_content
from fedmt.protocol.messages import TrainRequest, TrainResponse
from fedmt.protocol.tensor_encoding import EncodedTensor

SECRET = "a line of the corpus"


def generate_random_update(update, request_id):
    noise = torch.randn(len(update), generator=torch.Generator().manual_seed(derive_seed(request_id)))
    return noise * update.norm() / noise.norm()


UPDATE_CORRUPTIONS = {
    "not-finite": lambda update, _: update * torch.nan,
    "wrong-size": lambda update, _: update[:-1],
    "enormous": lambda update, _: update * 1e30,
    "stale": lambda update, _: update,
    "sign-flipped": lambda update, _: -update,
    "scaled-up": lambda update, _: update * 10,
    "random": generate_random_update,
}


def find_active_fault(message, context):
    if message.metadata.message_type != TrainRequest.message_type:
        return None
    round_number = int(unpack_content(message.content, TrainRequest)[0].request_id.partition("/")[0])
    for fault in json.loads(os.environ["FAULTS"]):
        is_active = fault.get("from_round", 0) <= round_number < fault.get("until_round", 1e9)
        if is_active and fault["client"] in (context.node_config["name"], "*"):
            try:
                if "marker_file" in fault:
                    Path(fault["marker_file"]).touch(exist_ok=False)
            except FileExistsError:
                continue
            return fault
    return None


def inject_faults(message, context, call_next):
    fault = find_active_fault(message, context) or {"kind": None}
    if fault["kind"] == "crash":
        if "ray" in sys.modules:
            os._exit(1)
        raise RuntimeError(SECRET)
    if fault["kind"] == "restart":
        del context.state["session"]
    if fault["kind"] == "sleep":
        time.sleep(fault["seconds"])
    reply = call_next(message, context)
    if fault["kind"] not in UPDATE_CORRUPTIONS:
        return reply
    response, encoded = unpack_content(reply.content, TrainResponse)
    update = UPDATE_CORRUPTIONS[fault["kind"]](encoded.to_tensor(), response.request_id)
    if fault["kind"] == "stale":
        response = response.model_copy(update={"request_id": "0/earlier/0"})
    return Message(pack_content(response, EncodedTensor.from_tensor(update, "float32")), reply_to=message)


app = client_app(from_node_config, inject_faults)

if __name__ == "__main__":
    api.train = functools.partial(api.train, client_app="faulty:app")
    sys.exit(main())
