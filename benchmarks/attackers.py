"""The effect of one malicious client of five on the demo, under meritfed and under fedavg.

python benchmarks/attackers.py [--attacker cousin]

Each attack keeps the update's shape, and the flipped and random ones its norm, so the server's
checks cannot distinguish them from honest updates.
A scaled-up update is rejected if its norm exceeds the limit.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

import fedmt
from fedmt.observer import Observer

ATTACKS = ("none", "sign-flipped", "scaled-up", "random")


class SilentObserver(Observer):
    def notice(self, text: str) -> None:
        pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--attacker", default="cousin")
    parser.add_argument("--strategies", default="meritfed,fedavg")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    arguments = parser.parse_args()
    # The fault-injecting ClientApp is in tests/, and Ray's workers must import it too.
    sys.path.append(tests_directory := str(Path(__file__).absolute().parents[1] / "tests"))
    os.environ["PYTHONPATH"] = tests_directory
    print("| Strategy | Attack | Test chrF++ | Attacker's mean weight | Rounds that it missed |")
    print("|---|---|--:|--:|--:|")
    for strategy in arguments.strategies.split(","):
        for attack in ATTACKS:
            os.environ["FAULTS"] = json.dumps([{"client": arguments.attacker, "kind": attack}])
            with tempfile.TemporaryDirectory() as output_directory:
                overrides = [f"strategy.name={strategy}", *arguments.overrides]
                result = fedmt.train(
                    "demo",
                    overrides,
                    out=output_directory,
                    observer=SilentObserver(),
                    client_app="faulty:app",
                ).result
            missed_count = sum(span.last_round - span.first_round + 1 for span in result.missed)
            weight = result.weights[arguments.attacker]
            row = [
                strategy,
                attack,
                f"{result.test.chrf:.1f}",
                f"{weight:.2f}",
                f"{missed_count} of {result.rounds}",
            ]
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
