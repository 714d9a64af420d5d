"""A round across three sites over TLS, against Flower's SuperNodes: its time, its bytes, and memory.

    python benchmarks/deployment.py

Both sides train the 1.2M model for one batch a site a round, with node authentication, on loopback.
Bytes are counted by a proxy between the sites and the server, so TLS and polling count too.
"""

import json
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from statistics import median

import psutil
from harness import (
    SMALL_MODEL,
    RoundTimer,
    compute_differences,
    create_offline_environment,
    create_temporary_directory,
    measure_megabytes,
    print_comparison,
    run_python,
)

from fedmt.deployment.directories import ServerDirectory
from fedmt.deployment.serve import serve_federation

SITES, SERVER_PORT, PROXY_PORT, ROUND_COUNT = ("run", "kin", "swh"), 8443, 8444, 110
PEER_PROJECT = """
[project]
name = "peer"
version = "1.0.0"
[tool.flwr.app]
publisher = "fedmt"
components = {serverapp = "peer:server", clientapp = "peer:client"}
"""
PEER_APP = """
import numpy as np, torch
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg
from fedmt.tokenization.batch_sampler import Batch, SpecialTokenTemplate
from fedmt.config.models import TransformerSettings
from fedmt.models.transformer import Transformer

server = ServerApp()
client = ClientApp()
model = Transformer(TransformerSettings(), 3000, 0)

@client.train()
def train_model(message, context):
    flat = message.content["arrays"].to_torch_state_dict()["flat"]
    torch.nn.utils.vector_to_parameters(flat, model.parameters())
    sentences = list(np.random.randint(5, 3000, (33, 14)))
    template = SpecialTokenTemplate((4,), (2,), (2,), 2)
    model.compute_loss(Batch(template, sentences, sentences), 0)[0].backward()
    flat = flat - 0.1 * torch.cat([p.grad.flatten() for p in model.parameters()])
    content = {"arrays": ArrayRecord({"flat": flat}), "metrics": MetricRecord({"num-examples": 1})}
    return Message(RecordDict(content), reply_to=message)

@server.main()
def main(grid, context):
    initial = ArrayRecord({"flat": torch.nn.utils.parameters_to_vector(model.parameters()).detach()})
    strategy = FedAvg(fraction_evaluate=0, min_train_nodes=3, min_available_nodes=3)
    strategy.start(grid, initial, 4, evaluate_fn=lambda number, _: print("round-ended", flush=True))
"""


class CountingProxy:
    """Forwards connections from PROXY_PORT to SERVER_PORT, and counts the bytes in both directions."""

    def __init__(self) -> None:
        self._byte_counts: list[int] = []  # one per thread
        listener = socket.create_server(("127.0.0.1", PROXY_PORT))
        threading.Thread(target=self._accept_connections, args=[listener], daemon=True).start()

    @property
    def byte_count(self) -> int:
        return sum(self._byte_counts)

    def _accept_connections(self, listener: socket.socket) -> None:
        while True:
            site = listener.accept()[0]
            try:
                server = socket.create_connection(("127.0.0.1", SERVER_PORT))
            except OSError:
                site.close()
                continue
            for source, sink in ((site, server), (server, site)):
                source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._byte_counts.append(0)
                arguments = source, sink, len(self._byte_counts) - 1
                threading.Thread(target=self._forward_bytes, args=arguments, daemon=True).start()

    def _forward_bytes(self, source: socket.socket, sink: socket.socket, index: int) -> None:
        with suppress(OSError):
            while data := source.recv(2**18):
                self._byte_counts[index] += len(data)
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)


@contextmanager
def start_process(*command: object, **options: object) -> Iterator[psutil.Popen]:
    silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = psutil.Popen(list(map(str, command)), **silent | options)
    try:
        yield process
    finally:
        for member in [process, *process.children(recursive=True)] if process.poll() is None else []:
            with suppress(psutil.Error):
                member.kill()
        process.wait()


def measure_flower(directory: Path, proxy: CountingProxy) -> tuple[list[float], list[float]]:
    """Each round's seconds and bytes."""
    server, environment = ServerDirectory(directory / "server"), create_offline_environment()
    app_directory = create_temporary_directory()
    (app_directory / "pyproject.toml").write_text(PEER_PROJECT)
    (app_directory / "peer.py").write_text(PEER_APP)
    (flower_home := Path(environment["HOME"]) / ".flwr").mkdir()
    (flower_home / "config.toml").write_text(
        f'[superlink.bench]\naddress = "127.0.0.1:{SERVER_PORT}"\n'
        f"root-certificates = {json.dumps(str(server.ca_file))}\n"
    )
    with ExitStack() as processes:

        def start_service(*command: object, **options: object) -> psutil.Popen:
            return processes.enter_context(start_process(*command, env=environment, **options))

        start_service(
            *("flower-superlink", "--host", "127.0.0.1", "--port", SERVER_PORT),
            *("--ssl-ca-certfile", server.ca_file, "--ssl-certfile", server.certificate_file),
            *("--ssl-keyfile", server.private_key_file, "--enable-supernode-auth"),
            "--disable-runtime-dependency-installation",
        )
        for port, name in enumerate(SITES, 9094):
            registration = ["flwr", "supernode", "register", server.get_key_file(name), "bench"]
            while subprocess.run(registration, env=environment, capture_output=True).returncode:
                time.sleep(1)
            start_service(
                *("flower-supernode", "--superlink", f"127.0.0.1:{PROXY_PORT}"),
                *("--root-certificates", server.ca_file, "--host", "127.0.0.1", "--port", port),
                *("--auth-supernode-private-key", directory / "sites" / name / "site.key"),
            )
        environment["PYTHONUNBUFFERED"] = "1"
        run = start_service(
            *("flwr", "run", app_directory, "bench", "--stream"),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        log = [(line, time.perf_counter(), proxy.byte_count) for line in run.stdout]
    round_ends = [(timestamp, byte_count) for line, timestamp, byte_count in log if "round-ended" in line]
    if len(round_ends) < 3:
        sys.exit("".join(["Flower's run failed:\n", *(line for line, _, _ in log)]))
    timestamps, byte_counts = zip(*round_ends[1:], strict=True)
    return compute_differences(timestamps), compute_differences(byte_counts)


def measure_fedmt(directory: Path, proxy: CountingProxy) -> tuple[list[float], list[float], list[float]]:
    """Each round's seconds and bytes, and the memory at every 25th round."""
    timer = RoundTimer(
        None, lambda: (proxy.byte_count, measure_megabytes() if len(timer.timestamps) % 25 == 10 else None)
    )
    with ExitStack() as processes:
        for name in SITES:
            site_file = directory / "sites" / name / "site.yaml"
            site_file.write_text(site_file.read_text().replace(f"port: {SERVER_PORT}", f"port: {PROXY_PORT}"))
            processes.enter_context(
                start_process(sys.executable, "-m", "fedmt", "deploy", "join", site_file.parent)
            )
        serve_federation(ServerDirectory(directory / "server"), timer, allow_code=False)
    byte_counts, megabytes = zip(*timer.probe_results, strict=True)
    return timer.get_durations(9), compute_differences(byte_counts[9:]), list(filter(None, megabytes))


def main() -> None:
    directory, proxy = create_temporary_directory(), CountingProxy()
    run_python(
        *("-m", "fedmt", "deploy", "create", "kirundi", *SMALL_MODEL),
        *("clients.lug=", "clients.bem=", "clients.hun=", "strategy.rule.steps=1"),
        *(f"budget.batches={4 * ROUND_COUNT}", "validation.times=1", "decoding.beam=1"),
        *("--out", directory, "--host", "127.0.0.1", "--port", SERVER_PORT),
    )
    peer_seconds, peer_bytes = measure_flower(directory, proxy)
    seconds, byte_counts, megabytes = measure_fedmt(directory, proxy)
    print("| Work | fedmt | Flower | Ratio | |\n|---|--:|--:|--:|---|")
    print_comparison("A round", seconds, peer_seconds, "s")
    print_comparison(
        "A round's bytes",
        *([count / 1e6 for count in counts] for counts in (byte_counts, peer_bytes)),
        "MB",
        f"{median(byte_counts) / median(peer_bytes):.0%}",
    )
    print(
        "Memory of all processes at every 25th round from round 10: "
        f"{', '.join(f'{value:,.0f}' for value in megabytes)} MB"
    )


if __name__ == "__main__":
    main()
