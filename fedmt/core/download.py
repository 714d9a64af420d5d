"""Downloading a file into the cache, with retries."""

from pathlib import Path

from filelock import FileLock

_RETRY_COUNT = 4
_BACKOFF_SECONDS = 1.0


def download_file(url: str, path: Path, sha256: str | None = None) -> Path:
    """Download `url` unless `path` exists. Raises OSError, or ValueError for a checksum mismatch."""
    import pooch
    import requests
    import tenacity

    def is_transient(error: BaseException) -> bool:
        if isinstance(error, requests.HTTPError) and error.response is not None:
            return error.response.status_code in (408, 429) or error.response.status_code >= 500
        return isinstance(error, requests.RequestException)

    retry = tenacity.Retrying(
        retry=tenacity.retry_if_exception(is_transient),
        stop=tenacity.stop_after_attempt(1 + _RETRY_COUNT),
        wait=tenacity.wait_exponential(_BACKOFF_SECONDS),
        reraise=True,
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    pooch.get_logger().setLevel("WARNING")
    with FileLock(f"{path}.lock"):
        retry(pooch.retrieve, url, sha256 and f"sha256:{sha256}", path.name, path.parent)
    return path
