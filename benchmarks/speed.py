"""Times fedmt and each peer in one run, on the same data, model size and cores. Prints Markdown.

python benchmarks/speed.py [ROW ...] [--meritopt CHECKOUT] [--joey PYTHON] [--run KIRUNDI_RUN]
"""

import argparse
from pathlib import Path

import inference
import meritopt_peer
import overhead
import scaling
import throughput

BENCHMARKS = {
    "exact-step": meritopt_peer.benchmark_exact_step,
    "time-to-score": meritopt_peer.benchmark_time_to_score,
    "tokens-a-second": throughput.benchmark_throughput,
    "whole-run": scaling.benchmark_whole_run,
    "round-overhead": overhead.benchmark_round_overhead,
    "optuna-trial": inference.benchmark_optuna_trial,
    "translation": inference.benchmark_translation,
    "start-up": scaling.benchmark_start_up,
    "many-clients": scaling.benchmark_many_clients,
    "many-rounds": scaling.benchmark_many_rounds,
    "other-models": scaling.benchmark_other_models,
    "two-nodes": scaling.benchmark_two_nodes,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", choices=BENCHMARKS, metavar="ROW", help=", ".join(BENCHMARKS))
    parser.add_argument("--meritopt", type=Path, help="a checkout of github.com/VityaVitalich/MeritOpt")
    parser.add_argument("--joey", type=Path, help="the Python of an environment with Joey NMT 2.3")
    parser.add_argument("--run", type=Path, help="a finished run of the kirundi preset, to translate with")
    parser.add_argument("--minutes", type=float, default=15, help="the peer's budget in time-to-score")
    arguments = parser.parse_args()
    print("| Work | fedmt | Peer | Ratio | Note |\n|---|--:|--:|--:|---|")
    for name in arguments.rows or BENCHMARKS:
        if BENCHMARKS[name].__module__ == meritopt_peer.__name__ and not arguments.meritopt:
            print(f"{name} is skipped: it needs --meritopt")
        else:
            BENCHMARKS[name](arguments)


if __name__ == "__main__":
    main()
