"""The entry point of a comparison's runs: `fedmt`, which saves a checkpoint and exits when stdin closes."""

import os
import signal
import sys
import threading

from fedmt.cli.main import main


def _terminate_on_stdin_close() -> None:
    os.read(sys.stdin.fileno(), 1)  # nothing is ever written, so this returns when the pipe closes
    signal.raise_signal(signal.SIGTERM)  # os.kill would skip the handler on Windows


if __name__ == "__main__":
    threading.Thread(target=_terminate_on_stdin_close, daemon=True).start()
    sys.exit(main())
