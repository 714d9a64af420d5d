"""A script that keeps Ray's directory until standard input closes, which happens however the parent exits."""

import os
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path

import psutil


def clean_up_on_parent_exit(directory: Path) -> None:
    excluded_pids = {os.getpid(), os.getppid()}
    directory.mkdir(mode=0o700)
    try:
        print(flush=True)
        sys.stdin.read()
    finally:
        for _ in range(2):  # the second scan finds processes that were starting during the first
            ray_processes = [
                process
                for process in psutil.process_iter()
                if process.pid not in excluded_pids and _uses_directory(process, directory)
            ]
            for process in ray_processes:
                with suppress(psutil.Error):
                    process.kill()
        shutil.rmtree(directory, ignore_errors=True)


def _uses_directory(process: psutil.Process, directory: Path) -> bool:
    """Ray's processes have the directory in an option or, once renamed, a log file open in it."""
    session_prefix = f"{directory.name}{os.sep}session_"
    try:
        if any(argument.startswith("--") and session_prefix in argument for argument in process.cmdline()):
            return True
        return process.name().startswith("ray::") and any(
            session_prefix in file.path for file in process.open_files()
        )
    except psutil.Error:
        return False


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Windows, Ctrl-C reaches every process of the console
    clean_up_on_parent_exit(Path(sys.argv[1]))
