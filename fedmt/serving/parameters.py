"""The parameters of LibreTranslate's requests, which clients send as JSON, as a form or in the URL."""

import json
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, StringConstraints, ValidationError, model_validator
from starlette.datastructures import ImmutableMultiDict, UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request

from fedmt.serving.access import AccessPolicy
from fedmt.serving.corrections import MAX_CORRECTION_LENGTH

MAX_CHARACTERS = 50_000
MAX_TEXTS = 1000
MAX_ALTERNATIVES = 7

_Language = Annotated[str, StringConstraints(min_length=1, max_length=64)]
_CorrectionSide = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_CORRECTION_LENGTH)
]


class Parameters(BaseModel, arbitrary_types_allowed=True):
    source: _Language
    target: _Language


class TextParameters(Parameters):
    q: str | Annotated[list[str], Field(max_length=MAX_TEXTS)]
    format: Literal["text", "html"] = "text"
    alternatives: Annotated[int, Field(ge=0, le=MAX_ALTERNATIVES)] = 0
    details: bool = False  # not LibreTranslate's: each sentence, with its confidence

    @property
    def texts(self) -> list[str]:
        texts = [self.q] if isinstance(self.q, str) else self.q
        return [text.encode(errors="replace").decode() for text in texts]  # JSON allows lone surrogates

    @model_validator(mode="after")
    def _check_length(self) -> Self:
        if (length := sum(map(len, self.texts))) > MAX_CHARACTERS:
            raise ValueError(f"q has {length:,} characters, and the limit is {MAX_CHARACTERS:,}")
        return self


class FileParameters(Parameters):
    file: UploadFile
    column: Annotated[int | str | None, Field(union_mode="left_to_right")] = None
    sheet: str | None = None


class SuggestionParameters(Parameters):
    q: _CorrectionSide
    s: _CorrectionSide


async def parse_parameters[Result: Parameters](
    request: Request, model: type[Result], policy: AccessPolicy
) -> Result:
    """Also checks the API key, which is one of the parameters."""
    values = _flatten_fields(request.query_params)
    if request.headers.get("content-type", "").lower().startswith("application/json"):
        try:
            values |= json.loads(await request.body()).items()
        except ValueError, AttributeError, RecursionError:
            raise HTTPException(400, "Invalid request: the body is not a JSON object") from None
    else:
        values |= _flatten_fields(await request.form(max_files=1, max_fields=MAX_TEXTS + 20))
    policy.check_api_key(
        values.get("api_key") or request.headers.get("authorization", "").removeprefix("Bearer ")
    )
    try:
        return model.model_validate(
            {key: value for key, value in values.items() if key == "q" or value not in (None, "")}
        )
    except ValidationError as error:
        *_, details = (item for item in error.errors() if item["loc"][:1] == error.errors()[0]["loc"][:1])
        name, message = "".join(map(str, details["loc"][:1])), details["msg"].removeprefix("Value error, ")
        reason = (
            f"missing {name} parameter"
            if details["type"] == "missing"
            else f"{name}: " * bool(name) + message
        )
        raise HTTPException(400, f"Invalid request: {reason}") from None


def _flatten_fields(fields: ImmutableMultiDict[str, Any]) -> dict[str, Any]:
    """A repeated `q` is a list."""
    return dict(fields) | ({"q": texts} if len(texts := fields.getlist("q")) > 1 else {})
