"""The default deployment of a preset to its end, with 100 ms of delay and three faults. It needs root.

python benchmarks/delayed_deployment.py OUT [KEY=VALUE ...]

Each party is a process in a network namespace of its own. Kinyarwanda's site is killed at 20% of the run.
At 60% Swahili's leaves for good, and the server is killed immediately afterwards.
"""

import sys
import time
from contextlib import closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/deployment"))

from containers import Network

from fedmt.cli.main import main as run_fedmt
from fedmt.deployment.directories import ServerDirectory
from fedmt.deployment.status import ServerStatus


def main() -> None:
    directory = Path(sys.argv[1]).absolute()
    arguments = ["kirundi", *sys.argv[2:], "--host", "server", "--out", str(directory / "federation")]
    if run_fedmt(["deploy", "create", *arguments]):
        sys.exit(1)
    server_directory = ServerDirectory(directory / "federation/server")
    config, run = server_directory.config, server_directory.run

    def wait_for_fraction(fraction: float) -> None:
        file = server_directory.status_file
        while not file.exists() or ServerStatus.read_file(file).batches < fraction * config.budget.batches:
            time.sleep(1)

    with closing(Network(directory, round_trip_seconds=0.1)) as network:
        start_time = time.monotonic()
        server = network.create_container(server_directory.path / "compose.yaml", "server").start_service()
        sites = {
            name: network.create_container(
                directory / "federation/sites" / name / "compose.yaml", "site"
            ).start_service()
            for name in config.clients
        }
        wait_for_fraction(0.2)
        sites["kin"].kill_process()
        wait_for_fraction(0.6)
        sites["swh"].stop_service()
        server.kill_process()
        exit_codes = {name: site.wait_for_exit(36_000) for name, site in sites.items() if name != "swh"}
        minutes, result = (time.monotonic() - start_time) / 60, run.result
        print(f"{minutes:.1f} minutes, {result.rounds} rounds, {result.batches:,.0f} batches")
        print(f"chrF++ {result.valid_chrf:.1f} on validation and {result.test.chrf:.1f} on test")
        print(f"the server started {server.start_count} times", *result.missed, sep="\n")
        for name, site in sites.items():
            megabytes = site.count_wire_bytes() / 1e6
            print(f"{name}: {megabytes:.0f} MB, {site.start_count} starts, exit {exit_codes.get(name)}")


if __name__ == "__main__":
    main()
