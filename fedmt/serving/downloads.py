"""Translated files that await their download. They are held in memory only."""

import asyncio
import secrets
from typing import NamedTuple

from starlette.exceptions import HTTPException

DOWNLOAD_SECONDS = 600
_MAX_STORED_BYTES = 2**27
_MAX_STORED_FILES = 1000


class Download(NamedTuple):
    name: str
    content: bytes


class DownloadStore:
    def __init__(self) -> None:
        self._downloads: dict[str, Download] = {}

    def add_download(self, download: Download) -> str:
        """Its token, which cannot be guessed. The oldest files are evicted to make room."""
        self._downloads[token := secrets.token_urlsafe(24)] = download
        while len(self._downloads) > 1 and (
            len(self._downloads) > _MAX_STORED_FILES
            or sum(len(stored.content) for stored in self._downloads.values()) > _MAX_STORED_BYTES
        ):
            del self._downloads[next(iter(self._downloads))]
        asyncio.get_running_loop().call_later(DOWNLOAD_SECONDS, self._downloads.pop, token, None)
        return token

    def get_download(self, token: str) -> Download:
        if token not in self._downloads:
            raise HTTPException(404, "This file has expired: translate it again")
        return self._downloads[token]
