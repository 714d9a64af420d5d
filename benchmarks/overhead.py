"""The duration of a round whose clients do no work, against Flower's Ray simulation with FedAvg."""

import json
import os
import sys
import time
from argparse import Namespace
from functools import cache
from pathlib import Path
from typing import Any

import torch

from fedmt.clients.app import client_app, from_node_config
from fedmt.flower import ArrayRecord, ClientApp, Message, MetricRecord, RecordDict, ServerApp
from fedmt.flower.conversion import pack_content, unpack_content
from fedmt.protocol.messages import TrainRequest, TrainResponse
from fedmt.protocol.tensor_encoding import EncodedTensor

CLIENT_NAMES = ("target", "sibling", "cousin", "unrelated")
CLIENT_COUNT = len(CLIENT_NAMES)
MODELS = {
    "empty": {"width": 8, "layers": 1, "heads": 1, "feed_forward": 8, "vocabulary": 400},
    "20 MB": {"width": 256, "layers": 2, "feed_forward": 1280, "vocabulary": 3000},
}
get_zeros = cache(torch.zeros)


def skip_training(message: Message, context: Any, call_next: Any) -> Message:
    if message.metadata.message_type != TrainRequest.message_type:
        return call_next(message, context)
    request, parameters = unpack_content(message.content, TrainRequest)
    response = TrainResponse(request_id=request.request_id, loss=0, token_count=1)
    update = EncodedTensor.from_tensor(get_zeros(len(parameters.to_tensor())), "float32")
    return Message(pack_content(response, update), reply_to=message)


app = client_app(from_node_config, skip_training)


def run_flower_simulation(parameter_count: int, round_count: int) -> None:
    from flwr.serverapp.strategy import FedAvg
    from flwr.simulation import run_simulation

    server, client, timestamps = ServerApp(), ClientApp(), []

    @client.train()
    def echo_arrays(message: Message, _: Any) -> Message:
        arrays = ArrayRecord(message.content["arrays"].to_torch_state_dict())
        return Message(
            RecordDict({"arrays": arrays, "metrics": MetricRecord({"num-examples": 1})}), reply_to=message
        )

    @server.main()
    def main(grid: Any, _: Any) -> None:
        strategy = FedAvg(fraction_evaluate=0, min_train_nodes=CLIENT_COUNT, min_available_nodes=CLIENT_COUNT)
        strategy.start(
            grid,
            ArrayRecord({"flat": torch.ones(parameter_count)}),
            round_count,
            evaluate_fn=lambda *_: timestamps.append(time.perf_counter()),
        )

    run_simulation(server, client, CLIENT_COUNT, backend_config={"client_resources": {"num_cpus": 1}})
    print(json.dumps(timestamps))


def benchmark_round_overhead(_: Namespace) -> None:
    # Ray's workers import this module, and should not create the harness's temporary directory.
    from harness import (
        RoundTimer,
        compute_differences,
        create_offline_environment,
        print_comparison,
        run_python,
        time_rounds,
        to_milliseconds,
    )

    os.environ["PYTHONPATH"] = str(Path(__file__).parent)  # for Ray's workers
    for label, model in MODELS.items():
        config = {
            "target": "target",
            "into": "eng",
            "clients": {name: f"demo:{name}" for name in CLIENT_NAMES},
            "model": model,
            "transfer": "float32",
            "strategy": {"name": "fedavg", "rule": {"steps": 1}},
        }
        timer = time_rounds(config, [], RoundTimer(100), client_app="overhead:app")
        lines = run_python(__file__, timer.parameter_count, 20, env=create_offline_environment()).splitlines()
        peer_timestamps = json.loads(
            next(line for line in lines if line.startswith("[") and line[1].isdigit())
        )
        timings = map(to_milliseconds, (timer.get_durations(20), compute_differences(peer_timestamps[4:])))
        note = f"{4 * timer.parameter_count / 1e6:.2f} MB each way"
        print_comparison(f"Round overhead, {label}", *timings, "ms", note)


if __name__ == "__main__":
    run_flower_simulation(*map(int, sys.argv[1:]))
