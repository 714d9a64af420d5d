"""The routes: LibreTranslate's API, and the page that uses it."""

import asyncio
import logging
import traceback
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import quote

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, Response
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from fedmt.corpus.languages import get_short_code
from fedmt.errors import FedmtError
from fedmt.inference.documents.base import Document, DocumentSource, write_translations
from fedmt.inference.documents.formats import DOCUMENT_SUFFIXES, parse_document
from fedmt.inference.translation import ProblemReport, TranslatedSentence, Translation
from fedmt.serving.access import MAX_FILE_BYTES, AccessMiddleware, AccessPolicy
from fedmt.serving.batching import AdmissionLimit, Batcher
from fedmt.serving.directions import Direction, describe_languages, find_direction
from fedmt.serving.downloads import Download, DownloadStore
from fedmt.serving.parameters import (
    MAX_CHARACTERS,
    FileParameters,
    SuggestionParameters,
    TextParameters,
    parse_parameters,
)

MAX_FILE_CHARACTERS = 1_000_000
MAX_PENDING_FILES = 4

_logger = logging.getLogger("fedmt")


def create_app(directions: Sequence[Direction], policy: AccessPolicy) -> FastAPI:
    app = FastAPI(openapi_url=None)  # FastAPI's documentation pages load scripts from the internet
    api = _Api(directions, policy)
    for method, path, handler in (
        ("POST", "/translate", api.translate_text),
        ("POST", "/translate_file", api.translate_file),
        ("GET", "/download_file/{token}", api.download_file),
        ("POST", "/suggest", api.store_suggestion),
        ("GET", "/languages", api.list_languages),
        ("GET", "/frontend/settings", api.get_settings),
    ):
        app.add_route(path, _convert_errors(handler), [method])
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True))
    app.add_exception_handler(HTTPException, lambda _, error: _create_error_response(error))
    app.add_middleware(AccessMiddleware, policy=policy)
    return app


def _convert_errors(handler: Callable[[Request], Awaitable[Any]]) -> Callable[[Request], Awaitable[Response]]:
    async def handle_request(request: Request) -> Response:
        try:
            result = await handler(request)
            return result if isinstance(result, Response) else JSONResponse(result)
        except Exception as error:
            return _create_error_response(error)
        finally:
            await request.close()

    return handle_request


def _create_error_response(error: Exception) -> Response:
    match error:
        case HTTPException():
            return JSONResponse({"error": error.detail}, error.status_code, error.headers)
        case FedmtError():  # what is private is the caller's own text
            message = ". ".join(filter(None, (str(error), error.private)))
            return JSONResponse({"error": message.encode(errors="replace").decode()}, 400)
        case ClientDisconnect():
            return Response(status_code=400)
    # The exception's message may quote a user's text, so only its type and location are logged.
    frame = traceback.extract_tb(error.__traceback__)[-1]
    _logger.error("a request failed with %s at %s:%s", type(error).__name__, frame.filename, frame.lineno)
    return JSONResponse({"error": "The server failed to process the request"}, 500)


class _Api:
    def __init__(self, directions: Sequence[Direction], policy: AccessPolicy) -> None:
        self._directions, self._policy = directions, policy
        self._batcher, self._downloads = Batcher(), DownloadStore()
        self._file_limit = AdmissionLimit(MAX_PENDING_FILES)

    async def list_languages(self, _: Request) -> object:
        return describe_languages(self._directions)

    async def get_settings(self, _: Request) -> object:
        source, target, *_others = describe_languages(self._directions)
        return {
            "apiKeys": bool(self._policy.api_key),
            "keyRequired": bool(self._policy.api_key),
            "charLimit": MAX_CHARACTERS,
            "fileLimit": MAX_FILE_BYTES,
            "filesTranslation": True,
            "suggestions": True,
            "supportedFilesFormat": [".txt", *DOCUMENT_SUFFIXES],
            "language": {"source": source, "target": target},
        }

    async def translate_text(self, request: Request) -> object:
        parameters = await parse_parameters(request, TextParameters, self._policy)
        direction = find_direction(self._directions, parameters.source, parameters.target)
        if parameters.format == "html":
            results = [await self._translate_html(direction, text) for text in parameters.texts]
        else:
            translations = await self._batcher.translate_texts(
                direction, parameters.texts, parameters.alternatives
            )
            results = list(map(_describe_translation, translations))
        language = {"confidence": 100, "language": get_short_code(direction.language_pair.input_language)}
        is_included = {
            "translatedText": True,
            "alternatives": parameters.alternatives > 0,
            "detectedLanguage": parameters.source == "auto",
            "warnings": any(result["warnings"] for result in results),
            "pieces": parameters.details,
        }
        columns = {
            key: [result.get(key, language if key == "detectedLanguage" else []) for result in results]
            for key in is_included
            if is_included[key]
        }
        return (
            {key: values[0] for key, values in columns.items()} if isinstance(parameters.q, str) else columns
        )

    async def translate_file(self, request: Request) -> object:
        with self._file_limit.admit_request():
            parameters = await parse_parameters(request, FileParameters, self._policy)
            direction = find_direction(self._directions, parameters.source, parameters.target)
            if (parameters.file.size or 0) > MAX_FILE_BYTES:
                raise HTTPException(413, f"The file is larger than {MAX_FILE_BYTES >> 20} MiB")
            path = PureWindowsPath(parameters.file.filename or "text.txt")  # it splits at both separators
            source = DocumentSource(
                path.name,
                await parameters.file.read(),
                direction.language_pair,
                parameters.column,
                parameters.sheet,
            )
            content, warnings = await self._translate_document(
                direction, await asyncio.to_thread(parse_document, source)
            )
        name = f"{path.stem}.{get_short_code(direction.language_pair.output_language)}{path.suffix}"
        token = self._downloads.add_download(Download(name, content))
        return {"translatedFileUrl": f"{request.base_url}download_file/{token}", "warnings": warnings}

    async def download_file(self, request: Request) -> Response:
        download = self._downloads.get_download(request.path_params["token"])
        # As an attachment, so that a browser never runs an uploaded page in this server's origin.
        headers = {
            "Content-Disposition": f"attachment; filename*=UTF-8''{quote(download.name, errors='replace')}"
        }
        return Response(download.content, headers=headers, media_type="application/octet-stream")

    async def store_suggestion(self, request: Request) -> object:
        parameters = await parse_parameters(request, SuggestionParameters, self._policy)
        corrections = find_direction(self._directions, parameters.source, parameters.target).corrections
        try:
            await asyncio.to_thread(corrections.append_pair, parameters.q, parameters.s)
        except OSError as error:
            _logger.error(
                "cannot write %s (%s): choose a directory with --corrections", corrections.path, error
            )
            raise HTTPException(
                500, "The correction was not saved: the server cannot write its file"
            ) from None
        return {"success": True}

    async def _translate_html(self, direction: Direction, text: str) -> dict[str, Any]:
        if not text.strip():
            return {"translatedText": text, "warnings": []}
        source = DocumentSource("q.html", text.encode(), direction.language_pair, encoding="utf-8")
        content, warnings = await self._translate_document(direction, parse_document(source))
        return {"translatedText": content.decode(), "warnings": warnings}

    async def _translate_document(self, direction: Direction, document: Document) -> tuple[bytes, list[str]]:
        texts = [segment.text for segment in document.segments]
        if sum(map(len, texts)) + len(texts) > MAX_FILE_CHARACTERS:
            raise HTTPException(413, f"The file has more than {MAX_FILE_CHARACTERS:,} characters of text")
        report = ProblemReport(document.unit)
        write_translations(document.segments, await self._batcher.translate_texts(direction, texts), report)
        return await asyncio.to_thread(document.serialize), report.describe_problems()


def _describe_translation(translation: Translation) -> dict[str, Any]:
    return {
        "translatedText": translation.text,
        "alternatives": translation.alternatives,
        "warnings": sorted(problem.value for problem in translation.problems),
        "pieces": [
            piece if isinstance(piece, str) else _describe_sentence(piece) for piece in translation.pieces
        ],
    }


def _describe_sentence(sentence: TranslatedSentence) -> dict[str, Any]:
    return {
        "source": sentence.source,
        "translations": sentence.variants,
        "confidence": round(sentence.result.confidence, 3),
        "unsure": sentence.result.is_unsure,
    }
