"""What a site's operator sees of the run, in the log and in `fedmt deploy status`."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from fedmt.core.filesystem import write_atomically
from fedmt.core.normalization import normalize_text
from fedmt.deployment.directories import SiteDirectory
from fedmt.deployment.status import read_site_status
from fedmt.protocol.messages import ExclusionRequest, HelloRequest, JoinRequest, Request, TrainRequest

_WRITE_SECONDS = 2
_MAX_REASON_LENGTH = 300


class SiteMonitor:
    def __init__(self, site: SiteDirectory, log_message: Callable[[str], None]) -> None:
        self._file, self._log_message, self._lock = site.status_file, log_message, threading.Lock()
        self._status = read_site_status(site).model_copy(
            update={"is_running": True, "is_connected": False, "state": "starting"}
        )
        self._is_excluded = False

    def record_connection(self) -> None:
        if not self._status.is_connected:
            self._status.is_connected, self._status.state = (
                True,
                "waiting for the server to start a run, or for other sites",
            )
            self._log_message("connected")
            self._write_status()

    def record_disconnection(self, cause: str) -> None:
        if self._status.state != (state := f"waiting for the server, which {cause}"):
            self._status.is_connected, self._status.state = False, state
            self._log_message(state)
            self._write_status()

    def record_request(self, request: Request) -> None:
        status = self._status
        match request:
            case TrainRequest():
                if self._is_excluded:
                    self._log_message("the server has admitted this site again")
                self._is_excluded, status.state = False, "training"
                status.run_fraction, status.weight = request.run_fraction, request.weight
            case ExclusionRequest():
                reason = normalize_text(request.reason)[:_MAX_REASON_LENGTH]
                self._is_excluded, status.weight = True, None
                status.state = f"excluded from the run until the server's next attempt, because it {reason}"
                self._log_message(f"this site is {status.state}")
            case JoinRequest() if not self._is_excluded:
                status.state = "reading the corpus for the server"

    def record_reply(self, request: Request, received_bytes: int, sent_bytes: int) -> None:
        status = self._status
        status.received_bytes += received_bytes
        status.sent_bytes += sent_bytes
        if isinstance(request, TrainRequest):
            status.state = "waiting for the other sites to finish this round"
        elif isinstance(request, HelloRequest | JoinRequest) and not self._is_excluded:
            status.state = "waiting for the server to prepare the run"

    def record_model(self, path: str) -> None:
        self._status.run_fraction, self._status.model = 1, path
        self._status.state = "finished"
        self._log_message(f"the run has finished, and its model is in {path}")

    @contextmanager
    def run_heartbeat(self) -> Iterator[None]:
        """Uses a thread, since one round may take longer than the health check's timeout."""
        stop_event = threading.Event()

        def write_heartbeats() -> None:
            while not stop_event.wait(_WRITE_SECONDS):
                self._write_status()

        (thread := threading.Thread(target=write_heartbeats, daemon=True)).start()
        try:
            yield
        except Exception as error:
            self._status.state = f"stopped: {error}"
            raise
        except BaseException:
            self._status.state = "stopped"
            raise
        finally:
            stop_event.set()
            thread.join()
            self._status.is_connected, self._status.is_running = False, False
            self._write_status()

    def _write_status(self) -> None:
        with self._lock, suppress(OSError):  # a full disk is reported where it matters
            self._status.time = time.time()
            write_atomically(self._file, self._status.model_dump_json())
