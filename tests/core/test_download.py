import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from fedmt.core.download import download_file

CONTENT = b"Ego\tYes\n"


@pytest.fixture
def error_statuses():
    """The HTTP statuses of the server's next responses."""
    return []


@pytest.fixture
def retry_delays(monkeypatch):
    monkeypatch.setattr("time.sleep", (delays := []).append)
    return delays


@pytest.fixture
def file_url(error_statuses, monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(error_statuses.pop(0) if error_statuses else 200)
            self.end_headers()
            self.wfile.write(CONTENT)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/pairs.tsv"
        server.shutdown()


def test_transient_errors_are_retried_with_exponential_backoff(
    file_url, error_statuses, retry_delays, tmp_path
):
    error_statuses += [503, 429, 500]
    assert download_file(file_url, tmp_path / "pairs.tsv").read_bytes() == CONTENT
    assert retry_delays == pytest.approx([1, 2, 4])


def test_permanent_error_is_not_retried(file_url, error_statuses, retry_delays, tmp_path):
    error_statuses += [404, 503]
    with pytest.raises(OSError, match="404"):
        download_file(file_url, tmp_path / "pairs.tsv")
    assert (error_statuses, retry_delays) == ([503], [])
    assert not (tmp_path / "pairs.tsv").exists()
